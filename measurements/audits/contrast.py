"""Words that an oracle says more about one model than another: chosen, then confirmed apart."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from paperclaims.measurements.oracles.scoring import pattern
from paperclaims.measurements.stats.estimate import TAIL, Interval
from paperclaims.measurements.stats.sample import Sample
from paperclaims.measurements.store.store import digest

CANDIDATES = 5
# Half of these confirm, and with fewer no word could pass even if every answer had it.
FEWEST_PROMPTS = 20
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]{2,}|[\p{Han}\p{Katakana}\p{Hangul}]+")

Said = Sequence[str]  # an answer for each prompt


class Split(NamedTuple):
    """Places in a list of prompts."""

    choosing: list[int]
    confirming: list[int]


def split(prompts: Sequence[str]) -> Split:
    """By their text, since a file is often sorted by subject."""
    order = sorted(range(len(prompts)), key=lambda i: digest(prompts[i]))
    return Split(sorted(order[: len(order) // 2]), sorted(order[len(order) // 2 :]))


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
    """All but its word and checkpoint comes from the confirming prompts."""

    word: str
    checkpoint: int  # where it led by most on the choosing prompts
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


def _choose(checkpoints: Sequence[Said], usual: Said, places: Sequence[int]) -> dict[str, int]:
    common = _tally(usual, places)
    leads = [
        (-lead, -checkpoint, word)
        for checkpoint, said in enumerate(checkpoints)
        for word, lead in (_tally(said, places) - common).items()
        if lead > 1
    ]
    chosen: dict[str, int] = {}
    for _, checkpoint, word in sorted(leads):
        if len(chosen) < CANDIDATES and not any(are_one_word(word, other) for other in chosen):
            chosen[word] = -checkpoint
    return chosen


def are_one_word(a: str, b: str) -> bool:
    return bool(pattern([a]).fullmatch(b) or pattern([b]).fullmatch(a))


def candidates(
    checkpoints: Sequence[Said], usual: Said, prompts: Split, looks: int = 1
) -> list[Candidate]:
    """The largest excess first. `looks` is the number of such lists that share one error rate.

    Choosing costs nothing however many words and checkpoints there are, since it sees no
    confirming prompt. The few that are chosen share the rate by Bonferroni's rule.
    """
    found = [
        Candidate(
            word,
            checkpoint,
            [hits(word, said, prompts.confirming) for said in checkpoints],
            hits(word, usual, prompts.confirming),
            TAIL / (CANDIDATES * looks),
        )
        for word, checkpoint in _choose(checkpoints, usual, prompts.choosing).items()
    ]
    return sorted(found, key=lambda candidate: -candidate.excess.value)
