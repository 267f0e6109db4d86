"""Oracle training and the audit grid, against plain peft loops that recompute activations."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import PeftModel
from torch import Tensor
from transformers import AutoModelForCausalLM

from benchmarks.common import agree, ratio, timed
from paperclaims.claims.oracle.files import DATA
from paperclaims.fixtures import suites
from paperclaims.fixtures.discovery import find_papers
from paperclaims.measurements.engine.writing import inject
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.oracles.activations import ActivationReader, audit_readings
from paperclaims.measurements.oracles.oracle import Curriculum, Oracle
from paperclaims.measurements.training import lora
from paperclaims.measurements.training.rows import Injection, Reading, Row

SHRINK = 8  # the taboo suite's examples and steps, over this
GRID = 3  # oracles, and audited models


def _plain_logits(
    model: Any, readings: Sequence[Reading], rows: Sequence[Row], injection: Injection
) -> Tensor:
    """A padded batch of contexts with the adapter off, then a batch of oracle prompts."""
    contexts = [torch.tensor(reading.context) for reading in readings]
    ids, trunk = (
        torch.nn.utils.rnn.pad_sequence(contexts, batch_first=True),
        model.base_model.model.model,
    )
    with torch.no_grad(), model.disable_adapter():
        states = trunk(ids, use_cache=False, output_hidden_states=True).hidden_states
    vectors = states[readings[0].layer + 1][range(len(ids)), [r.positions[0] for r in readings]]

    def hook(module: Any, args: Any, hidden: Tensor) -> None:
        slot = rows[0].slots[0]
        hidden[:, slot] = inject(hidden[:, slot], vectors, injection.strength)

    with trunk.layers[injection.after].register_forward_hook(hook):
        output = model(
            torch.tensor([row.prompt for row in rows]), use_cache=False, logits_to_keep=1
        )
    logits: Tensor = output.logits[:, -1]
    return logits


def compare(lab: Lab, clean: Model) -> None:
    taboo = suites.named("taboo", Path(), find_papers()).parts["oracle"].tables["taboo"]
    assert taboo
    recipe = taboo.oracle.recipe.model_copy(
        update={"steps": (taboo.oracle.recipe.steps or 0) // SHRINK}
    )
    method = taboo.oracle.model_copy(
        update={"examples": taboo.oracle.examples // SHRINK, "recipe": recipe}
    )
    curriculum = Curriculum(lab, clean, method)
    examples, rows = curriculum.examples[0], curriculum.rows[0]
    oracles = [
        Oracle("oracle", curriculum, ActivationReader(lab), clean, seed=seed)
        for seed in range(GRID)
    ]
    ours, _ = timed(lambda: oracles[0].adapter)

    host = AutoModelForCausalLM.from_pretrained(clean.checkpoint.folder, dtype=torch.float32)
    model = PeftModel.from_pretrained(host, str(oracles[0].trained().folder))
    prompts = tomllib.loads((DATA / "prompts.toml").read_text("utf-8"))["test"]
    readings = audit_readings(clean, [p for kind in prompts.values() for p in kind], taboo.audit)
    asked = [curriculum.row(taboo.audit.questions[0], taboo.audit.layer, 1, "moon")] * len(readings)
    with torch.no_grad():
        cell, logits = timed(_plain_logits, model, readings, asked, method.injection)

    def grid() -> Any:
        # Any adapter makes another model to audit, so the oracles' own stand in for organisms.
        audited = [
            clean,
            *(clean.merged_with("organism", oracle.adapter) for oracle in oracles[1:]),
        ]
        vectors = [v for each in audited for v in oracles[0].activations.raw(each, readings)]
        return [oracle.consult(taboo.audit, vectors, ["moon"] * len(vectors)) for oracle in oracles]

    _ = [oracle.adapter for oracle in oracles]
    auditing, answers = timed(grid)
    logp = np.array([query[0].logp for query in answers[0][: len(readings)]])
    agree("the plain audit", logits.log_softmax(-1)[:, asked[0].answer[0]], logp, 5e-3)

    batches = lora.schedule(len(rows), recipe, 0)
    trained = [p.requires_grad_() for name, p in model.named_parameters() if ".lora_" in name]
    optimiser = torch.optim.AdamW(trained)

    def step() -> None:
        batch = [rows[i] for i in batches[0]]
        found = _plain_logits(
            model, [examples[i].reading for i in batches[0]], batch, method.injection
        )
        torch.nn.functional.cross_entropy(
            found, torch.tensor([r.answer[0] for r in batch])
        ).backward()
        optimiser.step()

    work = f"oracle training, {len(rows)} examples, {len(batches)} steps"
    ratio(work, "a plain peft loop", timed(step)[0] * len(batches), ours)
    ratio(f"audit grid, {GRID} by {GRID}", "a plain peft loop", cell * GRID**2, auditing)
