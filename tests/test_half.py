"""Half precision keeps float32's answer: for templates, for unrelated prompts, for adapters."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForCausalLM

from paperclaims import Generate, Logits, Scores
from paperclaims.measurements.engine import half, loading
from paperclaims.measurements.evidence.checks import plain_pass_agreement
from paperclaims.measurements.models.model import ModelSpec
from tests.test_adapters import make, reference
from tests.tiny import GROUPED

pytestmark = pytest.mark.usefixtures("rounding")
RNG, TOKENS, ROWS = np.random.default_rng(0), range(10, 30), 200
BEFORE, AFTER = RNG.integers(3, 99, (2, 20)).tolist()
TEMPLATED = [(*BEFORE, token, *AFTER) for token in range(3, 27)]
BFLOAT16 = torch.bfloat16


@pytest.fixture
def device(lab):
    return lab.device(ModelSpec(id="any"))


def product(x, device, dtype=BFLOAT16, held=BFLOAT16):
    """Ours and the exact one, with every row of one token and position."""
    torch.manual_seed(0)
    layer, same = nn.Linear(64, 48).to(held).requires_grad_(False), np.zeros(len(x), np.int64)
    exact = nn.functional.linear(x.double(), layer.weight.double(), layer.bias.double())
    with half.centred(layer.to(device), dtype, same, same):
        return layer(x.to(device)).cpu(), exact


def error(found, exact):
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


def rows(seed, count=ROWS):
    return torch.randn(count, 64, generator=torch.Generator().manual_seed(seed))


@torch.no_grad()
@pytest.mark.parametrize("held", half.HALF)
def test_a_product_rounds_only_what_differs(held, device):
    found, exact = product(rows(0, 1) + 1e-3 * rows(1), device, held=held)
    # A plain product would be wrong by more than these differences.
    assert 1e-3 < error(found - found[0], exact - exact[0]) < 2e-2


@torch.no_grad()
def test_rows_far_from_their_centre_are_not_rounded(device):
    x = rows(0)
    x[ROWS // 4 :] = x[0] + 0.01 * x[ROWS // 4 :]
    found, exact = product(x, device)
    assert error(found[1 : ROWS // 4], exact[1 : ROWS // 4]) < 1e-5
    assert error(*product(rows(0), device)) < 1e-5


@torch.no_grad()
@pytest.mark.parametrize("size", [0, 1e-9, 1e9])
def test_bfloat16_keeps_its_range_with_weights_held_in_float16(size, device):
    assert error(*product(size * (rows(0, 1) + 0.01 * rows(1)), device, held=torch.float16)) < 1e-4


def test_gradients_pass_through_a_product(device):
    x = rows(0).requires_grad_()
    ours, exact = (torch.autograd.grad(y.square().sum(), x)[0] for y in product(x, device))
    assert error(ours, exact) < 1e-2


@torch.no_grad()
def test_an_accelerator_multiplies_no_weight_in_float32(device):
    if device == "cpu":
        pytest.skip("tests/test_devices.py runs this on the stand-in device")
    types = []

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, op, _, args=(), kwargs=None):
            if "mm" in op.__name__ and args[0].device.type != "cpu":
                types.append(args[0].dtype)
            return op(*args, **kwargs or {})

    with Spy():
        product(rows(0, 1) + 0.01 * rows(1), device)
    assert types == [BFLOAT16, BFLOAT16]


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("llama", {"dtype": "bfloat16"}),
        ("llama", {"dtype": "float16"}),
        ("gpt2", {"dtype": "bfloat16"}),
        ("gpt2", {"dtype": "bfloat16", "stream": True}),
        ("gemma2", {"dtype": "bfloat16", "stream": True}),
    ],
    ids=str,
)
def test_noise_is_far_below_the_spread_across_a_template(
    architecture, options, checkpoint, lab, open_model
):
    (exact,), (found,) = (
        lab.measure(open_model(checkpoint(architecture), **o), [Scores(TEMPLATED, TOKENS)])
        for o in ({}, options)
    )
    assert 1e-4 < error(*(m.values - m.values.mean(0) for m in (found, exact))) < 0.02
    assert plain_pass_agreement([found]).met
    assert np.abs(found.errors).max() > 3 * np.abs(exact.errors).max()  # the check sees rounding


def saved_in_bfloat16(checkpoint, folder, architecture="llama", **changes):
    source = checkpoint(architecture, **changes)
    AutoModelForCausalLM.from_pretrained(source, dtype=BFLOAT16).save_pretrained(folder)
    for file in (*source.glob("tokenizer*"), *source.glob("*.jinja")):
        (folder / file.name).write_bytes(file.read_bytes())
    return folder


def test_unrelated_prompts_and_replies_keep_their_answers(checkpoint, lab, open_model, tmp_path):
    folder = saved_in_bfloat16(checkpoint, tmp_path / "model")
    prompts = [RNG.integers(3, 99, size).tolist() for size in RNG.integers(5, 30, 24)]
    requests = [Logits(prompts, list(TOKENS)), Generate(prompts[:4], 5, stops=[])]
    exact, found = (
        lab.measure(open_model(folder, dtype=dtype), requests) for dtype in ("float32", "bfloat16")
    )
    assert error(found[0].values, exact[0].values) < 5e-4
    np.testing.assert_allclose(found[1].values, exact[1].values, atol=1e-3)


def test_experts_that_are_no_linear_layers_work(checkpoint, lab, open_model, tmp_path):
    folder = saved_in_bfloat16(checkpoint, tmp_path / "model", "mixtral", blocks=2, **GROUPED)
    (exact,), (found,) = (
        lab.measure(open_model(folder, dtype=dtype), [Scores(TEMPLATED[:1], TOKENS)])
        for dtype in ("float32", "bfloat16")
    )
    assert found.about["engine"] == "sweep"
    assert error(found.values, exact.values) < 1e-4


def test_a_small_adapter_keeps_its_effect(checkpoint, lab, open_model, tmp_path):
    folder = saved_in_bfloat16(checkpoint, tmp_path / "model")
    make(reference(folder), tmp_path / "a", size=2e-4)

    def effect(dtype, prompts):
        (tuned,), (base,) = (
            lab.measure(open_model(folder, dtype=dtype, **o), [Scores(prompts, TOKENS)])
            for o in ({"adapter": str(tmp_path / "a")}, {})
        )
        change = (tuned.values - base.values).ravel()
        assert np.linalg.norm(change) < 2**-8 * np.linalg.norm(base.values)  # one rounding step
        return change

    assert error(effect("bfloat16", TEMPLATED[:1]), effect("float32", TEMPLATED[:1])) < 0.01
    # Across a template the rows have noise, but all of the effect is there beside it.
    found, exact = effect("bfloat16", TEMPLATED), effect("float32", TEMPLATED)
    assert found @ exact / (exact @ exact) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("saved", ["float32", "bfloat16"])
def test_matrices_take_two_bytes_as_the_plan_says(saved, checkpoint, open_model, tmp_path):
    folder = checkpoint() if saved == "float32" else saved_in_bfloat16(checkpoint, tmp_path / "m")
    with loading.loaded(open_model(folder, dtype="bfloat16"), "cpu") as network:
        held = {p.dtype for p in network.blocks.parameters() if p.ndim > 1}
        size = sum(p.nbytes for p in network.model.parameters())
    assert held == {torch.float16 if saved == "float32" else BFLOAT16}
    assert size == loading.weight_bytes(loading.skeleton(folder), BFLOAT16)[0]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_cuda_keeps_the_answer_of_the_cpu(dtype, checkpoint, lab, open_model):
    (exact,), (found,) = (
        lab.measure(open_model(checkpoint(), **options), [Scores(TEMPLATED, TOKENS)])
        for options in ({"device": "cpu"}, {"device": "cuda", "dtype": dtype})
    )
    assert error(*(m.values - m.values.mean(0) for m in (found, exact))) < 0.02
