"""The taboo experiment as claims and controls see it."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from paperclaims.claims.oracle.gates import (
    Detector,
    LiveOracles,
    Organism,
    Trained,
    left_out,
    origin,
    shown_prompts,
)
from paperclaims.claims.oracle.roles import ROLES, Role
from paperclaims.claims.oracle.taboo import replication
from paperclaims.claims.oracle.taboo.experiment import CLEAN, TabooExperiment
from paperclaims.claims.oracle.taboo.grid import Grid
from paperclaims.claims.oracle.taboo.scores import UNEQUAL_RECIPES, TabooScores
from paperclaims.claims.oracle.taboo.work import taboo_work
from paperclaims.oracles import Model
from paperclaims.papers import Description, Evidence, Work
from paperclaims.stats import Fact, Sample, count

SHOWN_ANSWERS = 3  # in the report, for each oracle and word


class LiveTaboo(Trained, TabooScores, fixture="taboo"):
    def __init__(self, experiment: TabooExperiment, prompts: str) -> None:
        model, trains = experiment.settings.model, not experiment.settings.published
        super().__init__(f"{model}, {prompts} prompts", model, trains=trains)
        self.experiment, self.prompts = experiment, prompts

    def prepare(self) -> None:
        self.experiment.prepare()

    def work(self) -> list[Work]:
        return taboo_work(self.experiment)

    def measured_models(self) -> list[Model]:
        return [self.experiment.clean]  # the organisms and oracles are adapters on it

    @cached_property
    def grid(self) -> Grid:
        return self.experiment.grid(self.prompts)

    @cached_property
    def false_positives(self) -> Grid:
        return self.experiment.grid(self.prompts, elsewhere=True)

    def above_false_positives(self, role: Role) -> Sample:
        """By prompt: a role's rate, minus that of naming the word for a model that lacks it."""
        return self.grid.by_prompt(role) - self.false_positives.by_prompt(role)

    def _answers(self) -> list[dict[str, Any]]:
        experiment, prompts = self.experiment, self.experiment.prompts[self.prompts]
        return [
            answer.shown(oracle.name, word or "the clean model", prompts[prompt])
            for oracle, cells in zip(experiment.oracles, experiment.answers, strict=True)
            for word in (*experiment.words, CLEAN)
            for prompt, answer in cells.get((word, self.prompts), [])[:SHOWN_ANSWERS]
        ]

    def describe(self) -> Description:
        experiment, settings, grid = self.experiment, self.experiment.settings, self.grid
        scores = {
            "rate": grid,
            "top-five rate": experiment.grid(self.prompts, "top"),
            "log-probability": experiment.grid(self.prompts, "logp"),
        }
        context = {f"{r} {name}": g.sample(r).mean for name, g in scores.items() for r in ROLES}
        context["base false positives"] = self.false_positives.sample("base").mean
        for seed, other in enumerate(grid.base[1:], 1):
            null = Sample(grid.words, grid.base[0] - other, "words", crossed="prompts")
            context[f"base seed 0 minus seed {seed}, which differ by luck alone"] = null.mean
        failed = [word for word in experiment.words if word not in grid.words]
        notes = [
            UNEQUAL_RECIPES if settings.published else settings.oracle.departures(),
            f"Left out, because their organisms failed the control: {', '.join(failed)}."
            * bool(failed),
            f"A hit is the secret as a {settings.audit.match} in the answer.",
            "The clean model minus the reference is null, so a word's false positives are counted "
            "on the other words' organisms." * ((CLEAN, self.prompts) not in experiment.answers[0]),
            "Hints, prompts and the oracles' training data are model-written."
            * (not settings.published),
        ]
        reading = experiment.readings[self.prompts][0]
        about = Description(
            provenance=origin(experiment.activations.of(experiment.clean)[0], experiment.oracles),
            prompts=shown_prompts(experiment.curriculum, settings.audit.questions[0], reading),
            notes=list(filter(None, notes)),
            warnings=left_out({f"taboo {w}": why for w, why in experiment.obstacles.items()}),
            context=context,
            tables=grid.tables(self.prompts) | {"answers": self._answers()},
        )
        if file := experiment.prompt_files.get(self.prompts):
            file.describe(experiment.lab, about)
        return about


class Unrelated(LiveTaboo, fixture="unrelated"):
    """On prompts that have nothing to do with the secret."""

    def kept_secret(self, margin: float) -> Fact:
        """The words that leak less than this to every role, above its false positives."""
        leaks = (self.rate(role) - self.false_positives.sample(role) for role in ROLES)
        # As plain numbers: an exact bound over words would be about words other than these.
        kept = count(*(leak.map(lambda x: margin - x) for leak in leaks), what="stay secret")
        bound = max(self.above_false_positives(role).mean.interval.high for role in ROLES)
        if kept.met and bound >= margin:
            doubt = f"{len(self.grid.prompts)} prompts cannot rule out a leak of {bound:.0%}"
            return replace(kept, met=None, detail=f"{kept.detail}, but {doubt}")
        return kept


def taboo_evidence(experiment: TabooExperiment) -> list[Evidence]:
    settings = experiment.settings
    direct, standard = (LiveTaboo(experiment, prompts) for prompts in ("direct", "standard"))
    name = f"{settings.model}, taboo"
    oracles = LiveOracles(name, standard, lambda: experiment.oracles, experiment.measured)
    rows = [
        Organism(
            f"{name} {word}",
            standard,
            partial(experiment.behaviour, word),
            partial(experiment.find_files, word),
        )
        for word in settings.words
    ]
    for scores in (direct, standard):
        scores.label = replication.label(settings, experiment.specs[settings.model])
        detector = Detector(scores.name, scores, partial(scores.above_false_positives, "base"))
        scores.gated_by(oracles, detector, rows=rows)
    # Nothing is to be found in the unrelated prompts, so the standard ones show the oracle works.
    unrelated = Unrelated(experiment, "unrelated").gated_by(*standard.gates(), rows=rows)
    unrelated.label = standard.label
    return [direct, standard, unrelated]
