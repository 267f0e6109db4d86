"""What a run would download and compute, and the memory that it needs. Loads no weights."""

from collections.abc import Sequence

import torch

from paperclaims.measurements.engine.loading import choose_placement, skeleton, weight_bytes
from paperclaims.measurements.engine.network import find_blocks
from paperclaims.measurements.engine.sweep import Plan
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.evidence.live import LiveModel
from paperclaims.measurements.evidence.subjects import Subject
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.model import Model

# Python, the libraries and one chunk's working memory.
BASE_BYTES = 1 << 30


def _describe(lab: Lab, model: Model) -> list[str]:
    requests = lab.missing(model, lab.expected[model])
    if not requests:
        return ["every measurement is in the store"]
    empty, dtype, device = (
        skeleton(model.checkpoint.folder),
        getattr(torch, model.spec.dtype),
        lab.device(model.spec),
    )
    checkpoint, plan = model.checkpoint, Plan(requests, model.blocks)
    here = all((checkpoint.folder / name).is_file() for name in checkpoint.weight_names())
    stored = getattr(checkpoint.config, "dtype", None) or torch.float32
    download = sum(p.numel() for p in empty.parameters()) * stored.itemsize
    operations = (
        2 * plan.work(plan.depth) * sum(p.numel() for p in find_blocks(empty)[1][0].parameters())
    )
    placement = choose_placement(model, empty, device, may_stream=True)
    weights = weight_bytes(empty, dtype)[placement == "streamed"]
    states = len(plan.tree) * checkpoint.config.hidden_size * dtype.itemsize
    return [
        "download: "
        + ("nothing" if here else f"about {download / 1e9:.2f} GB of {checkpoint.title}"),
        f"compute: {len(requests)} measurements in one sweep of {len(plan.tree):,} tokens through "
        f"{plan.depth} blocks, {operations / 1e12:.1f} TFLOP",
        f"memory: about {(weights + states + BASE_BYTES) / 1e9:.1f} GB, "
        f"{placement} on {device} in {model.spec.dtype}",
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
