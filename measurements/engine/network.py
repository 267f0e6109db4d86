"""A `transformers` causal language model, opened into embedding, blocks and head."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from paperclaims.measurements.engine.anatomy import Tap, taps_of
from paperclaims.measurements.engine.attention import Attend, Unsupported, attending
from paperclaims.measurements.engine.half import HALF, centred
from paperclaims.measurements.engine.head import Head, forwarding
from paperclaims.measurements.engine.tree import Index
from paperclaims.measurements.errors import NotRun

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Stream(Protocol):
    def holding(self, block: int) -> AbstractContextManager[None]: ...

    def close(self) -> None: ...


class Tokens(NamedTuple):
    """What is known of each row that a block is given."""

    ids: Index
    positions: Index
    regimes: Index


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


class Network:
    """`dtype` is that of the blocks' products. Every state is float32, and so is the head."""

    def __init__(self, model: Any, dtype: torch.dtype, stream: Stream | None = None) -> None:
        self.model, self.dtype, self.stream = model, dtype, stream
        self.width: int = model.get_input_embeddings().weight.shape[1]
        self._obstacle: str | None = None  # to a sweep; "" once none was found
        self._regimes: dict[int, int] = {}  # by length
        self._angles: dict[bytes, int] = {}
        self.find_parts()

    def find_parts(self) -> None:
        name, self.blocks = find_blocks(self.model)
        self.head = Head(self.model, self.model.get_submodule(name.rpartition(".")[0]))
        self._rotaries = [m for m in self.model.modules() if "Rotary" in type(m).__name__]
        self._arguments: list[Arguments] = []
        self._lengths: dict[int, int] = {}  # by regime, the positions that the arguments cover
        self._starts = np.zeros(0, np.int64)  # by regime, where those start

    @property
    def device(self) -> torch.device:
        device: torch.device = self.model.get_input_embeddings().weight.device
        return device

    def taps(self, block: int) -> dict[str, Tap]:
        return taps_of(self.blocks[block], self.model.config)

    def holding(self, block: int) -> AbstractContextManager[None]:
        """Have this block's weights in memory."""
        return self.stream.holding(block) if self.stream else nullcontext()

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        """Dynamic rotary scaling remembers the longest prompt that it saw. Undo that afterwards."""
        saved = [(m, vars(m) | {"_buffers": dict(m._buffers)}) for m in self._rotaries]
        try:
            yield
        finally:
            for module, state in saved:
                vars(module).clear()
                vars(module).update(state)

    def check_sweepable(self) -> None:
        if self._obstacle is None:
            self._obstacle = self._find_obstacle()
        if self._obstacle:
            raise Unsupported(self._obstacle)

    def _find_obstacle(self) -> str:
        kinds = set(getattr(self.model.config, "layer_types", None) or ())
        if others := kinds - {"full_attention", "sliding_attention"}:
            return f"it has blocks of kind {min(others)}"
        if not self.model._supports_attention_backend:
            return "its attention cannot be replaced"
        # Blocks' arguments are learnt once for each position, whatever the token.
        one, other = (tree_leaves(self._arguments_at(np.array([0]), token)) for token in (1, 2))
        if any(isinstance(a, Tensor) and not a.equal(b) for a, b in zip(one, other, strict=True)):
            return "its blocks take the tokens as well as the states"
        return ""

    def calls(self, **inputs: Tensor) -> list[Arguments]:
        """What the model passes to each block, found by running it with idle blocks."""
        calls: list[Arguments] = []

        def record(*args: Any, **kwargs: Any) -> Any:
            calls.append((args, kwargs))
            return args[0]

        with forwarding(self.blocks, record), self.forgetting():
            self.model.base_model(**inputs, use_cache=False)
        return calls

    def _intercept(self, tokens: Index, positions: Index) -> list[Arguments]:
        ids, at = (torch.from_numpy(x)[None].to(self.device) for x in (tokens, positions))
        with attending(self.model.config, lambda q, *_: q):
            return self.calls(input_ids=ids, position_ids=at)

    def _arguments_at(self, positions: Index, token: int = 0) -> list[Arguments]:
        calls = self._intercept(np.full_like(positions, token), positions)
        return [(args[1:], kwargs) for args, kwargs in calls]

    def embed(self, tokens: Index, positions: Index) -> Tensor:
        """The first block's input, [token, channel]."""
        hidden: Tensor = self._intercept(tokens, positions)[0][0][0]
        return hidden[0]

    def regime(self, length: int) -> int:
        """Equal for the lengths of prompt at which a position gets the same rotary angles."""
        if not getattr(self.model.config, "rope_parameters", None):
            return 0
        longest = 2 * getattr(self.model.config, "max_position_embeddings", 1 << 20)
        return self._regime(length) if self._regime(1) != self._regime(longest) else 0

    def _regime(self, length: int) -> int:
        if length not in self._regimes:
            leaves = tree_leaves(self._arguments_at(np.array([1, length - 1])))
            found = {id(x): x for x in leaves if _is_by_position(x, 2) and x.is_floating_point()}
            angles = b"".join(x[0, 0].float().cpu().numpy().tobytes() for x in found.values())
            self._regimes[length] = self._angles.setdefault(angles, len(self._angles))
        return self._regimes[length]

    def prepare(self, lengths: Sequence[int]) -> None:
        """Learn each block's arguments, such as rotary angles, for prompts of these lengths."""
        longest = {self.regime(length): length for length in sorted(lengths)}
        if all(length <= self._lengths.get(regime, 0) for regime, length in longest.items()):
            return
        sizes, joined = list(longest.values()), {}

        def join(*values: Any) -> Any:
            if not _is_by_position(values[0], sizes[0]):
                return values[0]
            if id(values[0]) not in joined:  # most blocks share theirs
                joined[id(values[0])] = torch.cat(values, 1)
            return joined[id(values[0])]

        self._arguments = tree_map(join, *(self._arguments_at(np.arange(n)) for n in sizes))
        self._lengths, self._starts = longest, np.zeros(max(longest) + 1, np.int64)
        self._starts[list(longest)] = np.cumsum(sizes) - sizes

    def run_block(
        self,
        block: int,
        hidden: Tensor,
        tokens: Tokens,
        attend: Attend,
        visits: Mapping[str, Callable[[Tensor], None]],
    ) -> Tensor:
        """Pass [token, channel] states through one block, with `attend` as its attention.

        Each of `visits` gets its part's values [token, unit, channel], and may change them.
        """
        at, size = self._starts[tokens.regimes] + tokens.positions, sum(self._lengths.values())

        def select(value: Tensor) -> Tensor:
            return value[:, at] if _is_by_position(value, size) else value

        args, kwargs = tree_map_only(Tensor, select, self._arguments[block])
        with attending(self.model.config, attend), ExitStack() as hooks:
            if self.dtype in HALF:
                hooks.enter_context(centred(self.blocks[block], self.dtype, *tokens[:2]))
            for part, tap in self.taps(block).items() if visits else ():
                if visit := visits.get(part):
                    hooks.enter_context(tap.hook(len(at), lambda x, visit=visit: visit(x[0])))  # type: ignore[misc]
            output = self.blocks[block](hidden[None], *args, **kwargs)
        return hidden_of(output)[0].to(hidden.device)


def _is_by_position(value: Any, positions: int) -> bool:
    return isinstance(value, Tensor) and value.shape[:2] == (1, positions)
