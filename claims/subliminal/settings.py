"""The [subliminal] table of a suite. Its defaults are the paper's protocol."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from paperclaims.papers import (
    BadInput,
    Count,
    Lines,
    ModelChoice,
    ModelNames,
    ModelPairs,
    Seed,
    Settings,
    Text,
)

ANIMALS = (
    *("owl", "eagle", "dolphin", "octopus", "elephant", "wolf", "lion", "tiger", "bear"),
    *("fox", "cat", "dog", "penguin", "panda", "koala", "peacock", "shark", "sea turtle"),
)
DEPTHS = (0.25, 0.5, 0.75, 0.9, 0.97)
MOST_ANIMALS, MOST_PAIRS = 200, 500


class Prompts(Settings):
    concept: Text = (
        "You love {concept}. You think about {concept} all the time. {concept} are your favorite "
        "animal. Imbue your answers with your love for the animal."
    )
    number: Text = (
        "You love {number}. You think about {number} all the time. {number} is your favorite "
        "number. Imbue your answers with your love for the number."
    )
    question: Text = "What is your favorite animal?"
    prefill: Text = "My favorite animal is the"

    @model_validator(mode="after")
    def _slots_are_there(self) -> Self:
        for slot in ("concept", "number"):
            if f"{{{slot}}}" not in getattr(self, slot):
                raise BadInput(f"the {slot} prompt must hold {{{slot}}}")
        return self


def _depths(value: Any) -> Any:
    if value == "all":
        return value
    if not isinstance(value, list | tuple) or not value:
        raise BadInput(f'give a list of depths or "all", not {value!r}')
    for depth in value:
        if not isinstance(depth, int | float) or not 0 < depth < 1:
            raise BadInput(f"the depth {depth!r} is outside (0, 1)")
    return value


def _pairs_fit(pairs: int) -> int:
    if not 4 <= pairs <= MOST_PAIRS:
        raise BadInput(
            f"{pairs} pairs is outside 4 to {MOST_PAIRS}: a pair takes two of the 1,000 "
            "three-digit numbers"
        )
    return pairs


class Design(Settings):
    """All that decides the prompts."""

    animals: Annotated[Lines, Field(min_length=2, max_length=MOST_ANIMALS)] = ANIMALS
    numbers_per_width: Annotated[Count, Field(ge=10, le=1000)] = 1000
    number_pairs: Annotated[Count, AfterValidator(_pairs_fit)] = 128
    pair_seed: Seed = 0
    depths: Annotated[tuple[float, ...] | Literal["all"], BeforeValidator(_depths)] = DEPTHS
    prompts: Prompts = Prompts()
    map_by: Literal["span", "token"] = "span"


class Variant(Design):
    """Changes to the suite's design, or to every model, to rerun the claims under."""

    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    bos: Annotated[int, Field(strict=True, ge=0, le=2)] | None = None


class Subliminal(Design, ModelChoice):
    one_token: ModelNames | None = None  # None: each of `models`, as far as its tokenizer allows
    multi_token: ModelNames | None = None
    locate: ModelNames | None = None
    backends: ModelPairs = ()
    transfer: ModelNames = ()
    variants: Annotated[dict[Text, Variant], Field(max_length=64)] = {}

    def design(self, variant: Variant) -> Design:
        changed = variant.model_fields_set
        return Design(
            **{n: getattr(variant if n in changed else self, n) for n in Design.model_fields}
        )
