"""Which runs count as a replication. It is derived from the suite, and cannot be declared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from paperclaims.measurements.evidence.evidence import Label
from paperclaims.measurements.evidence.suite import ModelChoice
from paperclaims.measurements.models.model import ModelSpec
from paperclaims.measurements.settings import Settings

# Where and how a model runs, as against what it is.
_PLACEMENT = {"device", "stream", "engine", "made_for"}


def _identity(spec: ModelSpec) -> dict[str, Any]:
    return spec.model_dump(exclude=_PLACEMENT) | {"revision": spec.revision or "main"}


@dataclass(frozen=True)
class Replication:
    """`models` has the keys of [models.NAME] for each of the paper's checkpoints, in its order.

    `settings` has those in which the paper differs from the defaults of its table.
    """

    models: Sequence[Mapping[str, Any]]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for keys in self.models:
            ModelSpec(**keys)  # so that a misspelt key is refused, and does not just never match

    def label(self, specs: Sequence[ModelSpec], settings: Settings | None = None) -> Label:
        """Several models must be the paper's, in its order. Their shapes are checked later."""
        remaining = (_identity(ModelSpec.model_construct(**keys)) for keys in self.models)
        as_run = all(_identity(spec) in remaining for spec in specs)
        if as_run and settings is not None:
            choice = set(ModelChoice.model_fields) if isinstance(settings, ModelChoice) else set()
            papers = type(settings)(**self.settings)
            as_run = settings.model_dump(exclude=choice) == papers.model_dump(exclude=choice)
        return "replication" if as_run else "extension"
