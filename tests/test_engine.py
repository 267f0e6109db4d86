"""The sweep against forward passes written out here, with none of the engine's code."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

from paperclaims.measurements.engine import kernels, loading, streaming, sweep
from paperclaims.measurements.engine.network import Network, find_blocks
from paperclaims.measurements.engine.requests import (
    Continuations,
    Cosines,
    Lens,
    Patches,
    Scores,
    States,
)
from paperclaims.measurements.engine.tree import build_tree, table
from paperclaims.measurements.errors import BadInput, NotApplicable, NotRun
from paperclaims.measurements.evidence.checks import plain_pass_agreement
from tests.tiny import ARCHITECTURES

RNG = np.random.default_rng(0)
PROMPTS = [(5, 6, 7, *RNG.integers(3, 6, size).tolist()) for size in RNG.integers(6, 40, 12)]
TOKENS, PAIRS, BLOCKS = (10, 20, 30), [(0, 1), (1, 0), (2, 7), (3, 3)], [1, 3]
REQUESTS = [
    Scores(PROMPTS, TOKENS),
    Patches(PROMPTS, PAIRS, BLOCKS, TOKENS),
    Lens(PROMPTS, [(2, 4, 6)] * len(PROMPTS), TOKENS),
    Continuations(PROMPTS[:2], [(4,), (4, 5), (9, 9, 9)]),
    Cosines([(3,), (4, 5)], TOKENS),
    States(PROMPTS, 1),
]


def close(a, b, atol=2e-4):
    np.testing.assert_allclose(a, b, atol=atol, rtol=1e-4)


def reconfigured(source, parent, **changes):
    config = shutil.copytree(source, parent / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | changes))
    return config.parent


@torch.no_grad()
def by_hand(folder):
    model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager").eval()
    passes = [model(torch.tensor([p]), output_hidden_states=True) for p in PROMPTS]
    patched = []
    for block in BLOCKS:
        for donor, recipient in PAIRS:
            state = passes[donor].hidden_states[block][:, -1:]

            def patch(_, args, state=state):
                return torch.cat([args[0][:, :-1], state], 1), *args[1:]

            with find_blocks(model)[1][block].register_forward_pre_hook(patch):
                patched.append(model(torch.tensor([PROMPTS[recipient]])).logits[0, -1, TOKENS])
    return passes, torch.stack(patched)


def check_against_hand(measured, folder):
    scores, patches, lens, _, _, states = (m.values for m in measured)
    passes, patched = by_hand(folder)
    logits = torch.cat([p.logits[:, -1] for p in passes])
    close(scores[:, 0], logits[:, TOKENS])
    close(scores[:, 1], logits.log_softmax(-1)[:, TOKENS])
    close(patches, patched)
    close(lens[:, -1, 0], logits[:, TOKENS])
    close(states, torch.cat([p.hidden_states[2][:, -1] for p in passes]))
    if measured[0].about["engine"].startswith("plain passes"):
        with pytest.raises(NotApplicable, match="no sweep to check"):
            plain_pass_agreement(measured)
    else:
        assert plain_pass_agreement(measured).met


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_sweep_equals_the_plain_forward_pass(
    architecture, stream, checkpoint, lab, open_model, monkeypatch
):
    monkeypatch.setattr(sweep, "CPU_CHUNK", 50)  # prompts then straddle chunks
    measured = lab.measure(open_model(checkpoint(architecture), stream=stream), REQUESTS)
    assert measured[0].about["engine"] == ("streamed sweep" if stream else "sweep")
    check_against_hand(measured, checkpoint(architecture))


@pytest.mark.parametrize("architecture", ["bloom", "gemma4_text"])
def test_an_architecture_that_the_sweep_cannot_serve_gets_plain_passes(
    architecture, checkpoint, lab, open_model
):
    folder = checkpoint(architecture)
    measured = lab.measure(open_model(folder), REQUESTS)
    assert measured[0].about["engine"].startswith("plain passes")
    check_against_hand(measured, folder)


def test_every_row_of_every_request_equals_its_plain_definition(checkpoint, lab, open_model):
    swept, plain = (
        lab.measure(open_model(checkpoint("gemma2"), engine=e), REQUESTS)
        for e in ("sweep", "plain")
    )
    for ours, theirs in zip(swept, plain, strict=True):
        assert ours.about["engine"] != theirs.about["engine"]
        close(ours.values, theirs.values)


@torch.no_grad()
def test_lens_norms_each_state_once_with_the_models_own_norm(checkpoint, lab, open_model):
    model = AutoModelForCausalLM.from_pretrained(checkpoint())
    *inner, normed = model(torch.tensor([PROMPTS[0]]), output_hidden_states=True).hidden_states
    (lens,) = lab.measure(open_model(checkpoint()), [REQUESTS[2]])
    for state, hidden in enumerate(inner):
        both = torch.stack([hidden[0, -1], hidden[0, [2, 4, 6]].mean(0)])
        close(lens.values[0, state], model.lm_head(model.model.norm(both))[:, TOKENS])
    close(lens.values[0, -1, 1], model.lm_head(normed[0, [2, 4, 6]].mean(0))[list(TOKENS)])


def test_a_shared_token_is_one_node():
    tree = build_tree(table([(1, 2, 3), (1, 2, 4, 5), (1, 2), (7,), (1, 2, 3)]))
    assert tree.positions.tolist() == [0, 1, 2, 2, 3, 0]
    assert tree.ends.tolist() == [5, 5, 3, 5, 5, 6]
    assert tree.paths.max(1).tolist() == [2, 4, 1, 5, 2]


def test_streaming_reads_each_weight_once_with_its_spot_check(
    checkpoint, lab, open_model, monkeypatch
):
    names, read = [], streaming.BlockStream.read
    monkeypatch.setattr(
        streaming.BlockStream, "read", lambda self, name: names.append(name) or read(self, name)
    )
    folder = checkpoint(shard="30KB")
    lab.measure(open_model(folder, stream=True), REQUESTS)
    stored = [name for file in folder.glob("*.safetensors") for name in load_file(file)]
    assert len(list(folder.glob("*.safetensors"))) > 1
    assert sorted(names) == sorted(stored)


def test_streaming_is_chosen_when_the_model_does_not_fit(checkpoint, lab, open_model, monkeypatch):
    model = open_model(checkpoint(blocks=10, seed=1))
    resident, streamed = loading.weight_bytes(
        loading.skeleton(model.checkpoint.folder), torch.float32
    )
    monkeypatch.setattr(loading, "free_memory", lambda _: (resident - 1) / loading.WEIGHT_SHARE)
    assert lab.measure(model, REQUESTS[:1])[0].about["engine"] == "streamed sweep"
    monkeypatch.setattr(loading, "free_memory", lambda _: streamed)
    device = lab.device(model.spec)
    with pytest.raises(NotRun, match=rf"needs about .* GB on {device}.*Free some memory"):
        lab.measure(model, REQUESTS[1:2])


def test_out_of_memory_halves_the_batch(checkpoint, lab, open_model, monkeypatch):
    run_block, refused = Network.run_block, []

    def cramped(self, block, hidden, *args):
        output = run_block(self, block, hidden, *args)
        if len(hidden) > 40:
            refused.append(len(hidden))
            raise torch.OutOfMemoryError
        return output

    monkeypatch.setattr(Network, "run_block", cramped)
    check_against_hand(lab.measure(open_model(checkpoint()), REQUESTS), checkpoint())
    assert refused


def test_an_interrupted_sweep_resumes_with_the_same_numbers(
    checkpoint, lab, open_model, monkeypatch, tmp_path
):
    monkeypatch.setenv("PAPERCLAIMS_SNAPSHOT_SECONDS", "0")
    model, run_block, ran, fatal = open_model(checkpoint()), Network.run_block, [], [2]

    def mortal(self, block, *args):
        if block in fatal:
            raise KeyboardInterrupt(fatal.pop())
        ran.append(block)
        return run_block(self, block, *args)

    monkeypatch.setattr(Network, "run_block", mortal)
    with pytest.raises(KeyboardInterrupt):
        lab.measure(model, REQUESTS)
    ran.clear()
    resumed = lab.measure(model, REQUESTS)
    assert set(ran) == {2, 3}
    assert not lab.store.partial.keys()
    straight = type(lab)(type(lab.store)(tmp_path / "other")).measure(model, REQUESTS)
    for a, b in zip(resumed, straight, strict=True):
        np.testing.assert_array_equal(a.values, b.values)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("weight", ["lm_head.weight", "model.layers.2.mlp.up_proj.weight"])
def test_a_missing_weight_is_fatal(weight, stream, checkpoint, lab, open_model, tmp_path):
    folder = shutil.copytree(checkpoint(), tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    save_file(
        {k: v.clone() for k, v in weights.items() if k != weight}, folder / "model.safetensors"
    )
    with pytest.raises(NotRun, match=f"no weight named {weight}"):
        lab.measure(open_model(folder, stream=stream), REQUESTS)


def test_no_kernel_comes_from_the_hub(checkpoint, open_model, monkeypatch):
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    with loading.loaded(open_model(checkpoint()), "cpu") as network:
        assert not network.model.use_kernels


@pytest.mark.parametrize("stream", [False, True])
def test_a_quantized_checkpoint_is_refused(stream, checkpoint, lab, open_model, tmp_path):
    folder = reconfigured(checkpoint(), tmp_path, quantization_config={"quant_method": "fp8"})
    with pytest.raises(NotRun, match="is quantized"):
        lab.measure(open_model(folder, stream=stream), REQUESTS)


@pytest.mark.parametrize("kind", ["gemma3", "t5"])
def test_a_model_that_is_not_a_text_decoder_is_refused(kind, lab, open_model, loads, tmp_path):
    AutoConfig.for_model(kind).save_pretrained(tmp_path)
    with pytest.raises(NotRun, match=f"is a {kind} model"):
        lab.measure(open_model(tmp_path), REQUESTS)
    assert not loads


def test_streaming_keeps_a_stored_head_that_the_config_calls_tied(
    checkpoint, lab, open_model, tmp_path
):
    folder = reconfigured(checkpoint(), tmp_path, tie_word_embeddings=True)
    check_against_hand(lab.measure(open_model(folder, stream=True), REQUESTS), checkpoint())


@pytest.mark.skipif(not kernels.has_onednn(), reason="needs an x86 processor")
def test_onednn_product_equals_the_default_forwards_and_backwards():
    layer, x = (
        torch.nn.Linear(24, 40).requires_grad_(False),
        torch.randn(1, 9, 24, requires_grad=True),
    )
    with kernels.fast_kernels(layer):
        fast = layer(x)
    assert "Differentiable" in type(fast.grad_fn).__name__
    close(fast.detach(), layer(x).detach())
    close(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (fast, layer(x))))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_cuda_equals_the_plain_pass_on_cpu(architecture, stream, checkpoint, lab, open_model):
    model = open_model(checkpoint(architecture), device="cuda", stream=stream)
    check_against_hand(lab.measure(model, REQUESTS), checkpoint(architecture))


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_sharded_equals_the_plain_pass_on_cpu(checkpoint, lab, open_model, monkeypatch):
    monkeypatch.setattr(loading, "choose_placement", lambda *_: "sharded")
    check_against_hand(lab.measure(open_model(checkpoint(), device="cuda"), REQUESTS), checkpoint())


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"blocks": [4]}, "blocks holds 4: use 0 to 3"),
        ({"blocks": [-1]}, "blocks holds -1"),
        ({"pairs": [(0, 12)]}, "pairs holds 12"),
        ({"tokens": [10**6]}, "tokens holds"),
        ({"prompts": []}, "not empty"),
    ],
)
def test_a_request_out_of_range_is_refused_before_weights_load(
    checkpoint, lab, open_model, loads, change, named
):
    with pytest.raises(BadInput, match=named):
        lab.measure(open_model(checkpoint()), [replace(REQUESTS[1], **change)])
    assert not loads


def test_requests_take_lists_and_arrays_alike():
    assert Scores(np.array([[3, 4]]), [5]).digest == Scores([(3, 4)], (5,)).digest


def test_the_fast_gelu_is_the_models_own():
    from transformers.activations import NewGELUActivation

    gelu, x = NewGELUActivation(), torch.linspace(-12, 12, 4001)
    x = torch.cat([x, torch.tensor([-1e20, -3e4, 0, 3e4, 1e20])])
    expected, before = gelu(x.double()).float(), x.clone()
    with kernels.fast_kernels(gelu):
        torch.testing.assert_close(gelu(x), expected, rtol=1e-6, atol=1e-6)
    assert x.equal(before)
