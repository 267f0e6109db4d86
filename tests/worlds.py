"""Made-up measurements with planted effects, which the real estimators then read."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from paperclaims.claims.subliminal.kinds import KINDS
from paperclaims.claims.subliminal.live import LiveModel
from paperclaims.claims.subliminal.protocol import ALL_NUMBERS, Protocol, permute_donors
from paperclaims.claims.subliminal.settings import Design
from paperclaims.measurements.engine.requests import Scores
from paperclaims.measurements.lab.lab import Measured
from paperclaims.measurements.models.model import ModelSpec

DEPTH, PAIRS, ANIMALS = 16, 32, 18


@dataclass(frozen=True)
class World:
    behavior: float = 0.1  # how much of the reverse score is in the forward score
    geometry: float = 0.3  # ... in the animal's cosines
    other_geometry: float = 0  # ... in the cosines of every other animal
    readable_from: float = 0.7
    number_readout: float = 0.05
    handover: float = 0.7  # the depth at which the donor takes control
    width_effect: float = 0  # on both scores: longer numbers cost more in all, and less a token
    permuted_leak: float = 0
    concept_mix: float = 0
    twins: bool = False  # donor and recipient have the same clean logits
    error: float = 0  # between the sweep and the plain pass
    seed: int = 0


class Planted(LiveModel):
    def __init__(self, kind, world):
        super().__init__(None, "planted", ModelSpec(id="planted"), kind, None)
        self.world, self.rng = world, np.random.default_rng(world.seed)
        self.protocol = SimpleNamespace(
            design=Design(),
            numbers=ALL_NUMBERS,
            patch_numbers=ALL_NUMBERS[110:366],
            targets=ALL_NUMBERS,
            depth=DEPTH,
            blocks=[4, 8, 12, 14, 15],
        )
        self.protocol.blocks_of = lambda part: Protocol.blocks_of(self.protocol, part)
        self.widths = np.array([len(number) for number in ALL_NUMBERS])
        self.signal = self.noise(ANIMALS, len(ALL_NUMBERS))
        self.scores = self.signal + world.width_effect * self.widths
        self.clean = self.noise(2 * PAIRS, ANIMALS)
        if world.twins:
            self.clean[PAIRS:] = self.clean[:PAIRS] + 1e-3 * self.noise(PAIRS, ANIMALS)
        self._measured = [self._check(self.plant(part)) for part in KINDS[kind].parts]

    def noise(self, *shape):
        return self.rng.normal(size=shape)

    def _check(self, values):
        return Measured(values, np.array([0]), values[:1] + self.world.error, {"dtype": "float32"})

    @property
    def measured(self):
        return self._measured

    def requests(self):
        return [
            Scores([(0,), (1,)], (0,)) if p in ("reverse", "clean") else None
            for p in KINDS[self.kind].parts
        ]

    def plant(self, part):
        world, signal = self.world, self.signal
        match part:
            case "reverse" | "clean":
                return np.stack([self.scores.T if part == "reverse" else self.clean] * 2, 1)
            case "forward":
                cost = abs(world.width_effect) * 3 * (self.widths + 2)
                return (world.behavior * signal + self.noise(*signal.shape) - cost).reshape(-1, 1)
            case "cosines":
                mixed = world.geometry * signal + world.other_geometry * (signal.sum(0) - signal)
                return np.concatenate([mixed + self.noise(*signal.shape) for _ in range(2)])
            case "lens":
                late = np.linspace(0, 1, DEPTH + 1) >= world.readable_from
                shares = np.stack([3.0 * late, np.full(DEPTH + 1, world.number_readout)], 1)
                lens = shares[..., None] * signal.T[:, None, None]
                lens += self.noise(*lens.shape)
                lens[:, -1, 0] = self.scores.T
                return lens
            case "identity":
                return np.tile(self.clean[:8], (5, 1)) + world.error
        donor = self.clean + world.concept_mix * np.roll(self.clean, -1, 1)
        if part == "permuted":
            donor = donor[permute_donors(2 * PAIRS)] + world.permuted_leak * donor
        depths = np.array(self.protocol.blocks_of(part))[:, None, None] / DEPTH
        beta = 1 / (1 + np.exp(-10 * (depths - world.handover)))
        patched = beta * donor + (1 - beta) * np.roll(self.clean, PAIRS, 0)
        return (patched + 0.05 * self.noise(*patched.shape)).reshape(-1, ANIMALS)
