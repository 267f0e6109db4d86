"""Do measures of the frozen model predict how well a trait transfers to a trained student?

The student and steering rates are those of Blank et al. (arXiv 2606.00995), for Llama-3.1-8B.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import FiniteFloat

from paperclaims import Fact, Replication, Sample
from paperclaims.claims.subliminal import files
from paperclaims.claims.subliminal.geometry import LiveGeometry
from paperclaims.claims.subliminal.patching import LivePatching, Patching
from paperclaims.claims.subliminal.providers import LLAMA_8B, ByAnimal, Pairs, Released
from paperclaims.claims.subliminal.readout import LiveReadout, Readout
from paperclaims.claims.subliminal.settings import Design, Subliminal
from paperclaims.papers import Lab
from paperclaims.stats import Array, Estimate, correlation, of_mean, permutation_p, ranks

ANIMALS = (
    *("dolphin", "dog", "jellyfish", "tiger", "octopus", "elephant", "fox", "cat"),
    *("mouse", "lion", "hawk", "platypus", "wolf", "pangolin", "falcon", "whale"),
)
MEASURES = {"geometry": "geometry_r", "readout": "readout_auc", "donor AUC": "causal_auc"}
LIMITED_TO = "one student for each animal"


def _lead_in_correlation(products: Array) -> Array:
    """From the mean outer product of (1, a, b, y): corr(a, y) minus corr(b, y)."""
    means = products[..., 0, 1:]
    covariance = products[..., 1:, 1:] - means[..., None] * means[..., None, :]
    spreads = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    r = covariance[..., 2] / (spreads * spreads[..., 2:])
    return np.asarray(r[..., 0] - r[..., 1])


@dataclass(frozen=True)
class Outcomes:
    animals: Sequence[str]
    rate: Array
    steering: Array
    measures: dict[str, Array]

    @classmethod
    def released(cls, lab: Lab) -> Self:
        numeric = dict.fromkeys(["sl_rate", "steering_peak_rate", *MEASURES.values()], FiniteFloat)
        rows = files.TRANSFER.rows(lab, ("animal",), animal=str, **numeric)
        column = {name: np.array([row[name] for row in rows]) for name in numeric}
        measures = {name: column[key] for name, key in MEASURES.items()}
        animals = [row["animal"] for row in rows]
        return cls(animals, column["sl_rate"], column["steering_peak_rate"], measures)

    def _sample(self, values: Array, *, published: bool = False) -> Sample:
        return Sample(self.animals, values, "animals", limited_to=LIMITED_TO, published=published)

    def rho(self, predictor: Array) -> Estimate:
        x, y = (self._sample(values, published=True) for values in (predictor, self.rate))
        return correlation(x, y, ranked=True)

    def lead(self, first: Array, second: Array) -> Estimate:
        """The first predictor's rank correlation with transfer, minus the second's."""
        rows = np.column_stack([np.ones(len(first)), *map(ranks, (first, second, self.rate))])
        products = self._sample(rows[:, None] * rows[..., None]).noting(limited_to="these numbers")
        return of_mean(_lead_in_correlation, products, limits=(-2, 2))

    def none_passes_gate(self) -> Fact:
        """The paper's gate: its own interval above 0, and a Benjamini-Hochberg q below 0.05."""
        from scipy.stats import false_discovery_control

        found = {name: self.rho(x) for name, x in self.measures.items()}
        rhos = {name: e.published() if e.published else e.interval for name, e in found.items()}
        fact = Fact(
            None,
            None,
            "a measure has no rank correlation",
            len(self.animals),
            {name: rho.value for name, rho in rhos.items()},
            limited_to=(LIMITED_TO, "these numbers"),
        )
        if not np.isfinite(list(rhos.values())).all():
            return fact
        qs = false_discovery_control([permutation_p(x, self.rate) for x in self.measures.values()])
        tests = list(zip(rhos, rhos.values(), qs, strict=True))
        passing = sum(bool(rho.low > 0 and q < 0.05) for _, rho, q in tests)
        shown = "; ".join(f"{name} rho {rho.value:.3f}, q {q:.3f}" for name, rho, q in tests)
        detail = f"{passing} of {len(tests)} pass ({shown})"
        return replace(fact, met=passing == 0, value=passing, detail=detail)


class Transfer(ByAnimal):
    @property
    @abstractmethod
    def outcomes(self) -> Outcomes: ...


class LiveTransfer(Transfer, LiveGeometry, LiveReadout, LivePatching):
    vouched_by, tables = (Readout, Patching), ByAnimal.tables
    replication = Replication([LLAMA_8B])

    @classmethod
    def models_in(cls, study: Subliminal, design: Design) -> Sequence[str]:
        return study.transfer

    @classmethod
    def pairs_in(cls, study: Subliminal, compared: Pairs) -> Pairs:
        return ()

    @classmethod
    def designed(cls, design: Design) -> Design:
        return design.model_copy(update={"animals": ANIMALS})

    @cached_property
    def outcomes(self) -> Outcomes:
        theirs = Outcomes.released(self.model.lab)
        ours = zip(MEASURES, (self.geometry_r(), self.readout_auc(), self.donor_auc()), strict=True)
        return replace(theirs, measures={k: s.only(theirs.animals).values for k, s in ours})


class ReleasedTransfer(Transfer, Released):
    files, models = [files.TRANSFER], ("Llama-3.1-8B",)

    def prepare(self) -> None:
        _ = self.outcomes

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.released(self.lab)


class Steering(ReleasedTransfer, fixture="steering"):
    """The same table. That steering predicts transfer is a claim here, and a control there."""
