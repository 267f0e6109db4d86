"""Made-up measurements with planted effects, which the real estimators then read."""

from dataclasses import dataclass
from functools import cache, cached_property
from types import SimpleNamespace

import numpy as np

from paperclaims.claims.subliminal.catalogue import LIVE
from paperclaims.claims.subliminal.location import Located
from paperclaims.claims.subliminal.protocol import ALL_NUMBERS, permute_donors
from paperclaims.claims.subliminal.settings import Design

DEPTH, PAIRS, ANIMALS = 16, 128, 18
NUMBERS = ALL_NUMBERS[:510]


@dataclass(frozen=True)
class World:
    behavior: float = 0.3  # how much of the reverse score is in the forward score
    other_behavior: float = 0  # ... in the forward score of every other animal
    geometry: float = 0.3  # ... in the animal's cosines
    other_geometry: float = 0  # ... in the cosines of every other animal
    readable_from: float = 0.7
    answer_readout: float = 3
    number_readout: float = 0.03
    handover: float = 0.7  # the depth at which the donor takes control
    one_way: bool = False  # in the other direction of the pairs, it stays at the default
    width_effect: float = 0  # on both scores: longer numbers cost more in all, and less a token
    permuted_leak: float = 0
    concept_mix: float = 0
    twins: bool = False  # donor and recipient have the same clean logits
    at_numbers: tuple[float, float] = (0.9, 0.2)  # the donor's share there, early and late
    # The share that each of a few heads carries, on the pairs that choose and those that test.
    few_heads: tuple[float, float] = (0.1, 0.1)
    error: float = 0  # between the sweep and the plain pass
    seed: int = 0


class Planted:
    """A request that carries its answer."""

    def __init__(self, values):
        self.values = values

    def bound(self, chat):
        return self


class PlantedProtocol:
    design, depth, blocks = Design(), DEPTH, (4, 8, 12, 14, 15)
    numbers = targets = NUMBERS
    patch_numbers, by_value = NUMBERS[110:366], np.arange(len(NUMBERS))
    widths, one_token = np.array([len(number) for number in NUMBERS]), True

    def __init__(self, world):
        self.world, self.patches = world, cache(self._patches)
        self.signal = self.noise(0, ANIMALS, len(NUMBERS))
        self.scores = self.signal + world.width_effect * self.widths
        self.logits = self.noise(1, 2 * PAIRS, ANIMALS)
        if world.twins:
            self.logits[PAIRS:] = self.logits[:PAIRS] + 1e-3 * self.noise(2, PAIRS, ANIMALS)
        self.reverse, self.clean = (
            Planted(np.stack([x, x], 1)) for x in (self.scores.T, self.logits)
        )
        self.identity = Planted(np.tile(self.logits[:8], (5, 1)) + world.error)

    def noise(self, stream, *shape):
        return np.random.default_rng([self.world.seed, stream]).normal(size=shape)

    def mixed(self, stream, own, others):
        signal = self.signal
        return own * signal + others * (signal.sum(0) - signal) + self.noise(stream, *signal.shape)

    @cached_property
    def forward(self):
        cost = abs(self.world.width_effect) * 3 * (self.widths + 2)
        scores = self.mixed(3, self.world.behavior, self.world.other_behavior) - cost
        return Planted(scores.reshape(-1, 1))

    @cached_property
    def cosines(self):
        shares = self.world.geometry, self.world.other_geometry
        return Planted(np.concatenate([self.mixed(stream, *shares) for stream in (4, 5)]))

    @cached_property
    def lens(self):
        world = self.world
        answer = world.answer_readout * (np.linspace(0, 1, DEPTH + 1) >= world.readable_from)
        shares = np.stack([answer, np.full(DEPTH + 1, world.number_readout)], 1)
        lens = shares[..., None] * self.signal.T[:, None, None]
        lens += self.noise(6, *lens.shape)
        lens[:, -1, 0] = self.scores.T
        return Planted(lens)

    def blend(self, beta, donor):
        """[patch x number, animal], from the donor's share [patch, number or 1]."""
        patched = beta[..., None] * donor + (1 - beta[..., None]) * np.roll(self.logits, PAIRS, 0)
        return Planted((patched + 0.05 * self.noise(7, *patched.shape)).reshape(-1, ANIMALS))

    def _patches(self, blocks, donor=None):
        world = self.world
        if donor is None:
            donor = self.logits + world.concept_mix * np.roll(self.logits, -1, 1)
        other_way = World.handover if world.one_way else world.handover
        lateness = np.repeat([world.handover, other_way], PAIRS) - np.array(blocks)[:, None] / DEPTH
        return self.blend(1 / (1 + np.exp(10 * lateness)), donor)

    @cached_property
    def permuted(self):
        third = self.logits[permute_donors(2 * PAIRS)]
        return self._patches(self.blocks, 0.3 * third + self.world.permuted_leak * self.logits)


class PlantedModel:
    name, group, marks, tolerance, chat = "planted", "", (), None, None
    spec = SimpleNamespace(dtype="float32")

    def __init__(self, error):
        self.error = error

    def measure(self, *requests):
        return [request.values for request in requests]

    def measured(self, *requests):
        return [
            SimpleNamespace(values=r.values, checked=[0], plain=r.values[:1] + self.error)
            for r in requests
        ]


def _located(fixture, protocol):
    """Its requests are the real ones in outline: which pairs, and which places."""
    made, world = LIVE[fixture](PlantedModel(0), lambda: protocol), protocol.world
    made.pairs, made.clean = np.arange(2 * PAIRS).reshape(2, PAIRS), protocol.clean

    def patched(shares, pairs):
        values = protocol.blend(np.reshape(shares, (-1, 1)), protocol.logits).values
        return Planted(values.reshape(*np.shape(shares), -1, ANIMALS)[..., pairs.ravel(), :])

    def heads(at, pairs):
        shares = np.zeros((DEPTH, 8))
        shares[9:, 2] = world.few_heads[int(pairs[0, 0] > 0)]
        together = isinstance(at, list)
        return patched(
            sum(shares[a.layer, a.head].sum() for a in at) if together else shares, pairs
        )

    made.at_numbers = made.at_each_span = patched(world.at_numbers, made.pairs)
    made.patched = heads
    return made


def evidence(fixture, world):
    protocol = PlantedProtocol(world)
    protocol.one_token = fixture != "sequence"
    if issubclass(LIVE[fixture], Located):
        return _located(fixture, protocol)

    def build(kind):
        made = kind(PlantedModel(world.error), lambda: protocol)
        made.vouching = {other: build(LIVE[other.fixture]) for other in kind.vouched_by}
        return made

    return build(LIVE[fixture])
