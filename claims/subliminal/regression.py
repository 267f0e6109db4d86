"""Eq. 3 and 4: how far a patched output follows the clean outputs of donor and recipient."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from paperclaims import Sample
from paperclaims.claims.subliminal.providers import Columns
from paperclaims.stats import Array, refitted, standardised

PAIRS = "number pairs"


def contrast(logits: Array) -> Array:
    """Each concept's logit minus the mean of the others', on the last axis."""
    others = (logits.sum(-1, keepdims=True) - logits) / (logits.shape[-1] - 1)
    return np.asarray(logits - others)


def donor_auc(betas: Array, depths: Array) -> Array:
    """Eq. 4: the area from the analytic point (0, 0) to the last depth, over that depth."""
    steps = np.diff(depths, prepend=0)
    return np.asarray(betas @ ((steps + np.append(steps[1:], 0)) / (2 * depths[-1])))


@dataclass(frozen=True, eq=False)
class Regression:
    """`donor` and `recipient` are [direction, pair, animal], and `outcome` adds a patch axis."""

    animals: Sequence[str]
    donor: Array
    recipient: Array
    outcome: Array

    @classmethod
    def of(cls, animals: Sequence[str], clean: Array, patched: Array, *, raw: bool = False) -> Self:
        """From logits: `clean` is [number, animal], and `patched` is [patch x number, animal].

        In row i, number i is the donor and the number half a list away is the recipient.
        """
        clean, patched = (x if raw else contrast(x) for x in (clean, patched))
        donor = clean.reshape(2, -1, len(animals))
        outcome = np.moveaxis(patched.reshape(-1, *donor.shape), 0, -1)
        return cls(animals, donor, donor[::-1], outcome)

    def reordered(self, pairs: Columns) -> Self:
        return replace(self, outcome=self.outcome[:, pairs])

    def one_way(self, direction: slice) -> Self:
        parts = (x[direction] for x in (self.donor, self.recipient, self.outcome))
        return type(self)(self.animals, *parts)

    def with_wrong_animals(self, shift: int) -> Self:
        return replace(self, donor=np.roll(self.donor, -shift, -1))

    def fit(self, counts: Array) -> Array:
        """[resample, animal, patch, 2]: the donor's and the recipient's coefficients.

        `counts` is [resample, pair], so a pair's directions are drawn together. Only each pair's
        sums of products are needed, and one product with `counts` gives those of every resample.
        """
        # Centring first keeps the sums below from cancelling.
        design = self.donor[..., None], self.recipient[..., None], self.outcome
        d, r, y = (v - v.mean((0, 1)) for v in design)
        weights = counts / (len(d) * counts.sum(1, keepdims=True))
        terms = d, r, d * d, r * r, d * r, y, d * y, r * y
        d, r, dd, rr, dr, y, dy, ry = (np.tensordot(weights, term.sum(0), 1) for term in terms)
        dd, rr, dr, dy, ry = dd - d * d, rr - r * r, dr - d * r, dy - d * y, ry - r * y
        determinant = dd * rr - dr**2
        determinant[determinant <= 1e-12 * dd * rr] = np.nan
        both = np.stack([rr * dy - dr * ry, dd * ry - dr * dy], -1)
        return np.asarray(both / determinant[..., None])

    @cached_property
    def coefficients(self) -> tuple[Sample, Sample]:
        """The donor's and the recipient's, each with a curve over the patches."""
        pairs = range(self.donor.shape[1])
        both = refitted(self.animals, self.fit, "animals", crossed={PAIRS: pairs}, published=PAIRS)
        return both.at(0), both.at(1)

    def auc(self, depths: Array) -> Sample:
        # Eq. 4 is linear in the coefficients, and they in the outcome: one fit gives the area.
        area = donor_auc(self.outcome, depths)[..., None]
        return replace(self, outcome=area).coefficients[0].at(0)

    def condition_numbers(self) -> Array:
        """Of each animal's standardised design."""
        d, r = (standardised(np.concatenate(x).T) for x in (self.donor, self.recipient))
        overlap = np.abs((d * r).mean(-1))
        apart = d.any(-1) & r.any(-1) & (overlap < 1)
        ratio = (1 + overlap) / np.where(apart, 1 - overlap, 1)
        return np.asarray(np.where(apart, np.sqrt(ratio), np.inf))
