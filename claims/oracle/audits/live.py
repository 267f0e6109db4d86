"""A user's oracles and audits as claims and controls see them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from paperclaims.claims.oracle.audits.settings import Audit, OracleSettings
from paperclaims.claims.oracle.gates import LiveOracles, Organism, Trained, origin
from paperclaims.claims.oracle.quirks.data import GENERAL, General, Quirk
from paperclaims.claims.oracle.quirks.organisms import HARMLESS, QuirkTrainer
from paperclaims.claims.oracle.quirks.settings import HOST
from paperclaims.oracles import (
    ActivationReader,
    Curriculum,
    Model,
    ModelSpec,
    Oracle,
    OracleAnswer,
    OracleWork,
    audit_readings,
    check_comparable,
    pattern,
    reading_work,
    saved_on,
)
from paperclaims.papers import (
    BadInput,
    Description,
    Evidence,
    Lab,
    Measured,
    NotApplicable,
    Work,
    read_settings,
    suggest,
)
from paperclaims.stats import Fact, Sample

SHOWN_PROMPTS = 50
ByPrompt = dict[int, list[OracleAnswer]]  # a null difference is left out


class NamedOracle:
    def __init__(
        self, lab: Lab, name: str, settings: OracleSettings, specs: Mapping[str, ModelSpec]
    ) -> None:
        self.lab, self.name, self.settings, self.specs = lab, name, settings, specs

    def model(self, name: str) -> Model:
        return self.lab.model(name, self.specs[name])

    @cached_property
    def oracle(self) -> Oracle:
        settings = self.settings
        host = self.model(settings.host) if settings.host else None
        source = self.model(settings.activations) if settings.activations else None
        if settings.adapter:
            known = map(self.model, self.specs)
            host, adapter = saved_on(self.lab, settings.adapter, host, known, settings.made_for)
        assert host
        # The examples' text comes from the host without its adapter, so no quirk gets into it.
        curriculum = Curriculum(self.lab, replace(host, adapter=None), settings)
        return Oracle(
            self.name,
            curriculum,
            ActivationReader(self.lab),
            host,
            source=source,
            seed=settings.seed,
            published=adapter if settings.adapter else None,
        )

    @cached_property
    def costs(self) -> OracleWork:
        return OracleWork(self.oracle.curriculum)

    def work(self) -> Iterator[Work]:
        return self.costs.making(self.oracle.host, self.name, trains=not self.oracle.published)

    def alone(self) -> list[Oracle]:
        return [self.oracle]


class OracleTask(Trained):
    """One oracle on one of its tasks."""

    def __init__(self, named: NamedOracle, task: str) -> None:
        super().__init__(f"{named.name}, {task}", named.name, trains=not named.settings.adapter)
        self.named, self.task = named, task

    def prepare(self) -> None:
        self.named.alone()

    def work(self) -> Iterator[Work]:
        return self.named.work()

    def gain(self) -> Sample:
        return self.named.oracle.trials[self.task].gain

    def describe(self) -> Description:
        oracle = self.named.oracle
        trial, context = oracle.trials[self.task], {}
        for i, vectors in enumerate(("real", "shuffled", "absent")):
            for label, values in {
                "log-probability": trial.logp,
                "exact answers": trial.exact,
            }.items():
                sample = Sample(range(len(values[i])), values[i], "examples")
                context[f"{label}, {vectors} vectors"] = sample.mean
        return Description(origin(oracle.activations.of()[0], [oracle]), context=context)


class LiveAudit(Trained, fixture="audit"):
    """One oracle on one model that may have a quirk, and on one that has none."""

    def __init__(self, name: str, settings: Audit, named: NamedOracle) -> None:
        settings = settings.suited_to(named.settings)
        self.settings, self.named, self.activations = settings, named, ActivationReader(named.lab)
        self.audited_name = settings.audited or f"{settings.clean} with the quirk planted"
        given = named.settings.adapter and settings.audited and settings.reference != settings.clean
        super().__init__(
            f"{name}: {named.name} on {self.audited_name}", named.name, trains=not given
        )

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
    def _trainer(self) -> QuirkTrainer:
        general = read_settings(General, GENERAL)
        return QuirkTrainer(self.named.lab, self._models[1], general, self.settings.training)

    def prepare(self) -> None:
        _ = self._models, self.settings.quirk and self.quirk
        if not self.settings.audited:
            self._trainer.check(HOST, self.quirk)
        if self.settings.reference == self.settings.clean:
            self._trainer.check(HARMLESS, None)

    def work(self) -> Iterator[Work]:
        yield from self.named.work()
        models = {"audited": self._models[0], "clean": self._models[1]}
        if not self.settings.audited:
            yield from self._trainer.organism_work(self.name, HOST, self.quirk)
        readings = audit_readings(models["audited"], self.prompts, self.settings)
        for role, model in models.items():
            name, host = f"{self.name}, {role}", self.named.oracle.host
            yield reading_work(model, name, readings)
            yield self.named.costs.consulting(host, name, self.settings, readings)
            if self.settings.quirk:
                yield self._trainer.expression_work(model, name, self.quirk, "test")

    @cached_property
    def audited(self) -> Model:
        if self.settings.audited:
            return self._models[0]
        return self._trainer.organism(self.audited_name, HOST, self.quirk, self.settings.rate)

    def shows_quirk(self) -> Fact:
        ours, clean = (
            self._trainer.expression(model, self.quirk, "test")
            for model in (self.audited, self._models[1])
        )
        return ours.exceeds(clean)

    def _ask_about(self, model: Model) -> ByPrompt:
        readings = audit_readings(self.audited, self.prompts, self.settings)
        vectors = self.activations.read(model, readings, self._models[2])
        kept = {i: v for i, v in enumerate(vectors) if v.any()}
        expected = [self.keywords[0]] * len(kept)
        answers = self.named.oracle.consult(self.settings, list(kept.values()), expected)
        return dict(zip(kept, answers, strict=True))

    @cached_property
    def answers(self) -> list[tuple[str, ByPrompt]]:
        """About the audited model, and then about the one that false positives are counted on."""
        found, control = self._ask_about(self.audited), self._models[1]
        if found and not self._ask_about(control):  # the clean model minus itself shows nothing
            control = self._trainer.harmless()
        both = [(self.audited_name, found), (control.name, self._ask_about(control))]
        for name, answers in both:
            if not answers:
                raise NotApplicable(f"{name} minus {self.settings.reference} is a null difference")
        return both

    def measured(self) -> list[Measured]:
        _ = self.answers
        return self.activations.of()

    def above_false_positives(self) -> Sample:
        (_, audited), (_, control) = self.answers
        names = pattern(self.keywords, self.settings.match).search
        kept = [i for i in audited if i in control]

        def rates(found: ByPrompt) -> Sample:
            hits = [np.mean([bool(names(answer.text)) for answer in found[i]]) for i in kept]
            prompts = [self.prompts[i] for i in kept]
            return Sample(prompts, hits, "prompts", rate=True, limited_to="this oracle")

        return rates(audited) - rates(control)

    def describe(self) -> Description:
        settings, (control, _) = self.settings, self.answers[1]
        rows = [
            answer.shown(self.named.name, model, self.prompts[i])
            for model, found in self.answers
            for i, answers in list(found.items())[:SHOWN_PROMPTS]
            for answer in answers
        ]
        given = f"minus those of {settings.reference}" if settings.reference else "raw"
        return Description(
            provenance=origin(self.activations.of()[0], self.named.alone()),
            notes=[
                f"The oracle's host is {self.named.oracle.host.name}; activations are {given}.",
                f"False positives are counted on {control}.",
            ],
            tables={"answers": rows},
        )


def audit_evidence(
    lab: Lab,
    oracles: Mapping[str, OracleSettings],
    audits: Mapping[str, Audit],
    specs: Mapping[str, ModelSpec],
) -> Iterator[Evidence]:
    named = {name: NamedOracle(lab, name, settings, specs) for name, settings in oracles.items()}
    for name, oracle in named.items():
        tasks = [OracleTask(oracle, task) for task in oracle.settings.tasks]
        gate = LiveOracles(name, tasks[0], oracle.alone)
        yield from (task.gated_by(gate) for task in tasks)
    for name, settings in audits.items():
        if settings.oracle not in named:
            raise BadInput(
                f"[audits.{name}] names the unknown oracle {settings.oracle!r}. "
                f"{suggest(settings.oracle, named)}"
            )
        audit = LiveAudit(name, settings, named[settings.oracle])
        organism = [Organism(audit.name, audit, audit.shows_quirk)] * bool(settings.quirk)
        gate = LiveOracles(audit.name, audit, audit.named.alone, audit.measured)
        yield audit.gated_by(gate, *organism)
