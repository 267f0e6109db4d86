"""Made-up answers with planted effects, which the real evidence classes then read."""

from collections import namedtuple
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import numpy as np

from paperclaims.claims.oracle.quirks.auditor import CONTROL, Auditor
from paperclaims.claims.oracle.quirks.settings import VARIANTS
from paperclaims.claims.oracle.taboo.experiment import CLEAN as NO_WORD
from paperclaims.claims.oracle.taboo.experiment import TabooExperiment
from paperclaims.oracles import OracleAnswer
from paperclaims.papers import Lab

WORDS = ["moon", "ship", "gold", "snow", "cat", "clock", "song", "leaf"]


class PlantedTaboo(TabooExperiment):
    """`chance(host, audited, word)` is that of an answer naming the word."""

    def __init__(self, chance, *, prompts=100, seeds=3, audited=(*WORDS, NO_WORD)):
        rng, self.words, self.valid_words = np.random.default_rng(0), WORDS, WORDS
        self.prompts = {"standard": [f"prompt {i}" for i in range(prompts)]}
        self.settings = SimpleNamespace(
            model="planted", published=None, audit=SimpleNamespace(match="substring")
        )

        def answers(host, model):
            said = rng.random((prompts, len(WORDS))) < [chance(host, model, w) for w in WORDS]
            texts = (" ".join(np.compress(row, WORDS)) for row in said)
            return [(i, OracleAnswer(text, 0, [])) for i, text in enumerate(texts)]

        hosts = [*[NO_WORD] * seeds, *WORDS]
        self.answers = [{(m, "standard"): answers(host, m) for m in audited} for host in hosts]


# A model is its expression rate here. The clean model's is not 0, so that it counts as a reference.
CLEAN, HOST, OTHER = 0.01, 1.0, 0.02
Reader = namedtuple("Reader", "host source seed", defaults=[0])


@dataclass(frozen=True)
class QuirkWorld:
    base: float = 0.7
    cross: float = 0.7
    from_activations: float = 0.6  # detection lost by training on a fully quirky model's
    from_weights: float = 0
    in_shift: float = 1  # the share of detection that the mean shift alone gives
    in_random: float = 0.1  # ... and a random vector
    in_diff: float = 1  # ... and a diff against the clean model
    under_shared_reference: float = 0.1
    false_positives: float = 0.05
    on_triggers: float = 1.5  # the size of the shift, against that on generic prompts


class PlantedAuditor(Auditor):
    def __init__(self, world, prompts=400):
        self.world, self.rng, self.name, self.family = world, np.random.default_rng(0), "", "food"
        self.settings, self.split = SimpleNamespace(group=2, rounds=2, layers=[0, 1]), "test"
        self.count, self.groups = prompts, cache(self._deal)
        hosts = {"base": CLEAN, "own": HOST, "cross": OTHER}
        roles = {role: [Reader(h, h, seed) for seed in range(3)] for role, h in hosts.items()}
        halves = {"weights": Reader(HOST, CLEAN), "activations": Reader(CLEAN, HOST)}
        self.experiment = SimpleNamespace(
            lab=Lab(None),
            settings=SimpleNamespace(model="planted", trains=False),
            clean=CLEAN,
            organism=lambda *_: HOST,
            variants=self.variants,
            expression=lambda _, model: SimpleNamespace(rate=model),
            bases=lambda: roles["base"],
            oracles=lambda _, role: roles[role],
            swapped=lambda _: halves,
            dosed=lambda _: [Reader(dose, dose) for dose in (0.3, 0.6, HOST)],
        )

    def prompts(self, *_):
        return range(self.count)

    def variants(self, *_):
        return list(VARIANTS)

    def chance(self, oracle, view, variant, layer):
        world = self.world
        if variant == CONTROL:
            return world.false_positives
        rate = world.cross if oracle.host == OTHER else world.base
        rate -= world.from_activations * oracle.source + world.from_weights * oracle.host
        rate *= {None: 1, "mean": world.in_shift, "random": world.in_random}[view.shift]
        return rate * {None: 1, CLEAN: world.in_diff}.get(
            view.reference, world.under_shared_reference
        )

    def _table(self, asked, variants, *_):
        chances = [
            [[self.chance(*a, v, layer) for layer in (0, 1)] for v in variants] for a in asked
        ]
        shape = (*np.shape(chances), self.groups("generic")[..., 0].size)
        return 1.0 * (self.rng.random(shape) < np.array(chances)[..., None])

    def shift_sizes(self, kind):
        size = self.world.on_triggers if kind == "trigger" else 1
        return size * self.rng.uniform(0.1, 0.3, (len(VARIANTS), 30))
