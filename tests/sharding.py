"""A plugin that shards every model with accelerate's own hooks, over two devices.

The stand-in accelerator plays the first GPU and the CPU the last, since the stand-in refuses to
index the CPU's tensors with its own, as one GPU does another's.
"""

from functools import partial

import pytest
from accelerate import dispatch_model

from paperclaims.measurements.engine import loading
from tests.accelerator import CPU, DEVICE

pytest_plugins = ["tests.accelerator"]


def device_map(model, asked, *_):
    """As accelerate lays a model out, but with one block on the stand-in, which is slow."""
    assert asked == "auto"
    blocks = {f"model.layers.{i}": CPU if i else DEVICE for i in range(len(model.model.layers))}
    head = DEVICE if model.config.tie_word_embeddings else CPU
    outer = {"model.norm": CPU, "model.rotary_emb": CPU, "lm_head": head}
    return {"model.embed_tokens": DEVICE} | blocks | outer


def dispatched(model, device_map, **options):
    dispatch_model(model, device_map, **options)
    assert {p.device for p in model.parameters()} == {DEVICE, CPU}
    print("sharded over two devices")


@pytest.fixture(autouse=True)
def every_model_sharded(monkeypatch):
    monkeypatch.setattr(loading, "choose_placement", lambda *_: "sharded")
    monkeypatch.setattr("transformers.modeling_utils._get_device_map", device_map)
    dispatch = partial(dispatched, main_device=DEVICE, skip_keys=None)
    monkeypatch.setattr("transformers.integrations.accelerate.dispatch_model", dispatch)
