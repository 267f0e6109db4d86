"""Makes a model compute what an unmerged float32 `PeftModel` would, with no peft layer left.

peft reads the adapter, and then each layer is made plain again. What a float32 weight can hold is
merged into it. Half precision would round a small change away, so there the change stays in
float32, in a hook on the layer. Either way, a second adapter can neither disable nor train it.
"""

import copy
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from paperclaims.measurements.engine.network import Network, find_blocks
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.models.adapters import WEIGHTS, Adapter, unwrapped
from paperclaims.measurements.models.lora_config import peft_options

_NAME = "default"


@dataclass
class _LowRank:
    """A hook that turns a linear layer's output y into gain * y + offset + up @ down @ x."""

    down: Tensor | None = None
    up: Tensor | None = None
    gain: Tensor | None = None
    offset: Tensor | None = None

    def __call__(self, _: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> Tensor:
        y = output.float() if self.gain is None else output * self.gain
        if self.down is not None and self.up is not None:
            y = y + nn.functional.linear(nn.functional.linear(args[0].float(), self.down), self.up)
        return (y if self.offset is None else y + self.offset).to(output.dtype)


@dataclass
class _Twin:
    """A hook that takes a layer's output from a float32 copy of it."""

    layer: nn.Module

    def __call__(self, _: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> Any:
        return self.layer(*(x.float() for x in args)).to(output.dtype)


def replace_parameter(model: nn.Module, old: Tensor, value: Tensor) -> None:
    """Wherever `old` is used. It is left as it was, so that `restored` can put it back."""
    new = nn.Parameter(value, requires_grad=False)
    for module in model.modules():
        module._parameters.update({k: new for k, p in module._parameters.items() if p is old})


@contextmanager
def restored(network: Network) -> Iterator[None]:
    """Undo whatever the body does to the model's layers, hooks and choice of parameters."""
    model, config = network.model, dict(vars(network.model.config))
    states = {
        module: {k: copy.copy(v) if isinstance(v, dict) else v for k, v in vars(module).items()}
        for module in model.modules()
    }
    try:
        yield
    finally:
        for owner, state in [*states.items(), (model.config, config)]:
            vars(owner).clear()
            vars(owner).update(state)
        model.requires_grad_(False)
        network.find_parts()


def _resize(model: Any, rows: int) -> None:
    """New rows are not numbers until the adapter fills them, so none can be used unfilled."""
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    for old in {*embedding.parameters(), *head.parameters()}:
        new = old.new_full((rows, *old.shape[1:]), torch.nan)
        new[: len(old)] = old[:rows]
        replace_parameter(model, old, new)
    embedding.num_embeddings = head.out_features = model.config.vocab_size = rows


def _tensors(adapter: Adapter) -> dict[str, Tensor]:
    try:
        stored = load(adapter.weights_file)
    except SafetensorError as error:
        raise NotRun(f"{WEIGHTS} of {adapter.name} is damaged. Fetch it again") from error
    tensors: dict[str, Tensor] = {}
    for key, value in stored.items():
        if (name := unwrapped(key)) in tensors:
            raise NotRun(f"the adapter {adapter.name} holds {name} twice. Save it again")
        if not value.isfinite().all():
            raise NotRun(f"{name} of the adapter {adapter.name} is not finite. Train it again")
        tensors[name] = value
    return tensors


def _is_second_copy(name: str, tensors: dict[str, Tensor]) -> bool:
    """peft saves the insides of an embedding's wrapper too, under names that it never reads."""
    others = (value for key, value in tensors.items() if key != name)
    is_inside = name in tensors and (".modules_to_save." in name or ".token_adapter." in name)
    return is_inside and any(value.equal(tensors[name]) for value in others)


def _wrap(model: Any, adapter: Adapter, tensors: dict[str, Tensor], options: dict[str, Any]) -> Any:
    """peft only warns of weights that find no layer, and of layers that get no weights."""
    from peft import LoraConfig, PeftModel, set_peft_model_state_dict

    try:
        with warnings.catch_warnings(action="ignore"):
            wrapped = PeftModel(model, LoraConfig(**options, inference_mode=True))
            named = {f"base_model.model.{name}": value for name, value in tensors.items()}
            report = set_peft_model_state_dict(wrapped, named)
    except KeyError as error:
        fault = f"lacks {unwrapped(error.args[0])}"
    except (ValueError, TypeError, NotImplementedError) as error:
        fault = f"cannot be applied ({error})"
    except RuntimeError as error:
        if "size mismatch" not in str(error):
            raise
        fault = f"has other shapes than the model ({str(error).splitlines()[1].strip()})"
    else:
        unused = [unwrapped(key) for key in report.unexpected_keys]
        unused = [name for name in unused if not _is_second_copy(name, tensors)]
        faults = [f"holds {name}, which no layer takes" for name in unused]
        faults += [f"lacks {unwrapped(key)}" for key in report.missing_keys if ".lora_" in key]
        if not faults:
            return wrapped
        fault = faults[0]
    raise NotRun(
        f"the adapter {adapter.name} {fault}. Check that its {WEIGHTS} and its config belong "
        "together, and to this model"
    )


def _as_hook(layer: Any) -> _LowRank:
    """What a peft layer adds to the linear layer inside it."""
    base, scale, up = layer.base_layer, layer.scaling[_NAME], layer.lora_B[_NAME]
    down = layer.lora_A[_NAME].weight.data
    hook = _LowRank(down, scale * up.weight.data)
    if up.bias is not None:
        hook.offset = scale * up.bias.data
    if layer.use_dora[_NAME]:
        weight = (base.weight.T if isinstance(base, Conv1D) else base.weight).float()
        norm = torch.addmm(weight, up.weight, down, alpha=scale).norm(dim=1)
        hook.gain = layer.lora_magnitude_vector[_NAME].weight / norm
        hook.up = hook.gain[:, None] * scale * up.weight
        if base.bias is not None:  # which the gain must leave alone
            hook.offset = (1 - hook.gain) * base.bias.float()
    return hook


def _narrow(module: Any, dtypes: dict[str, torch.dtype]) -> None:
    """Give a layer's parameters their types again, with a hook for what that rounds away."""
    twin = copy.deepcopy(module).float()
    twin._forward_hooks.clear()
    vars(twin).pop("forward", None)  # accelerate's, which is bound to the original
    module.register_forward_hook(_Twin(twin), prepend=True)
    for name, dtype in dtypes.items():
        setattr(module, name, nn.Parameter(getattr(module, name).to(dtype), requires_grad=False))


def _needs_float32(adapter: Adapter, cause: str) -> NotRun:
    return NotRun(
        f"the adapter {adapter.name} {cause}. Half precision cannot hold that: "
        'set dtype = "float32"'
    )


def _check_unhooked(layer: nn.Module, name: str, adapter: Adapter) -> None:
    if any(isinstance(hook, _LowRank | _Twin) for hook in layer._forward_hooks.values()):
        raise _needs_float32(adapter, f"depends on the whole of {name}, as the host adapts it")


def _unwrap(wrapped: Any, adapter: Adapter, blocks: str, lasting: bool) -> None:
    from peft.tuners.lora import Linear, LoraLayer

    model = wrapped.get_base_model()
    for name, layer in list(model.named_modules()):
        if not isinstance(layer, LoraLayer):
            continue
        base = layer.get_base_layer()
        weight = getattr(base, key := getattr(layer, "parameter_name", "weight"))
        is_wide = weight.dtype == torch.float32
        if type(layer) is Linear and name.startswith(blocks) and not (is_wide and lasting):
            if layer.use_dora[_NAME]:
                _check_unhooked(base, name, adapter)
            base.register_forward_hook(_as_hook(layer))
            model.set_submodule(name, base)
        elif is_wide:
            # A copy, since merging writes in place, and the head may share the embedding's weight.
            setattr(base, key, nn.Parameter(weight.clone(), requires_grad=False))
            if layer.lora_bias[_NAME]:
                bias = weight.new_zeros(layer.out_features) if base.bias is None else base.bias
                base.bias = nn.Parameter(bias.clone(), requires_grad=False)
        else:
            raise _needs_float32(adapter, f"changes {name}, which is not a linear layer")
    wrapped.merge_and_unload()


@torch.no_grad()
def apply_adapter(model: Any, adapter: Adapter, *, lasting: bool) -> None:
    """One that is not `lasting` stays in hooks, so that `restored` need not copy the blocks."""
    options, tensors = peft_options(adapter.config, adapter.name), _tensors(adapter)
    embedding, blocks = model.get_input_embeddings(), f"{find_blocks(model)[0]}."
    if adapter.vocab_size not in (None, len(embedding.weight)):
        _resize(model, adapter.vocab_size)

    # peft writes these in place, so they become float32 copies first.
    written = {re.sub(r"\.(base_layer|original_module|token_adapter)\b", "", n) for n in tensors}
    if options["init_lora_weights"]:
        written |= {name.replace(".lora_A.", ".") for name in tensors}
    if options.get("trainable_token_indices"):
        written |= {name for name, _ in model.named_parameters() if not name.startswith(blocks)}
    narrow: dict[str, dict[str, torch.dtype]] = {}
    for name in sorted(written & dict(model.named_parameters(remove_duplicate=False)).keys()):
        old, (owner, _, part) = model.get_parameter(name), name.rpartition(".")
        _check_unhooked(model.get_submodule(owner), owner, adapter)
        replace_parameter(model, old, old.to(torch.float32, copy=True))
        if old.dtype != torch.float32:
            if list(model.get_submodule(owner).children()):
                raise _needs_float32(adapter, f"changes {name}, which is no simple layer's")
            narrow.setdefault(owner, {})[part] = old.dtype

    _unwrap(_wrap(model, adapter, tensors, options), adapter, blocks, lasting)
    for owner, dtypes in narrow.items():
        _narrow(model.get_submodule(owner), dtypes)
    model.eval().requires_grad_(False)
    for name, parameter in model.named_parameters() if adapter.vocab_size else ():
        if not name.startswith(blocks) and parameter.isnan().any():
            raise NotRun(
                f"the adapter {adapter.name} adds tokens, but lacks their rows of {name}. "
                "Save it with save_embedding_layers=True"
            )
