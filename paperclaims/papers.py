"""What a whole paper may need beyond the names in `paperclaims`: settings, files and providers."""

from paperclaims.measurements.engine.requests import Request
from paperclaims.measurements.engine.tree import Ids
from paperclaims.measurements.errors import BadInput, FailedCheck, NotApplicable, NotRun
from paperclaims.measurements.evidence.checks import agreement, plain_pass_agreement, provenance
from paperclaims.measurements.evidence.context import Context
from paperclaims.measurements.evidence.evidence import TOLERANCE, Description, Evidence, Label
from paperclaims.measurements.evidence.live import LiveModel, ModelEvidence
from paperclaims.measurements.evidence.released import ReleasedEvidence, ReleasedFile
from paperclaims.measurements.evidence.replication import Replication
from paperclaims.measurements.evidence.shapes import Shape
from paperclaims.measurements.evidence.subjects import Subject, pair
from paperclaims.measurements.evidence.suite import ModelChoice, ModelNames, ModelPairs
from paperclaims.measurements.lab.lab import Lab, Measured
from paperclaims.measurements.models.chat import Chat, Encoded, fill
from paperclaims.measurements.models.model import Source as HubIdOrFolder
from paperclaims.measurements.progress import progress
from paperclaims.measurements.settings import (
    Count,
    File,
    Lines,
    ModelName,
    Seed,
    Settings,
    Some,
    Text,
    beside_suite,
    distinct,
    parse_settings,
    read_lines,
    read_settings,
    suggest,
)
from paperclaims.measurements.store.store import Key, digest
from paperclaims.measurements.tables import Whole
from paperclaims.measurements.training.work import Work

__all__ = [
    "TOLERANCE",
    "BadInput",
    "Chat",
    "Context",
    "Count",
    "Description",
    "Encoded",
    "Evidence",
    "FailedCheck",
    "File",
    "HubIdOrFolder",
    "Ids",
    "Key",
    "Lab",
    "Label",
    "Lines",
    "LiveModel",
    "Measured",
    "ModelChoice",
    "ModelEvidence",
    "ModelName",
    "ModelNames",
    "ModelPairs",
    "NotApplicable",
    "NotRun",
    "ReleasedEvidence",
    "ReleasedFile",
    "Replication",
    "Request",
    "Seed",
    "Settings",
    "Shape",
    "Some",
    "Subject",
    "Text",
    "Whole",
    "Work",
    "agreement",
    "beside_suite",
    "digest",
    "distinct",
    "fill",
    "pair",
    "parse_settings",
    "plain_pass_agreement",
    "progress",
    "provenance",
    "read_lines",
    "read_settings",
    "suggest",
]
