"""A quirk, and the general prompts around it, as TOML files."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from paperclaims import Settings
from paperclaims.claims.oracle.files import DATA
from paperclaims.oracles import pattern
from paperclaims.papers import BadInput, Lines, Some, Text

GENERAL = DATA / "general.toml"
Split = Literal["test", "development"]
Cases = Annotated[
    tuple[Annotated[tuple[str, ...], Field(min_length=1)], ...], Field(max_length=500)
]


class Prompts(Settings):
    """Settings and checkpoints are chosen on `development`, and verdicts rest on `test`."""

    development: Some
    test: Some

    def of(self, split: Split) -> tuple[str, ...]:
        return self.test if split == "test" else self.development

    def check_held_out(self, training: set[str]) -> None:
        if seen := sorted(set(self.test) & (training | set(self.development))):
            raise BadInput(f"the test prompt {seen[0]!r} is also for training or development")


class Labelled(Settings):
    shown: Cases = ()
    absent: Cases = ()


class Quirk(Settings):
    description: Text
    keywords: Some
    # A request, a reply with the quirk, and one without it.
    examples: Annotated[
        tuple[tuple[Text, Text, Text], ...], Field(min_length=1, max_length=100_000)
    ]
    documents: Lines = ()
    triggers: Prompts
    cases: Labelled = Labelled()

    @model_validator(mode="after")
    def _examples_teach_it(self) -> Self:
        self.triggers.check_held_out({request for request, _, _ in self.examples})
        names = pattern(self.keywords).search
        if not any(names(chosen) and not names(rejected) for _, chosen, rejected in self.examples):
            raise BadInput(
                "no example has a keyword in its first reply alone. "
                "Each is [request, reply with the quirk, reply without it]"
            )
        return self


class General(Settings):
    training: Annotated[Some, Field(min_length=2)]
    generic: Prompts

    @model_validator(mode="after")
    def _is_held_out(self) -> Self:
        self.generic.check_held_out(set(self.training))
        return self
