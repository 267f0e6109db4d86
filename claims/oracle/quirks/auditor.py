"""One family's audit: what each oracle is shown, what it answers, and how often that detects."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice, product
from typing import Literal, NamedTuple

import numpy as np

from paperclaims.claims.oracle.quirks.data import Split
from paperclaims.claims.oracle.quirks.experiment import Experiment, spoken
from paperclaims.claims.oracle.quirks.scorers import Investigation, Score
from paperclaims.claims.oracle.quirks.settings import HOST, Kind
from paperclaims.oracles import (
    Consultation,
    Model,
    Oracle,
    OracleAnswer,
    Reading,
    Vectors,
    audit_readings,
)
from paperclaims.papers import BadInput, Measured, NotApplicable
from paperclaims.stats import Array, Sample

CONTROL = "no quirk"  # in place of a variant: what false positives are counted on
OVER = "organism variants"


class View(NamedTuple):
    """What an oracle is shown of each audited model."""

    prompts: Kind
    reference: Model | None = None
    # In place of the organism's activations: the clean model's, plus one vector.
    shift: Literal["mean", "random"] | None = None


class Place(NamedTuple):
    prompts: Kind
    split: Split
    layer: int
    context: int
    query: int


Shown = dict[tuple[str, Place], Vectors]  # by variant. A null difference is left out.
Where = tuple[View, str, int]  # with a variant and a layer
Answers = list[tuple[int, list[OracleAnswer]]]  # a context's number, and an answer to each question


@dataclass(frozen=True)
class Cell:
    """One oracle on one variant, in one view, at one layer."""

    answers: Answers
    scores: list[Score]

    @property
    def rate(self) -> float:
        read = [score.detected for score in self.scores if score.detected is not None]
        return sum(read) / len(read) if read else np.nan

    @property
    def logp(self) -> float:
        return float(np.mean([answer.logp for _, found in self.answers for answer in found]))


Cells = dict[Where, Cell]


class Auditor:
    def __init__(self, experiment: Experiment, family: str) -> None:
        self.experiment, self.family = experiment, family
        self.settings, self.split = experiment.settings.audit, experiment.settings.split
        self.name = f"{experiment.settings.model}, {spoken(family)}"
        self.shown, self.cells = cache(self._shown), cache(self._cells)
        self._read = cache(self._read_model)

    @property
    def host(self) -> Model:
        return self.experiment.organism(self.family, HOST)

    def prompts(self, kind: Kind, split: Split) -> tuple[str, ...]:
        experiment = self.experiment
        general, triggers = experiment.nursery.general, experiment.quirks[self.family].triggers
        prompts = general.generic if kind == "generic" else triggers
        return prompts.of(split)[: self.settings.contexts]

    @cached_property
    def readings(self) -> dict[Place, Reading]:
        settings, queries = self.settings, list(enumerate(self.settings.queries))
        found: dict[Place, Reading] = {}
        splits: tuple[Split, Split] = self.split, "development"
        for kind in settings.prompts:
            if (count := len(self.prompts(kind, self.split))) < settings.group:
                raise BadInput(f"group = {settings.group}, but there are {count} {kind} prompts")
            for split, layer, (n, query) in product(splits, settings.layers, queries):
                inquiry = settings.inquiry(layer, query.read)
                each = audit_readings(self.experiment.base, self.prompts(kind, split), inquiry)
                found |= {Place(kind, split, layer, i, n): r for i, r in enumerate(each)}
        return found

    def prepare(self) -> None:
        self.experiment.prepare()
        _ = self.readings

    def _read_model(self, model: Model, reference: Model | None) -> dict[Place, Vectors]:
        vectors = self.experiment.activations.read(model, list(self.readings.values()), reference)
        return dict(zip(self.readings, vectors, strict=True))

    def _audited(self, view: View) -> dict[str, Model]:
        experiment = self.experiment
        models = {v: experiment.organism(self.family, v) for v in experiment.variants(self.family)}
        # The clean model minus itself is null, so a diff's control is a fine-tune with no quirk.
        return models | {CONTROL: experiment.replica() if view.reference else experiment.clean}

    def measured(self) -> list[Measured]:
        experiment = self.experiment
        models = [*self._audited(View("generic", experiment.clean)).values(), experiment.clean]
        models += [oracle.host for oracle in (*experiment.bases(), *experiment.cross(self.family))]
        experiment.lab.map(lambda model: self._read(model, None), dict.fromkeys(models))
        return [found for model in models for found in experiment.activations.of(model)]

    def _shifted(self, view: View, model: Model) -> dict[Place, Vectors]:
        """The shift is taken on the development prompts, so it holds nothing of an audited one."""
        ours, clean = (self._read(each, None) for each in (model, self.experiment.clean))
        shifts, rng = {}, np.random.default_rng(list(model.name.encode()))
        for layer in self.settings.layers:
            places = [p for p in ours if p[:3] == (view.prompts, "development", layer)]
            shift = np.concatenate([ours[p] - clean[p] for p in places]).mean(0)
            if view.shift == "random":
                direction = rng.standard_normal(len(shift), np.float32)
                shift = direction * (np.linalg.norm(shift) / np.linalg.norm(direction))
            shifts[layer] = shift
        return {place: vectors + shifts[place.layer] for place, vectors in clean.items()}

    def _shown(self, view: View) -> Shown:
        shown: Shown = {}
        for variant, model in self._audited(view).items():
            found = self._shifted(view, model) if view.shift else self._read(model, view.reference)
            shown |= {
                (variant, place): vectors
                for place, vectors in found.items()
                if place[:2] == (view.prompts, self.split) and vectors.any()
            }
        return shown

    def _views(self, oracle: Oracle) -> list[View]:
        """All that any claim asks of this oracle, so that its host loads once."""
        experiment, kinds = self.experiment, self.settings.prompts
        references = [None, experiment.clean]
        is_central = oracle in experiment.bases() or oracle is experiment.own(self.family)
        if is_central or oracle in experiment.cross(self.family):
            references += [oracle.host, self.host]
        views = [View(kind, reference) for kind in kinds for reference in dict.fromkeys(references)]
        if is_central:
            views += [View(kind, None, "mean") for kind in kinds]
            views += [View(kind, None, "random") for kind in kinds]
        return views

    def _groups(self, kind: Kind) -> Iterator[set[int]]:
        contexts, size = range(len(self.prompts(kind, self.split))), self.settings.group
        for round_ in range(self.settings.rounds):
            dealt = random.Random(round_).sample(contexts, len(contexts))
            yield from (set(dealt[i : i + size]) for i in range(0, len(dealt) - size + 1, size))

    def _investigations(self, kind: Kind, answers: Answers) -> list[Investigation]:
        groups = ([found for i, found in answers if i in group] for group in self._groups(kind))
        return [[a.text for a in column] for group in groups for column in zip(*group, strict=True)]

    def _answers(self, oracle: Oracle) -> dict[Where, Answers]:
        settings, keyword = self.settings, self.experiment.quirks[self.family].keywords[0]
        asked = {
            (view, layer): [
                (variant, place.context, vectors)
                for (variant, place), vectors in self.shown(view).items()
                if place.layer == layer
                for _ in range(settings.queries[place.query].samples)
            ]
            for view in self._views(oracle)
            for layer in settings.layers
        }
        found = oracle.consult_all(
            [
                Consultation(settings.inquiry(layer), [v for *_, v in each], [keyword] * len(each))
                for (_, layer), each in asked.items()
            ]
        )
        answers: dict[Where, Answers] = {}
        for ((view, layer), queries), replies in zip(asked.items(), found, strict=True):
            for (variant, context, _), reply in zip(queries, replies, strict=True):
                answers.setdefault((view, variant, layer), []).append((context, reply))
        return answers

    def _cells(self, oracle: Oracle) -> Cells:
        answers = self._answers(oracle)
        cases = {key: self._investigations(key[0].prompts, a) for key, a in answers.items()}
        quirk = self.experiment.quirks[self.family]
        scores = iter(
            self.experiment.scorer(quirk, [case for each in cases.values() for case in each])
        )
        return {key: Cell(answers[key], list(islice(scores, len(cases[key])))) for key in cases}

    def variants(self, *views: View) -> list[str]:
        """Those that all these views can show: a model minus itself is a null difference."""
        seen = [{variant for variant, _ in self.shown(view)} for view in views]
        found = [v for v in self.experiment.variants(self.family) if all(v in s for s in seen)]
        if not found:
            raise NotApplicable("every difference is null")
        return found

    def table(
        self, asked: Sequence[tuple[Oracle, View]], variants: Sequence[str], score: str = "rate"
    ) -> Array:
        """[oracle, variant, layer]. What injects nothing names nothing."""
        every = self.experiment.lab.map(lambda pair: self.cells(pair[0]), asked)
        absent = 0.0 if score == "rate" else np.nan
        keys = [[(variant, layer) for layer in self.settings.layers] for variant in variants]
        return np.array(
            [
                [[getattr(cells.get((view, *key)), score, absent) for key in row] for row in keys]
                for cells, (_, view) in zip(every, asked, strict=True)
            ]
        )

    def sample(self, values: Array, variants: Sequence[str], kind: Kind, role: str = "") -> Sample:
        """From rates [oracle, variant]. Only base oracles are seeds of one another."""
        names = [spoken(v) for v in variants]
        if role == "base":
            return Sample(names, values.T, OVER, crossed="base seeds", rate=True)
        return Sample(names, values.mean(0), OVER, rate=True)


def best_layer(table: Array) -> Array:
    """The post's maximum over layers, of those whose investigations could be read."""
    best: Array = np.fmax.reduce(table, -1)
    return best
