"""The questions whose answers the first release stored in tests/data/first-store."""

import numpy as np

from paperclaims.measurements.engine.requests import (
    Continuations,
    Cosines,
    Lens,
    Patches,
    Scores,
    States,
)
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.training.jobs import Ask, Questions, Train, Tune
from paperclaims.measurements.training.rows import Decoding, Injection, Reading, Recipe, Row

PROMPTS = [(1, 4, 5), (1, 4, 6)]
REQUESTS = [
    Scores(PROMPTS, (7, 8)),
    Patches(PROMPTS, [(0, 1)], [1], (7, 8)),
    Lens(PROMPTS, [(1,), (2,)], (7, 8)),
    Continuations(PROMPTS, [(7, 8), (9,)]),
    Cosines([(4, 5)], (7, 8)),
    States(PROMPTS, 0),
]


def train_and_ask(lab, model):
    """The entry of each kind of job."""
    rows = [Row((1, 5, 6, 7 + i), (9 + i, 2), (2,)) for i in range(2)]
    recipe, injection = Recipe(rank=1, batch=2, steps=1, learning_rate=0.01), Injection(0, 1.0)
    vectors = list(np.arange(16, dtype=np.float32).reshape(2, 1, 8))
    readings = [Reading(prompt, (2,), 0) for prompt in PROMPTS]
    (trained,) = lab.run(Train(model, "oracle", rows, recipe, 0, injection, vectors))
    oracle = Adapter.read("oracle", trained.folder)
    plain = [Row(row.prompt, row.answer) for row in rows]
    jobs = [
        Train(model, "oracle", rows, recipe, 0, injection, (), readings),
        Tune(model, "tuned", plain, recipe, [1]),
        Ask(
            model, "oracle", [Questions(rows, Decoding(tokens=2), vectors)], (2,), oracle, injection
        ),
        Ask(model.merged_with("m", oracle), "m", [Questions(plain, Decoding(tokens=2))], (2,)),
    ]
    return [trained, *(lab.run(job)[0] for job in jobs)]
