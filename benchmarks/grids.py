"""Grids of edits, each written twice: as our request, and as a peer's changes for one cell."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from torch import Tensor

from benchmarks.common import mlp_width
from benchmarks.peers import HEAD, NEURON, RESID, Site
from paperclaims import Ablate, At, Patch, PathPatch, each

# Each word is one token for GPT-2 and SmolLM2, so that with a BOS every prompt has 15.
NAMES = ["Anna", "Paul", "Sarah", "David", "Laura", "Peter", "Emma", "Mark"]
TEMPLATES = [
    "After {} and {} walked to the lake, {} handed the keys to",
    "While {} and {} waited at the station, {} passed a note to",
    "Once {} and {} arrived at the farm, {} sold a horse to",
    "As {} and {} sat in the garden, {} showed the map to",
]
MOST_PROMPTS = len(TEMPLATES) * len(NAMES) * (len(NAMES) - 1)


@dataclass(frozen=True)
class Prompts:
    """Model-written. No two share more than their first three tokens, up to 32 of them."""

    own: list[str]
    late: list[str]  # donors with another subject, which is the eleventh token
    early: list[str]  # donors with the first two names swapped, from the third token
    answers: list[list[str]]


def write_prompts(count: int) -> Prompts:
    found = Prompts([], [], [], [])
    for number in range(count):
        rest, template = divmod(number, len(TEMPLATES))
        gap, first = divmod(rest, len(NAMES))
        a, b = NAMES[first], NAMES[(first + gap + 1) % len(NAMES)]
        found.own.append(TEMPLATES[template].format(a, b, b))
        found.late.append(TEMPLATES[template].format(a, b, a))
        found.early.append(TEMPLATES[template].format(b, a, b))
        found.answers.append([f" {a}", f" {b}"])
    return found


Cache = dict[Site, Tensor]
Changes = Iterator[tuple[Site, Callable[[Tensor], Any]]]


def _put(where: Any, new: Tensor, values: Tensor) -> None:
    values[where] = new[where]


@dataclass
class Grid:
    """A cell is a layer and a column: a position, a head or a neuron."""

    name: str
    config: Any
    length: int
    donors: list[str]
    part: ClassVar[int]
    has_helper: ClassVar[bool] = False  # in TransformerLens

    @property
    def layers(self) -> range:
        return range(self.config.num_hidden_layers)

    @property
    def columns(self) -> int:
        raise NotImplementedError

    def edit(self) -> Any:
        raise NotImplementedError

    def sites(self, part: int) -> list[Site]:
        return [Site(layer, part) for layer in self.layers]

    def own_sites(self) -> list[Site]:
        """What `changes` needs of the unedited prompts."""
        return []

    def changes(self, layer: int, column: int, own: Cache, donor: Cache) -> Changes:
        raise NotImplementedError


class Positions(Grid):
    part, has_helper = RESID, True

    @property
    def columns(self) -> int:
        return self.length

    def edit(self) -> Any:
        return Patch(At("resid", each, each), donor=self.donors)

    def changes(self, layer: int, column: int, own: Cache, donor: Cache) -> Changes:
        yield (site := Site(layer, RESID)), partial(_put, (slice(None), column), donor[site])


class Heads(Grid):
    part, has_helper = HEAD, True
    positions: ClassVar[Any] = slice(None)

    @property
    def columns(self) -> int:
        return int(self.config.num_attention_heads)

    def edit(self) -> Any:
        return Patch(At("head", each, head=each), donor=self.donors)

    def changes(self, layer: int, column: int, own: Cache, donor: Cache) -> Changes:
        width = donor[site := Site(layer, HEAD)].shape[-1] // self.columns
        where = slice(None), self.positions, slice(column * width, (column + 1) * width)
        yield site, partial(_put, where, donor[site])


class Paths(Heads):
    """From each head at the last position to the logits, with the heads above it held."""

    has_helper, positions = False, -1

    def edit(self) -> Any:
        return PathPatch(At("head", each, -1, each), donor=self.donors)

    def own_sites(self) -> list[Site]:
        return self.sites(HEAD)

    def changes(self, layer: int, column: int, own: Cache, donor: Cache) -> Changes:
        yield from super().changes(layer, column, own, donor)
        for site in self.sites(HEAD)[layer + 1 :]:
            yield site, partial(_put, (slice(None), -1), own[site])


class Neurons(Grid):
    """Each neuron of the block at three quarters of the depth, zeroed at the last position."""

    part = NEURON

    @property
    def layers(self) -> range:
        return super().layers[3 * self.config.num_hidden_layers // 4 :][:1]

    @property
    def columns(self) -> int:
        return mlp_width(self.config)

    def edit(self) -> Any:
        return Ablate(At("neuron", each(self.layers), -1, neuron=each))

    def changes(self, layer: int, column: int, own: Cache, donor: Cache) -> Changes:
        yield Site(layer, NEURON), lambda values: values[:, -1, column].zero_()
