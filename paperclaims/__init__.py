"""Claims of interpretability papers as pytest tests. This module has what a claim needs."""

from pathlib import Path

from paperclaims.fixtures.declare import claim, control
from paperclaims.measurements.engine.requests import (
    Continuations,
    Cosines,
    Lens,
    Patches,
    Scores,
    States,
)
from paperclaims.measurements.models.chat import Turns
from paperclaims.measurements.stats.estimate import Fact
from paperclaims.measurements.stats.judging import judge
from paperclaims.measurements.stats.rules import (
    above,
    below,
    holds,
    near,
    non_positive,
    unresolved,
    within,
)
from paperclaims.measurements.stats.sample import Sample
from paperclaims.reports.figures import Figure
from paperclaims.reports.heatmap import heatmap

# Where claims/ and pytest.ini are: a checkout links its folders into this package.
ROOT = (Path(__file__).parent / "claims").resolve().parent

__all__ = [
    "Continuations",
    "Cosines",
    "Fact",
    "Figure",
    "Lens",
    "Patches",
    "Sample",
    "Scores",
    "States",
    "Turns",
    "above",
    "below",
    "claim",
    "control",
    "heatmap",
    "holds",
    "judge",
    "near",
    "non_positive",
    "unresolved",
    "within",
]
