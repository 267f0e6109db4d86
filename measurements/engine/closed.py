"""Closed data: what a request is made of. Its digest is all that decides its answer."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from math import isfinite
from typing import Any, ClassVar

import numpy as np

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.models.chat import Turns

Prompt = str | Turns | Iterable[int]
Prompts = str | Turns | Iterable[Prompt]
Reader = Callable[[Any, str], Any]  # from a value and its name to built-in types, or BadInput


class Closed:
    """A frozen dataclass whose fields hold built-in types and other closed data alone."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    readers: ClassVar[dict[str, Reader]]

    def __init_subclass__(cls) -> None:
        if cls.__module__.rpartition(".")[0] != __package__:
            raise BadInput(
                f"{cls.__name__} cannot subclass {cls.__mro__[1].__name__}, since its code would "
                "decide stored values. Write a function that returns one instead"
            )

    def __post_init__(self) -> None:
        for name, value in self.fields.items():
            read = self.readers[name](value, f"{type(self).__name__}.{name}")
            object.__setattr__(self, name, read)

    @property
    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def as_json(self) -> list[Any]:
        """Fields at their defaults are left out, so a new field keeps old digests."""
        given = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}
        return [type(self).__name__, {name: _as_json(value) for name, value in given.items()}]


def _as_json(value: Any) -> Any:
    if isinstance(value, Closed):
        return value.as_json()
    if isinstance(value, Turns):
        return value._asdict()
    if isinstance(value, tuple) and not {int, float}.issuperset(map(type, value)):
        return [_as_json(item) for item in value]
    return value


def is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Turns | dict | set)


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if type(value) is tuple else (value,)


def _unwrapped(value: Any) -> Any:
    """Arrays, tensors and their scalars, as Python's own types."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def integer(value: Any, name: str) -> int:
    if isinstance(value := _unwrapped(value), bool) or not isinstance(value, int):
        raise BadInput(f"{name} holds {value!r:.60}: give a whole number")
    return int(value)


def index(value: Any, name: str) -> int:
    if (number := integer(value, name)) < 0:
        raise BadInput(f"{name} holds {number}: give whole numbers from 0")
    return number


def real(value: Any, name: str) -> float:
    if not isinstance(value := _unwrapped(value), int | float) or not isfinite(value):
        raise BadInput(f"{name} holds {value!r:.60}: give a finite number")
    return float(value)


def between(read: Reader, low: float, high: float) -> Reader:
    def bounded(value: Any, name: str) -> Any:
        if not low <= (number := read(value, name)) <= high:
            raise BadInput(f"{name} holds {number}: use {low} to {high}")
        return number

    return bounded


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool):
        raise BadInput(f"{name} holds {value!r:.60}: give True or False")
    return value


def text(value: Any, name: str) -> str:
    if not isinstance(value, str) or not value:
        raise BadInput(f"{name} holds {value!r:.60}: give text that is not empty")
    return str(value)


def instance[T](kind: type[T]) -> Reader:
    def checked(value: Any, name: str) -> T:
        if not isinstance(value, kind):
            raise BadInput(f"{name} holds {value!r:.60}: give an object of type {kind.__name__}")
        return value

    return checked


def optional(read: Reader) -> Reader:
    return lambda value, name: None if value is None else read(value, name)


def list_of(read: Reader, *, may_be_empty: bool = False) -> Reader:
    def items(value: Any, name: str) -> tuple[Any, ...]:
        listed = is_list(value := _unwrapped(value))
        if not listed or not ((found := tuple(value)) or may_be_empty):
            raise BadInput(f"{name} holds {value!r:.60}: give a list that is not empty")
        if read is index and set(map(type, found)) == {int} and min(found) >= 0:
            return found
        return tuple(read(item, name) for item in found)

    return items


def one_or_list(read: Reader) -> Reader:
    """One item stays one, which tells it from a list of one."""
    return lambda value, name: (list_of(read) if is_list(_unwrapped(value)) else read)(value, name)


def several(read: Reader, *, may_be_empty: bool = False) -> Reader:
    """One item becomes a list of one."""
    items = list_of(read, may_be_empty=may_be_empty)
    return lambda value, name: items(value if is_list(_unwrapped(value)) else [value], name)


indices = list_of(index)


def token(value: Any, name: str) -> int | str:
    return text(value, name) if isinstance(value, str) else index(value, name)


def phrase(value: Any, name: str) -> Any:
    return text(value, name) if isinstance(value, str) else indices(value, name)


def prompt(value: Any, name: str) -> Any:
    return Turns(*map(str, value)) if isinstance(value, Turns) else phrase(value, name)
