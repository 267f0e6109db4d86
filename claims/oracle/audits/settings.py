"""The [oracles] and [audits] tables of a suite."""

from typing import Self

from pydantic import model_validator

from paperclaims.claims.oracle.quirks.settings import QuirkFile, Share, Training
from paperclaims.oracles import Inquiry, Method
from paperclaims.papers import BadInput, HubIdOrFolder, ModelName, Seed, Some, Text


class OracleSettings(Method):
    host: ModelName
    activations: ModelName | None = None  # the model whose activations it trains on; None: the host
    adapter: HubIdOrFolder | None = None  # a published oracle; None: train one
    made_for: Text | None = None
    seed: Seed = 0


class Audit(Inquiry):
    """Would this oracle see this quirk in this model?"""

    oracle: Text
    clean: ModelName
    audited: ModelName | None = None  # None: plant `quirk` in `clean`
    quirk: QuirkFile | None = None
    prompts: Some | None = None  # None: the quirk's test triggers
    keywords: Some | None = None  # None: the quirk's
    rate: Share = 0.75  # how often a planted quirk is to show
    training: Training = Training()

    @model_validator(mode="after")
    def _names_a_quirk(self) -> Self:
        for key in ("audited", "prompts", "keywords"):
            if not (self.quirk or getattr(self, key)):
                raise BadInput(f"give `{key}`, or a `quirk` file")
        return self
