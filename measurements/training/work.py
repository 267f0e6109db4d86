"""Training, asking and reading that is yet to be done, counted roughly and with no weights."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from math import ceil
from operator import eq
from typing import Literal, NamedTuple

from paperclaims.measurements.models.chat import Chat, Turns
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.models.tokens import Ids
from paperclaims.measurements.training.rows import Decoding, Reading, Recipe

# A step of LoRA training in forward passes: one forward, one back, and the adapter's own.
TRAINING_PASSES = 2.5
ROWS_A_BATCH = 256  # about as many as are decoded together


class Work(NamedTuple):
    """Equal ones count once, so evidence that shares a job may each list it."""

    kind: Literal["training", "asking", "reading"]
    model: Model  # the one that is loaded, or for one still to be trained its base
    name: str
    rows: int
    work: float  # tokens times blocks, in forward passes
    calls: float  # of a block, each of which takes some time however few its tokens
    logits: float = 0  # states that are unembedded over the whole vocabulary

    def times(self, count: int) -> "Work":
        rows, work, calls, logits = self[3:]
        return Work(*self[:3], count * rows, count * work, count * calls, count * logits)


def distinct_tokens(prompts: Iterable[Ids]) -> int:
    """A start that prompts share is computed once."""
    neighbours = pairwise([(), *sorted(prompts)])
    return sum(len(ids) - sum(takewhile(bool, map(eq, before, ids))) for before, ids in neighbours)


def training_work(
    model: Model, name: str, recipe: Recipe, steps: int, row_work: float, answer: float
) -> Work:
    """`row_work` and `answer` are a row's mean tokens times blocks, and its tokens to predict."""
    rows = steps * recipe.batch
    parts = rows * row_work, steps * model.blocks, rows * answer
    return Work("training", model, name, rows, *(TRAINING_PASSES * part for part in parts))


def asking_work(model: Model, name: str, rows: int, prompt_work: float, tokens: int) -> Work:
    """Every reply is taken to run to its limit of `tokens`."""
    work = prompt_work + rows * max(tokens - 1, 0) * model.blocks
    calls = ceil(rows / ROWS_A_BATCH) * max(tokens, 1) * model.blocks
    return Work("asking", model, name, rows, work, calls, rows * max(tokens, 1))


def replying_work(model: Model, name: str, prompts: Sequence[str], decoding: Decoding) -> Work:
    tokens = distinct_tokens(Chat(model).prompts([Turns(prompt) for prompt in set(prompts)]))
    return asking_work(model, name, len(prompts), tokens * model.blocks, decoding.tokens)


def reading_work(model: Model, name: str, readings: Sequence[Reading]) -> Work:
    depth = max(reading.layer for reading in readings) + 1
    tokens = distinct_tokens({r.context[: max(r.positions) + 1] for r in readings})
    return Work("reading", model, name, len(readings), tokens * depth, depth)
