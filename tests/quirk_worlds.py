"""A quirk audit with planted detection rates, which the real sources then read."""

from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from paperclaims.claims.oracle.quirks.auditor import CONTROL, Auditor
from paperclaims.claims.oracle.quirks.settings import VARIANTS
from paperclaims.measurements.lab.lab import Lab

# A model is its expression rate here. The clean model's is not 0, so that it counts as a reference.
CLEAN, HOST, OTHER = 0.01, 1.0, 0.02
Reader = namedtuple("Reader", "host source")


@dataclass(frozen=True)
class QuirkWorld:
    base: float = 0.7
    cross: float = 0.7
    from_activations: float = 0.6  # detection lost by training on a fully quirky model's
    from_weights: float = 0
    in_shift: float = 1  # the share of detection that the mean shift alone gives
    under_shared_reference: float = 0.1
    false_positives: float = 0.02


class PlantedAuditor(Auditor):
    def __init__(self, world):
        self.world, self.rng, self.name, self.family = world, np.random.default_rng(0), "", "food"
        self.settings, self.split = SimpleNamespace(group=5), "test"
        bases = [Reader(CLEAN, CLEAN)] * 3
        roles = {"base": bases, "own": [Reader(HOST, HOST)], "cross": [Reader(OTHER, OTHER)]}
        halves = {"weights": Reader(HOST, CLEAN), "activations": Reader(CLEAN, HOST)}
        self.experiment = SimpleNamespace(
            lab=Lab(None),
            base=CLEAN,
            clean=CLEAN,
            organism=lambda *_: HOST,
            expression=lambda _, model: SimpleNamespace(rate=model),
            bases=lambda: bases,
            oracles=lambda _, role: roles[role],
            swapped=lambda _: halves,
            dosed=lambda _: [Reader(dose, dose) for dose in (0.3, 0.6, HOST)],
        )

    def prompts(self, *_):
        return range(40)

    def variants(self, *_):
        return list(VARIANTS)

    def _rate(self, oracle, view, variant):
        world = self.world
        if variant == CONTROL:
            return world.false_positives
        rate = world.cross if oracle.host == OTHER else world.base
        rate -= world.from_activations * oracle.source + world.from_weights * oracle.host
        rate *= world.in_shift if view.shift else 1
        return rate * (world.under_shared_reference if view.reference == HOST else 1)

    def table(self, asked, variants, score="rate"):
        rates = np.array([[[self._rate(*pair, v)] * 2 for v in variants] for pair in asked])
        return np.clip(rates + 0.02 * self.rng.normal(size=rates.shape), 0, 1)
