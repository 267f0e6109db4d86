"""A suite: the models, studies and settings of one run, read from TOML."""

from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from paperclaims.claims.oracle.audits.settings import Audit, OracleSettings
from paperclaims.claims.oracle.quirks.settings import Quirks
from paperclaims.claims.oracle.taboo.settings import Taboo
from paperclaims.claims.subliminal.settings import Subliminal
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.models.model import ModelSpec
from paperclaims.measurements.settings import Settings, Text, suggest


def _check_known(
    section: str, kind: str, names: Iterable[str | None], known: Collection[str]
) -> None:
    for name in names:
        if name is not None and name not in known:
            raise BadInput(f"[{section}] names the unknown {kind} {name!r}. {suggest(name, known)}")


class Suite(Settings):
    reanalyse: tuple[Literal["subliminal", "oracle"], ...] = ()
    claims: tuple[Text, ...] | None = None
    notes: tuple[Text, ...] = ()  # shown at the top of the report
    models: Annotated[dict[Text, ModelSpec], Field(max_length=64)] = {}
    subliminal: Subliminal | None = None
    taboo: Taboo | None = None
    quirks: Quirks | None = None
    oracles: dict[Text, OracleSettings] = {}
    audits: dict[Text, Audit] = {}

    @model_validator(mode="after")
    def _models_are_known(self) -> Self:
        taboo = self.taboo
        named: dict[str, Sequence[str | None]] = {
            "subliminal": self.subliminal.named_models() if self.subliminal else [],
            "taboo": [taboo.model, taboo.audit.reference] if taboo else [],
            "quirks": self.quirks.named_models() if self.quirks else [],
            **{f"oracles.{k}": [o.host, o.activations] for k, o in self.oracles.items()},
            **{f"audits.{k}": [a.audited, a.clean, a.reference] for k, a in self.audits.items()},
        }
        for section, names in named.items():
            _check_known(section, "model", names, self.models)
        for key, audit in self.audits.items():
            _check_known(f"audits.{key}", "oracle", [audit.oracle], self.oracles)
        if not (self.models or self.reanalyse):
            raise BadInput("it lists no [models] and nothing to `reanalyse`")
        return self
