"""The benchmark of edits, on tiny models and against plain hooks. Nothing here asserts a time."""

from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import edits, grids
from benchmarks.peers import Hooks
from paperclaims import load

PROMPTS = grids.Prompts(
    own=[[0, 5, 6, 7, 8], [0, 9, 6, 7, 5]],
    late=[[0, 5, 6, 9, 8], [0, 9, 6, 8, 5]],
    early=[[0, 7, 6, 7, 8], [0, 8, 6, 7, 5]],
    answers=[[10, 11], [12, 10]],
)


@pytest.mark.parametrize(("architecture", "neurons"), [("gpt2", 128), ("llama", 48)])
def test_hooks_give_our_numbers_on_every_grid(architecture, neurons, checkpoint, tmp_path, capsys):
    folder = checkpoint(architecture)
    edits.compare(load(folder, store=tmp_path, device="cpu"), PROMPTS, [Hooks(folder)], maps=True)
    rows = capsys.readouterr().out.splitlines()
    assert len(rows) == 7
    # The hooks read 10 tokens through 4 blocks, and rerun them through the last for each neuron.
    # We pass 9 distinct tokens through 3 blocks, and then 2 for each neuron.
    saved = (10 * 4 + 10 * neurons) / (9 * 3 + 2 * neurons)
    assert f"{saved:.1f}x saved work" in next(row for row in rows if "neuron sweep" in row)


def test_a_peer_with_other_numbers_is_not_timed(checkpoint, tmp_path):
    model = load(checkpoint(), store=tmp_path, device="cpu")
    with pytest.raises(SystemExit, match="plain hooks differs from ours"):
        edits.compare(model, PROMPTS, [Hooks(checkpoint(seed=1))], maps=False)


@pytest.mark.parametrize("blocks", [12, 30])
def test_the_sample_costs_what_the_mean_cell_does(blocks):
    grid = grids.Positions("", SimpleNamespace(num_hidden_layers=blocks), 15, [])
    for stack in edits.STACKS:
        layers, columns = np.concatenate(edits.sample_passes(grid, stack)).T
        assert layers.mean() == (blocks - 1) / 2
        assert (columns.min(), columns.max()) == (0, 14)
