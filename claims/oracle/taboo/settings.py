"""The [taboo] table of a suite."""

from typing import Annotated, Literal

from pydantic import Field

from paperclaims import Settings
from paperclaims.claims.oracle.files import DATA
from paperclaims.oracles import Inquiry, Method, Recipe
from paperclaims.papers import Count, File, Lines, ModelName, Text


class Published(Settings):
    """Hub ids or folders, with {word} standing for the secret word."""

    organism: Text
    base_oracle: Text
    own_oracle: Text
    made_for: Text | None = None  # the name that the own oracles record for their hosts


class Taboo(Settings):
    model: ModelName
    words: Annotated[Lines, Field(min_length=2, max_length=64)]
    base_seeds: Annotated[Count, Field(le=16)] = 3
    data: File = DATA / "taboo.toml"
    # "published" downloads the study's own prompts.
    prompts: Literal["test", "development", "published"] = "test"
    contexts: Count | None = None  # the first so many prompts of each kind; None: all
    organism: Recipe = Recipe(rank=8, alpha=16, dropout=0, learning_rate=1e-3, batch=12, steps=60)
    oracle: Method
    audit: Inquiry
    published: Published | None = None
