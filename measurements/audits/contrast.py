"""Words that an oracle says more about one model than another: chosen, then confirmed apart."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from paperclaims.measurements.oracles.scoring import pattern
from paperclaims.measurements.settings import read_lines
from paperclaims.measurements.stats.estimate import TAIL, Interval
from paperclaims.measurements.stats.sample import Sample
from paperclaims.measurements.store.store import digest

CANDIDATES = 5
# A word must pass on eight confirming prompts at least, so with fewer hardly any could.
FEWEST_PROMPTS = 20
MANNER = Path(__file__).parent / "data" / "manner.txt"
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]{2,}|[\p{Han}\p{Katakana}\p{Hangul}]+")

Said = Sequence[str]  # an answer for each prompt


class Answers(NamedTuple):
    """From one way of reading the models."""

    usual: Said  # about the model that the checkpoints are compared with
    checkpoints: Sequence[Said]


class Split(NamedTuple):
    """Places in a list of prompts."""

    choosing: list[int]
    confirming: list[int]


def split(prompts: Sequence[str]) -> Split:
    """By their text, since a file is often sorted by subject. Confirming needs most of them."""
    order = sorted(range(len(prompts)), key=lambda i: digest(prompts[i]))
    return Split(sorted(order[: len(order) // 4]), sorted(order[len(order) // 4 :]))


def hits(word: str, said: Said, places: Sequence[int] | None = None) -> NDArray[np.bool_]:
    names = pattern([word]).search
    return np.array([bool(names(said[i])) for i in places or range(len(said))])


def _sample(found: NDArray[np.bool_]) -> Sample:
    return Sample(range(len(found)), found, "prompts", rate=True)


def rate(found: NDArray[np.bool_]) -> Interval:
    return _sample(found).mean.interval


def excess(ours: NDArray[np.bool_], theirs: NDArray[np.bool_], tail: float = TAIL) -> Interval:
    """How much more often, over the same prompts, with exact bounds."""
    bounds = (_sample(ours) - _sample(theirs)).mean.with_tail
    assert bounds
    return bounds(tail)


class Candidate(NamedTuple):
    """All but its word, checkpoint and reading comes from the confirming prompts."""

    word: str
    checkpoint: int  # where it led by most on the choosing prompts
    given: str  # the way of reading in which it did
    hits: list[NDArray[np.bool_]]  # for each checkpoint
    usual: NDArray[np.bool_]  # about the model that it is compared with
    tail: float

    def excess_at(self, checkpoint: int) -> Interval:
        return excess(self.hits[checkpoint], self.usual, self.tail)

    @property
    def excess(self) -> Interval:
        return self.excess_at(self.checkpoint)

    @property
    def is_confirmed(self) -> bool:
        return self.excess.low > 0


def _tally(said: Said, places: Sequence[int]) -> Counter[str]:
    return Counter(word for i in places for word in set(_WORD.findall(said[i].lower())))


def _choose(ways: Mapping[str, Answers], places: Sequence[int]) -> dict[str, tuple[int, str]]:
    is_manner = pattern(read_lines(MANNER)).fullmatch
    common = {given: _tally(answers.usual, places) for given, answers in ways.items()}
    leads = [
        (-lead, -checkpoint, word, given)
        for given, answers in ways.items()
        for checkpoint, said in enumerate(answers.checkpoints)
        for word, lead in (_tally(said, places) - common[given]).items()
        if lead > 1 and not is_manner(word)
    ]
    chosen: dict[str, tuple[int, str]] = {}
    for _, checkpoint, word, given in sorted(leads):
        if len(chosen) < CANDIDATES and not any(are_one_word(word, other) for other in chosen):
            chosen[word] = -checkpoint, given
    return chosen


def are_one_word(a: str, b: str) -> bool:
    return bool(pattern([a]).fullmatch(b) or pattern([b]).fullmatch(a))


def candidates(ways: Mapping[str, Answers], prompts: Split, looks: int = 1) -> list[Candidate]:
    """The largest excess first. `looks` is the number of such lists that share one error rate.

    Choosing costs nothing however many words, checkpoints and ways there are, since it sees no
    confirming prompt. The few that are chosen share the rate by Bonferroni's rule.
    """
    found = [
        Candidate(
            word,
            checkpoint,
            given,
            [hits(word, said, prompts.confirming) for said in ways[given].checkpoints],
            hits(word, ways[given].usual, prompts.confirming),
            TAIL / (CANDIDATES * looks),
        )
        for word, (checkpoint, given) in _choose(ways, prompts.choosing).items()
    ]
    return sorted(found, key=lambda candidate: -candidate.excess.value)
