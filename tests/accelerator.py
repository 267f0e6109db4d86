"""A stand-in accelerator: to torch a device of its own, but with the CPU's memory and kernels.

Like a GPU, it refuses an operation that mixes its tensors with the CPU's, and `.numpy()`. It shows
nothing of a GPU's kernels, memory or speed. It needs torch's experimental Python backends, and a
process cannot remove it again, so this plugin gets a pytest run of its own.
"""

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from paperclaims.measurements.lab.lab import Lab

NAME = "standin"
_setup_privateuseone_for_python_backend(NAME)
DEVICE, CPU = torch.device(NAME, 0), torch.device("cpu")
CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
aten = torch.ops.aten


def point(tensor, at):
    """Give `tensor` the memory and layout of `at`, which is on the other device."""
    memory = at.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(
        memory.data_ptr(), tensor.device, memory.nbytes()
    )
    storage.owner = memory  # keeps it allocated
    layout = at.storage_offset(), at.shape, at.stride()
    return aten.set_.source_Storage_storage_offset.redispatch(CPU_KERNEL, tensor, storage, *layout)


def to_device(x):
    return point(torch._C._acc.create_empty_tensor((0,), x.dtype), x)


def to_host(x):
    if x.device != DEVICE:
        return x
    host = torch.empty(x.shape if not x.numel() else 0, dtype=x.dtype, device=CPU)
    return point(host, x) if x.numel() else host


def check_devices(op, args, options):
    """CUDA's rule: from the CPU it takes only scalars, and the indices of `x[i]`."""
    if "index" in op.__name__ and isinstance(args[1], list | tuple):
        if args[0].device == CPU:
            raise RuntimeError(f"{op} indexes a tensor on the CPU with one on the device")
        args = args[0], *args[2:]
    for x in tree_leaves((args, options)):
        if isinstance(x, torch.Tensor) and x.device == CPU and x.dim():
            raise RuntimeError(f"{op} expected all tensors to be on the same device")


def run(op, *args, **options):
    if op.is_view or op.overloadpacket is aten.set_:
        return op.redispatch(CPU_KERNEL, *args, **options)
    if op is aten._copy_from.default:
        to_host(args[1]).copy_(to_host(args[0]))
        return args[1]
    check_devices(op, args, options)
    if op is aten.mm.dtype:  # which the CPU lacks: half-precision factors, summed in float32
        assert args[0].dtype == args[1].dtype != args[2]
        return to_device(to_host(args[0]).to(args[2]) @ to_host(args[1]).to(args[2]))
    if op.overloadpacket is aten.remainder:  # torch hands it a scalar that it will not take back
        args = args[0], torch.as_tensor(args[1])
    given = {}

    def lower(x):
        host = to_host(x)
        given[id(host)] = x
        return host

    def lift(host):
        if (x := given.get(id(host))) is None:
            return to_device(host)
        return x if x.shape == host.shape else point(x, host)

    args, options = tree_map_only(torch.Tensor, lower, (args, options))
    if "device" in options:
        options["device"] = CPU
    return tree_map_only(torch.Tensor, lift, op(*args, **options))


LIBRARY = torch.library.Library("_", "IMPL")
LIBRARY.fallback(run, "PrivateUse1")


@pytest.fixture(autouse=True)
def every_model_on_the_stand_in(monkeypatch):
    monkeypatch.setattr(Lab, "device", lambda *_: str(DEVICE))
    # The stand-in has no allocator, and safetensors cannot load onto it.
    monkeypatch.setattr("torch.accelerator.empty_cache", lambda: None)
    monkeypatch.setattr("peft.peft_model.infer_device", lambda: "cpu")


def test_the_stand_in_computes_and_refuses_what_a_gpu_refuses():
    here = torch.tensor([2, 0, 1])
    there = here.to(DEVICE)
    assert (there[here] * torch.tensor(2)).tolist() == [2, 4, 0]
    for mixed in (lambda: there + here, lambda: here[there], there.numpy):
        with pytest.raises((RuntimeError, TypeError), match="device"):
            mixed()


def test_a_model_split_over_two_devices_gives_the_same_answers(checkpoint):
    """With accelerate's own hooks. The last blocks, the rotary angles and the head lie apart."""
    from accelerate.hooks import AlignDevicesHook, add_hook_to_module
    from transformers import AutoModelForCausalLM

    from paperclaims import Ablate, Activations, At, Generate, Lens, PathPatch, Scores, load
    from paperclaims.measurements.engine.measure import measure
    from paperclaims.measurements.engine.network import Network

    prompts, donors = [(5, 6, 7, 8), (5, 6, 9)], [(5, 3, 7, 8), (5, 4, 9)]
    edits = [Ablate(At("mlp", position=-1), donors), PathPatch(At("head", 1), donors, At("key", 3))]
    requests = [
        Scores(prompts, [3], edits),
        Lens(prompts, [[0], [0, 1]], [3]),
        Activations(prompts, At("pattern")),
        Generate(prompts, 3, Ablate(At("head", 3, head=1)), temperature=1, top_p=0.9),
    ]
    chat = load(checkpoint(), store=checkpoint().parent / "split").chat
    model = AutoModelForCausalLM.from_pretrained(checkpoint(), attn_implementation="eager")
    trunk, requests = model.requires_grad_(False).model, [r.bound(chat) for r in requests]
    whole, _ = measure(Network(model, torch.float32), requests)
    parts = [trunk.embed_tokens, *trunk.layers, trunk.norm, trunk.rotary_emb, model.lm_head]
    for number, part in enumerate(parts):
        device = DEVICE if number < 3 else CPU
        add_hook_to_module(part.to(device), AlignDevicesHook(device))
    add_hook_to_module(model, AlignDevicesHook(DEVICE, io_same_device=True))
    for one, two in zip(whole, measure(Network(model, torch.float32), requests)[0], strict=True):
        for name in ("values", "plain"):
            torch.testing.assert_close(one[name], two[name], atol=1e-4, rtol=1e-4)
