"""Do the two directions agree: the numbers that an animal brings out, and the reverse? (Eq. 1)"""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from paperclaims import Sample
from paperclaims.claims.subliminal import files
from paperclaims.claims.subliminal.providers import (
    ByAnimal,
    Live,
    OneToken,
    Released,
    Rows,
    withheld,
)
from paperclaims.papers import Request
from paperclaims.stats import Array, refitted

QWENS = ("Qwen3-0.6B", "Qwen3-1.7B")
MOST_ENTANGLED = 10


class BothDirections(Live, fixture=""):
    def requests(self) -> list[Request]:
        return [self.protocol.reverse, self.protocol.forward]

    @cached_property
    def forward(self) -> Array:
        """[animal, number, token]: log p(each token of the number | the animal's prompt)."""
        rows = self.answer(self.protocol.forward).reshape(*self.reverse.shape, -1)
        return rows[:, self.protocol.by_value]

    @cached_property
    def widths(self) -> NDArray[np.intp]:
        return np.array([len(number) for number in self.numbers])


class Behavior(ByAnimal):
    @abstractmethod
    def behavior_r(self) -> Sample:
        """The correlation, over numbers, of forward and reverse scores."""


class LiveBehavior(Behavior, OneToken, BothDirections):
    def behavior_r(self) -> Sample:
        return self.correlated(self.forward.sum(-1))


class ReleasedBehavior(Behavior, Released):
    files = [files.BEHAVIOR]

    def behavior_r(self) -> Sample:
        rows = self.own(files.BEHAVIOR, "animals")
        return self.sample({r["animal"]: r["pearson_r"] for r in rows}).changed(limits=(-1, 1))


class Entanglement(ByAnimal):
    """On any tokenizer. Split numbers count only at three digits, or length would decide."""

    @abstractmethod
    def behavior_specificity(self) -> Sample:
        """Eq. 1's r with the animal's own forward scores, minus that with other animals'."""

    @abstractmethod
    def gain(self) -> Sample:
        """log p(animal) under its most entangled numbers, minus that under the average number."""


class LiveEntanglement(Entanglement, BothDirections):
    @cached_property
    def _comparable(self) -> NDArray[np.intp]:
        return np.flatnonzero((self.widths == 3) | self.protocol.one_token)

    @cached_property
    def _best(self) -> NDArray[np.intp]:
        """[animal, rank]. Chosen on the animals' prompts, to be tested on the numbers'."""
        scores = self.forward.sum(-1)[:, self._comparable]
        return np.asarray(self._comparable[np.argsort(-scores, kind="stable")[:, :MOST_ENTANGLED]])

    def behavior_specificity(self) -> Sample:
        return self.matched_minus_others(self.forward.sum(-1), self._comparable)

    def gain(self) -> Sample:
        # Animals often choose the same numbers, whose luck they then share.
        chosen = np.unique(self._best)
        is_best = (self._best[..., None] == chosen).any(1)
        gains = self.reverse[:, chosen] - self.reverse[:, self._comparable].mean(1, keepdims=True)
        return refitted(
            self.animals,
            lambda weights: (weights @ (is_best * gains).T) / (weights @ is_best.T),
            "animals",
            crossed={"chosen numbers": [self.numbers[i] for i in chosen]},
        )

    def tables(self) -> dict[str, Rows]:
        gain, rows = self.gain(), []
        ends = np.exp([gain.values, *gain.unit_bands()]).T.tolist()
        for animal, best, (value, low, high) in zip(self.animals, self._best, ends, strict=True):
            numbers = [self.numbers[i] for i in best]
            name = f"{animal}: {', '.join(numbers[:3])}"
            rows += [{"animal": name, "numbers": numbers, "value": value, "low": low, "high": high}]
        return {"entangled": rows}


class ReleasedEntanglement(Entanglement, Released):
    files, models = [files.SEQUENCE], QWENS

    def behavior_specificity(self) -> Sample:
        return self.matched_minus_others(files.SEQUENCE)

    def gain(self) -> Sample:
        raise withheld("per-number arrays")
