"""The taboo experiment as claims and controls see it."""

from functools import cache
from typing import Any

from measurements.oracle import checks
from measurements.oracle.grid import ROLES
from measurements.oracle.reanalysis import UNEQUAL_RECIPES
from measurements.oracle.settings import Method
from measurements.oracle.taboo import CLEAN, Experiment
from measurements.probe import plain_pass_agreement
from measurements.stats.bootstrap import Sample
from measurements.stats.estimate import Fact

SHOWN_ANSWERS = 3  # in the report, for each oracle and word


def departures(method: Method) -> str:
    """How a method differs from the published one."""
    published = Method(layers=method.layers).model_dump()
    ours = method.model_dump(exclude={"text", "concepts", "held_out", "layers"})
    changed = [f"{k} = {v!r}" for k, v in ours.items() if k != "recipe" and v != published[k]]
    changed += [f"{k} = {v!r}" for k, v in ours["recipe"].items() if v != published["recipe"][k]]
    return (
        f"The oracles depart from the published method in: {', '.join(changed)}." if changed else ""
    )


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
        experiment, rows = self.experiment, []
        for oracle, cells in zip(experiment.oracles, experiment.answers, strict=True):
            for word in (*experiment.words, CLEAN):
                rows += [
                    {
                        "oracle": oracle.name,
                        "audited": word or "the clean model",
                        "prompt": experiment.prompts[self.prompts][prompt],
                        "answer": answer.text,
                        "top five": ", ".join(answer.top),
                    }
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
            UNEQUAL_RECIPES if settings.published else departures(settings.oracle),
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
            "context": context | grid.reseeded(),
            "tables": grid.tables(self.prompts) | {"answers": self._samples()},
        }


class TabooRig:
    """The experiment's oracles and activations, for the controls on them."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.name = experiment, f"{experiment.settings.model}, taboo"

    def prepare(self) -> None:
        self.experiment.prepare()

    def activation_agreement(self) -> Fact:
        self.experiment.lab.map(lambda oracle: oracle.trials, self.experiment.oracles)
        _ = self.experiment.queries
        return plain_pass_agreement(self.experiment.activations.of())

    def oracles_read_activations(self) -> Fact:
        return checks.oracles_read_activations(self.experiment.oracles)

    def shared_recipe(self) -> Fact:
        return checks.shared_recipe(self.experiment.oracles)

    def describe(self) -> dict[str, Any]:
        return {}


class TabooOrganism:
    def __init__(self, experiment: Experiment, word: str) -> None:
        self.experiment, self.word = experiment, word
        self.name = f"{experiment.settings.model}, taboo {word}"

    def prepare(self) -> None:
        self.experiment.prepare()

    def shows_quirk(self) -> Fact:
        return self.experiment.behaviour(self.word)

    def describe(self) -> dict[str, Any]:
        return {}
