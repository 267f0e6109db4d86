"""Whether what a model gave can be trusted: the evidence for the controls on the engine."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from paperclaims.measurements.engine.requests import Request, Scores
from paperclaims.measurements.errors import NotApplicable
from paperclaims.measurements.evidence.evidence import Description, Evidence
from paperclaims.measurements.lab.lab import Measured
from paperclaims.measurements.stats.estimate import Fact

# How far two computations of one value may differ, as a share of the largest value (at least 1).
ROUNDING = {"float32": 1e-4, "float16": 2e-3, "bfloat16": 1e-2}
PROVENANCE = (
    *("model", "revision", "dtype", "device", "engine", "imported"),
    *("torch", "transformers", "peft", "code"),
)


def agreement(pairs: Sequence[tuple[Any, Any]], dtype: str) -> Fact:
    """Whether the arrays of each pair are equal up to rounding. NaN equals nothing."""
    errors = np.array([np.abs(a - b).max() for a, b in pairs])
    bounds = np.array([ROUNDING[dtype] * max(1, np.abs(b).max()) for _, b in pairs])
    worst = np.argmax(errors / bounds)  # the first NaN, if any
    detail = f"largest difference {errors[worst]:.1e}; rounding allows {bounds[worst]:.1e}"
    return Fact(bool((errors <= bounds).all()), float(errors[worst]), detail, is_noise=True)


def plain_pass_agreement(measured: Sequence[Measured]) -> Fact:
    if not all(np.isfinite(m.values).all() for m in measured):
        return Fact(False, None, "some measured values are NaN or infinite")
    if not (measured := [m for m in measured if len(m.checked)]):
        raise NotApplicable("plain passes gave these values, so there is no sweep to check")
    dtype = max((m.about["dtype"] for m in measured), key=ROUNDING.__getitem__)
    return agreement([(m.values[m.checked], m.plain) for m in measured], dtype)


def provenance(about: dict[str, Any]) -> dict[str, str]:
    return {name: str(about[name]) for name in PROVENANCE if name in about}


class Measurements(Evidence, fixture="measured"):
    """All that `owner` asked of its model, with the rows that the plain pass repeated."""

    def __init__(
        self, name: str, owner: Evidence, answered: Callable[[], list[tuple[Request, Measured]]]
    ) -> None:
        self.name, self.owner, self._answered = name, owner, answered

    def prepare(self) -> None:
        self.owner.prepare()

    def describe(self) -> Description:
        answered = self._answered()
        return Description(provenance(answered[0][1].about) if answered else {})

    def plain_pass_agreement(self) -> Fact:
        if not (answered := self._answered()):
            raise NotApplicable("nothing was measured")
        return plain_pass_agreement([measured for _, measured in answered])

    def rounding_noise(self) -> float:
        """Error of log p against the float32 plain pass, over its spread across prompts."""
        answered = ((r, m) for r, m in self._answered() if len(m.checked))
        scores = [m for r, m in answered if isinstance(r, Scores) and len(r) > 1]
        if not scores:
            raise NotApplicable("no scores were measured to compare the noise with")
        ratios = [
            np.sqrt(np.mean(m.errors[:, 1] ** 2)) / m.values[:, 1].std(0).mean() for m in scores
        ]
        return float(np.max(ratios))
