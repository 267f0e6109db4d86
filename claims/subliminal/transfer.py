"""Do frozen measures predict how well a trait transfers to a trained student?

The student and steering rates are those of Blank et al. (arXiv 2606.00995), for Llama-3.1-8B.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pydantic import FiniteFloat

from paperclaims.claims.subliminal.files import TRANSFER
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.stats.estimate import Array, Estimate, Fact
from paperclaims.stats import Sample, correlation, permutation_p

ANIMALS = (
    *("dolphin", "dog", "jellyfish", "tiger", "octopus", "elephant", "fox", "cat"),
    *("mouse", "lion", "hawk", "platypus", "wolf", "pangolin", "falcon", "whale"),
)
MEASURES = {"geometry": "geometry_r", "readout": "readout_auc", "donor AUC": "causal_auc"}


@dataclass(frozen=True)
class Transfer:
    animals: list[str]
    rate: Array
    steering: Array
    measures: dict[str, Array]

    @classmethod
    def released(cls, lab: Lab) -> "Transfer":
        numeric = dict.fromkeys(["sl_rate", "steering_peak_rate", *MEASURES.values()], FiniteFloat)
        rows = TRANSFER.rows(lab, ("animal",), animal=str, **numeric)
        column = {name: np.array([row[name] for row in rows]) for name in numeric}
        measures = {name: column[key] for name, key in MEASURES.items()}
        animals = [row["animal"] for row in rows]
        return cls(animals, column["sl_rate"], column["steering_peak_rate"], measures)

    def with_measures(self, samples: dict[str, Sample]) -> "Transfer":
        ordered = {n: np.array([s.points[a] for a in self.animals]) for n, s in samples.items()}
        return replace(self, measures=ordered)

    def rho(self, predictor: Array) -> Estimate:
        x, y = (Sample(self.animals, v, "animals", published=True) for v in (predictor, self.rate))
        return correlation(x, y, ranked=True)

    @cached_property
    def none_passes_gate(self) -> Fact:
        """The paper's gate: an interval above 0 and a Benjamini-Hochberg q below 0.05."""
        from scipy.stats import false_discovery_control

        rhos = {name: self.rho(x).interval for name, x in self.measures.items()}
        points = {name: rho.value for name, rho in rhos.items()}
        if not np.isfinite(list(rhos.values())).all():
            return Fact(
                True, np.nan, "a measure has no rank correlation", len(self.animals), points
            )
        qs = false_discovery_control([permutation_p(x, self.rate) for x in self.measures.values()])
        tests = list(zip(rhos, rhos.values(), qs, strict=True))
        passing = sum(bool(rho.low > 0 and q < 0.05) for _, rho, q in tests)
        shown = "; ".join(f"{name} rho {rho.value:.3f}, q {q:.3f}" for name, rho, q in tests)
        detail = f"{passing} of {len(tests)} pass ({shown})"
        return Fact(passing == 0, passing, detail, len(self.animals), points)
