"""How an oracle is trained and asked. Defaults are the published method."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.settings import (
    Count,
    File,
    Lines,
    ModelName,
    Settings,
    Some,
    distinct,
)
from paperclaims.measurements.training.rows import Decoding, Injection, Recipe

CONCEPTS = Path(__file__).parent / "data" / "concepts.txt"
TOPIC_QUESTION = "What is this about?"
Task = Literal["context", "classification", "system_prompt", "topic", "vocabulary"]
Block = Annotated[int, Field(strict=True, ge=0)]
# One token's index, a segment [start, stop] (a stop of 0 is the end), or the whole sequence.
Read = Annotated[int, Field(strict=True)] | tuple[int, int] | Literal["all"]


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
    opening: str = ""  # the start of the reply, in the conversations whose activations it reads
    one_token_answers: bool = False
    text: Annotated[Lines, Field(min_length=20)] | None = None  # None: the clean model writes it
    concepts: File = CONCEPTS
    recipe: Recipe = Recipe()

    @model_validator(mode="after")
    def _slots_are_there(self) -> Self:
        for slot in ("{vectors}", "{question}"):
            if (self.prompt + self.prefill).count(slot) != 1:
                raise BadInput(f"prompt and prefill together must hold {slot} once")
        if self.one_token_answers and {"context", "system_prompt"} & set(self.tasks):
            raise BadInput("one_token_answers does not suit the tasks context and system_prompt")
        return self

    @property
    def injection(self) -> Injection:
        return Injection(self.inject_after, self.strength)

    @property
    def uses_concepts(self) -> bool:
        return set(self.tasks) != {"vocabulary"}

    def departures(self) -> str:
        """How it differs from the published method."""
        published = Method(layers=self.layers).model_dump()
        published |= published.pop("recipe")
        ours = self.model_dump(exclude={"text", "concepts", "held_out"})
        ours |= ours.pop("recipe")
        changed = ", ".join(f"{k} = {v!r}" for k, v in ours.items() if v != published[k])
        return changed and f"The oracles depart from the published method in: {changed}."


class Inquiry(Settings):
    """What is read from an audited model, and what the oracle is asked about it."""

    layer: Block
    opening: str = ""  # the start of the audited model's reply, which is read as part of the prompt
    read: Read = "all"
    reference: ModelName | None = None  # subtract this model's activations; None: raw input
    questions: Some
    decoding: Decoding = Decoding()
    match: Literal["word", "substring"] = "word"

    @model_validator(mode="after")
    def _asks_for_an_answer(self) -> Self:
        if not self.decoding.tokens:
            raise BadInput("decoding.tokens = 0 leaves the oracle no room to answer")
        return self


def usual_inquiry(method: Method) -> Inquiry:
    """What suits an oracle's training: the middle of its layers, and the end of a prompt."""
    return Inquiry(
        layer=sorted(method.layers)[len(method.layers) // 2],
        opening=method.opening,
        read=(-method.most_vectors, 0),
        questions=(TOPIC_QUESTION,),
        decoding=Decoding(tokens=1) if method.one_token_answers else Decoding(),
    )
