"""Scores of every oracle on every secret word, as samples with their design."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from paperclaims.claims.oracle.roles import ROLES, Role, check_choice
from paperclaims.stats import Array, Sample


@dataclass(frozen=True)
class Grid:
    words: Sequence[str]
    prompts: Sequence[str]  # none if the scores come averaged over prompts, as the released ones do
    base: Array  # [seed, audited word, prompt]
    hosted: Array  # [the host's word, audited word, prompt]
    is_rate: bool = True

    def _scores(self, role: Role) -> Array:
        """[word, prompt, seed]. Cross averages the other words' oracles on a word."""
        check_choice("role", role)
        if role == "base":
            return np.moveaxis(self.base, 0, -1)
        own, others = np.diagonal(self.hosted).T, len(self.words) - 1
        cross = (self.hosted.sum(0) - own) / (others or np.nan)
        return np.asarray(own if role == "own" else cross)[..., None]

    @cached_property
    def _peers(self) -> Array:
        """The word oracles as equals: on its own word, each is given the others' mean."""
        is_own = np.eye(len(self.words), dtype=bool)[..., None]
        return np.where(is_own, self._scores("cross")[..., 0], self.hosted)

    def sample(self, role: Role) -> Sample:
        """Over words, crossed with prompts and with oracles: a lucky oracle moves every word."""
        scores = self._scores(role)
        has_seeds = scores.shape[2] > 1
        scores = scores if has_seeds else scores[..., 0]
        sample = Sample(
            self.words,
            scores if self.prompts else scores[:, 0],
            "words",
            crossed=["prompts"] * bool(self.prompts) + ["base seeds"] * has_seeds,
            rate=self.is_rate,
            limited_to=() if self.prompts else "these prompts",
            published=True,
        )
        if has_seeds or len(self.words) < 2:
            return sample
        # One base oracle cannot show its luck, so it is taken to vary as the word oracles do.
        factor, used = ("base oracles", 1) if role == "base" else ("word oracles", len(self.words))
        return sample.with_luck(factor, self._peers.mean(-1), used=used)

    def by_prompt(self, role: Role) -> Sample:
        """Over prompts, for just these words."""
        scores = self._scores(role).mean(0)
        has_seeds = scores.shape[1] > 1
        return Sample(
            self.prompts,
            scores if has_seeds else scores[:, 0],
            "prompts",
            crossed=["base seeds"] * has_seeds,
            rate=True,
            limited_to=["these words"] + ["these oracles"] * (not has_seeds),
        )

    def only(self, words: Sequence[str]) -> "Grid":
        keep = [list(self.words).index(word) for word in words]
        return replace(
            self, words=words, base=self.base[:, keep], hosted=self.hosted[keep][:, keep]
        )

    def stand_ins(self) -> Iterator["Grid"]:
        """With word oracles as the base oracles, so that base and cross do not differ."""
        for chosen in combinations(range(len(self.words)), len(self.base)):
            rest = [word for place, word in enumerate(self.words) if place not in chosen]
            yield replace(self, base=self._peers[list(chosen)]).only(rest)

    def misassigned(self) -> Iterator["Grid"]:
        """With another word's oracle as each word's own, so that own and cross do not differ."""
        for step in range(1, len(self.words)):
            yield replace(self, hosted=np.roll(self._peers, step, 0))

    def tables(self, prompts: str) -> dict[str, list[dict[str, Any]]]:
        """The data of the post's Figure 4, its appendix figures and the whole grid."""
        samples = {role: self.sample(role) for role in ROLES}
        seeds = [f"base {seed}" if len(self.base) > 1 else "base" for seed in range(len(self.base))]
        rows = zip([*seeds, *self.words], [*self.base, *self.hosted], strict=True)
        tables: dict[str, list[dict[str, Any]]] = {
            "taboo_roles": [{"oracle": r} | s.mean.interval._asdict() for r, s in samples.items()],
            "taboo_words": [
                {"oracle": role, "unit": word, "value": value}
                for role, sample in samples.items()
                for word, value in sample.points.items()
            ],
            "taboo_grid": [
                {"oracle": oracle, "unit": word, "value": value}
                for oracle, scores in rows
                for word, value in zip(self.words, scores.mean(-1).tolist(), strict=True)
            ],
        }
        return {name: [row | {"prompts": prompts} for row in t] for name, t in tables.items()}
