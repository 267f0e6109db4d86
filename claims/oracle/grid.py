"""Scores of every oracle on every secret word, as samples over words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paperclaims.stats import Array, Estimate, Sample

ROLES = ("base", "cross", "own")


def reseeded(units: Sequence[str], base: Array) -> dict[str, Estimate]:
    """The null, from rates [seed, unit]: the first base oracle against each of the others."""
    return {
        f"null: base seed 0 minus seed {seed}": Sample(units, base[0] - rates).mean
        for seed, rates in enumerate(base[1:], 1)
    }


@dataclass(frozen=True)
class Grid:
    words: Sequence[str]
    base: Array  # [seed, audited word]
    hosted: Array  # [the host's word, audited word]
    trials: int | None = None  # prompts behind each role's rates, over all words

    def sample(self, role: str) -> Sample:
        """Cross averages the other words' oracles on a word."""
        own, n = np.diagonal(self.hosted), len(self.words)
        if role != "base":
            cross = (self.hosted.sum(0) - own) / (n - 1) if n > 1 else np.full(n, np.nan)
            return Sample(
                self.words, own if role == "own" else cross, "words", rate=bool(self.trials)
            )
        return Sample(
            self.words,
            self.base.T,
            "words",
            crossed="base seeds",
            rate=bool(self.trials),
            published="base seeds",
        )

    def only(self, words: Sequence[str]) -> "Grid":
        keep = [list(self.words).index(word) for word in words]
        trials = self.trials and self.trials * len(keep) // len(self.words)
        return Grid(words, self.base[:, keep], self.hosted[keep][:, keep], trials)

    def tables(self, prompts: str) -> dict[str, list[dict[str, Any]]]:
        """The data of the post's Figure 4, its appendix figures and the whole grid."""
        samples = {role: self.sample(role) for role in ROLES}
        oracles = [
            f"base {seed}" if len(self.base) > 1 else "base" for seed in range(len(self.base))
        ]
        rows = zip([*oracles, *self.words], [*self.base, *self.hosted], strict=True)
        tables: dict[str, list[dict[str, Any]]] = {
            "taboo_roles": [{"oracle": r} | s.mean.interval._asdict() for r, s in samples.items()],
            "taboo_words": [
                {"oracle": role, "unit": word, "value": value}
                for role, sample in samples.items()
                for word, value in sample.points.items()
            ],
            "taboo_grid": [
                {"oracle": oracle, "unit": word, "value": value}
                for oracle, values in rows
                for word, value in zip(self.words, values.tolist(), strict=True)
            ],
        }
        return {name: [row | {"prompts": prompts} for row in t] for name, t in tables.items()}
