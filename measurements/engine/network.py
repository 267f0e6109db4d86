"""A `transformers` causal language model, opened into embedding, blocks and head."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from paperclaims.measurements.engine.attention import Attend, Layout, Unsupported, attending
from paperclaims.measurements.engine.tree import Index, Tree
from paperclaims.measurements.errors import NotRun

if TYPE_CHECKING:
    from paperclaims.measurements.engine.streaming import BlockStream

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def find_blocks(model: Any) -> tuple[str, nn.ModuleList]:
    """The list of transformer blocks and its name in the model."""
    for name, module in model.named_modules():
        if isinstance(module, nn.ModuleList) and len(module) == model.config.num_hidden_layers:
            return name, module
    raise NotRun(f"{type(model).__name__} has no list of blocks. Use a decoder-only model")


def hidden_of(output: Any) -> Tensor:
    """Blocks return a tensor in some architectures and a tuple in others."""
    hidden: Tensor = output[0] if isinstance(output, tuple) else output
    return hidden


class Head:
    """The model's own final norm and output rows, in float32."""

    def __init__(self, model: Any, trunk: nn.Module) -> None:
        norms = [child for child in trunk.children() if "Norm" in type(child).__name__]
        if isinstance(named := getattr(trunk, "norm", None), nn.Module):
            norms.append(named)
        if not norms:
            raise NotRun(f"{type(model).__name__} has no final norm to read states through")
        self.final_norm, self.output = norms[-1], model.get_output_embeddings()
        self.cap = getattr(model.config, "final_logit_softcapping", None)
        self.scale = getattr(model, "logit_scale", 1) / getattr(model.config, "logits_scaling", 1)

    def norm(self, states: Tensor) -> Tensor:
        normed: Tensor = self.final_norm(states.float())
        return normed.to(self.output.weight.device)

    def rows(self, tokens: Sequence[int]) -> Tensor:
        rows: Tensor = self.output.weight[list(tokens)]
        return rows

    def unembed(self, normed: Tensor, tokens: Sequence[int] | None = None) -> Tensor:
        """Logits of `tokens`, or of the whole vocabulary."""
        if tokens is None:
            logits: Tensor = self.output(normed)
        else:
            bias = None if self.output.bias is None else self.output.bias[list(tokens)]
            logits = nn.functional.linear(normed, self.rows(tokens), bias)
        if self.scale != 1:
            logits = logits * self.scale
        return torch.tanh(logits / self.cap) * self.cap if self.cap else logits

    def logits(self, states: Tensor, tokens: Sequence[int] | None = None) -> Tensor:
        return self.unembed(self.norm(states), tokens)


class Network:
    """Blocks compute in `dtype`; the embedding and the head are always float32."""

    def __init__(self, model: Any, dtype: torch.dtype, stream: "BlockStream | None" = None) -> None:
        self.model, self.dtype, self.stream = model, dtype, stream
        self.find_parts()

    def find_parts(self) -> None:
        name, self.blocks = find_blocks(self.model)
        self.head = Head(self.model, self.model.get_submodule(name.rpartition(".")[0]))
        self._arguments: list[Arguments] = []
        self._positions = 0

    @property
    def device(self) -> torch.device:
        device: torch.device = self.model.get_input_embeddings().weight.device
        return device

    def holding(self, block: int) -> AbstractContextManager[None]:
        """Have this block's weights in memory."""
        return self.stream.holding(block) if self.stream else nullcontext()

    def check_sweepable(self) -> None:
        kinds = set(getattr(self.model.config, "layer_types", None) or ())
        if others := kinds - {"full_attention", "sliding_attention"}:
            raise Unsupported(f"it has blocks of kind {min(others)}")
        if not self.model._supports_attention_backend:
            raise Unsupported("its attention cannot be replaced")
        # Blocks' arguments are learnt once for each position, whatever the token.
        calls = (self._intercept(np.array([token]), np.array([0])) for token in (1, 2))
        one, other = (tree_leaves([(args[1:], kwargs) for args, kwargs in c]) for c in calls)
        if any(isinstance(a, Tensor) and not a.equal(b) for a, b in zip(one, other, strict=True)):
            raise Unsupported("its blocks take the tokens as well as the states")

    def _intercept(self, tokens: Index, positions: Index) -> list[Arguments]:
        """What the model passes to each block, found by running it with idle blocks."""
        calls: list[Arguments] = []

        def record(*args: Any, **kwargs: Any) -> Any:
            calls.append((args, kwargs))
            return args[0]

        ids, at = (torch.from_numpy(x)[None].to(self.device) for x in (tokens, positions))
        with _forwarding(self.blocks, record), attending(self.model.config, lambda q, *_: q):
            self.model.base_model(input_ids=ids, position_ids=at, use_cache=False)
        return calls

    def embed(self, tokens: Index, positions: Index) -> Tensor:
        """The first block's input, [token, channel]."""
        hidden: Tensor = self._intercept(tokens, positions)[0][0][0]
        return hidden[0].to(self.dtype)

    def prepare(self, length: int) -> None:
        """Learn each block's arguments, such as rotary angles, for positions below `length`."""
        if length > self._positions:
            self.check_sweepable()
            self._positions = length
            calls = self._intercept(np.zeros(length, dtype=np.int64), np.arange(length))
            self._arguments = [(args[1:], kwargs) for args, kwargs in calls]

    def run_block(self, block: int, hidden: Tensor, positions: Index, attend: Attend) -> Tensor:
        """Pass [token, channel] states through one block, with `attend` as its attention."""
        at = torch.from_numpy(positions).to(self.device)

        def select(value: Tensor) -> Tensor:
            if value.shape[:2] == (1, self._positions):
                value = value[:, at]
            return value.to(self.dtype) if value.is_floating_point() else value

        args, kwargs = tree_map_only(Tensor, select, self._arguments[block])
        with attending(self.model.config, attend):
            # Not __call__: the spot check's hooks are on this block and must not see the sweep.
            output = self.blocks[block].forward(hidden[None], *args, **kwargs)
        return hidden_of(output)[0].to(hidden.device)

    def run_tree(
        self, tree: Tree, hidden: Tensor, blocks: range, keep: list[Any] | None = None
    ) -> Tensor:
        """Pass a small tree through `blocks` whole. `keep` gets each block's keys and values."""
        nodes = np.arange(len(tree))
        self.prepare(tree.paths.shape[1] - 1)
        layout = Layout(tree, nodes, nodes)
        attend = layout if keep is None else partial(_keeping, layout, keep)
        for block in blocks:
            hidden = self.run_block(block, hidden, tree.positions, attend)
        return hidden


def _keeping(layout: Layout, keep: list[Any], q: Tensor, k: Tensor, v: Tensor, how: Any) -> Tensor:
    keep.append((k, v))
    return layout(q, k, v, how)


@contextmanager
def _forwarding(modules: nn.ModuleList, forward: Any) -> Iterator[None]:
    # accelerate keeps its device hook in the same instance attribute, so put back what was there.
    saved = [vars(module).get("forward") for module in modules]
    for module in modules:
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module, before in zip(modules, saved, strict=True):
            del module.forward
            if before:
                vars(module)["forward"] = before
