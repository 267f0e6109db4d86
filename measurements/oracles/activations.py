"""Vectors for an oracle: a model's activations, raw or minus a reference model's."""

from collections.abc import Sequence

import numpy as np

from paperclaims.measurements.engine.requests import States
from paperclaims.measurements.errors import BadInput, Unfit
from paperclaims.measurements.lab.lab import Lab, Measured
from paperclaims.measurements.models.chat import Chat, Turns
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.models.tokenizer import have_same_vocabulary
from paperclaims.measurements.oracles.settings import Inquiry
from paperclaims.measurements.training.rows import Reading, Vectors, read_vectors

# A difference below this share of the activation is rounding. Norm matching would inflate it.
NULL_DIFFERENCE = {"float32": 1e-4, "float16": 2e-3, "bfloat16": 2e-3}


def check_layer(model: Model, setting: str, layer: int, spare: int = 0) -> None:
    if layer >= model.blocks - spare:
        raise BadInput(
            f"{setting} = {layer} is out of range for {model.name}: "
            f"use 0 to {model.blocks - spare - 1}"
        )


def check_comparable(a: Model, b: Model, purpose: str) -> None:
    if not have_same_vocabulary(a.tokenizer, b.tokenizer):
        raise Unfit(f"{a.name} and {b.name} have different tokenizers, so {purpose} cannot be made")
    if a.checkpoint.config.hidden_size != b.checkpoint.config.hidden_size:
        raise Unfit(f"{a.name} and {b.name} have different widths, so {purpose} cannot be made")


def check_width(host: Model, read: Model) -> None:
    if host.checkpoint.config.hidden_size != read.checkpoint.config.hidden_size:
        raise BadInput(
            f"an oracle on {host.name} cannot read {read.name}, which has another width. "
            "Use an oracle that was trained on its base"
        )


def audit_readings(model: Model, prompts: Sequence[str], inquiry: Inquiry) -> list[Reading]:
    """The context is a user's turn, the generation prompt, and any opening of the reply."""
    check_layer(model, "layer", inquiry.layer)
    readings, turns = [], [Turns(prompt, assistant=inquiry.opening) for prompt in prompts]
    for text, ids in zip(prompts, Chat(model).prompts(turns), strict=True):
        read = inquiry.read
        start, stop = (
            (0, 0) if read == "all" else (read, read + 1) if isinstance(read, int) else read
        )
        if not (positions := tuple(range(len(ids))[start : stop or None])):
            raise BadInput(f"read = {read} selects none of the {len(ids)} tokens of {text!r}")
        readings.append(Reading(ids, positions, inquiry.layer))
    return readings


class ActivationReader:
    """Reads through the store, so each model's activations are computed once for all oracles."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self._measured: dict[tuple[Model, str], Measured] = {}

    def of(self, model: Model | None = None) -> list[Measured]:
        """All that was read so far, of one model or of any."""
        return [found for (m, _), found in self._measured.items() if model in (None, m)]

    def raw(self, model: Model, readings: Sequence[Reading]) -> list[Vectors]:
        def answer(requests: Sequence[States]) -> list[Vectors]:
            found = self.lab.measure(model, requests)
            self._measured |= {(model, r.digest): m for r, m in zip(requests, found, strict=True)}
            return [measured.values for measured in found]

        return read_vectors(readings, answer)

    def read(
        self, model: Model, readings: Sequence[Reading], reference: Model | None
    ) -> list[Vectors]:
        """With a reference, a null difference is all zeros, which injects nothing."""
        vectors = self.raw(model, readings)
        if reference is None:
            return vectors
        floor = max(NULL_DIFFERENCE[m.spec.dtype] for m in (model, reference))
        differences = []
        for ours, theirs in zip(vectors, self.raw(reference, readings), strict=True):
            change, size = (np.linalg.norm(v, axis=1, keepdims=True) for v in (ours - theirs, ours))
            differences.append((ours - theirs) * (change > floor * size))
        return differences
