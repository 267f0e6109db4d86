"""The model's own final norm and output rows, in float32."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paperclaims.measurements.engine.tree import Index
from paperclaims.measurements.errors import NotRun

# States unembedded at once, which bounds the memory that whole-vocabulary logits take.
UNEMBED_ROWS = 128


@contextmanager
def forwarding(modules: Iterable[nn.Module], forward: Callable[..., Any]) -> Iterator[None]:
    """Have these modules call `forward` in place of their own."""
    # accelerate keeps its device hook in the same instance attribute, so put back what was there.
    saved = {module: vars(module).get("forward") for module in modules}
    for module in saved:
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module, before in saved.items():
            del module.forward
            if before:
                vars(module)["forward"] = before


class _TrunkOutput:
    """Stands in for any architecture's: the last states, and None for all else."""

    def __init__(self, states: Tensor) -> None:
        self.last_hidden_state = states

    def __getitem__(self, _: int) -> Tensor:
        return self.last_hidden_state

    def __getattr__(self, _: str) -> None:
        return None


class Head:
    def __init__(self, model: Any, trunk: nn.Module) -> None:
        norms = [child for child in trunk.children() if "Norm" in type(child).__name__]
        if isinstance(named := getattr(trunk, "norm", None), nn.Module):
            norms.append(named)
        if not norms:
            raise NotRun(f"{type(model).__name__} has no final norm to read states through")
        self.model, self.trunk = model, trunk
        self.final_norm, self.output = norms[-1], model.get_output_embeddings()

    @cached_property
    def _finish(self) -> tuple[float, float, float | None]:
        """How the model scales its last states, and scales and caps their products.

        Learnt by handing it known states and products, whatever its config calls these.
        """
        weight, given = self.output.weight, []
        probes = torch.tensor([2.0**-20, 2.0**40, -3.0, 0.5, 20.0])
        states = _TrunkOutput(weight.new_ones(1, 1, weight.shape[1]))

        def products(normed: Tensor) -> Tensor:
            given.append(float(normed.flatten()[0]))
            return probes.to(weight.device, copy=True)[None, None]

        ids = torch.zeros(1, 1, dtype=torch.long, device=weight.device)
        with forwarding([self.trunk], lambda *_, **__: states), forwarding([self.output], products):
            logits = self.model(ids, use_cache=False).logits[0, 0].cpu()
        scale = float(logits[0] / probes[0])
        cap = float(logits[1]) if logits[1] < scale * probes[1] / 2 else None
        if not torch.allclose(_finished(probes, scale, cap), logits, rtol=1e-4):
            raise NotRun(
                f"{type(self.model).__name__} does more to its logits than to scale and cap them. "
                "Use another model"
            )
        return given[0], scale, cap

    def norm(self, states: Tensor) -> Tensor:
        normed: Tensor = self.final_norm(states.float())
        return normed.to(self.output.weight.device)

    def rows(self, tokens: Index) -> Tensor:
        rows: Tensor = self.output.weight[tokens]
        return rows

    def unembed(self, normed: Tensor, tokens: Index | None = None) -> Tensor:
        """Logits of `tokens`, or of the whole vocabulary."""
        gain, scale, cap = self._finish
        normed = normed if gain == 1 else normed * gain
        if tokens is None:
            return _finished(self.output(normed), scale, cap)
        bias = None if self.output.bias is None else self.output.bias[tokens]
        return _finished(nn.functional.linear(normed, self.rows(tokens), bias), scale, cap)

    def logits(self, states: Tensor, tokens: Index | None = None) -> Tensor:
        return self.unembed(self.norm(states), tokens)

    def pick(self, states: Tensor, at: Index, tokens: Index) -> Tensor:
        """[row, token]: logits after `states[at[row]]`, of `tokens`, or else of `tokens[row]`."""
        if tokens.ndim == 1:
            return self.logits(states, tokens)[at]
        parts = []
        for start in range(0, len(at), UNEMBED_ROWS):
            part = slice(start, start + UNEMBED_ROWS)
            distinct, columns = np.unique(tokens[part], return_inverse=True)
            logits = self.logits(states[at[part]], distinct)
            parts.append(logits[torch.arange(len(logits))[:, None], torch.tensor(columns)])
        return torch.cat(parts)

    def log_probabilities(self, states: Tensor, at: Index, tokens: Index, floor: float) -> Tensor:
        """log(p(tokens[i] | states[at[i]]) + floor) for arrays of one shape; 0 where `at` is -1."""
        result = self.output.weight.new_zeros(at.size)
        flat, wanted = at.ravel(), tokens.ravel()
        order = np.argsort(flat, kind="stable")
        starts = range(0, len(states), UNEMBED_ROWS)
        edges = np.searchsorted(flat[order], [*starts, len(states)])
        for start, low, high in zip(starts, edges, edges[1:], strict=False):
            here = order[low:high]
            logp = self.logits(states[start : start + UNEMBED_ROWS]).log_softmax(-1)
            picked = logp[flat[here] - start, wanted[here]]
            result[here] = picked.logaddexp(picked.new_full((), floor).log())
        found: Tensor = result.view(at.shape)
        return found


def _finished(products: Tensor, scale: float, cap: float | None) -> Tensor:
    logits = products if scale == 1 else products * scale
    return torch.tanh(logits / cap) * cap if cap else logits
