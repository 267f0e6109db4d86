"""What all of this paper's evidence shares, and its two providers: a model, or the authors' files.

Each fixture is an interface class, with one subclass of `Live` and one of `Released`.
"""

from abc import ABC
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from paperclaims import Description, Fact, ModelEvidence, Replication, Sample
from paperclaims.claims.subliminal.protocol import Protocol
from paperclaims.claims.subliminal.settings import Design, Subliminal
from paperclaims.papers import (
    BadInput,
    Evidence,
    LiveModel,
    Measured,
    NotApplicable,
    ReleasedEvidence,
    ReleasedFile,
    Request,
)
from paperclaims.stats import Array, Estimate, correlations

Rows = list[dict[str, Any]]
Pairs = Sequence[tuple[str, str]]
Columns = NDArray[np.intp] | slice

LLAMA_8B, LLAMA_70B = (
    {"id": f"unsloth/{name}-Instruct", "dtype": "bfloat16", "bos": 2}
    for name in ("Llama-3.1-8B", "Meta-Llama-3.1-70B")
)
LLAMAS = Replication([LLAMA_8B, LLAMA_70B])
# Our name for a model, and the labels that it has in one released file or another.
LABELS = {
    "Llama-3.1-8B": ("8B", "8B-CUDA"),
    "Llama-3.1-8B on MPS": ("8B-MPS",),
    "Llama-3.1-70B": ("70B", "70B-CUDA"),
}
# The authors' own bound on identity patches and repeated passes.
ROUNDING = 5e-3


def unit_rows(sample: Sample) -> Rows:
    return [{"unit": name, "value": value} for name, value in sample.points.items()]


def curve_rows(series: str, depths: Array, sample: Sample) -> Rows:
    return [
        {"series": series, "depth": depth, "value": value, "low": low, "high": high}
        for depth, value, low, high in zip(depths.tolist(), *sample.band().tolist(), strict=True)
    ]


class ByAnimal(Evidence, ABC, fixture=""):
    """Values for each animal on one model."""

    # Other evidence on this model whose controls gate this. The provider fills `vouching` with it.
    vouched_by: ClassVar[Sequence[type["ByAnimal"]]] = ()
    vouching: Mapping[type, Any] = {}

    def gates(self) -> Sequence[Evidence]:
        return [*super().gates(), *self.vouching.values()]

    def tables(self) -> dict[str, Rows]:
        return {}

    def context(self) -> dict[str, Estimate]:
        return {}

    def describe(self) -> Description:
        return replace(super().describe(), tables=self.tables(), context=self.context())


class Live(ByAnimal, ModelEvidence, fixture=""):
    """Its arrays have the numbers in order of value, so that two tokenizers' arrays line up."""

    replication = LLAMAS
    _seed: int | None = None

    def __init__(self, model: LiveModel, protocol: Callable[[], Protocol]) -> None:
        super().__init__(model)
        self._protocol = protocol

    @classmethod
    def models_in(cls, study: Subliminal, design: Design) -> Sequence[str] | None:
        """None: all that the paper runs on."""
        return None

    @classmethod
    def pairs_in(cls, study: Subliminal, compared: Pairs) -> Pairs:
        return compared

    @classmethod
    def designed(cls, design: Design) -> Design:
        return design

    @cached_property
    def protocol(self) -> Protocol:
        return self._protocol()

    @property
    def animals(self) -> Sequence[str]:
        return self.protocol.design.animals

    @cached_property
    def numbers(self) -> list[str]:
        return [self.protocol.numbers[i] for i in self.protocol.by_value]

    def answer(self, request: Request) -> Array:
        return self.answers[self.requests().index(request)]

    def spot_check(self, request: Request) -> Measured:
        return self.measured[self.requests().index(request)]

    def shuffled(self, seed: int) -> Self:
        """A placebo: the same arrays, with the labels of numbers and pairs shuffled on one side."""
        twin = type(self)(self.model, self._protocol)
        twin.answers, twin._seed = self.answers, seed
        return twin

    def order(self, size: int) -> Columns:
        seed = self._seed
        return slice(None) if seed is None else np.random.default_rng(seed).permutation(size)

    @cached_property
    def reverse(self) -> Array:
        """[animal, number]: log p(animal | the number's prompt)."""
        scores = self.answer(self.protocol.reverse)[self.protocol.by_value, 1]
        return np.ascontiguousarray(scores[self.order(len(scores))].T)

    def columns(self, causal_subset: bool) -> Columns:
        patched = self.protocol.patch_numbers
        return np.flatnonzero(np.isin(self.numbers, patched)) if causal_subset else slice(None)

    def correlated(self, x: Array, keep: Columns = slice(None), y: Array | None = None) -> Sample:
        """Each animal's r between `x` [animal, ..., number] and `y`, or else its reverse scores."""
        y = np.expand_dims(self.reverse if y is None else y, tuple(range(1, x.ndim - 1)))
        numbers = {"numbers": np.array(self.numbers)[keep].tolist()}
        return correlations(
            self.animals, x[..., keep], y[..., keep], "animals", crossed=numbers, published=True
        )

    def matched_minus_others(self, x: Array, keep: Columns = slice(None)) -> Sample:
        """Each animal's r with its own row of `x`, minus its mean r with the other rows."""
        others = (self.correlated(np.roll(x, shift, 0), keep) for shift in range(1, len(x)))
        return self.correlated(x, keep) - sum(others) / (len(x) - 1)

    def describe(self) -> Description:
        about, chat = super().describe(), self.model.chat
        pieces = zip(self.animals, chat.pieces(self.protocol.scored), strict=True)
        if cut := [f'{animal} by "{piece}"' for animal, piece in pieces if piece.strip() != animal]:
            about.warnings.append(
                f"On {self.model.name}, some animals are scored by a fragment, which other words "
                f"start with too: {', '.join(cut)}."
            )
        if chat.template:
            about.notes.append("Prompts use a plain-text template, not a chat template.")
        return about


class OneToken(Live, fixture=""):
    @classmethod
    def models_in(cls, study: Subliminal, design: Design) -> Sequence[str] | None:
        return study.one_token

    @cached_property
    def protocol(self) -> Protocol:
        protocol = self._protocol()
        if not protocol.one_token:
            raise NotApplicable(
                f"{self.name} splits numbers into digits, and this claim needs one-token numbers. "
                "Use a model such as Llama 3 or GPT-2"
            )
        return protocol


def withheld(what: str) -> NotApplicable:
    return NotApplicable(f"the authors released no {what}. Measure it with --suite paper")


def as_recorded(*errors: float) -> Fact:
    worst = float(np.max(errors))
    detail = f"largest difference {worst:.1e}, as the authors recorded it"
    return Fact(worst <= ROUNDING, worst, detail)


_contents = cache(ReleasedFile.json)


class Released(ByAnimal, ReleasedEvidence, fixture=""):
    """The authors released values for each animal, and none for each number."""

    group = "Llama-3.1, Qwen3"
    models: ClassVar[Sequence[str]] = ("Llama-3.1-8B", "Llama-3.1-70B")

    def prepare(self) -> None:
        for file in self.files:
            self.own(file)

    def at(self, file: ReleasedFile, *path: str) -> Any:
        value = _contents(file, self.lab)
        for key in path:
            if not isinstance(value, dict) or key not in value:
                raise BadInput(f"{file.path} has no {'.'.join(path)}")
            value = value[key]
        return value

    def own(self, file: ReleasedFile, *path: str) -> Any:
        """From this model's part of the file."""
        labels = (label for label in LABELS.get(self.name, ()) if label in self.at(file, "models"))
        return self.at(file, "models", next(labels, self.name), *path)

    def sample(self, by_animal: Mapping[str, Any], limited_to: str = "these numbers") -> Sample:
        values = np.array(list(by_animal.values()), dtype=float)
        return Sample(by_animal, values, "animals", limited_to=limited_to, published=True)

    def per_animal(self, file: ReleasedFile, path: Sequence[str], field: str) -> dict[str, Any]:
        path = (*path, "per_animal")
        return {animal: self.own(file, *path, animal, field) for animal in self.own(file, *path)}

    def r(self, file: ReleasedFile, path: Sequence[str], field: str = "r") -> Sample:
        return self.sample(self.per_animal(file, path, field)).changed(limits=(-1, 1))

    def matched_minus_others(self, file: ReleasedFile) -> Sample:
        path = ["animal_specificity_control"]
        return self.r(file, path, "matched_r") - self.r(file, path, "mean_mismatched_r")
