"""Claims of interpretability papers as pytest tests. This module has what a claim needs."""

import sys
from pathlib import Path

# The project's folders are inside this package when installed, and beside it in a checkout.
_HERE = Path(__file__).resolve().parent
ROOT = _HERE if (_HERE / "claims").exists() else _HERE.parent
if str(ROOT) not in sys.path:
    sys.path.insert(0, str(ROOT))

from fixtures.declare import claim, control
from measurements.chat import Turns
from measurements.engine.requests import Continuations, Cosines, Lens, Patches, Scores, States
from measurements.stats.bootstrap import Sample
from measurements.stats.estimate import Fact
from measurements.stats.rules import above, below, holds, judge, non_positive, unresolved, within

__all__ = [
    "Continuations",
    "Cosines",
    "Fact",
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
    "holds",
    "judge",
    "non_positive",
    "unresolved",
    "within",
]
