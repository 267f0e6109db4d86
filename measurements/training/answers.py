"""A model's replies to rows, and its scores for their expected answers."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import torch

from paperclaims.measurements.engine.generation import Reply, batches, generate
from paperclaims.measurements.engine.kernels import fast_kernels
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.sampling import Sampling, row_seeds
from paperclaims.measurements.engine.snapshots import Snapshots, Tensors
from paperclaims.measurements.engine.tree import Ids
from paperclaims.measurements.progress import progress
from paperclaims.measurements.training.forcing import answer_logits, run_of
from paperclaims.measurements.training.rows import Decoding, Injection, Questions

Answer = dict[str, Any]


def _scores(network: Network, batch: Questions, injection: Injection | None) -> list[Answer]:
    logits, targets = answer_logits(network, batch.rows, batch.vectors, injection)
    logp = logits.gather(1, targets[:, None])[:, 0] - logits.logsumexp(-1)
    top = logits.topk(5).indices
    sizes = [len(row.answer) for row in batch.rows]
    parts = (x.cpu().split(sizes) for x in (logp, top[:, 0] == targets, top))
    return [
        {"logp": float(p.sum()), "exact": bool(hit.all()), "top": best[0].tolist()}
        for p, hit, best in zip(*parts, strict=True)
    ]


def _answers(
    network: Network, batch: Questions, seeds: Any, injection: Injection | None, stops: Ids
) -> list[Answer]:
    rows, decoding, vectors = batch
    scores = _scores(network, batch, injection) if rows[0].answer else [{} for _ in rows]
    if rows[0].answer and decoding == Decoding(tokens=1):
        return [score | {"reply": score["top"][:1]} for score in scores]
    replies = [
        Reply(partial(run_of, row, given, injection), seed)
        for row, given, seed in zip_longest(rows, vectors, seeds)
    ]
    sampling = Sampling(decoding.temperature, decoding.top_p)
    generate(network, replies, decoding.tokens, sampling, stops)
    return [score | {"reply": reply.tokens} for score, reply in zip(scores, replies, strict=True)]


@torch.inference_mode()
def answer(
    network: Network,
    sets: Sequence[Questions],
    injection: Injection | None,
    stops: Ids,
    *,
    label: str,
    snapshots: Snapshots,
) -> list[list[Answer]]:
    """For each row its `reply`. If rows have answers, also `logp`, `exact` and the `top` five."""
    done, saved = snapshots.latest()
    found = json.loads(saved["answers"].numpy().tobytes()) if saved else [[] for _ in sets]

    def state() -> Tensors:
        return {
            "answers": torch.frombuffer(bytearray(json.dumps(found), "ascii"), dtype=torch.uint8)
        }

    total = sum(len(questions.rows) for questions in sets)
    with fast_kernels(network.model), progress(label, total, done) as bar:
        for results, (rows, decoding, vectors) in zip(found, sets, strict=True):
            contents = (
                np.array(row.prompt).tobytes() + (vectors[i].tobytes() if vectors else b"")
                for i, row in enumerate(rows)
            )
            seeds = row_seeds(0, contents)
            sizes = [
                (len(row.prompt) + max(len(row.answer), decoding.tokens), max(len(row.answer), 1))
                for row in rows
            ]
            for part in batches(sizes):
                if part.stop > len(results):
                    batch = Questions(rows[part], decoding, vectors[part])
                    results += _answers(network, batch, seeds[part], injection, stops)
                    bar.update(len(batch.rows))
                    snapshots.offer(sum(map(len, found)), state)
    return found
