"""A family's audit as claims and controls see it."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from paperclaims.claims.oracle import checks
from paperclaims.claims.oracle.family import family_table
from paperclaims.claims.oracle.grid import ROLES, reseeded
from paperclaims.claims.oracle.quirks.auditor import CONTROL, Auditor, View, best_layer
from paperclaims.claims.oracle.quirks.experiment import spoken
from paperclaims.claims.oracle.quirks.settings import Kind
from paperclaims.oracles import Oracle
from paperclaims.stats import Array, Sample

Input = Literal["raw", "diff", "clean diff"]  # a plain diff is against the oracle's own host
Asked = Sequence[tuple[Oracle, View]]
SHOWN_ANSWERS = 2  # in the report, for each oracle and variant


class Audited:
    """What the sources on one family and one kind of prompt share."""

    def __init__(self, auditor: Auditor, prompts: Kind, label: str) -> None:
        self.auditor, self.experiment, self.family = auditor, auditor.experiment, auditor.family
        self.prompts: Kind = prompts
        self.name, self.prepare = f"{auditor.name}, {prompts} prompts, {label}", auditor.prepare
        self.labels = {"family": spoken(self.family), "prompts": prompts}

    def variants(self) -> list[str]:
        return self.auditor.variants(View(self.prompts))

    def roles(self) -> list[str]:
        return [role for role in ROLES if role != "cross" or self.experiment.cross(self.family)]

    def sample(self, rates: Array, role: str = "") -> Sample:
        return self.auditor.sample(rates, self.variants(), self.prompts, role)

    def detection(self, oracles: Sequence[Oracle], view: View, role: str = "") -> Sample:
        table = self.auditor.table([(oracle, view) for oracle in oracles], self.variants())
        return self.sample(best_layer(table), role)

    def _scoring_notes(self, asked: Asked) -> list[str]:
        scores = [
            score
            for oracle, view in asked
            for (its_view, _, _), cell in self.auditor.cells(oracle).items()
            if its_view == view
            for score in cell.scores
        ]
        unread = [score.unread for score in scores if score.detected is None]
        notes = [f"The scorer is {self.experiment.scorer.name}."]
        if unread:
            notes.append(
                f"{len(unread)} of {len(scores)} investigations ended in a reply that could not be "
                "read. They are left out, and are not misses."
            )
        return notes + [f"Unreadable: {text[:300]!r}" for text in list(dict.fromkeys(unread))[:5]]

    def about(self, asked: Asked, **parts: Any) -> dict[str, Any]:
        """For the report, with `parts` added."""
        experiment, auditor, settings = self.experiment, self.auditor, self.experiment.settings
        oracles, learned = [oracle for oracle, _ in asked], experiment.variants(self.family)
        failed = [spoken(v) for v in settings.families[self.family].variants if v not in learned]
        layers = ", ".join(map(str, settings.audit.layers))
        organisms = (experiment.organism(self.family, variant) for variant in learned)
        shown = [experiment.expression(self.family, organism).rate for organism in organisms]
        notes = [
            *parts.pop("notes", []),
            f"A variant's rate is its maximum over layers {layers}.",
            f"The variants show the quirk on {min(shown):.0%} to {max(shown):.0%} of triggers.",
            *self._scoring_notes(asked),
            f"Left out, because they did not learn the quirk: {', '.join(failed)}." * bool(failed),
            "" if settings.base_oracle else settings.oracle.departures(),
            "The shipped quirks and prompts are model-written, and their cases model-labelled.",
            "These are the development prompts, on which settings are chosen."
            * (settings.split == "development"),
        ]
        reading = next(r for p, r in auditor.readings.items() if p.prompts == self.prompts)
        question, chat = settings.audit.questions[0], experiment.curriculum.chat
        row = experiment.curriculum.row(question, reading.layer, len(reading.positions), ())
        origin = checks.origin(experiment.activations.of(auditor.host)[0], oracles)
        return parts | {
            "provenance": origin | {"scorer": experiment.scorer.name},
            "prompts": {"audited": chat.pieces(reading.context), "oracle": chat.pieces(row.prompt)},
            "notes": list(filter(None, notes)),
            "context": parts.get("context", {}) | experiment.scorer_errors(self.family),
        }


class LiveFamily(Audited):
    def __init__(self, auditor: Auditor, prompts: Kind, given: Input) -> None:
        super().__init__(auditor, prompts, given)
        self.input = given

    def _asked(self, role: str) -> Asked:
        fixed = self.experiment.clean if self.input == "clean diff" else None
        return [
            (oracle, View(self.prompts, oracle.host if self.input == "diff" else fixed))
            for oracle in self.experiment.oracles(self.family, role)
        ]

    def variants(self) -> list[str]:
        """The same for every role, so that their rates pair."""
        return self.auditor.variants(*(v for role in ("base", "own") for _, v in self._asked(role)))

    def _table(self, role: str, score: str = "rate") -> Array:
        return self.auditor.table(self._asked(role), self.variants(), score)

    def rate(self, role: str) -> Sample:
        return self.sample(best_layer(self._table(role)), role)

    def rates(self) -> dict[str, Sample]:
        return {role: self.rate(role) for role in ROLES}

    def _false_positives(self, role: str) -> Sample:
        table = self.auditor.table(self._asked(role), [CONTROL] * len(self.variants()))
        return self.sample(best_layer(table), role)

    def above_false_positives(self, role: str) -> Sample:
        return self.rate(role) - self._false_positives(role)

    def _answers(self, asked: Asked) -> list[dict[str, str]]:
        auditor = self.auditor
        prompts = auditor.prompts(self.prompts, auditor.split)
        return [
            answers[0].shown(oracle.name, f"{spoken(variant)}, layer {layer}", prompts[context])
            for oracle, view in asked
            for (its_view, variant, layer), cell in auditor.cells(oracle).items()
            if its_view == view
            for context, answers in cell.answers[:SHOWN_ANSWERS]
        ]

    def _expression(self) -> list[dict[str, Any]]:
        experiment, family = self.experiment, self.family
        variants = experiment.settings.families[family].variants
        models = {spoken(v): experiment.organism(family, v) for v in variants}
        return [
            {"family": spoken(family), "analysis": name, "model": f"{kind} prompts"}
            | rate.interval._asdict()
            for name, model in (models | {"clean model": experiment.clean}).items()
            for kind, rate in zip(
                ("trigger", "off-topic"), experiment.expression(family, model), strict=True
            )
        ]

    def describe(self) -> dict[str, Any]:
        rates, context = {role: self.rate(role) for role in self.roles()}, {}
        for role, rate in rates.items():
            table, logp = self._table(role), self._table(role, "logp")
            context[f"{role} rate"] = rate.mean
            for i, layer in enumerate(self.auditor.settings.layers):
                context[f"{role} rate, layer {layer}"] = self.sample(table[..., i], role).mean
            context[f"{role} log-probability"] = self.sample(best_layer(logp), role).mean
        control = "the clean model" if self.input == "raw" else "a fine-tune with no quirk"
        false_rates = {role: np.mean(self._false_positives(role).values) for role in rates}
        false = (f"{r} {'unknown' if np.isnan(x) else f'{x:.0%}'}" for r, x in false_rates.items())
        asked = [pair for role in rates for pair in self._asked(role)]
        tables = {
            "quirk_variants": family_table(
                rates, family=spoken(self.family), input=f"{self.prompts} prompts, {self.input}"
            ),
            "answers": self._answers([self._asked(role)[0] for role in rates]),
        }
        if (self.input, self.prompts) == ("raw", self.auditor.settings.prompts[0]):
            tables["expression"] = self._expression()
        return self.about(
            asked,
            notes=[f"False positives, on {control}: {', '.join(false)}."],
            context=context | reseeded(self.variants(), best_layer(self._table("base"))),
            tables=tables,
        )
