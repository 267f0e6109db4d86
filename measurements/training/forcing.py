"""Rows as runs of the engine, with vectors injected at their placeholders."""

from collections.abc import Sequence
from itertools import zip_longest

import torch
from torch import Tensor

from paperclaims.measurements.engine import runs
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.sweep import last_states
from paperclaims.measurements.engine.tree import Ids
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.training.rows import Injection, Row, Vectors


def run_of(row: Row, vectors: Vectors | None, injection: Injection | None, more: Ids) -> runs.Run:
    """The row's prompt and `more` tokens."""
    if not (injection and row.slots):
        return runs.Run(row.prompt + more)
    given, items = runs.Given(vectors, injection.strength), tuple(range(len(row.slots)))
    place = injection.after + 1, "resid", tuple(row.slots), None
    return runs.Run(row.prompt + more, (runs.Change(*place, "inject", given, items),))


def answer_logits(
    network: Network, rows: Sequence[Row], vectors: Sequence[Vectors], injection: Injection | None
) -> tuple[Tensor, Tensor]:
    """Teacher forcing: logits [answer token, vocabulary], and the tokens that they predict."""
    if not all(row.answer for row in rows):
        raise BadInput("an example has no answer token to learn from or to score")
    reads = []
    for row, given in zip_longest(rows, vectors):
        run = run_of(row, given, injection, row.answer[:-1])
        positions = tuple(range(len(row.prompt) - 1, len(run.ids)))
        reads.append(runs.Row(run, positions, (len(network.blocks),)))
    logits = network.head.logits(last_states(network, reads))
    return logits, torch.tensor([t for row in rows for t in row.answer], device=logits.device)
