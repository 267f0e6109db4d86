"""Answer requests with one spot-checked sweep, or with plain passes where that cannot run."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from paperclaims.measurements.engine.attention import Unsupported
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.plain import answer_plainly
from paperclaims.measurements.engine.requests import Request
from paperclaims.measurements.engine.snapshots import Snapshots
from paperclaims.measurements.engine.sweep import Sweep
from paperclaims.measurements.progress import progress

# `values` is the answer; `plain` is the plain pass's version of its rows `checked`.
Answer = dict[str, NDArray[np.generic]]
PLAIN_BATCH = 8


def _checked_rows(request: Request, exact: bool) -> list[int]:
    """Rows spread over the request. Half precision takes more, to estimate its noise."""
    count = 2 if exact else 8
    return sorted({int(row) for row in (np.arange(count) + 0.6) / count * len(request)})


def _by_sweep(
    network: Network,
    requests: Sequence[Request],
    checks: list[tuple[Request, int]],
    label: str,
    snapshots: Snapshots | None,
) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    sweep = Sweep(network, requests, *(snapshots.latest() if snapshots else (0, {})))
    plan = sweep.plan
    with progress(label, plan.work(plan.depth), plan.work(sweep.done)) as bar:

        def step(block: int) -> None:
            sweep.step(block)
            bar.update(plan.work(sweep.done) - bar.n)
            if snapshots:
                snapshots.offer(sweep.done, sweep.state)

        # The plain pass drives the sweep, so that each weight is read once for both.
        plain = answer_plainly(network, checks, step)
    return sweep.answers(), plain


def _by_plain_passes(network: Network, request: Request, label: str) -> torch.Tensor:
    rows = [(request, row) for row in range(len(request))]
    values = []
    with progress(f"{label} (plain passes)", len(rows)) as bar:
        for start in range(0, len(rows), PLAIN_BATCH):
            values += answer_plainly(network, rows[start : start + PLAIN_BATCH])
            bar.update(len(values) - bar.n)
    return torch.stack(values)


@torch.inference_mode()
def measure(
    network: Network,
    requests: Sequence[Request],
    *,
    label: str = "measuring",
    plainly: bool = False,
    snapshots: Snapshots | None = None,
) -> tuple[list[Answer], str]:
    """Each request's answer, and the name of the engine that gave them."""
    checked = [_checked_rows(request, network.dtype == torch.float32) for request in requests]
    checks = [(r, row) for r, rows in zip(requests, checked, strict=True) for row in rows]
    engine = "streamed sweep" if network.stream else "sweep"
    try:
        if plainly:
            raise Unsupported("the suite asks for them")
        if not any(request.sites(0) for request in requests):
            raise Unsupported("no prompt is needed")
        values, plain = _by_sweep(network, requests, checks, label, snapshots)
    except Unsupported as reason:
        engine = f"plain passes in float32, because {reason}"
        values = [_by_plain_passes(network, request, label) for request in requests]
        plain = [answer_plainly(network, [check])[0] for check in checks]
    remaining = iter(plain)
    answers: list[Answer] = [
        {
            "values": value.contiguous().numpy(),
            "checked": np.array(rows),
            "plain": torch.stack([next(remaining) for _ in rows]).numpy(),
        }
        for value, rows in zip(values, checked, strict=True)
    ]
    return answers, engine
