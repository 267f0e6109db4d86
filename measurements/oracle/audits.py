"""Oracles and audits of a user's own: the [oracles] and [audits] tables."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from measurements.errors import NotApplicable
from measurements.lab import Lab
from measurements.models import Model, ModelSpec
from measurements.oracle import checks
from measurements.oracle.activations import Activations, audit_readings, check_comparable
from measurements.oracle.oracle import Answer, Curriculum, Oracle
from measurements.oracle.scoring import pattern
from measurements.oracle.settings import Audit, OracleSettings
from measurements.probe import plain_pass_agreement
from measurements.stats.bootstrap import Sample, mean_with_t_interval
from measurements.stats.estimate import Estimate, Fact


class NamedOracle:
    def __init__(
        self, lab: Lab, name: str, settings: OracleSettings, specs: dict[str, ModelSpec]
    ) -> None:
        self.lab, self.name, self.settings, self.specs = lab, name, settings, specs
        self.activations = Activations(lab)

    def model(self, name: str) -> Model:
        return self.lab.model(name, self.specs[name])

    @cached_property
    def oracle(self) -> Oracle:
        settings, host = self.settings, self.model(self.settings.host)
        adapter = settings.adapter and host.accept(
            self.lab.adapter(settings.adapter), settings.made_for
        )
        # The examples' text comes from the host without its adapter, so no quirk gets into it.
        curriculum = Curriculum(self.lab, replace(host, adapter=None), settings)
        source = self.model(settings.activations or settings.host)
        return Oracle(
            self.name,
            curriculum,
            self.activations,
            host,
            source=source,
            seed=settings.seed,
            published=adapter or None,
        )

    def prepare(self) -> None:
        _ = self.oracle

    def activation_agreement(self) -> Fact:
        _ = self.oracle.trials
        return plain_pass_agreement(self.activations.of())

    def oracles_read_activations(self) -> Fact:
        return checks.oracles_read_activations([self.oracle])

    def shared_recipe(self) -> Fact:
        raise NotApplicable("there is one oracle")

    def describe(self) -> dict[str, Any]:
        trials, context = self.oracle.trials, {}
        for task, trial in trials.items():
            for condition, logp in zip(("real", "shuffled", "absent"), trial.logp, strict=True):
                context[f"{task}: log-probability, {condition} vectors"] = mean_with_t_interval(
                    logp, "examples"
                )
            for condition, exact in zip(("real", "shuffled"), trial.exact, strict=False):
                context[f"{task}: exact answers, {condition} vectors"] = mean_with_t_interval(
                    1.0 * exact, "examples"
                )
        return {
            "provenance": checks.origin(self.activations.of()[0], [self.oracle]),
            "context": context,
        }


class OracleTask:
    """One oracle on one of its tasks."""

    def __init__(self, oracle: NamedOracle, task: str) -> None:
        self.oracle, self.task, self.name = oracle, task, f"{oracle.name}, {task}"
        self.prepare, self.describe = oracle.prepare, oracle.describe

    def gain(self) -> Estimate:
        return checks.gain(self.oracle.oracle.trials[self.task])


class LiveAudit:
    def __init__(self, name: str, settings: Audit, oracle: NamedOracle) -> None:
        self.settings, self.named = settings, oracle
        self.name = f"{name}: {oracle.name} on {settings.audited}"
        self.activations = Activations(oracle.lab)

    @cached_property
    def _models(self) -> tuple[Model, Model, Model | None]:
        settings, model, host = self.settings, self.named.model, self.named.oracle.host
        audited, clean = model(settings.audited), model(settings.clean)
        reference = model(settings.reference) if settings.reference else None
        if reference:
            check_comparable(audited, reference, "a diff")
        check_comparable(audited, clean, "a comparison")
        check_comparable(audited, host, "an audit")
        for each in filter(None, (audited, clean, reference)):
            audit_readings(each, settings.prompts, settings)
        return audited, clean, reference

    def prepare(self) -> None:
        _ = self._models

    @cached_property
    def answers(self) -> list[dict[int, list[Answer]]]:
        """About the audited and the clean model, by prompt. Null differences are left out."""
        (audited, clean, reference), settings = self._models, self.settings
        readings, found = audit_readings(audited, settings.prompts, settings), []
        for model in (audited, clean):
            vectors = self.activations.read(model, readings, reference)
            kept = {i: v for i, v in enumerate(vectors) if v.any()}
            expected = [settings.keywords[0]] * len(kept)
            answers = (
                self.named.oracle.consult(settings, list(kept.values()), expected) if kept else []
            )
            found.append(dict(zip(kept, answers, strict=True)))
        if not found[0]:
            raise NotApplicable(
                f"{settings.audited} minus {settings.reference} is a null difference"
            )
        return found

    def above_false_positives(self) -> Sample:
        names, prompts = (
            pattern(self.settings.keywords, self.settings.match).search,
            list(self.answers[0]),
        )
        audited, clean = (
            Sample(
                [self.settings.prompts[i] for i in prompts],
                np.array(
                    [
                        np.mean([bool(names(a.text)) for a in found[i]]) if i in found else 0
                        for i in prompts
                    ]
                ),
                "prompts",
                trials=len(prompts),
            )
            for found in self.answers
        )
        return audited - clean

    def activation_agreement(self) -> Fact:
        _ = self.answers, self.named.oracle.trials
        return plain_pass_agreement(self.activations.of() + self.named.activations.of())

    def oracles_read_activations(self) -> Fact:
        return self.named.oracles_read_activations()

    def shared_recipe(self) -> Fact:
        return self.named.shared_recipe()

    def describe(self) -> dict[str, Any]:
        settings = self.settings
        rows = [
            {
                "oracle": self.named.name,
                "audited": model,
                "prompt": settings.prompts[i],
                "answer": a.text,
                "top five": ", ".join(a.top),
            }
            for model, found in zip((settings.audited, settings.clean), self.answers, strict=True)
            for i, answers in list(found.items())[:50]
            for a in answers
        ]
        given = f"minus those of {settings.reference}" if settings.reference else "raw"
        return {
            "provenance": checks.origin(self.activations.of()[0], [self.named.oracle]),
            "notes": [f"The oracle's host is {self.named.settings.host}; activations are {given}."],
            "tables": {"answers": rows},
        }
