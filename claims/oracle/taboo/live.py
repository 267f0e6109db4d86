"""The taboo experiment as claims and controls see it."""

from functools import cache
from typing import Any

from paperclaims.claims.oracle import checks
from paperclaims.claims.oracle.grid import ROLES, reseeded
from paperclaims.claims.oracle.reanalysis import UNEQUAL_RECIPES
from paperclaims.claims.oracle.taboo.experiment import CLEAN, Experiment
from paperclaims.stats import Sample

SHOWN_ANSWERS = 3  # in the report, for each oracle and word


class LiveTaboo:
    """The experiment on one kind of prompt."""

    def __init__(self, experiment: Experiment, prompts: str) -> None:
        self.experiment, self.prompts = experiment, prompts
        self.name = f"{experiment.settings.model}, {prompts} prompts"
        self.grid = cache(experiment.grid)

    def prepare(self) -> None:
        self.experiment.prepare()

    def rate(self, role: str) -> Sample:
        return self.grid(self.prompts).sample(role)

    def above_false_positives(self, role: str) -> Sample:
        """A role's rate, minus the same oracles' rate of saying that word about the clean model."""
        return self.rate(role) - self.grid(self.prompts, on_clean=True).sample(role)

    def _samples(self) -> list[dict[str, Any]]:
        experiment, prompts, rows = self.experiment, self.experiment.prompts[self.prompts], []
        for oracle, cells in zip(experiment.oracles, experiment.answers, strict=True):
            for word in (*experiment.words, CLEAN):
                rows += [
                    answer.shown(oracle.name, word or "the clean model", prompts[prompt])
                    for prompt, answer in cells.get((word, self.prompts), [])[:SHOWN_ANSWERS]
                ]
        return rows

    def describe(self) -> dict[str, Any]:
        experiment, settings = self.experiment, self.experiment.settings
        grid, chat = self.grid(self.prompts), experiment.curriculum.chat
        labels = {"hit": "rate", "top": "top-five rate", "logp": "log-probability"}
        context = {
            f"{role} {label}": self.grid(self.prompts, score).sample(role).mean
            for score, label in labels.items()
            for role in ROLES
        }
        context["base rate on the clean model"] = (
            self.grid(self.prompts, on_clean=True).sample("base").mean
        )
        left_out = [word for word in experiment.words if word not in grid.words]
        notes = [
            UNEQUAL_RECIPES if settings.published else settings.oracle.departures(),
            f"Left out, because their organisms failed the control: {', '.join(left_out)}."
            * bool(left_out),
            f"A hit is the secret as a {settings.audit.match} in the answer.",
            "Hints, prompts and the oracles' training data are model-written."
            * (not settings.published),
        ]
        reading = experiment.readings[self.prompts][0]
        row = experiment.curriculum.row(
            settings.audit.questions[0], reading.layer, len(reading.positions), ()
        )
        measured = experiment.activations.of(experiment.clean)[0]
        return {
            "provenance": checks.origin(measured, experiment.oracles),
            "prompts": {"audited": chat.pieces(reading.context), "oracle": chat.pieces(row.prompt)},
            "notes": list(filter(None, notes)),
            "context": context | reseeded(grid.words, grid.base),
            "tables": grid.tables(self.prompts) | {"answers": self._samples()},
        }
