"""Claims of interpretability papers as pytest tests. This module has what a claim needs.

It is also the pytest plugin, which is imported too early for assertions: PYTEST_DONT_REWRITE
"""

from pathlib import Path

from paperclaims.fixtures.declare import claim, control
from paperclaims.fixtures.paper import Paper
from paperclaims.loading import load
from paperclaims.measurements.engine.edits import Ablate, Add, Patch, PathPatch, ProjectOut
from paperclaims.measurements.engine.places import At, Mention, PerPrompt, each
from paperclaims.measurements.engine.requests import (
    Activations,
    Continuations,
    Cosines,
    Generate,
    Lens,
    Logits,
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
from paperclaims.papers import Description, ModelEvidence, Replication, Settings
from paperclaims.reports.figures import Figure
from paperclaims.reports.heatmap import heatmap

# Where claims/ is: a checkout links its folders into this package.
ROOT = (Path(__file__).parent / "claims").resolve().parent

pytest_plugins = ["paperclaims.fixtures.plugin"]

__all__ = [
    "Ablate",
    "Activations",
    "Add",
    "At",
    "Continuations",
    "Cosines",
    "Description",
    "Fact",
    "Figure",
    "Generate",
    "Lens",
    "Logits",
    "Mention",
    "ModelEvidence",
    "Paper",
    "Patch",
    "Patches",
    "PathPatch",
    "PerPrompt",
    "ProjectOut",
    "Replication",
    "Sample",
    "Scores",
    "Settings",
    "States",
    "Turns",
    "above",
    "below",
    "claim",
    "control",
    "each",
    "heatmap",
    "holds",
    "judge",
    "load",
    "near",
    "non_positive",
    "unresolved",
    "within",
]
