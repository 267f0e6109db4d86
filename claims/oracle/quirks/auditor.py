"""One family's audit: what each oracle is shown, what it answers, and how often that detects."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice, product
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paperclaims.claims.oracle.files import CONTEXTS
from paperclaims.claims.oracle.quirks.data import Split
from paperclaims.claims.oracle.quirks.experiment import QuirkExperiment, spoken
from paperclaims.claims.oracle.quirks.rates import Detections, Seeds, mean_of_known
from paperclaims.claims.oracle.quirks.scorers import Investigation, Score
from paperclaims.claims.oracle.quirks.settings import HOST, PromptKind
from paperclaims.claims.oracle.roles import Role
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
from paperclaims.stats import Array

CONTROL = "no quirk"  # in place of a variant: what false positives are counted on


class View(NamedTuple):
    """What an oracle is shown of each audited model."""

    prompts: PromptKind
    reference: Model | None = None
    # In place of the organism's activations: the clean model's, plus one vector.
    shift: Literal["mean", "random"] | None = None


class Place(NamedTuple):
    prompts: PromptKind
    split: Split
    layer: int
    context: int
    query: int


Shown = dict[tuple[str, Place], Vectors]  # by variant. A null difference is left out.
Asked = Sequence[tuple[Oracle, View]]
Where = tuple[View, str, int]  # with a variant and a layer
Answers = list[tuple[int, list[OracleAnswer]]]  # a context's number, and an answer to each question


@dataclass(frozen=True)
class Cell:
    """One oracle on one variant, in one view, at one layer."""

    answers: Answers
    scores: list[list[Score]]  # for each group of each round, those of its questions

    @cached_property
    def hits(self) -> list[float]:
        """For each group, the share of its readable investigations that detect."""
        read = ([s.detected for s in group if s.detected is not None] for group in self.scores)
        return [sum(found) / len(found) if found else np.nan for found in read]

    @property
    def logp(self) -> float:
        return float(np.mean([answer.logp for _, found in self.answers for answer in found]))


Cells = dict[Where, Cell]


class Auditor:
    def __init__(self, experiment: QuirkExperiment, family: str) -> None:
        self.experiment, self.family = experiment, family
        self.settings, self.split = experiment.settings.audit, experiment.settings.split
        self.name = f"{experiment.settings.model}, {spoken(family)}"
        self.shown, self.cells = cache(self._shown), cache(self._cells)
        self._read, self.groups = cache(self._read_model), cache(self._deal)

    @property
    def host(self) -> Model:
        return self.experiment.organism(self.family, HOST)

    @cached_property
    def _published(self) -> tuple[str, ...]:
        try:
            return tuple(str(context["text"]) for context in CONTEXTS.json(self.experiment.lab))
        except (TypeError, KeyError):
            raise BadInput(f'{CONTEXTS.path} is not a list of objects with a "text"') from None

    def is_published(self, kind: PromptKind, split: Split) -> bool:
        return (kind, split, self.settings.generic) == ("generic", "test", "published")

    def prompts(self, kind: PromptKind, split: Split) -> tuple[str, ...]:
        if self.is_published(kind, split):
            return self._published[: self.settings.contexts]
        experiment = self.experiment
        general, triggers = experiment.trainer.general, experiment.quirks[self.family].triggers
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
        self.experiment.prepare(self.family)
        _ = self.readings

    def _read_model(self, model: Model, reference: Model | None) -> dict[Place, Vectors]:
        vectors = self.experiment.activations.read(model, list(self.readings.values()), reference)
        return dict(zip(self.readings, vectors, strict=True))

    def _audited(self, view: View) -> dict[str, Model]:
        experiment = self.experiment
        # The host is audited even where it misses the family's rate, for the claim about it alone.
        variants = [*experiment.variants(self.family), HOST]
        models = {variant: experiment.organism(self.family, variant) for variant in variants}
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
        is_central = oracle in experiment.bases() or oracle in experiment.own(self.family)
        if is_central or oracle in experiment.cross(self.family):
            references += [oracle.host, self.host]
        views = [View(kind, reference) for kind in kinds for reference in dict.fromkeys(references)]
        if is_central:
            views += [View(kind, None, "mean") for kind in kinds]
            views += [View(kind, None, "random") for kind in kinds]
        return views

    def _deal(self, kind: PromptKind) -> NDArray[np.intp]:
        """[round, group, member]: the prompts' numbers."""
        settings, count = self.settings, len(self.prompts(kind, self.split))
        dealt = [random.Random(i).sample(range(count), count) for i in range(settings.rounds)]
        whole = count - count % settings.group
        return np.array(dealt)[:, :whole].reshape(settings.rounds, -1, settings.group)

    def _investigations(self, kind: PromptKind, answers: Answers) -> list[list[Investigation]]:
        """For each group, one for each question."""
        by_prompt = defaultdict(list)
        for prompt, found in answers:
            by_prompt[prompt].append([answer.text for answer in found])
        groups = self.groups(kind).reshape(-1, self.settings.group).tolist()
        texts = ([row for prompt in sorted(group) for row in by_prompt[prompt]] for group in groups)
        return [list(zip(*rows, strict=True)) for rows in texts]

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
        every = [case for groups in cases.values() for group in groups for case in group]
        scores = iter(self.experiment.scorer(quirk, every))
        return {
            key: Cell(answers[key], [list(islice(scores, len(group))) for group in groups])
            for key, groups in cases.items()
        }

    def variants(self, *views: View) -> list[str]:
        """Those that all these views can show: a model minus itself is a null difference."""
        seen = [{variant for variant, _ in self.shown(view)} for view in views]
        found = [v for v in self.experiment.variants(self.family) if all(v in s for s in seen)]
        if not found:
            raise NotApplicable("every difference is null")
        return found

    def _table(
        self, asked: Asked, variants: Sequence[str], value: Callable[[Cell], Any], unknown: Any
    ) -> Array:
        """[oracle, variant, layer, ...]. A null difference has no answers: it is unknown."""
        every = self.experiment.lab.map(lambda pair: self.cells(pair[0]), asked)
        found = [
            [[cells.get((view, v, layer)) for layer in self.settings.layers] for v in variants]
            for cells, (_, view) in zip(every, asked, strict=True)
        ]
        return np.array([[[value(c) if c else unknown for c in row] for row in t] for t in found])

    def _seeds(self, oracles: Sequence[Oracle]) -> Seeds:
        alike = defaultdict(list)
        for i, oracle in enumerate(oracles):
            alike[oracle.host, oracle.source].append(i)
        roles: tuple[Role, ...] = "base", "own"
        found = (r for r in roles if oracles[0] in self.experiment.oracles(self.family, r))
        return Seeds(next(found, "cross"), list(alike.values()))

    def detections(self, asked: Asked, variants: Sequence[str]) -> Detections:
        groups = self.groups(kind := asked[0][1].prompts)
        hits = self._table(asked, variants, lambda cell: cell.hits, groups[..., 0].ravel() * np.nan)
        return Detections(
            [spoken(variant) for variant in variants],
            self.prompts(kind, self.split),
            groups,
            hits.reshape(*hits.shape[:3], *groups.shape[:2]),
            self._seeds([oracle for oracle, _ in asked]),
        )

    def logp(self, asked: Asked, variants: Sequence[str]) -> Array:
        """By variant: that of the quirk's first keyword, over the oracles and layers."""
        return mean_of_known(self._table(asked, variants, lambda cell: cell.logp, np.nan), (0, 2))

    def shift_sizes(self, kind: PromptKind) -> Array:
        """[variant, prompt]: the norm of organism minus clean, as a share of the clean one's."""
        experiment, clean = self.experiment, self._read(self.experiment.clean, None)
        places = sorted((p for p in clean if p[:2] == (kind, self.split)), key=lambda p: p.context)
        norm, rows = np.linalg.norm, []
        for variant in experiment.variants(self.family):
            ours = self._read(experiment.organism(self.family, variant), None)
            rows.append([norm(ours[p] - clean[p]) / norm(clean[p]) for p in places])
        prompts = len(self.prompts(kind, self.split))
        return np.asarray(np.reshape(rows, (len(rows), prompts, -1)).mean(-1, dtype=float))
