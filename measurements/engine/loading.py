"""From a model's settings to a `Network`: resident, sharded over GPUs, or streamed."""

import gc
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import torch
from accelerate import init_empty_weights
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.models.auto import modeling_auto
from transformers.pytorch_utils import Conv1D
from transformers.utils import logging

from paperclaims.measurements.engine.adapting import apply_adapter
from paperclaims.measurements.engine.half import HALF, held_type, stays_narrow
from paperclaims.measurements.engine.kernels import keep_freed_memory
from paperclaims.measurements.engine.network import Network, find_blocks
from paperclaims.measurements.engine.streaming import BlockStream
from paperclaims.measurements.engine.weights import COMPILED, Sources, locate_weights, read_tensors
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.models.model import Model

# The share of free memory that weights may take. States and the spot check need the rest.
WEIGHT_SHARE = 0.6


def free_memory(device: str) -> int:
    if device.startswith("cuda"):
        return torch.cuda.mem_get_info(device)[0]
    if device == "mps":
        return torch.mps.recommended_max_memory()
    free: int = psutil.virtual_memory().available
    limit = Path("/sys/fs/cgroup/memory.max")  # a container sees the whole host in psutil
    if limit.exists() and (text := limit.read_text().strip()).isdigit():
        free = min(free, int(text) - psutil.Process().memory_info().rss)
    return free


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU and MPS allocators raise a bare RuntimeError.
    signs = ("out of memory", "can't allocate memory")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )


def skeleton(folder: Path) -> Any:
    """The model with its parameters on the meta device."""
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if getattr(config, "quantization_config", None):
        # Streaming would drop the weights' scales, and several loaders fetch code from the hub.
        raise NotRun("the checkpoint is quantized. Use its original, which streams if it is large")
    kind = config.model_type
    # An encoder such as BERT loads as a causal model too, and then still reads later tokens.
    is_encoder = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    if kind not in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or (
        is_encoder and not getattr(config, "is_decoder", False)
    ):
        raise NotRun(f"a {kind} model does not predict the next token. Use a decoder-only model")
    os.environ["USE_HUB_KERNELS"] = "NO"  # some architectures fetch code as they are built
    with init_empty_weights(include_buffers=False):
        model = AutoModelForCausalLM.from_config(
            config, dtype=torch.float32, attn_implementation="eager", trust_remote_code=False
        )
    model.tie_weights()
    return model.eval().requires_grad_(False)


def weight_bytes(empty: Any, dtype: torch.dtype) -> tuple[int, int]:
    """Memory for the weights when resident, and when streamed."""
    blocks = find_blocks(empty)[1]
    outer = sum(p.nbytes for p in empty.parameters()) - sum(p.nbytes for p in blocks.parameters())
    sizes = [
        sum(p.numel() * dtype.itemsize if stays_narrow(p) else p.nbytes for p in block.parameters())
        for block in blocks
    ]
    return outer + sum(sizes), outer + 3 * max(sizes)


def choose_placement(model: Model, empty: Any, device: str, may_stream: bool) -> str:
    resident, streamed = weight_bytes(empty, getattr(torch, model.spec.dtype))
    room = WEIGHT_SHARE * free_memory(device)
    may_stream = may_stream and model.adapter is None and model.spec.stream is not False
    if not (may_stream and model.spec.stream):
        if resident <= room:
            return "resident"
        gpus = range(torch.cuda.device_count() if device == "cuda" else 0)
        if resident <= WEIGHT_SHARE * sum(free_memory(f"cuda:{i}") for i in gpus):
            return "sharded"
    if may_stream and streamed <= room:
        return "streamed"
    need = (streamed if may_stream else resident) / WEIGHT_SHARE
    raise NotRun(
        f"{model.name} needs about {need / 1e9:.1f} GB on {device}, which has "
        f"{free_memory(device) / 1e9:.1f} GB free. Free some memory, choose a larger device, "
        'or set dtype = "bfloat16"'
    )


def _widen_all_but_matrices(module: Any, empty: Any, sources: Sources) -> None:
    """From their source again, which may have more digits than half precision kept."""
    prefix, built = f"{find_blocks(module)[0]}.", dict(empty.named_buffers())
    narrow = {
        name: tensor
        for name, tensor in [*module.named_parameters(), *module.named_buffers()]
        if tensor.dtype in HALF and not (name.startswith(prefix) and stays_narrow(tensor))
    }
    stored = narrow.keys() & sources.keys()
    for path in {sources[name][0] for name in stored}:
        names = {sources[name][1]: name for name in stored if sources[name][0] == path}
        built.update(zip(names.values(), read_tensors(path, list(names)), strict=True))
    for name, tensor in narrow.items():  # some are in no file, as Gemma's embedding scale is not
        tensor.data = built.get(name, tensor).to(tensor.device, torch.float32, copy=True)
    for layer in module.modules():
        if isinstance(layer, Conv1D) and layer.weight.dtype in HALF:
            layer.weight.data = layer.weight.T.contiguous().T  # which a CPU multiplies faster


def _load_whole(
    model: Model, empty: Any, files: list[Path], sources: Sources, device_map: str, held: Any
) -> Any:
    module, report = AutoModelForCausalLM.from_pretrained(
        model.checkpoint.folder,
        dtype=held,
        attn_implementation="eager",  # the reference: SDPA drops Gemma 2's soft cap
        device_map=device_map,
        use_safetensors=files[0].suffix == ".safetensors",
        weights_only=True,
        key_mapping=COMPILED,
        trust_remote_code=False,
        use_kernels=False,  # on a GPU, the default downloads code from the hub and runs it
        output_loading_info=True,
    )
    if missing := sorted(report["missing_keys"]):
        raise NotRun(f"{model.name} has no weight named {missing[0]}. Check that it is whole")
    if any(parameter.is_meta for parameter in module.parameters()):
        raise NotRun(f"{model.name} does not fit on the GPUs together. Set stream = true")
    _widen_all_but_matrices(module, empty, sources)
    if model.adapter:
        apply_adapter(module, model.adapter, lasting=True)
    return module.eval().requires_grad_(False)


def _open(model: Model, device: str, may_stream: bool) -> Network:
    dtype, empty = getattr(torch, model.spec.dtype), skeleton(model.checkpoint.folder)
    placement = choose_placement(model, empty, device, may_stream)
    files = model.checkpoint.weight_files()
    sources = locate_weights(empty, files, model.name)
    held = held_type(dtype, model.checkpoint.config)
    if placement == "streamed":
        return Network(empty, dtype, BlockStream(empty, sources, device, held))
    device_map = "auto" if placement == "sharded" else device
    return Network(_load_whole(model, empty, files, sources, device_map, held), dtype)


def _empty(network: Network) -> int:
    """Take the weights from a network that others may still hold. Returns their bytes."""
    size = sum(parameter.nbytes for parameter in network.model.parameters())
    if network.stream:
        network.stream.close()
    for module in list(network.model.modules()):
        module._parameters.clear()
        module._forward_hooks.clear()
    vars(network).clear()
    return size


def _clear_frames(error: BaseException | None) -> None:
    """A failure is remembered, and its frames would keep their tensors as long."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


@contextmanager
def loaded(model: Model, device: str, *, may_stream: bool = False) -> Iterator[Network]:
    """The network may serve any number of jobs. However the block ends, its weights are freed."""
    keep_freed_memory()
    logging.disable_progress_bar()
    network = None
    try:
        yield (network := _open(model, device, may_stream))
    except Exception as error:
        if is_out_of_memory(error) or isinstance(error, NotRun):
            _clear_frames(error)
        if not is_out_of_memory(error):
            raise
        raise NotRun(
            f"{model.name} ran out of memory on {device}. Free some, or choose a larger device"
        ) from error
    finally:
        if not network or _empty(network) > 1 << 28:  # collecting takes longer than a small job
            gc.collect()
        torch.cuda.empty_cache()
