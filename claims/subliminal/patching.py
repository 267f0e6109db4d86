"""Donor and recipient coefficients from clean and patched logits."""

from collections.abc import Sequence

import numpy as np

from paperclaims.measurements.stats.curves import donor_auc
from paperclaims.measurements.stats.estimate import Array
from paperclaims.measurements.stats.regression import condition_numbers, contrast, fit
from paperclaims.stats import Sample, refitted

DIRECTIONS = {"both": slice(None), "forward": slice(0, 1), "reverse": slice(1, 2)}


class Patching:
    """`clean` is [number, animal]; `patched` is [depth x number, animal].

    In ordered pair i, number i is the donor and the number half a list away is the recipient.
    """

    def __init__(
        self, animals: Sequence[str], clean: Array, patched: Array, depths: Array, raw: bool = False
    ) -> None:
        self.animals, self.depths = animals, depths
        clean, patched = (x if raw else contrast(x) for x in (clean, patched))
        self.donor = clean.reshape(2, -1, len(animals))  # [direction, pair, animal]
        self.recipient = self.donor[::-1]
        self.outcome = np.moveaxis(patched.reshape(len(depths), *self.donor.shape), 0, -1)
        self.pairs = self.donor.shape[1]
        # Eq. 4 is linear in the coefficients, and they in the outcome: one fit gives the AUC.
        self.area = donor_auc(self.outcome, depths)[..., None]

    def _samples(self, outcome: Array, direction: str = "both") -> tuple[Sample, Sample]:
        design = [x[DIRECTIONS[direction]] for x in (outcome, self.donor, self.recipient)]
        y, d, r = design
        both = refitted(
            self.animals,
            lambda counts: np.stack(fit(y, d, r, counts), -1),
            "animals",
            crossed={"number pairs": range(self.pairs)},
            published="number pairs",
        )
        return both.at(0), both.at(1)

    def coefficients(self) -> tuple[Sample, Sample]:
        """Each animal's donor and recipient curves over depth."""
        return self._samples(self.outcome)

    def auc(self, direction: str = "both") -> Sample:
        return self._samples(self.area, direction)[0].map(lambda x: x[..., 0])

    def auc_without_each_pair(self) -> Array:
        beta, _ = fit(self.area, self.donor, self.recipient, 1 - np.eye(self.pairs))
        return np.asarray(beta.mean((1, 2)))

    def wrong_concept_aucs(self) -> Array:
        """The mean AUC with the donor's animals shifted by 1, 2 and so on."""
        donors = (np.roll(self.donor, -shift, -1) for shift in range(1, len(self.animals)))
        once = np.ones((1, self.pairs))
        return np.array([fit(self.area, d, self.recipient, once)[0].mean() for d in donors])

    def condition_numbers(self) -> Array:
        return condition_numbers(np.concatenate(self.donor), np.concatenate(self.recipient))
