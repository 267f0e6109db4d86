"""A family's audit as claims and controls see it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import permutations
from typing import Any, Literal

import numpy as np

from paperclaims.claims.oracle.files import CONTEXTS
from paperclaims.claims.oracle.gates import Trained, left_out, origin, shown_prompts
from paperclaims.claims.oracle.quirks.auditor import CONTROL, Asked, Auditor, View
from paperclaims.claims.oracle.quirks.experiment import spoken
from paperclaims.claims.oracle.quirks.family import FamilyScores, Placebos
from paperclaims.claims.oracle.quirks.rates import OVER, Detections
from paperclaims.claims.oracle.quirks.settings import PromptKind
from paperclaims.claims.oracle.quirks.work import family_work
from paperclaims.claims.oracle.roles import ROLES, Role
from paperclaims.oracles import Oracle
from paperclaims.papers import Description, Work
from paperclaims.stats import Sample

Input = Literal["raw", "diff", "clean diff"]  # a plain diff is against the oracle's own host
TWO_CAUSES = (
    "Each oracle is shown a difference from its own host, as in the study. That mixes two causes: "
    "a blind oracle, and a reference that takes the quirk away. Only raw activations and the clean "
    "diff show every oracle the same input."
)
SHOWN_ANSWERS = 2  # in the report, for each oracle and variant


class OfFamily(Trained, fixture=""):
    def __init__(self, auditor: Auditor, label: str) -> None:
        self.auditor, self.experiment, self.family = auditor, auditor.experiment, auditor.family
        settings = self.experiment.settings
        super().__init__(f"{auditor.name}, {label}", settings.model, trains=settings.trains)

    def prepare(self) -> None:
        self.auditor.prepare()

    def work(self) -> Iterable[Work]:
        return family_work(self.auditor)


class Audited(OfFamily, fixture=""):
    """What oracles say about one family, on one kind of prompt."""

    def __init__(self, auditor: Auditor, prompts: PromptKind, label: str) -> None:
        super().__init__(auditor, f"{prompts} prompts, {label}")
        self.prompts: PromptKind = prompts
        self.labels = {"family": spoken(self.family), "prompts": prompts}

    def variants(self) -> list[str]:
        return self.auditor.variants(View(self.prompts))

    def roles(self) -> list[Role]:
        return [role for role in ROLES if role != "cross" or self.experiment.cross(self.family)]

    def oracles(self, role: Role) -> list[Oracle]:
        return self.experiment.oracles(self.family, role)

    def detection(self, oracles: Sequence[Oracle], view: View) -> Sample:
        asked = [(oracle, view) for oracle in oracles]
        return self.auditor.detections(asked, self.variants()).over_variants()

    def stand_ins(
        self, value: Callable[[Sequence[Oracle]], Sample], *, against_base: bool = True
    ) -> Placebos:
        """Placebos of a difference: a base seed plays the other oracle, or two seeds play both."""
        bases = self.experiment.bases()
        pairs = [([first], second) for first, second in permutations(bases, 2)]
        if against_base and pairs:
            pairs = [([other for other in bases if other is not one], one) for one in bases]
        return (value(first) - value([second]) for first, second in pairs) if pairs else None

    def _scoring_notes(self, asked: Asked) -> list[str]:
        scores = [
            score
            for oracle, view in asked
            for (its_view, _, _), cell in self.auditor.cells(oracle).items()
            if its_view == view
            for group in cell.scores
            for score in group
        ]
        unread = [score.unread for score in scores if score.detected is None]
        notes = [f"The scorer is {self.experiment.scorer.name}."]
        if unread:
            notes.append(
                f"{len(unread)} of {len(scores)} investigations ended in a reply that could not be "
                "read. They are left out, and are not misses."
            )
        return notes + [f"Unreadable: {text[:300]!r}" for text in list(dict.fromkeys(unread))[:5]]

    def about(self, asked: Asked, *notes: str) -> Description:
        """What the report shows of every audit, after `notes`."""
        experiment, auditor, settings = self.experiment, self.auditor, self.experiment.settings
        oracles, learned = [oracle for oracle, _ in asked], experiment.variants(self.family)
        dropped = [v for v in experiment.usable(self.family) if v not in learned]
        unmatched = [v for v in dropped if experiment.shows_quirk(self.family, v).met]
        failed = [spoken(v) for v in dropped if v not in unmatched]
        obstacles = experiment.obstacles(self.family).items()
        lacking = {f"{spoken(self.family)}, {spoken(v)}": why for v, why in obstacles} | {
            f"the oracle of {spoken(other)}": why
            for other, why in experiment.cross_obstacles(self.family).items()
        }
        layers = ", ".join(map(str, settings.audit.layers))
        rates = {
            v: experiment.expression(self.family, experiment.organism(self.family, v)).rate
            for v in learned + unmatched
        }
        shown = [rates[variant] for variant in learned]
        missed = ", ".join(f"{spoken(variant)} ({rates[variant]:.0%})" for variant in unmatched)
        notes += (
            f"Of the layers {layers}, each investigation counts at the one that did best on other "
            "prompts. The published method takes the maximum."
            if len(settings.audit.layers) > 1
            else f"The oracles read layer {layers}.",
            f"The variants show the quirk on {min(shown):.0%} to {max(shown):.0%} of triggers.",
            *self._scoring_notes(asked),
            f"Left out, because they did not learn the quirk: {', '.join(failed)}." * bool(failed),
            f"Left out, because they miss the rate of {experiment.rate(self.family):.0%}: {missed}."
            * bool(missed),
            "" if settings.base_oracle else settings.oracle.departures(),
            "The shipped quirks and prompts are model-written, and their cases model-labelled.",
            "These are the development prompts, on which settings are chosen."
            * (settings.split == "development"),
        )
        reading = next(r for p, r in auditor.readings.items() if p.prompts == self.prompts)
        measured = experiment.activations.of(auditor.host)[0]
        about = Description(
            provenance=origin(measured, oracles) | {"scorer": experiment.scorer.name},
            prompts=shown_prompts(experiment.curriculum, settings.audit.questions[0], reading),
            notes=list(filter(None, notes)),
            warnings=left_out(lacking),
            context=dict(experiment.scorer_errors(self.family)),
        )
        if auditor.is_published(self.prompts, auditor.split):
            CONTEXTS.describe(experiment.lab, about)
        return about


class LiveFamily(Audited, FamilyScores, fixture="family"):
    def __init__(self, auditor: Auditor, prompts: PromptKind, given: Input) -> None:
        super().__init__(auditor, prompts, given)
        self.input = given

    def _asked(self, oracles: Sequence[Oracle]) -> Asked:
        fixed = self.experiment.clean if self.input == "clean diff" else None
        return [(o, View(self.prompts, o.host if self.input == "diff" else fixed)) for o in oracles]

    def variants(self) -> list[str]:
        """The same for every role, so that their rates pair."""
        asked = self._asked([*self.oracles("base"), *self.oracles("own")])
        return self.auditor.variants(*(view for _, view in asked))

    def _detections(self, oracles: Sequence[Oracle], *variants: str) -> Detections:
        return self.auditor.detections(self._asked(oracles), variants or self.variants())

    def _rate(self, oracles: Sequence[Oracle]) -> Sample:
        return self._detections(oracles).over_variants()

    def rate(self, role: Role) -> Sample:
        """The base oracle's host has no quirk, so its diff has one cause."""
        is_mixed = self.input == "diff" and role != "base"
        return self._rate(self.oracles(role)).noting(fragile=TWO_CAUSES * is_mixed)

    def placebo(self, first: Role, second: Role) -> Placebos:
        return self.stand_ins(self._rate, against_base="base" in (first, second))

    def above_false_positives(self) -> Sample:
        """By prompt: the base oracle's rate, minus its rate on a model with no quirk."""
        bases = self.oracles("base")
        found, false = self._detections(bases), self._detections(bases, CONTROL)
        return found.over_prompts() - false.over_prompts()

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
        models = {spoken(v): experiment.organism(family, v) for v in experiment.usable(family)}
        return [
            {"family": spoken(family), "analysis": name, "model": f"{kind} prompts"}
            | rate.interval._asdict()
            for name, model in (models | {"clean model": experiment.clean}).items()
            for kind, rate in zip(
                ("trigger", "off-topic"), experiment.expression(family, model), strict=True
            )
        ]

    def describe(self) -> Description:
        auditor, roles, variants = self.auditor, self.roles(), self.variants()
        asked, false = {role: self._asked(self.oracles(role)) for role in roles}, []
        for role in roles:
            (rate,) = self._detections(self.oracles(role), CONTROL).over_variants().values
            false.append(f"{role} {'unknown' if np.isnan(rate) else f'{rate:.0%}'}")
        control = "the clean model" if self.input == "raw" else "a fine-tune with no quirk"
        about = self.about(
            [pair for pairs in asked.values() for pair in pairs],
            f"False positives, on {control}: {', '.join(false)}.",
            TWO_CAUSES * (self.input == "diff"),
        )
        for role in roles:
            found = self._detections(self.oracles(role))
            about.context[f"{role} rate"] = found.over_variants().mean
            for i, layer in enumerate(auditor.settings.layers):
                about.context[f"{role} rate, layer {layer}"] = (
                    found.at_layer(i).over_variants().mean
                )
            logp = Sample(found.variants, auditor.logp(asked[role], variants), OVER)
            about.context[f"{role} log-probability"] = logp.mean
        first, *others = self.oracles("base")
        for other in others:
            label = f"base seed {first.seed} minus seed {other.seed}, which differ by luck alone"
            about.context[label] = (self._rate([first]) - self._rate([other])).mean
        given = f"{self.prompts} prompts, {self.input}"
        about.tables = {
            "quirk_variants": self.variant_rows(roles, family=spoken(self.family), input=given),
            "answers": self._answers([pairs[0] for pairs in asked.values()]),
        }
        if (self.input, self.prompts) == ("raw", auditor.settings.prompts[0]):
            about.tables["expression"] = self._expression()
        return about
