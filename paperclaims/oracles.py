"""Activation oracles as a method: read activations, train and ask oracles, and fine-tune hosts.

docs/oracles.md describes each name.
"""

import os
from typing import Any

from paperclaims.loading import shared_lab
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.models.model import Model, ModelSpec
from paperclaims.measurements.oracles.activations import (
    ActivationReader,
    audit_readings,
    check_comparable,
    check_layer,
)
from paperclaims.measurements.oracles.asking import replies, reply_tokens
from paperclaims.measurements.oracles.opening import (
    SavedOracle,
    located,
    open_model,
    open_oracle,
    saved_on,
    with_saved_keys,
)
from paperclaims.measurements.oracles.oracle import (
    Consultation,
    Curriculum,
    Oracle,
    OracleAnswer,
    Trial,
)
from paperclaims.measurements.oracles.scoring import pattern
from paperclaims.measurements.oracles.settings import Block, Inquiry, Method, Read, usual_inquiry
from paperclaims.measurements.oracles.work import OracleWork
from paperclaims.measurements.store.store import open_store
from paperclaims.measurements.training.jobs import Train, Tune
from paperclaims.measurements.training.rows import Decoding, Pair, Reading, Recipe, Row, Vectors
from paperclaims.measurements.training.work import reading_work, replying_work, training_work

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
    "OracleWork",
    "Pair",
    "Read",
    "Reading",
    "Recipe",
    "Row",
    "SavedOracle",
    "Train",
    "Trial",
    "Tune",
    "Vectors",
    "audit_readings",
    "check_comparable",
    "check_layer",
    "load_oracle",
    "pattern",
    "reading_work",
    "replies",
    "reply_tokens",
    "replying_work",
    "saved_on",
    "training_work",
    "usual_inquiry",
    "with_saved_keys",
]


def load_oracle(
    id: str | os.PathLike[str],
    *,
    host: str | os.PathLike[str] | None = None,
    store: str | os.PathLike[str] | None = None,
    **keys: Any,
) -> SavedOracle:
    """The oracle in this folder or hub repository, on the host that it records.

    `keys` are those of a suite's [models.NAME], for the host, and those of a `Method`, for an
    adapter that does not describe itself.
    """
    lab = shared_lab(open_store(store).root)
    method = {key: keys.pop(key) for key in list(keys) if key not in ModelSpec.model_fields}
    named = None if host is None else open_model(lab, located(host, "host"), **keys)
    return SavedOracle(open_oracle(lab, located(id, "load_oracle"), named, method=method, **keys))
