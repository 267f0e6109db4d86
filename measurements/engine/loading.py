"""From a model's settings to a `Network`: resident, sharded over GPUs, or streamed."""

import gc
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import torch
from accelerate import init_empty_weights
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging

from paperclaims.measurements.engine.kernels import keep_freed_memory
from paperclaims.measurements.engine.network import Network, find_blocks
from paperclaims.measurements.engine.streaming import BlockStream, locate_weights
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.models.adapters import Adapter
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
    os.environ["USE_HUB_KERNELS"] = "NO"  # some architectures fetch code as they are built
    with init_empty_weights(include_buffers=False):
        model = AutoModelForCausalLM.from_config(
            config, dtype=torch.float32, attn_implementation="eager", trust_remote_code=False
        )
    model.tie_weights()
    return model.eval().requires_grad_(False)


def weight_bytes(empty: Any, dtype: torch.dtype) -> tuple[int, int]:
    """Memory for the weights when resident, and when streamed."""
    blocks = [sum(p.numel() for p in block.parameters()) for block in find_blocks(empty)[1]]
    outer = 4 * (sum(p.numel() for p in empty.parameters()) - sum(blocks))
    return outer + sum(blocks) * dtype.itemsize, outer + 3 * max(blocks) * dtype.itemsize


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


def attach(module: Any, adapter: Adapter) -> Any:
    """Wrap `module` with a PEFT adapter's layers and weights."""
    from peft import PeftModel

    with tempfile.TemporaryDirectory() as folder:
        adapter.write(Path(folder))
        wrapped = PeftModel.from_pretrained(module, folder, torch_device="cpu")
    adapter.check_loaded(sum(".lora_" in name for name, _ in wrapped.named_parameters()))
    return wrapped


def _merged(module: Any, adapter: Adapter) -> Any:
    embedding, head = module.get_input_embeddings(), module.get_output_embeddings()
    wrapped = attach(module, adapter)
    if (embedding, head) != (module.get_input_embeddings(), module.get_output_embeddings()):
        # Where the two share a weight, merging into one would change the other.
        head.weight = torch.nn.Parameter(head.weight.clone())
    return wrapped.merge_and_unload()


def _load_whole(model: Model, device_map: str) -> Any:
    module, report = AutoModelForCausalLM.from_pretrained(
        model.checkpoint.folder,
        dtype=getattr(torch, model.spec.dtype),
        attn_implementation="eager",  # the reference: SDPA drops Gemma 2's soft cap
        device_map=device_map,
        use_safetensors=True,
        trust_remote_code=False,
        use_kernels=False,  # on a GPU, the default downloads code from the hub and runs it
        output_loading_info=True,
    )
    if missing := sorted(report["missing_keys"]):
        raise NotRun(f"{model.name} has no weight named {missing[0]}. Check that it is whole")
    if any(parameter.is_meta for parameter in module.parameters()):
        raise NotRun(f"{model.name} does not fit on the GPUs together. Set stream = true")
    if model.adapter:
        # Merged, so that an oracle's adapter on top cannot switch the host's off.
        module = _merged(module, model.adapter)
    prefix = find_blocks(module)[0]
    for name, parameter in module.named_parameters():
        if not name.startswith(f"{prefix}."):
            parameter.data = parameter.data.float()
    return module.eval().requires_grad_(False)


@contextmanager
def loaded(model: Model, device: str, *, may_stream: bool = False) -> Iterator[Network]:
    keep_freed_memory()
    logging.disable_progress_bar()
    dtype = getattr(torch, model.spec.dtype)
    empty = skeleton(model.checkpoint.folder)
    placement = choose_placement(model, empty, device, may_stream)
    files = model.checkpoint.weight_files()
    try:
        if placement == "streamed":
            stream = BlockStream(empty, locate_weights(empty, files), device, dtype)
            network = Network(empty, dtype, stream)
        else:
            network = Network(
                _load_whole(model, "auto" if placement == "sharded" else device), dtype
            )
        yield network
    except SafetensorError as error:
        raise NotRun(
            f"a weight file of {model.name} is damaged ({error}). Fetch it again"
        ) from error
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise NotRun(
            f"{model.name} ran out of memory on {device}. Free some, or choose a larger device"
        ) from error
    # The caller still holds the network, and the next model needs its room.
    vars(network).clear()
    if weight_bytes(empty, dtype)[0] > 1 << 28:  # collecting takes longer than a small job
        gc.collect()
    torch.cuda.empty_cache()
