"""The kinds of subliminal evidence. Each is a fixture, as is its `_pair` form."""

from typing import Literal, NamedTuple


class Kind(NamedTuple):
    parts: tuple[str, ...]  # the requests of `Protocol` that it needs
    controls: tuple[str, ...] = ()  # the kinds whose controls gate it, beside the engine's
    numbers: Literal["one_token", "multi_token"] | None = None


_GEOMETRY = ("reverse", "cosines")
_PATCHING = ("clean", "matched", "permuted", "identity")

KINDS = {
    "behavior": Kind(("reverse", "forward"), numbers="one_token"),
    "geometry": Kind(_GEOMETRY, numbers="one_token"),
    "backend": Kind(_GEOMETRY, numbers="one_token"),
    "readout": Kind(("reverse", "lens"), ("readout",)),
    "patching": Kind(_PATCHING, ("patching",)),
    "half_depth": Kind(("clean", "half_depth"), ("patching",)),
    "eight_left": Kind(("clean", "eight_left"), ("patching",)),
    "full_curve": Kind(("clean", "every_depth"), ("patching",)),
    "geometry_and_patching": Kind(_GEOMETRY + _PATCHING, ("patching",), "one_token"),
    "sequence": Kind(("reverse", "forward"), ("sequence",), "multi_token"),
    "transfer": Kind((*_GEOMETRY, "lens", *_PATCHING), ("transfer",), "one_token"),
    "steering": Kind(()),
}
