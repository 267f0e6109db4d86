"""Activation oracles as a method: read activations, train and ask oracles, and fine-tune hosts.

docs/oracles.md describes each name.
"""

from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.models.model import Model, ModelSpec
from paperclaims.measurements.oracles.activations import (
    ActivationReader,
    audit_readings,
    check_comparable,
    check_layer,
)
from paperclaims.measurements.oracles.asking import replies, reply_tokens
from paperclaims.measurements.oracles.oracle import (
    Consultation,
    Curriculum,
    Oracle,
    OracleAnswer,
    Trial,
)
from paperclaims.measurements.oracles.scoring import pattern
from paperclaims.measurements.oracles.settings import Block, Inquiry, Method, Read
from paperclaims.measurements.training.jobs import Train, Tune
from paperclaims.measurements.training.rows import Decoding, Pair, Reading, Recipe, Row, Vectors

__all__ = [
    "ActivationReader",
    "Adapter",
    "Block",
    "Consultation",
    "Curriculum",
    "Decoding",
    "Inquiry",
    "Method",
    "Model",
    "ModelSpec",
    "Oracle",
    "OracleAnswer",
    "Pair",
    "Read",
    "Reading",
    "Recipe",
    "Row",
    "Train",
    "Trial",
    "Tune",
    "Vectors",
    "audit_readings",
    "check_comparable",
    "check_layer",
    "pattern",
    "replies",
    "reply_tokens",
]
