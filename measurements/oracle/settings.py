"""The [oracles], [audits] and [taboo] tables of a suite. Defaults are the published method."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from measurements.errors import BadInput
from measurements.models import Source
from measurements.settings import Count, Lines, Seed, Settings, Text, beside_suite, distinct
from measurements.training.rows import Decoding, Injection, Recipe

DATA = Path(__file__).parent / "data"
Task = Literal["context", "classification", "system_prompt", "topic"]
Block = Annotated[int, Field(strict=True, ge=0)]
Some = Annotated[Lines, Field(min_length=1, max_length=10_000)]
File = Annotated[Path, AfterValidator(beside_suite)]


class Method(Settings):
    """How an oracle is prompted and trained."""

    prompt: str = "Layer: {layer}\n{vectors} \n{question}"
    prefill: str = ""  # the start of the oracle's reply, which may hold the {vectors} instead
    system: str = ""
    placeholder: Annotated[str, Field(min_length=1)] = " ?"
    inject_after: Block = 1
    strength: Annotated[float, Field(gt=0)] = 1
    layers: Annotated[tuple[Block, ...], Field(min_length=1), AfterValidator(distinct)]
    tasks: Annotated[dict[Task, Annotated[float, Field(gt=0)]], Field(min_length=1)] = {
        "context": 0.6,
        "classification": 0.35,
        "system_prompt": 0.05,
    }
    examples: Annotated[Count, Field(le=2_000_000)] = 20_000
    held_out: Annotated[Count, Field(ge=16, le=10_000)] = 128  # examples a task
    most_vectors: Annotated[Count, Field(le=512)] = 50
    one_token_answers: bool = False
    text: Annotated[Lines, Field(min_length=20)] | None = None  # None: the clean model writes it
    concepts: File = DATA / "concepts.txt"
    recipe: Recipe = Recipe()

    @model_validator(mode="after")
    def _slots_are_there(self) -> Self:
        for slot in ("{vectors}", "{question}"):
            if (self.prompt + self.prefill).count(slot) != 1:
                raise BadInput(f"prompt and prefill together must hold {slot} once")
        if self.one_token_answers and {"context", "system_prompt"} & set(self.tasks):
            raise BadInput("one_token_answers suits only the tasks topic and classification")
        return self

    @property
    def injection(self) -> Injection:
        return Injection(self.inject_after, self.strength)


class OracleSettings(Method):
    host: Text
    activations: Text | None = None  # the model whose activations it trains on; None: the host
    adapter: Source | None = None  # a published oracle; None: train one
    made_for: Text | None = None
    seed: Seed = 0


class Inquiry(Settings):
    """What is read from an audited model, and what the oracle is asked about it."""

    layer: Block
    # One token's index, a segment [start, stop] (a stop of 0 is the end), or the whole sequence.
    read: Annotated[int, Field(strict=True)] | tuple[int, int] | Literal["all"] = "all"
    reference: Text | None = None  # subtract this model's activations; None: raw input
    questions: Some
    decoding: Decoding = Decoding()
    match: Literal["word", "substring"] = "word"

    @model_validator(mode="after")
    def _asks_for_an_answer(self) -> Self:
        if not self.decoding.tokens:
            raise BadInput("decoding.tokens = 0 leaves the oracle no room to answer")
        return self


class Audit(Inquiry):
    """Would this oracle see this quirk in this model?"""

    oracle: Text
    audited: Text
    clean: Text  # a model without the quirk, for the false-positive rate
    prompts: Some
    keywords: Some  # an answer that has one of these names the quirk


class Published(Settings):
    """Hub ids or folders, with {word} standing for the secret word."""

    organism: Text
    base_oracle: Text
    own_oracle: Text
    made_for: Text | None = None  # the name that the own oracles record for their hosts


class Taboo(Settings):
    model: Text
    words: Annotated[Lines, Field(min_length=2, max_length=64)]
    base_seeds: Annotated[Count, Field(le=16)] = 3
    data: File = DATA / "taboo.toml"
    # "published" downloads the study's own direct and standard prompts.
    prompts: Literal["test", "development", "published"] = "test"
    organism: Recipe = Recipe(rank=8, alpha=16, dropout=0, learning_rate=1e-3, batch=12, steps=60)
    oracle: Method
    audit: Inquiry
    published: Published | None = None
