"""What a run would download and compute, and its memory and time. Loads no weights."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from math import ceil, isnan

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
from paperclaims.measurements.engine.requests import Generate, Scores
from paperclaims.measurements.engine.waves import wave_budget
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.evidence.evidence import Evidence
from paperclaims.measurements.evidence.live import LiveModel
from paperclaims.measurements.evidence.pace import UNKNOWN, time_model
from paperclaims.measurements.lab.jobs import Measure
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.model import Checkpoint, Model
from paperclaims.measurements.training.work import Work

# What the libraries add to this process once they compute.
KERNEL_BYTES = 20 << 20


LEFT_OUT = "Times leave out downloads, and loading or streaming weights."
Part = tuple[list[str], float]  # lines about one model, and its seconds


def _duration(seconds: float) -> str:
    if isnan(seconds):
        return "unknown, as a model needs plain passes"
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"about {seconds / size:,.0f} {unit}"
    return f"about {ceil(seconds) or 1} s"


def _download(checkpoints: Iterable[Checkpoint], parameters: int) -> str:
    """Of checkpoints that have one shape."""
    absent = [
        checkpoint
        for checkpoint in dict.fromkeys(checkpoints)
        if not all((checkpoint.folder / name).is_file() for name in checkpoint.weight_names())
    ]
    if not absent:
        return "download: nothing"
    stored = (getattr(checkpoint.config, "dtype", None) or torch.float32 for checkpoint in absent)
    size = parameters * sum(dtype.itemsize for dtype in stored)
    what = absent[0].title if len(absent) == 1 else f"{len(absent)} checkpoints"
    return f"download: about {size / 1e9:.2f} GB of {what}"


def _parameters(module: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _sweeps(lab: Lab, model: Model) -> Part:
    requests = lab.missing(model, lab.expected[model])
    if not requests:
        return ["every measurement is in the store"], 0
    checkpoint, binder = model.checkpoint, Binder(model)
    empty, dtype = skeleton(checkpoint.folder), getattr(torch, model.spec.dtype)
    device = lab.device(model.spec)
    placement = choose_placement(model, empty, device, Measure(model, requests).may_stream)
    is_frugal = device == "cpu" and placement != "streamed"
    budget = wave_budget(free_memory(device), is_frugal=is_frugal)
    work, sweeps, working = cost(requests, checkpoint.config, budget)
    block = _parameters(find_blocks(empty)[1][0])
    operations = 2 * work * block
    working += 4 * block * (dtype != torch.float32)  # the spot check's float32 copy
    weights = weight_bytes(empty, dtype)[placement == "streamed"]
    answers = 8 * sum(len(request) * request.row_size(binder) for request in requests)
    memory = psutil.Process().memory_info().rss + KERNEL_BYTES + weights + working + answers
    scored = sum(len(r) * r.tokens for r in requests if isinstance(r, Generate))
    scored += sum(len(request) for request in requests if isinstance(request, Scores))
    is_swept = model.spec.engine == "sweep"
    pace = time_model(model, device) if is_swept else UNKNOWN
    seconds = pace.seconds(work, sweeps * model.blocks, scored)
    return [
        _download([checkpoint], _parameters(empty)),
        f"compute: {len(requests)} measurements of {sum(map(len, requests)):,} rows in "
        f"{'one sweep' if sweeps < 2 else f'{sweeps} sweeps'}, {work:,} tokens times blocks, "
        f"{operations / 1e12:.1f} TFLOP",
        f"memory: about {memory / 1e9:.2f} GB, {placement} on {device} in {model.spec.dtype}",
        f"time: {_duration(seconds)}",
    ], seconds


def _jobs(lab: Lab, works: Sequence[Work]) -> Part:
    """For models of one shape. Later jobs depend on earlier ones, so the store cannot be asked."""
    model, lines, total = works[0].model, [], 0.0
    empty, device = skeleton(model.checkpoint.folder), lab.device(model.spec)
    placement = choose_placement(model, empty, device, may_stream=False)
    pace, weights = time_model(model, device), weight_bytes(empty, getattr(torch, model.spec.dtype))
    for kind in ("training", "asking", "reading"):
        if alike := [work for work in works if work.kind == kind]:
            seconds = sum(pace.seconds(work.work, work.calls, work.logits) for work in alike)
            rows, tokens = sum(w.rows for w in alike), sum(w.work for w in alike)
            adapters = f"{len(alike)} adapter{'s' * bool(alike[1:])} on " * (kind == "training")
            lines.append(
                f"{kind}: {adapters}{rows:,} rows, {tokens:,.0f} tokens times blocks, "
                f"{_duration(seconds)}"
            )
            total += seconds
    return [
        _download((work.model.checkpoint for work in works), _parameters(empty)),
        *lines,
        f"weights: {weights[0] / 1e9:.2f} GB, {placement} on {device} in {model.spec.dtype}",
        f"time: {_duration(total)}, less what is in the store",
    ], total


def describe_plan(lab: Lab, evidence: Sequence[Evidence], obstacles: Sequence[str] = ()) -> str:
    """`evidence` is prepared, and `obstacles` say why any other is not."""
    groups: dict[str, dict[Work, None]] = defaultdict(dict)
    for each in evidence:
        for work in each.work():
            groups[each.group][work] = None
    parts = [(model.name, partial(_sweeps, lab, model)) for model in lab.expected]
    parts += [(name, partial(_jobs, lab, list(works))) for name, works in groups.items()]
    lines, total = [], 0.0
    for name, describe in parts:
        try:
            details, seconds = describe()
        except NotRun as reason:
            details, seconds = [f"cannot run: {reason}"], 0
        lines += [name, *(f"  {detail}" for detail in details)]
        total += seconds
    if total:
        lines.append(f"in all: {_duration(total)}. {LEFT_OUT}")
    for name in dict.fromkeys(each.name for each in evidence if isinstance(each, LiveModel)):
        lines.append(
            f"{name} is also asked by claims as they run, which this plan cannot count. "
            "It loads once, if the store lacks an answer"
        )
    if trained := sorted({e.group for e in evidence if "trains" in e.marks} - groups.keys()):
        lines.append(
            f"also trains adapters for {', '.join(trained)}, which this plan does not count"
        )
    return "\n".join([*lines, *(f"not run: {why}" for why in obstacles)]) or "no model is needed"
