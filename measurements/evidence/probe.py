"""One model as a claim sees it: ask for measurements, and learn whether they can be trusted."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from paperclaims.measurements.engine.requests import Request, Scores
from paperclaims.measurements.errors import NotApplicable
from paperclaims.measurements.evidence.subjects import TOLERANCE, Subject
from paperclaims.measurements.lab.lab import Lab, Measured
from paperclaims.measurements.models.chat import Chat, Turns
from paperclaims.measurements.models.model import Model, ModelSpec
from paperclaims.measurements.stats.estimate import Array, Fact
from paperclaims.measurements.store.store import digest

# How far two computations of one value may differ, as a share of the largest value (at least 1).
ROUNDING = {"float32": 1e-4, "float16": 2e-2, "bfloat16": 1e-1}
PROVENANCE = (
    *("model", "revision", "dtype", "device", "engine", "imported"),
    *("torch", "transformers", "peft", "code"),
)


def agreement(pairs: Sequence[tuple[Any, Any]], dtype: str) -> Fact:
    """Whether the arrays of each pair are equal up to rounding. NaN equals nothing."""
    errors = np.array([np.abs(a - b).max() for a, b in pairs])
    bounds = np.array([ROUNDING[dtype] * max(1, np.abs(b).max()) for _, b in pairs])
    worst = np.argmax(errors / bounds)  # the first NaN, if any
    detail = f"largest difference {errors[worst]:.1e}; rounding allows {bounds[worst]:.1e}"
    return Fact(bool((errors <= bounds).all()), float(errors[worst]), detail, is_noise=True)


def plain_pass_agreement(measured: Sequence[Measured]) -> Fact:
    if not all(np.isfinite(m.values).all() for m in measured):
        return Fact(False, None, "some measured values are NaN or infinite")
    dtype = max((m.about["dtype"] for m in measured), key=ROUNDING.__getitem__)
    return agreement([(m.values[m.checked], m.plain) for m in measured], dtype)


def provenance(about: dict[str, Any]) -> dict[str, str]:
    return {name: str(about[name]) for name in PROVENANCE if name in about}


class Probe:
    def __init__(self, lab: Lab, name: str, spec: ModelSpec) -> None:
        self.lab, self.name, self.spec = lab, name, spec
        self.asked: dict[str, Request] = {}

    @cached_property
    def model(self) -> Model:
        return self.lab.model(self.name, self.spec)

    @cached_property
    def chat(self) -> Chat:
        return Chat(self.model)

    @property
    def blocks(self) -> int:
        return self.model.blocks

    def prepare(self) -> None:
        self.chat.encode([Turns("Hello")])

    def measure(self, *requests: Request) -> list[Array]:
        """The answer to each request, from the store or from one sweep."""
        self.asked |= {request.digest: request for request in requests}
        return [m.values.astype(np.float64) for m in self.lab.measure(self.model, requests)]

    def requests(self) -> list[Request]:
        """What the controls and the provenance cover."""
        return list(self.asked.values())

    def measured(self) -> list[Measured]:
        if not self.requests():
            raise NotApplicable("nothing was measured")
        return self.lab.measure(self.model, self.requests())

    def plain_pass_agreement(self) -> Fact:
        return plain_pass_agreement(self.measured())

    def rounding_noise(self) -> float:
        """Error of log p against the float32 plain pass, over its spread across prompts."""
        pairs = zip(self.requests(), self.measured(), strict=True)
        scores = [m for request, m in pairs if isinstance(request, Scores) and len(request) > 1]
        if not scores:
            raise NotApplicable("no scores were measured to compare the noise with")
        ratios = [
            np.sqrt(np.mean(m.errors[:, 1] ** 2)) / m.values[:, 1].std(0).mean() for m in scores
        ]
        return float(np.max(ratios))

    def describe(self) -> dict[str, Any]:
        """Where the numbers came from, and the exact tokens of a prompt of each kind."""
        requests = self.requests()
        if not requests:
            return {}
        sites = {type(r).__name__: r.sites(len(r) - 1) for r in requests}
        examples = {found[0].ids: kind for kind, found in reversed(sites.items()) if found}
        inputs = {"prompts": digest(sorted(request.digest for request in requests))[:12]}
        return {
            "provenance": provenance(self.measured()[0].about) | inputs,
            "prompts": {kind: self.chat.pieces(ids) for ids, kind in examples.items()},
        }


def probe_subject(probe: Probe) -> Subject:
    """A model for claims of a user's own, gated by the controls on whatever they measure."""
    subject = Subject(
        probe.name, "extension", (probe,), group=probe.name, tolerance=TOLERANCE[probe.spec.dtype]
    )
    return replace(subject, gates=(("measured", subject),))
