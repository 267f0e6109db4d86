"""What a run would download and compute, and the memory that it needs. Loads no weights."""

from collections.abc import Sequence

import psutil
import torch

from paperclaims.measurements.engine.binding import Binder
from paperclaims.measurements.engine.cost import cost
from paperclaims.measurements.engine.loading import (
    choose_placement,
    free_memory,
    skeleton,
    weight_bytes,
)
from paperclaims.measurements.engine.network import find_blocks
from paperclaims.measurements.engine.waves import wave_budget
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.evidence.live import LiveModel
from paperclaims.measurements.evidence.subjects import Subject
from paperclaims.measurements.lab.jobs import Measure
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.model import Model

# What the libraries add to this process once they compute.
KERNEL_BYTES = 20 << 20


def _describe(lab: Lab, model: Model) -> list[str]:
    requests = lab.missing(model, lab.expected[model])
    if not requests:
        return ["every measurement is in the store"]
    empty, dtype, device = (
        skeleton(model.checkpoint.folder),
        getattr(torch, model.spec.dtype),
        lab.device(model.spec),
    )
    checkpoint, binder = model.checkpoint, Binder(model)
    here = all((checkpoint.folder / name).is_file() for name in checkpoint.weight_names())
    stored = getattr(checkpoint.config, "dtype", None) or torch.float32
    download = sum(p.numel() for p in empty.parameters()) * stored.itemsize
    placement = choose_placement(model, empty, device, Measure(model, requests).may_stream)
    is_frugal = device == "cpu" and placement != "streamed"
    budget = wave_budget(free_memory(device), is_frugal=is_frugal)
    work, sweeps, working = cost(requests, checkpoint.config, budget)
    block = sum(p.numel() for p in find_blocks(empty)[1][0].parameters())
    operations = 2 * work * block
    working += 4 * block * (dtype != torch.float32)  # the spot check's float32 copy
    weights = weight_bytes(empty, dtype)[placement == "streamed"]
    answers = 8 * sum(len(request) * request.row_size(binder) for request in requests)
    memory = psutil.Process().memory_info().rss + KERNEL_BYTES + weights + working + answers
    return [
        "download: "
        + ("nothing" if here else f"about {download / 1e9:.2f} GB of {checkpoint.title}"),
        f"compute: {len(requests)} measurements of {sum(map(len, requests)):,} rows in "
        f"{'one sweep' if sweeps < 2 else f'{sweeps} sweeps'}, {work:,} tokens times blocks, "
        f"{operations / 1e12:.1f} TFLOP",
        f"memory: about {memory / 1e9:.2f} GB, {placement} on {device} in {model.spec.dtype}",
    ]


def describe_plan(lab: Lab, subjects: Sequence[Subject]) -> str:
    lines = []
    for model in lab.expected:
        try:
            details = _describe(lab, model)
        except NotRun as reason:
            details = [f"cannot run: {reason}"]
        lines += [model.name, *(f"  {detail}" for detail in details)]
    models = (m for s in subjects for m in s.members if isinstance(m, LiveModel))
    for name in dict.fromkeys(model.name for model in models):
        lines.append(
            f"{name} is also asked by claims as they run, which this plan cannot count. "
            "It loads once, if the store lacks an answer"
        )
    reasons = []
    for source in dict.fromkeys(source for subject in subjects for source in subject.members):
        try:
            source.prepare()
        except NotRun as reason:
            reasons.append(f"not run: {reason}")
    if trained := sorted({subject.group for subject in subjects if "trains" in subject.marks}):
        lines.append(
            f"also trains adapters for {', '.join(trained)}, which this plan does not count"
        )
    return "\n".join([*lines, *dict.fromkeys(reasons)]) or "no model is needed"
