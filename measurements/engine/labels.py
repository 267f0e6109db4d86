"""An answer with names for its axes, and token texts along them."""

from collections import Counter
from typing import Any

from paperclaims.measurements.engine.places import PerPrompt
from paperclaims.measurements.engine.requests import (
    Activations,
    Continuations,
    Cosines,
    Generate,
    Lens,
    Patches,
    Request,
    Scores,
    States,
)
from paperclaims.measurements.models.chat import Chat

Axes = list[tuple[str, Any]]  # each one's name and labels. None numbers it from 0


def _own_axes(request: Any, chat: Chat) -> Axes:
    """Those after the grid's."""
    prompt: tuple[str, Any] = "prompt", None
    if isinstance(request, Activations):
        at = request.at
        listed = {"layer": at.layer, "position": at.position, "key": request.to}
        kept = [name for name, has in request.has_axis.items() if has]
        return [prompt, *((n, None if n == "channel" else listed.get(n, at.units)) for n in kept)]
    if isinstance(request, Generate):
        return [prompt, ("step", None)]
    if isinstance(request, States):
        return [prompt, ("channel", None)]
    if isinstance(request, Continuations):
        return [prompt, ("target", list(map(chat.decode, request.targets))), ("step", None)]
    token = "token", None if isinstance(request.tokens, PerPrompt) else chat.pieces(request.tokens)
    if isinstance(request, Scores):
        return [prompt, ("score", ["logit", "log p"]), token]
    if isinstance(request, Patches):
        return [("layer", request.blocks), ("pair", None), token]
    if isinstance(request, Lens):
        return [prompt, ("layer", None), ("place", ["last", "mentions"]), token]
    if isinstance(request, Cosines):
        return [("group", list(map(chat.decode, request.groups))), token]
    return [prompt, token]


def labelled(request: Request, values: Any, chat: Chat) -> Any:
    """An `xarray.DataArray` of a bound request's shaped answer.

    A second axis over layers is `layer_2`. Positions have the first prompt's tokens as `text`.
    """
    import xarray

    grid = request.grid
    if isinstance(request, Patches | Continuations):
        inner = len(request.pairs if isinstance(request, Patches) else request.targets)
        values = values.reshape(*grid.shape, -1, inner, values.shape[-1])
    axes = [*((axis.name, axis.values) for axis in grid.axes), *_own_axes(request, chat)]
    seen: Counter[str] = Counter()
    dims, coords = [], dict[str, Any]()
    for (kind, labels), size in zip(axes, values.shape, strict=True):
        seen[kind] += 1
        suffix = f"_{seen[kind]}" * (seen[kind] > 1)
        dims.append(name := kind + suffix)
        coords[name] = list(labels if isinstance(labels, tuple | list) else range(size))
        if kind in ("position", "key") and not isinstance(labels, PerPrompt):
            pieces = chat.pieces(request.inputs[0])
            texts = [pieces[at] if at < len(pieces) else "" for at in coords[name]]
            coords[("text" if kind == "position" else "key_text") + suffix] = name, texts
    return xarray.DataArray(values, coords, dims, name=type(request).__name__.lower())
