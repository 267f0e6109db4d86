"""Which of a block's own modules holds each part. Needs no weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers.pytorch_utils import Conv1D


class Tap(NamedTuple):
    """A part as the input or output of a module: `units` heads or neurons of `width` channels."""

    module: Any
    units: int
    width: int
    is_input: bool = False
    start: int = 0  # its first channel, where one product gives queries, keys and values
    stride: int = 1  # 3 where each head's query, key and value lie side by side
    scale: float = 1  # what the block multiplies it by

    def view(self, tensor: Tensor, tokens: int, given: Tensor | None) -> Tensor:
        """[prompt, token, unit, channel], sharing memory with `tensor`."""
        if tensor.ndim == 4 and given is not None:
            # A norm for each head. Its input, being a view, shows if heads and tokens have swapped.
            swapped = tensor.shape[1:3] != (tokens, self.units) or (
                tokens == self.units and given.stride(1) < given.stride(2)
            )
            return tensor.transpose(1, 2) if swapped else tensor
        if self.stride > 1:
            heads = tensor.view(-1, tokens, self.units, self.stride * self.width)
            return heads.narrow(3, self.start, self.width)
        part = tensor.narrow(-1, self.start, self.units * self.width)
        return part.view(-1, tokens, self.units, self.width)

    def hook(self, tokens: int, visit: Callable[[Tensor], None]) -> RemovableHandle:
        """`visit` gets the part's values as the module runs, and may change them in place."""

        def seen(module: nn.Module, args: Any, output: Any = None) -> None:
            found = args if self.is_input else output
            tensor = found[0] if isinstance(found, tuple) else found
            values = self.view(tensor, tokens, args[0] if args else None)
            if self.scale == 1:
                return visit(values)
            visit(scaled := values * self.scale)
            values.copy_(values.where(scaled == values * self.scale, scaled / self.scale))
            return None

        register = "register_forward_pre_hook" if self.is_input else "register_forward_hook"
        handle: RemovableHandle = getattr(self.module, register)(seen)
        return handle


def _child(module: Any, *names: str) -> Any:
    children = (getattr(module, name, None) for name in names)
    return next((child for child in children if isinstance(child, nn.Module)), None)


def _sizes(layer: Any) -> tuple[int, int]:
    """The inputs and outputs of a linear layer; zeros for anything else."""
    if isinstance(layer, Conv1D):
        return layer.nx, layer.nf
    return (layer.in_features, layer.out_features) if isinstance(layer, nn.Linear) else (0, 0)


def _attention_taps(attention: Any, config: Any) -> dict[str, Tap]:
    heads, out = (
        config.num_attention_heads,
        _child(attention, "o_proj", "c_proj", "dense", "out_proj"),
    )
    if not (width := _sizes(out)[0] // heads):
        return {}
    taps = {"head": Tap(out, heads, width, is_input=True), "pattern": Tap(attention, heads, 0)}
    shared = getattr(config, "num_key_value_heads", None) or heads
    joined, mixed = _child(attention, "c_attn", "qkv_proj"), _child(attention, "query_key_value")
    start = 0
    for number, (part, units) in enumerate(
        {"query": heads, "key": shared, "value": shared}.items()
    ):
        own = _child(attention, f"{part[0]}_proj")
        norm = _child(attention, f"{part[0]}_norm", f"{part[0]}_layernorm")
        if _sizes(own)[1] == units * width:
            taps[part] = Tap(norm or own, units, width)
        elif _sizes(mixed)[1] == 3 * heads * width:
            taps[part] = Tap(mixed, heads, width, start=number * width, stride=3)
        elif _sizes(joined)[1] == (heads + 2 * shared) * width and not hasattr(attention, "kv_dim"):
            taps[part] = Tap(joined, units, width, start=start)
        start += units * width
    return taps


def taps_of(block: Any, config: Any) -> dict[str, Tap]:
    """The parts inside a block that can be found. The plain pass checks "attn" and "mlp"."""
    attention = _child(block, "self_attn", "attn", "attention", "self_attention")
    mlp = _child(block, "mlp", "feed_forward", "fc2")
    taps = _attention_taps(attention, config)
    down = _child(mlp, "down_proj", "c_proj", "dense_4h_to_h", "fc2") or mlp
    if neurons := _sizes(down)[0]:
        taps["neuron"] = Tap(down, neurons, 1, is_input=True)
    # Some blocks norm a sublayer's output. In the others, this name is the MLP's input norm.
    after_mlp = _child(block, "post_feedforward_layernorm", "post_mlp_layernorm")
    after_attention = _child(block, "post_self_attn_layernorm", "post_attention_layernorm")
    last = {"attn": after_attention if after_mlp else attention, "mlp": after_mlp or mlp}
    scale = getattr(block, "residual_multiplier", 1)
    return taps | {
        part: Tap(module, 1, config.hidden_size, scale=scale)
        for part, module in last.items()
        if module
    }
