"""A labelled array as a heat map."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from paperclaims.reports.figures import Figure

if TYPE_CHECKING:
    import xarray

MOST_CELLS, MOST_PANELS = 50_000, 32
_POSITIONS = ("position", "key")
_VISIBLE = str.maketrans({" ": "·", "\n": "↵", "\t": "⇥"})


def _labels(array: "xarray.DataArray", axis: Any) -> list[Any]:
    """Its texts, if it has any. Positions and repeats are numbered, to keep them apart."""
    index = array[axis].values.tolist()
    along = [c.values.tolist() for c in array.coords.values() if c.dims == (axis,)]
    labels = next((v for v in (index, *along) if all(isinstance(x, str) for x in v)), index)
    kind = str(axis).partition("_")[0] if isinstance(labels[0], str) else ""
    if kind in (*_POSITIONS, "token"):
        labels = [text.translate(_VISIBLE) for text in labels]
    if len(set(labels)) == len(labels) and kind not in _POSITIONS:
        return list(labels)
    is_numbered = isinstance(index[0], int) and len(set(index)) == len(index)
    numbers = index if is_numbered else range(len(index))
    return [f"{number}: {label}" for number, label in zip(numbers, labels, strict=True)]


def heatmap(
    array: "xarray.DataArray", *, title: str = "", caption: str = "", quantity: str = ""
) -> Figure:
    """The first axis runs down and the second across; any others give one panel each.

    An array with more than two axes is averaged over its `prompt` axis. `quantity` says what the
    colour shows. The result displays itself in a notebook, has `save`, and goes into a claim's
    report with `verify.show`.
    """
    if not hasattr(array, "dims") or not hasattr(array, "dtype"):
        raise TypeError(
            f"heatmap draws an xarray.DataArray, not {type(array).__name__}: "
            "take it from model.read(request), or name the axes with xarray.DataArray(x, dims=...)"
        )
    if not array.size or array.dtype.kind not in "biuf":
        raise ValueError(f"heatmap needs numbers, and this array has {array.size} of {array.dtype}")
    quantity = quantity or str(array.name or "value")
    if array.ndim > 2 and "prompt" in array.dims:
        if (count := array.sizes["prompt"]) > 1:
            caption = f"{caption} Each cell is the mean over {count} prompts.".strip()
        array = array.mean("prompt", skipna=False)
    if array.ndim < 2:
        raise ValueError(f"heatmap needs two axes, and this array has {list(array.dims)}")
    if len(long := [axis for axis, size in array.sizes.items() if size > 1]) >= 2:
        array = array.transpose(*long, ...)
    down, across, *others = axes = [str(axis) for axis in array.dims]
    panels = array.size // (array.shape[0] * array.shape[1])
    if array.size > MOST_CELLS or panels > MOST_PANELS:
        raise ValueError(
            f"a heat map holds at most {MOST_CELLS:,} cells in {MOST_PANELS} panels, and this "
            f"array is {dict(array.sizes)}: narrow it with .sel(...) or .mean(...)"
        )
    if not np.isfinite(array.values).all():
        caption = f"{caption} Grey cells have no finite value.".strip()
    labels = [_labels(array, axis) for axis in array.dims]
    labels[2:] = [[f"{a} {x}" for x in xs] for a, xs in zip(others, labels[2:], strict=True)]
    value = "value" + "_" * max(map(len, axes)) * ("value" in axes)
    cells = zip(itertools.product(*labels), array.values.astype(float).flat, strict=True)
    return Figure(
        title=title or f"{quantity[0].upper()}{quantity[1:]} by {down} and {across}",
        caption=caption,
        kind="heatmap",
        rows=[dict(zip(axes, place, strict=True)) | {value: cell} for place, cell in cells],
        x=across,
        y=down,
        colour=value,
        panels=tuple(others),
        titles={value: quantity},
    )
