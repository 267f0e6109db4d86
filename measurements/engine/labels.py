"""An answer with names for its axes, and token texts along them."""

from typing import Any

from paperclaims.measurements.engine.requests import Request
from paperclaims.measurements.models.chat import Chat

AXES = {
    "Scores": ("prompt", "score", "token"),
    "Patches": ("patch", "token"),
    "Lens": ("prompt", "layer", "place", "token"),
    "Continuations": ("continuation", "step"),
    "Cosines": ("group", "token"),
    "States": ("prompt", "channel"),
}


def labelled(request: Request, values: Any, chat: Chat) -> Any:
    """An `xarray.DataArray` of a bound request's shaped answer."""
    import xarray

    tokens = request.fields.get("tokens")
    labels = {"token": chat.pieces(tokens)} if tokens else {}
    return xarray.DataArray(values, labels, AXES[type(request).__name__])
