"""Where in a model, and where in a prompt, an edit writes or a request reads."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from paperclaims.measurements.engine import closed
from paperclaims.measurements.engine.closed import Closed, Reader, one_or_list, optional
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.settings import suggest

# Each part, in the order that a block computes them, and the index that picks among its units.
PARTS = {
    "resid": None,
    "query": "head",
    "key": "head",
    "value": "head",
    "pattern": "head",
    "head": "head",
    "attn": None,
    "neuron": "neuron",
    "mlp": None,
}
INDICES = ("layer", "position", "head", "neuron")


@dataclass(frozen=True)
class Each(Closed):
    """One run for each value of an index, and a leading axis for it."""

    values: Any = None
    readers = {"values": optional(closed.list_of(closed.integer))}

    def __call__(self, values: Iterable[int]) -> "Each":
        """Only these values."""
        return Each(values)


each = Each()


@dataclass(frozen=True)
class Mention(Closed):
    """The position of the last token of `text` in a prompt, or with `whole` of all its tokens.

    `occurrence` counts from 0, or from the end if negative. None takes every occurrence.
    """

    text: str
    occurrence: int | None = 0
    whole: bool = False
    readers = {"text": closed.text, "occurrence": optional(closed.integer), "whole": closed.flag}


def _anything(value: Any, name: str) -> Any:
    """The field that holds a `PerPrompt` reads its values."""
    return value


@dataclass(frozen=True)
class PerPrompt(Closed):
    """One position, list of tokens or vector for each prompt, in order.

    Positions are looked up in an edit's donors too, unless `donors` gives others for them.
    """

    values: Any
    donors: Any = None
    readers = {"values": closed.list_of(_anything), "donors": optional(closed.list_of(_anything))}


def per_prompt(read: Reader) -> Reader:
    """A value for all prompts, or a `PerPrompt` of such values."""
    items = optional(closed.list_of(read))

    def either(value: Any, name: str) -> Any:
        if isinstance(value, PerPrompt):
            return PerPrompt(items(value.values, name), items(value.donors, name))
        return read(value, name)

    return either


def _one_position(value: Any, name: str) -> Any:
    return value if isinstance(value, Mention) else closed.integer(value, name)


positions = per_prompt(one_or_list(_one_position))


def _or_each(read: Reader) -> Reader:
    return optional(lambda value, name: value if isinstance(value, Each) else read(value, name))


def _part(value: Any, name: str) -> str:
    if (part := closed.text(value, name)) not in PARTS:
        raise BadInput(f"there is no part named {part!r}. {suggest(part, PARTS)}")
    return part


def _distinct(value: Any, name: str) -> Any:
    found = one_or_list(closed.index)(value, name)
    if isinstance(found, tuple) and len(set(found)) < len(found):
        raise BadInput(f"{name} lists a number twice")
    return found


@dataclass(frozen=True)
class At(Closed):
    """A part of the model. An index left out means all of them, and a list all of those."""

    part: str
    layer: Any = None
    position: Any = None
    head: Any = None
    neuron: Any = None
    readers = {"part": _part, "position": _or_each(positions)} | dict.fromkeys(
        ("layer", "head", "neuron"), _or_each(_distinct)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("head", "neuron"):
            if getattr(self, name) is not None and PARTS[self.part] != name:
                parts = ", ".join(part for part, unit in PARTS.items() if unit == name)
                raise BadInput(f"{self.part!r} has no {name}s. The parts that do are: {parts}")

    @property
    def units(self) -> Any:
        """The heads or neurons."""
        return self.neuron if self.head is None else self.head

    def with_units(self, units: Any) -> "At":
        return replace(self, neuron=units) if self.part == "neuron" else replace(self, head=units)
