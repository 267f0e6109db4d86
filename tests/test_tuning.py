"""Fine-tuning on trl, one job at a time."""

import pytest
import torch
from safetensors.torch import load

from paperclaims.measurements.models.adapters import Adapter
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
