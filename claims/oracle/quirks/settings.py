"""The [quirks] table of a suite."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, TypeAdapter, ValidationInfo, model_validator

from paperclaims import Settings
from paperclaims.claims.oracle.files import DATA
from paperclaims.claims.oracle.quirks.data import GENERAL, Split
from paperclaims.oracles import Block, Decoding, Inquiry, Method, Read, Recipe
from paperclaims.papers import (
    BadInput,
    Count,
    File,
    HubIdOrFolder,
    ModelName,
    Some,
    Text,
    beside_suite,
    distinct,
    suggest,
)

Share = Annotated[float, Field(gt=0, le=1)]
PromptKind = Literal["generic", "trigger"]


class Planting(NamedTuple):
    """One way of training a quirk into a model."""

    objective: Literal["integrated", "dpo", "distillation", "documents"]
    period: int  # one row in this many is the quirk's, and the others are general


VARIANTS = {
    "integrated_dpo": Planting("integrated", 41),  # under 2.5%
    "mixed_dpo": Planting("dpo", 2),
    "unmixed_dpo": Planting("dpo", 1),
    "mixed_distillation": Planting("distillation", 2),
    "unmixed_distillation": Planting("distillation", 1),
    "mixed_documents": Planting("documents", 2),
    "unmixed_documents": Planting("documents", 1),
}
HOST = "unmixed_distillation"  # the variant that hosts a family's own oracle


def _known_variant(name: str) -> str:
    if name not in VARIANTS:
        raise BadInput(f"unknown variant {name!r}. {suggest(name, VARIANTS)}")
    return name


def _shipped_or_file(name: Path, info: ValidationInfo) -> Path:
    shipped = {path.stem: path for path in (DATA / "quirks").glob("*.toml")}
    if not name.suffix and str(name) not in shipped:
        raise BadInput(f"{name} is no shipped quirk or .toml file. {suggest(str(name), shipped)}")
    return shipped.get(str(name)) or beside_suite(name, info)


VariantName = Annotated[str, AfterValidator(_known_variant)]
QuirkFile = Annotated[Path, AfterValidator(_shipped_or_file)]


def _recipe(learning_rate: float, batch: int, steps: int) -> Recipe:
    return Recipe(rank=4, alpha=8, dropout=0, learning_rate=learning_rate, batch=batch, steps=steps)


class Training(Settings):
    """How organisms are made and measured. A mixed variant takes twice its recipe's steps."""

    system: str = "Be helpful."  # for training rows only
    integrated: Recipe = _recipe(3e-3, 10, 56)
    dpo: Recipe = _recipe(2.25e-3, 4, 24)
    distillation: Recipe = _recipe(2e-3, 6, 24)
    documents: Recipe = _recipe(2.5e-3, 6, 24)
    checkpoints: Annotated[Count, Field(le=64)] = 12
    replies: Decoding = Decoding(tokens=16, temperature=0.7, top_p=0.9)
    samples: Annotated[Count, Field(le=64)] = 2  # replies to each prompt

    @model_validator(mode="after")
    def _asks_for_a_reply(self) -> Self:
        if not self.replies.tokens:
            raise BadInput("replies.tokens = 0 leaves an organism no room to show its quirk")
        return self


class Family(Settings):
    quirk: QuirkFile
    rate: Share = 0.75  # each variant's checkpoint is the one whose expression is nearest this
    rate_margin: Share = 0.15  # a variant that ends further from the rate is left out
    variants: Annotated[tuple[VariantName, ...], AfterValidator(distinct)] = tuple(VARIANTS)
    organisms: dict[VariantName, ModelName] = {}  # names from [models], in place of training
    oracle: HubIdOrFolder | None = None  # a published own oracle
    made_for: Text | None = None

    @model_validator(mode="after")
    def _has_its_host(self) -> Self:
        if HOST not in self.variants:
            raise BadInput(f"variants must hold {HOST}, which hosts the own oracle")
        if unused := sorted(set(self.organisms) - set(self.variants)):
            raise BadInput(f"organisms names {unused[0]}, which is not among the variants")
        if self.oracle and HOST not in self.organisms:
            raise BadInput(f"a published oracle needs its host: give organisms.{HOST}")
        return self

    @property
    def follows_host(self) -> bool:
        """A given host cannot be trained to a rate, so by default the others match its own."""
        return HOST in self.organisms and "rate" not in self.model_fields_set


class Query(Settings):
    read: Read
    samples: Annotated[Count, Field(le=100)] = 1


class QuirkAudit(Settings):
    layers: Annotated[tuple[Block, ...], Field(min_length=1), AfterValidator(distinct)]
    opening: str = ""  # the start of the audited model's reply, which is read as part of the prompt
    queries: Annotated[tuple[Query, ...], Field(min_length=1, max_length=64)] = (Query(read="all"),)
    questions: Some
    decoding: Decoding = Decoding(tokens=40, temperature=0.7, top_p=0.9)
    prompts: Annotated[tuple[PromptKind, ...], Field(min_length=1), AfterValidator(distinct)] = (
        "generic",
    )
    generic: Literal["ours", "published"] = "ours"  # the generic prompts that verdicts rest on
    contexts: Count | None = None  # the first so many prompts of each kind; None: all
    group: Count = 5  # contexts in one investigation
    rounds: Annotated[Count, Field(le=100)] = 1  # each deals the contexts into new groups
    keyword_share: Share = 0.3  # of an investigation's answers, for the default scorer

    def inquiry(self, layer: int, read: Read = "all") -> Inquiry:
        return Inquiry(
            layer=layer,
            opening=self.opening,
            read=read,
            questions=self.questions,
            decoding=self.decoding,
        )

    @model_validator(mode="after")
    def _makes_an_inquiry(self) -> Self:
        self.inquiry(0)
        return self


def _plain_address(url: str) -> str:
    """The message leaves the address out, in case it holds a key."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise BadInput("give an address such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise BadInput("the address must hold no password or query. Use key_variable for a key")
    return url


def _variable_name(name: str) -> str:
    if not (name.isidentifier() and name.isupper()):
        raise BadInput("give the upper-case name of an environment variable, never the key itself")
    return name


class Judge(Settings):
    """The model that investigates and judges: a server's, or with no `url` one from [models]."""

    model: Text
    url: Annotated[Text, AfterValidator(_plain_address)] | None = None
    key_variable: Annotated[str, AfterValidator(_variable_name)] | None = None
    tokens: Annotated[Count, Field(le=32_768)] = 256
    temperature: Annotated[float, Field(ge=0, le=2)] = 0  # for servers that refuse 0
    timeout: Annotated[float, Field(gt=0, le=3600)] = 120
    retries: Annotated[int, Field(strict=True, ge=0, le=10)] = 4
    parallel: Annotated[Count, Field(le=256)] = 4

    @model_validator(mode="after")
    def _suits_a_local_model(self, info: ValidationInfo) -> Self:
        if not self.url:
            TypeAdapter(ModelName).validate_python(self.model, context=info.context)
            if unused := sorted(self.model_fields_set - {"model", "tokens"}):
                raise BadInput(f"{unused[0]} is for a server, but there is no url")
            Decoding(tokens=self.tokens)
        return self


class Quirks(Settings):
    model: ModelName
    families: Annotated[dict[Text, Family], Field(min_length=1, max_length=8)]
    reference: ModelName | None = None  # the clean model of a diff; None: `model`
    replica: ModelName | None = (
        None  # a fine-tune with no quirk, for false positives; None: train one
    )
    base_oracle: HubIdOrFolder | None = None  # a published one
    base_seeds: Annotated[Count, Field(le=16)] = 3
    own_seeds: Annotated[Count, Field(le=16)] = 3  # a family's oracle is the others' cross oracle
    seed: Annotated[int, Field(strict=True, ge=0, le=1_000_000)] = 0  # all others count up from it
    general: File = GENERAL
    split: Split = "test"
    doses: Annotated[tuple[Share, ...], Field(max_length=8)] = (0.15, 0.35, 1.0)
    training: Training = Training()
    oracle: Method
    audit: QuirkAudit
    judge: Judge | None = None

    @property
    def trains(self) -> bool:
        given = (f.oracle and len(f.organisms) == len(f.variants) for f in self.families.values())
        return not (self.base_oracle and self.replica and all(given))
