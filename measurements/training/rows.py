"""What training and asking take, as plain data. Importing this loads no torch."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from paperclaims.measurements.engine.requests import States
from paperclaims.measurements.engine.tree import Ids
from paperclaims.measurements.settings import Count, Settings

Vectors = NDArray[np.float32]  # [vector, channel]


class Reading(NamedTuple):
    """The output of block `layer` at these positions of a context."""

    context: Ids
    positions: Sequence[int]
    layer: int


class Row(NamedTuple):
    prompt: Ids
    answer: Ids = ()
    slots: Sequence[int] = ()  # the positions in `prompt` that receive vectors


class Pair(NamedTuple):
    prompt: Ids
    chosen: Ids
    rejected: Ids


class Injection(NamedTuple):
    after: int  # a block's index, from 0
    strength: float


class Recipe(Settings):
    """LoRA on every linear layer from `first_block` on, with AdamW and linear decay.

    The defaults are those published for oracles.
    """

    rank: Annotated[Count, Field(le=1024)] = 64
    alpha: Count = 128
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.05
    first_block: Annotated[int, Field(strict=True, ge=0)] = 0
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 1e-5
    warm_up: Annotated[float, Field(ge=0, lt=1)] = 0.1
    batch: Annotated[Count, Field(le=4096)] = 16
    steps: Annotated[Count, Field(le=1_000_000)] | None = None  # None: one epoch


class Decoding(Settings):
    tokens: Annotated[int, Field(strict=True, ge=0, le=1024)] = 20
    temperature: Annotated[float, Field(ge=0, le=2)] = 0
    top_p: Annotated[float, Field(gt=0, le=1)] = 1


class Questions(NamedTuple):
    rows: Sequence[Row]
    decoding: Decoding
    vectors: Sequence[Vectors] = ()


def read_vectors(
    readings: Sequence[Reading], answer: Callable[[list[States]], Sequence[Vectors]]
) -> list[Vectors]:
    """Each reading's vectors, from one request a layer, which `answer` measures."""
    prefixes: dict[int, list[Ids]] = defaultdict(list)
    starts = []
    for context, positions, layer in readings:
        starts.append(len(prefixes[layer]))
        prefixes[layer] += [context[: position + 1] for position in positions]
    requests = [States(found, layer) for layer, found in prefixes.items()]
    states = dict(zip(prefixes, answer(requests), strict=True))
    return [
        states[reading.layer][start : start + len(reading.positions)]
        for reading, start in zip(readings, starts, strict=True)
    ]
