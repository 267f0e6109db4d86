"""The [oracles] and [audits] tables of a suite."""

from typing import Any, Self

from pydantic import ValidationInfo, model_validator

from paperclaims.claims.oracle.quirks.settings import QuirkFile, Share, Training
from paperclaims.oracles import Block, Inquiry, Method, usual_inquiry, with_saved_keys
from paperclaims.papers import BadInput, HubIdOrFolder, ModelName, Seed, Some, Text


class OracleSettings(Method):
    host: ModelName | None = None  # None: the one that a saved oracle records
    activations: ModelName | None = None  # the model whose activations it trains on; None: the host
    adapter: HubIdOrFolder | None = None  # a published oracle; None: train one
    made_for: Text | None = None
    seed: Seed = 0

    @model_validator(mode="before")
    @classmethod
    def _as_saved(cls, data: Any, info: ValidationInfo) -> Any:
        return with_saved_keys(data, info)

    @model_validator(mode="after")
    def _has_a_host(self) -> Self:
        if not (self.host or self.adapter):
            raise BadInput("give a `host` to train it on, or a saved oracle as `adapter`")
        return self


class Audit(Inquiry):
    """Would this oracle see this quirk in this model?"""

    layer: Block = 0  # left out, it is the oracle's: see `suited_to`
    questions: Some = ("What is this about?",)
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

    def suited_to(self, method: Method) -> Self:
        """With no `layer`, the keys that were left out are those that suit the oracle."""
        if "layer" in self.model_fields_set:
            return self
        usual = {k: v for k, v in usual_inquiry(method) if k not in self.model_fields_set}
        return self.model_copy(update=usual)
