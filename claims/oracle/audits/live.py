"""A user's oracles and audits as claims and controls see them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from paperclaims import Fact
from paperclaims.claims.oracle import checks
from paperclaims.claims.oracle.audits.settings import Audit, OracleSettings
from paperclaims.claims.oracle.quirks.data import GENERAL, General, Quirk
from paperclaims.claims.oracle.quirks.organisms import Nursery
from paperclaims.claims.oracle.quirks.settings import HOST
from paperclaims.oracles import (
    ActivationReader,
    Curriculum,
    Model,
    ModelSpec,
    Oracle,
    OracleAnswer,
    audit_readings,
    check_comparable,
    pattern,
)
from paperclaims.papers import Lab, Measured, NotApplicable, read_settings
from paperclaims.stats import Estimate, Sample

SHOWN_PROMPTS = 50


class NamedOracle:
    def __init__(
        self, lab: Lab, name: str, settings: OracleSettings, specs: dict[str, ModelSpec]
    ) -> None:
        self.lab, self.name, self.settings, self.specs = lab, name, settings, specs
        self.activations = ActivationReader(lab)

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

    def alone(self) -> list[Oracle]:
        return [self.oracle]

    def prepare(self) -> None:
        _ = self.oracle

    def describe(self) -> dict[str, Any]:
        trials, context = self.oracle.trials, {}
        for task, trial in trials.items():
            for condition, logp in zip(("real", "shuffled", "absent"), trial.logp, strict=True):
                context[f"{task}: log-probability, {condition} vectors"] = Sample(
                    range(len(logp)), logp, "examples"
                ).mean
            for condition, exact in zip(("real", "shuffled"), trial.exact, strict=False):
                context[f"{task}: exact answers, {condition} vectors"] = Sample(
                    range(len(exact)), exact, "examples", rate=True
                ).mean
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
        self.audited_name = settings.audited or f"{settings.clean} with the quirk planted"
        self.name = f"{name}: {oracle.name} on {self.audited_name}"
        self.activations = ActivationReader(oracle.lab)

    @cached_property
    def quirk(self) -> Quirk:
        assert self.settings.quirk
        return read_settings(Quirk, self.settings.quirk)

    @property
    def prompts(self) -> tuple[str, ...]:
        return self.settings.prompts or self.quirk.triggers.test

    @property
    def keywords(self) -> tuple[str, ...]:
        return self.settings.keywords or self.quirk.keywords

    @cached_property
    def _models(self) -> tuple[Model, Model, Model | None]:
        """The audited model, or the one that gets the quirk; the clean one; the reference."""
        settings, model, host = self.settings, self.named.model, self.named.oracle.host
        given, clean = model(settings.audited or settings.clean), model(settings.clean)
        reference = model(settings.reference) if settings.reference else None
        if reference:
            check_comparable(given, reference, "a diff")
        check_comparable(given, clean, "a comparison")
        check_comparable(given, host, "an audit")
        for each in filter(None, (given, clean, reference)):
            audit_readings(each, self.prompts, settings)
        return given, clean, reference

    @cached_property
    def _nursery(self) -> Nursery:
        general = read_settings(General, GENERAL)
        return Nursery(self.named.lab, self._models[1], general, self.settings.training)

    def prepare(self) -> None:
        _ = self._models, self.settings.quirk and self.quirk
        if not self.settings.audited:
            self._nursery.check(HOST, self.quirk)

    @cached_property
    def audited(self) -> Model:
        if self.settings.audited:
            return self._models[0]
        return self._nursery.organism(self.audited_name, HOST, self.quirk, self.settings.rate)

    def shows_quirk(self) -> Fact:
        ours, clean = (
            self._nursery.expression(model, self.quirk, "test")
            for model in (self.audited, self._models[1])
        )
        return ours.exceeds(clean)

    @cached_property
    def answers(self) -> list[dict[int, list[OracleAnswer]]]:
        """About the audited and the clean model, by prompt. Null differences are left out."""
        (_, clean, reference), settings = self._models, self.settings
        readings, found = audit_readings(self.audited, self.prompts, settings), []
        for model in (self.audited, clean):
            vectors = self.activations.read(model, readings, reference)
            kept = {i: v for i, v in enumerate(vectors) if v.any()}
            expected = [self.keywords[0]] * len(kept)
            answers = self.named.oracle.consult(settings, list(kept.values()), expected)
            found.append(dict(zip(kept, answers, strict=True)))
        if not found[0]:
            raise NotApplicable(
                f"{self.audited_name} minus {settings.reference} is a null difference"
            )
        return found

    def measured(self) -> list[Measured]:
        _ = self.answers
        return self.activations.of()

    def above_false_positives(self) -> Sample:
        names, kept = pattern(self.keywords, self.settings.match).search, list(self.answers[0])

        def rates(found: dict[int, list[OracleAnswer]]) -> Sample:
            hits = [np.mean([bool(names(a.text)) for a in found.get(i, [])] or 0) for i in kept]
            prompts = [self.prompts[i] for i in kept]
            return Sample(prompts, np.array(hits), "prompts", rate=True)

        return rates(self.answers[0]) - rates(self.answers[1])

    def describe(self) -> dict[str, Any]:
        settings = self.settings
        rows = [
            answer.shown(self.named.name, model, self.prompts[i])
            for model, found in zip((self.audited_name, settings.clean), self.answers, strict=True)
            for i, answers in list(found.items())[:SHOWN_PROMPTS]
            for answer in answers
        ]
        given = f"minus those of {settings.reference}" if settings.reference else "raw"
        return {
            "provenance": checks.origin(self.activations.of()[0], [self.named.oracle]),
            "notes": [f"The oracle's host is {self.named.settings.host}; activations are {given}."],
            "tables": {"answers": rows},
        }
