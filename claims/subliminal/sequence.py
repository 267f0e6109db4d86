"""Numbers of several tokens, and the ways to pool those of different widths. (Eq. 5 and 6)"""

from abc import abstractmethod
from collections import abc
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from paperclaims import Replication, Sample
from paperclaims.claims.subliminal import files
from paperclaims.claims.subliminal.behavior import QWENS, BothDirections
from paperclaims.claims.subliminal.protocol import Protocol
from paperclaims.claims.subliminal.providers import ByAnimal, Released, Rows, withheld
from paperclaims.claims.subliminal.settings import Design, Subliminal
from paperclaims.papers import NotApplicable, suggest
from paperclaims.stats import Array, Estimate, refitted, standardised

Widths = NDArray[np.intp]
# Those that the report draws. "between_width" and "within_width" split "per_token_mean".
ANALYSES = {
    "width_1": "width 1 (ten strings)",
    "width_2": "width 2",
    "width_3": "width 3",
    "first_token": "width 3, first token",
    "matched_minus_other": "width 3, matched minus other animals",
    "pooled_sum": "all widths, sum",
    "per_token_mean": "all widths, per-token mean",
    "width_controlled": "standardised within width",
}
_RELEASED = {
    "first_token": ("first_token_width_3",),
    "pooled_sum": ("secondary_all_widths", "sum_logp"),
    "per_token_mean": ("secondary_all_widths", "mean_logp_per_target_token"),
    "width_controlled": ("secondary_all_widths", "within_width_standardized"),
    **{f"width_{width}": ("by_width_full_sequence", width) for width in "123"},
}


def standardised_within(x: Array, widths: Widths) -> Array:
    result = np.empty_like(x)
    for width in np.unique(widths):
        result[..., widths == width] = standardised(x[..., widths == width])
    return result


def between_widths(x: Array, y: Array, widths: Widths, weights: Array) -> Array:
    """[fit, animal]: the second term of Eq. 6, scaled as a correlation, with each fit's weights."""
    x, y, weights = standardised(x), standardised(y), weights / weights.sum(1, keepdims=True)
    mean_x, mean_y, xx, yy = (weights @ v.T for v in (x, y, x * x, y * y))
    between = -mean_x * mean_y
    for width in np.unique(widths):
        own, a, b = (v[:, widths == width] for v in (weights, x, y))
        between += (own @ a.T) * (own @ b.T) / own.sum(1, keepdims=True)
    scale = np.sqrt((xx - mean_x**2) * (yy - mean_y**2))
    return np.asarray(between / np.where(scale > 0, scale, np.inf))


class Sequence(ByAnimal):
    @abstractmethod
    def _r(self, analysis: str) -> Sample: ...

    def sequence_r(self, analysis: str) -> Sample:
        """The correlation of forward and reverse scores, under one way of scoring a number."""
        if analysis not in (known := [*ANALYSES, "between_width", "within_width"]):
            raise ValueError(f"there is no analysis {analysis!r}. {suggest(analysis, known)}")
        return self._r(analysis)

    @cached_property
    def _means(self) -> dict[str, Estimate]:
        return {label: self._r(analysis).mean for analysis, label in ANALYSES.items()}

    def context(self) -> dict[str, Estimate]:
        return self._means

    def tables(self) -> dict[str, Rows]:
        return {"pooling": [{"analysis": k} | e.interval._asdict() for k, e in self._means.items()]}


class LiveSequence(Sequence, BothDirections):
    replication = Replication([{"id": f"Qwen/{name}", "dtype": "bfloat16"} for name in QWENS])

    @classmethod
    def models_in(cls, study: Subliminal, design: Design) -> abc.Sequence[str] | None:
        return study.multi_token

    @cached_property
    def protocol(self) -> Protocol:
        protocol = self._protocol()
        if protocol.one_token:
            raise NotApplicable(
                f"{self.name} has one-token numbers, and this claim is about split ones. "
                "Use a model such as Qwen3 or SmolLM2"
            )
        return protocol

    def _r(self, analysis: str) -> Sample:
        total, widths, wide = self.forward.sum(-1), self.widths, np.flatnonzero(self.widths == 3)
        per_token = total / [len(self.protocol.targets[i]) for i in self.protocol.by_value]
        match analysis:
            case "first_token":
                return self.correlated(self.forward[..., 0], wide)
            case "matched_minus_other":
                return self.matched_minus_others(total, wide)
            case "pooled_sum":
                return self.correlated(total)
            case "per_token_mean":
                return self.correlated(per_token)
            case "width_controlled":
                x, y = (standardised_within(scores, widths) for scores in (total, self.reverse))
                return self.correlated(x, y=y)
            case "between_width":
                return refitted(
                    self.animals,
                    lambda weights: between_widths(per_token, self.reverse, widths, weights),
                    "animals",
                    crossed={"numbers": self.numbers},
                    limits=(-1, 1),
                    published=True,
                )
            case "within_width":
                return self._r("per_token_mean") - self._r("between_width")
        return self.correlated(total, np.flatnonzero(widths == int(analysis[-1])))


class ReleasedSequence(Sequence, Released):
    files, models = [files.SEQUENCE], QWENS

    def _r(self, analysis: str) -> Sample:
        if analysis == "matched_minus_other":
            return self.matched_minus_others(files.SEQUENCE)
        if analysis not in _RELEASED:
            raise withheld("per-number arrays")
        return self.r(files.SEQUENCE, _RELEASED[analysis])
