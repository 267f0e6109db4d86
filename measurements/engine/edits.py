"""Changes to a forward pass, as plain data. A request applies its edits in order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from paperclaims.measurements.engine import closed
from paperclaims.measurements.engine.closed import Closed, Prompts, instance, optional, several
from paperclaims.measurements.engine.places import At, per_prompt
from paperclaims.measurements.errors import BadInput

Places = At | list[At] | tuple[At, ...]


def _vector(value: Any, name: str) -> tuple[float, ...]:
    try:
        with np.errstate(over="ignore"):
            found = np.array(getattr(value, "tolist", lambda: value)(), np.float32, ndmin=1)
    except (TypeError, ValueError):
        raise BadInput(f"{name} holds {value!r:.60}: give a list of numbers") from None
    if found.ndim > 1:
        raise BadInput(f"{name} has shape {found.shape}: give one vector, or a PerPrompt of them")
    if not np.isfinite(found).all():
        raise BadInput(f"{name} holds a number that is not finite in float32")
    return tuple(found.tolist())


def _direction(value: Any, name: str) -> tuple[float, ...]:
    if not any(found := _vector(value, name)):
        raise BadInput(f"{name} is all zeros, so it points nowhere")
    return found


def _groups(value: Any, name: str) -> tuple[int, ...]:
    numbers: dict[Any, int] = {}
    labels = closed.list_of(lambda label, _: repr(label))(value, name)
    return tuple(numbers.setdefault(label, len(numbers)) for label in labels)


def _places(*parts: str, may_be_empty: bool = False) -> closed.Reader:
    def place(value: Any, name: str) -> Any:
        if (at := instance(At)(value, name)).part not in parts:
            raise BadInput(f"{name} cannot be at {at.part!r}. Choose from: {', '.join(parts)}")
        return at

    return several(place, may_be_empty=may_be_empty)


SENDERS, RECEIVERS = ("resid", "head", "attn", "neuron", "mlp"), ("query", "key", "value")


class Edit(Closed):
    at: Any
    readers = {
        "at": _places(*SENDERS, *RECEIVERS),
        "donor": several(closed.prompt),
        "mean_over": optional(several(closed.prompt)),
        "groups": optional(_groups),
        "keep": _places(*SENDERS, *RECEIVERS, may_be_empty=True),
        "vector": per_prompt(_vector),
        "direction": per_prompt(_direction),
    }

    @property
    def others(self) -> tuple[At, ...]:
        """The places that it names beside `at`."""
        return getattr(self, "keep", None) or getattr(self, "to", None) or ()

    @property
    def donors(self) -> Any:
        """The prompts that it takes values from, if any."""
        return getattr(self, "donor", None) or getattr(self, "mean_over", None)


@dataclass(frozen=True)
class Patch(Edit):
    """Prompt i gets the value that donor i has there, running unedited."""

    at: Places
    donor: Prompts


@dataclass(frozen=True)
class Ablate(Edit):
    """Put in zero, or the mean that the prompts `mean_over` have there. `keep` is spared.

    With `groups`, a label for each prompt, prompt i gets the mean over those `mean_over[j]` for
    which prompt j has its label.
    """

    at: Places
    mean_over: Prompts | None = None
    groups: Any = None
    keep: Places = ()


@dataclass(frozen=True)
class Add(Edit):
    """Add `vector`. Several heads or neurons count as one vector, end to end."""

    at: Places
    vector: Any


@dataclass(frozen=True)
class ProjectOut(Edit):
    """Remove the component along `direction`, whatever its length."""

    at: Places
    direction: Any


@dataclass(frozen=True)
class PathPatch(Edit):
    """Patch `at`, and let the change reach only the logits, or the queries, keys or values `to`.

    It travels through the residual and the MLPs, and through no head on the way.
    """

    at: Places
    donor: Prompts
    to: Places | None = None
    readers = Edit.readers | {"at": _places(*SENDERS), "to": optional(_places(*RECEIVERS))}
