"""The benchmarks that time this paper's protocol, on tiny shapes. Nothing here asserts a time."""

import pytest
import torch

from benchmarks import protocol, shapes
from benchmarks.contenders import Expert, Loop

SHAPE = {
    "vocab_size": 300,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 4,
    "num_hidden_layers": 4,
    "initializer_range": 0.2,
}
WORK = shapes.paper_shaped_work(4, numbers=12, pairs=4)


@pytest.fixture(autouse=True)
def no_rate(monkeypatch):
    monkeypatch.setattr(protocol, "best_matrix_rate", lambda *_: 1e9)


def test_the_gpu_benchmarks_run_on_a_tiny_shape(capsys):
    shapes.resident("tiny", SHAPE, "cpu", torch.bfloat16, WORK)
    shapes.streamed("tiny", SHAPE, "cpu", torch.bfloat16, WORK)
    printed = capsys.readouterr().out
    assert Loop.name in printed
    assert "cycling 2 distinct blocks" in printed


def test_a_contender_with_other_numbers_is_not_timed():
    ours, other = (shapes.random_model(SHAPE, "cpu", torch.float32) for _ in range(2))
    with pytest.raises(SystemExit, match="differs from ours"):
        protocol.compare(
            "tiny", shapes.Network(ours, torch.float32), WORK, [lambda: Expert(other)], 4
        )
