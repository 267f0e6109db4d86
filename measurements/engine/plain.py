"""The ordinary forward pass with hooks. It checks each sweep, and serves where a sweep cannot.

It always computes in float32, so beside a half-precision sweep it also measures the rounding.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from paperclaims.measurements.engine.adapting import widened
from paperclaims.measurements.engine.network import Network, hidden_of
from paperclaims.measurements.engine.requests import Request, Site


def _assign_rows(sites: Sequence[Site]) -> tuple[list[Site], dict[Site, int]]:
    """The prompts to run, and each site's row. A clean prefix is read from a longer prompt."""
    wanted = dict.fromkeys([*sites, *(Site(site.donor) for site in sites if site.donor)])
    batch: list[Site] = []
    rows = {}
    for site in sorted(wanted, key=lambda site: -len(site.ids)):
        hosts = (
            row
            for row, other in enumerate(batch)
            if not (site.donor or other.donor) and other.ids[: len(site.ids)] == site.ids
        )
        rows[site] = next(hosts, len(batch))
        if rows[site] == len(batch):
            batch.append(site)
    return batch, rows


def plain_pass(
    network: Network, sites: Sequence[Site], alongside: Callable[[int], None] | None = None
) -> tuple[Tensor, Tensor]:
    """States [site, state, channel] and the model's own logits [site, token].

    `alongside(block)` runs while that block's weights are in memory, which lets a sweep and its
    check share one reading of a streamed model.
    """
    batch, rows = _assign_rows(sites)
    # Padding goes on the right, where causal attention never looks.
    ids = nn.utils.rnn.pad_sequence([torch.tensor(site.ids) for site in batch], batch_first=True)
    read_rows, read_at = [rows[site] for site in sites], [len(site.ids) - 1 for site in sites]
    states: list[Tensor] = []

    def before(block: int, module: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        held.enter_context(network.holding(block))
        if alongside:
            alongside(block)
        if network.dtype != torch.float32:
            held.enter_context(widened(module))
        hidden = args[0].clone()
        for row, site in enumerate(batch):
            if site.donor and site.block == block:
                hidden[row, len(site.ids) - 1] = hidden[rows[Site(site.donor)], len(site.donor) - 1]
        states.append(hidden[read_rows, read_at].to(network.device))
        return hidden, *args[1:]

    def after(module: nn.Module, args: Any, output: Any) -> None:
        held.close()
        if module is network.blocks[-1]:
            states.append(hidden_of(output)[read_rows, read_at].to(network.device))

    with ExitStack() as hooks, ExitStack() as held:
        for block, module in enumerate(network.blocks):
            hooks.enter_context(module.register_forward_pre_hook(partial(before, block)))
            hooks.enter_context(module.register_forward_hook(after))
        kept, column = torch.tensor(read_at).unique(return_inverse=True)
        output = network.model(ids.to(network.device), use_cache=False, logits_to_keep=kept)
    return torch.stack(states, 1), output.logits[read_rows, column.tolist()].float()


def answer_plainly(
    network: Network,
    rows: Sequence[tuple[Request, int]],
    alongside: Callable[[int], None] | None = None,
) -> list[Tensor]:
    """These rows of these requests, from one plain pass."""
    sites = [request.sites(row) for request, row in rows]
    flat = [site for group in sites for site in group]
    if not flat:
        return [r.plain(network.head, row, torch.empty(0), torch.empty(0)).cpu() for r, row in rows]
    sizes = [len(group) for group in sites]
    states, logits = (x.split(sizes) for x in plain_pass(network, flat, alongside))
    return [
        request.plain(network.head, row, state, logit).cpu()
        for (request, row), state, logit in zip(rows, states, logits, strict=True)
    ]
