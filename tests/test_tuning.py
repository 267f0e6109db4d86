"""Fine-tuning on trl, one job at a time."""

import shutil

import pytest
import torch
from safetensors.torch import load

from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.training import tuning
from paperclaims.measurements.training.jobs import Tune
from paperclaims.measurements.training.lora import repeatable
from paperclaims.measurements.training.rows import Pair, Recipe, Row

RECIPE = Recipe(rank=2, alpha=4, dropout=0, learning_rate=1e-2, batch=2)
ROWS = {
    "sft": [Row(prompt=(5, 6, 7 + i), answer=(20, 21)) for i in range(4)],
    "dpo": [Pair((5, 6, 7 + i), (20, 21), (30, 31)) for i in range(4)],
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("kind", ROWS)
def test_tuning_keeps_the_models_device_and_rotary_angles(
    kind, dtype, checkpoint, lab, open_model, monkeypatch
):
    produce, seen = Tune.produce, []

    def watched(job, network, snapshots):
        rotary = network.model.model.rotary_emb
        seen.append((network.device, rotary.inv_freq.tolist()))
        products = produce(job, network, snapshots)
        seen.append((network.device, rotary.inv_freq.tolist()))
        return products

    monkeypatch.setattr(Tune, "produce", watched)
    (entry,) = lab.run(Tune(open_model(checkpoint(), dtype=dtype), kind, ROWS[kind], RECIPE, [2]))
    assert seen[0] == seen[1]
    weights = load(Adapter.read(kind, entry.folder).weights_file)
    assert all(torch.any(w) for name, w in weights.items() if "lora_B" in name)


@pytest.mark.parametrize(("device", "inside"), [("cuda", True), ("cpu", False)])
def test_cuda_trains_in_deterministic_mode_and_leaves_it(device, inside, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    with repeatable(torch.device(device)):
        assert torch.are_deterministic_algorithms_enabled() == inside
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("kind", ROWS)
def test_the_sweep_trains_what_trls_own_pass_does(kind, checkpoint, lab, open_model, monkeypatch):
    """The rows differ in length and come round again, so they are padded and scored twice."""
    pairs = [Pair((5, 6, 7)[: 1 + i % 3], (20, 21, 22)[i % 2 :], (20, 30 + i)) for i in range(3)]
    rows = 2 * (pairs if kind == "dpo" else [Row(*pair[:2]) for pair in pairs])
    model, swept = open_model(checkpoint()), []

    def trained(steps, seed=0):
        entry = lab.run(Tune(model, kind, rows, RECIPE, steps, seed))[-1]
        weights = load(Adapter.read(kind, entry.folder).weights_file)
        shutil.rmtree(entry.folder)
        return torch.cat([w.flatten() for name, w in sorted(weights.items()) if "lora_B" in name])

    scores = tuning.answer_logits
    monkeypatch.setattr(tuning, "answer_logits", lambda *args: swept.append(1) or scores(*args))
    ours, other_seed = trained([3]), trained([3], seed=1)
    assert len(swept) == 2 * (3 + (kind == "dpo"))  # the reference is scored once
    monkeypatch.setattr(tuning._Swept, "suits", lambda *_: False)
    assert (trained([3]) - ours).norm() < 0.01 * ours.norm() < 0.1 * (other_seed - ours).norm()
