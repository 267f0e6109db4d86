"""The controls that every live oracle and organism must pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paperclaims import Fact
from paperclaims.oracles import Oracle, Trial
from paperclaims.papers import Measured, NotApplicable, digest, plain_pass_agreement, provenance
from paperclaims.stats import Estimate, Sample, above, judge


def gain(trial: Trial) -> Estimate:
    """Log-probability of the right answer, over the better of shuffled and absent vectors."""
    rival = trial.logp[1:][np.argmax(trial.logp[1:].mean(1))]
    return Sample(range(len(rival)), trial.logp[0] - rival, "held-out examples").mean


def _read_activations(oracles: Sequence[Oracle]) -> Fact:
    gains = {f"{o.name}, {task}": gain(trial) for o in oracles for task, trial in o.trials.items()}
    failing = [name for name, found in gains.items() if judge(found, above(0)) != "supported"]
    points = {name: found.interval.value for name, found in gains.items()}
    weakest = failing[0] if failing else min(points, key=points.__getitem__)
    detail = (
        f"{len(gains) - len(failing)} of {len(gains)} pass; "
        f"{weakest} gains {gains[weakest].interval} in log-probability"
    )
    return Fact(not failing, points[weakest], detail, points=points)


def _shared_recipe(oracles: Sequence[Oracle]) -> Fact:
    """From what each training run recorded of its examples and settings."""
    trained = [oracle for oracle in oracles if not oracle.published]
    if len(oracles) == 1:
        raise NotApplicable("there is one oracle")
    if not trained:
        raise NotApplicable("these oracles were not trained here")
    recipes = {oracle.trained().about["recipe"] for oracle in trained}
    return Fact(
        len(recipes) == 1, len(recipes), f"recipes among {len(trained)} oracles: {len(recipes)}"
    )


def origin(measured: Measured, oracles: Sequence[Oracle]) -> dict[str, str]:
    return provenance(measured.about) | {
        "oracles": digest([o.adapter.identity for o in oracles])[:12]
    }


@dataclass(frozen=True, eq=False)
class Rig:
    """Some oracles, and the activations that they are asked about."""

    name: str
    prepare: Callable[[], None]
    oracles: Callable[[], Sequence[Oracle]]
    audited: Callable[[], list[Measured]]

    def _tried(self) -> Sequence[Oracle]:
        oracles = self.oracles()
        oracles[0].lab.map(lambda oracle: oracle.trials, oracles)
        return oracles

    def activation_agreement(self) -> Fact:
        trained_on = [m for o in self._tried() for m in o.activations.of(o.source)]
        return plain_pass_agreement(self.audited() + trained_on)

    def oracles_read_activations(self) -> Fact:
        return _read_activations(self._tried())

    def shared_recipe(self) -> Fact:
        return _shared_recipe(self.oracles())

    def describe(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, eq=False)
class Organism:
    name: str
    prepare: Callable[[], None]
    shows_quirk: Callable[[], Fact]

    def describe(self) -> dict[str, Any]:
        return {}
