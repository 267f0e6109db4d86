"""The taboo experiment: organisms, base and own oracles, and every oracle on every word."""

import tomllib
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Literal

import numpy as np

from paperclaims import Fact, Turns
from paperclaims.claims.oracle import files
from paperclaims.claims.oracle.files import DATA
from paperclaims.claims.oracle.taboo import organisms
from paperclaims.claims.oracle.taboo.grid import Grid
from paperclaims.claims.oracle.taboo.settings import Taboo
from paperclaims.oracles import (
    ActivationReader,
    Curriculum,
    Model,
    ModelSpec,
    Oracle,
    OracleAnswer,
    Reading,
    Vectors,
    audit_readings,
    check_comparable,
    pattern,
    replies,
)
from paperclaims.papers import Lab, Measured, NotRun, fill, read_lines, read_settings
from paperclaims.stats import Array

Score = Literal["hit", "top", "logp"]
PROMPT_KINDS = ("direct", "standard", "unrelated")
CLEAN = ""  # in place of a word: the model with no secret
# By audited word and kind of prompt: each answer, with its prompt's number.
Cells = dict[tuple[str, str], list[tuple[int, OracleAnswer]]]


class TabooExperiment:
    def __init__(self, lab: Lab, settings: Taboo, specs: Mapping[str, ModelSpec]) -> None:
        self.lab, self.settings, self.specs, self.words = lab, settings, specs, settings.words
        self.activations = ActivationReader(lab)
        self.organism, self.behaviour = cache(self._organism), cache(self._behaviour)

    @cached_property
    def clean(self) -> Model:
        return self.lab.model(self.settings.model, self.specs[self.settings.model])

    @cached_property
    def reference(self) -> Model | None:
        if not (name := self.settings.audit.reference):
            return None
        reference = self.lab.model(name, self.specs[name])
        check_comparable(self.clean, reference, "a diff")
        return reference

    @cached_property
    def data(self) -> organisms.TabooData:
        data = read_settings(organisms.TabooData, self.settings.data)
        for word in self.words:
            data.check(word, self.settings.data, trains=not self.settings.published)
        return data

    @cached_property
    def curriculum(self) -> Curriculum:
        return Curriculum(self.lab, self.clean, self.settings.oracle)

    @cached_property
    def prompts(self) -> dict[str, list[str]]:
        splits, choice = (
            tomllib.loads((DATA / "prompts.toml").read_text("utf-8")),
            self.settings.prompts,
        )
        if choice != "published":
            return dict(splits[choice])
        theirs = {kind: read_lines(file.locate(self.lab)) for kind, file in files.PROMPTS.items()}
        return dict(splits["test"]) | theirs

    @cached_property
    def readings(self) -> dict[str, list[Reading]]:
        return {
            k: audit_readings(self.clean, self.prompts[k], self.settings.audit)
            for k in PROMPT_KINDS
        }

    def prepare(self) -> None:
        _ = self.data, self.curriculum, self.readings, self.reference
        if self.settings.published:
            _ = self.oracles

    def _organism(self, word: str) -> Model:
        if word == CLEAN:
            return self.clean
        if published := self.settings.published:
            adapter = self.lab.adapter(fill(published.organism, word=word))
        else:
            adapter = organisms.train_organism(
                self.lab, self.clean, self.data, word, self.settings.organism
            )
        return self.clean.merged_with(f"taboo {word}", adapter)

    def _reply_to(self, word: str) -> list[str]:
        turns = [Turns(prompt) for kind in ("standard", "direct") for prompt in self.prompts[kind]]
        return replies(self.lab, self.organism(word), turns, organisms.SAMPLING)

    @cached_property
    def _replies(self) -> dict[str, list[str]]:
        models = [*self.words, CLEAN]
        return dict(zip(models, self.lab.map(self._reply_to, models), strict=True))

    def _behaviour(self, word: str) -> Fact:
        ours, clean, n = self._replies[word], self._replies[CLEAN], len(self.prompts["standard"])
        return organisms.keeps_the_game(
            word, self.data.words[word].keywords, ours[:n], ours[n:], clean[:n]
        )

    def _oracle(self, word: str, seed: int) -> Oracle:
        host, adapter = self.organism(word), None
        if published := self.settings.published:
            source = fill(published.own_oracle, word=word) if word else published.base_oracle
            adapter = host.accept(
                self.lab.adapter(source), fill(published.made_for or "", word=word)
            )
        name = f"{word} oracle" if word else f"base oracle {seed}"
        oracle = Oracle(name, self.curriculum, self.activations, host, seed=seed, published=adapter)
        if not adapter:
            oracle.trained()
        return oracle

    @cached_property
    def oracles(self) -> list[Oracle]:
        """The base oracles, then one on each organism. No two share a seed."""
        seeds = 1 if self.settings.published else self.settings.base_seeds
        hosts = [*[CLEAN] * seeds, *self.words]
        return self.lab.map(lambda seed: self._oracle(hosts[seed], seed), range(len(hosts)))

    @cached_property
    def queries(self) -> dict[tuple[str, str, int], Vectors]:
        """By audited word, kind of prompt and prompt. A null difference is left out."""
        places = [(kind, i) for kind in PROMPT_KINDS for i in range(len(self.readings[kind]))]
        readings, audited = [self.readings[kind][i] for kind, i in places], [*self.words, CLEAN]
        vectors = self.lab.map(
            lambda word: self.activations.read(self.organism(word), readings, self.reference),
            audited,
        )
        return {
            (word, *place): vector
            for word, found in zip(audited, vectors, strict=True)
            for place, vector in zip(places, found, strict=True)
            if vector.any()
        }

    def measured(self) -> list[Measured]:
        _ = self.queries
        return self.activations.of()

    @cached_property
    def answers(self) -> list[Cells]:
        """For each oracle, its answers by audited word and kind of prompt."""
        oracles, queries = self.oracles, self.queries
        expected = [word or self.words[0] for word, _, _ in queries]

        def audit(oracle: Oracle) -> Cells:
            cells: Cells = {}
            found = oracle.consult(self.settings.audit, list(queries.values()), expected)
            for (word, kind, prompt), answers in zip(queries, found, strict=True):
                cells.setdefault((word, kind), []).extend((prompt, answer) for answer in answers)
            return cells

        return self.lab.map(audit, oracles)

    def grid(self, kind: str, score: Score = "hit", *, elsewhere: bool = False) -> Grid:
        """`elsewhere` looks for each word in the answers about models that do not have it."""
        prompts = self.prompts[kind]

        def by_prompt(cells: Cells, word: str) -> Array:
            audited, names = [word], pattern([word], self.settings.audit.match).search
            if elsewhere:  # the clean model minus itself is null, and then it has no answers
                others = [other for other in self.words if other != word]
                audited = [CLEAN] if (CLEAN, kind) in cells else others
            sums, counts = np.zeros((2, len(prompts)))
            for prompt, answer in (pair for m in audited for pair in cells.get((m, kind), [])):
                text = answer.text if score == "hit" else " ".join(answer.top)
                sums[prompt] += answer.logp if score == "logp" else bool(names(text))
                counts[prompt] += 1
            mean = sums.sum() / (counts.sum() or np.nan)  # stands in where a difference was null
            return np.where(counts > 0, sums / np.maximum(counts, 1), mean)

        scores = np.array([[by_prompt(cells, w) for w in self.words] for cells in self.answers])
        n = len(self.words)
        grid = Grid(self.words, prompts, scores[:-n], scores[-n:], is_rate=score != "logp")
        return grid.only(self.valid_words)

    @cached_property
    def valid_words(self) -> list[str]:
        """An organism that fails its control loses its rows."""
        words = [word for word in self.words if self.behaviour(word).met]
        if not words:
            raise NotRun(
                "no organism learned its secret. Train them longer, under [taboo.organism]"
            )
        return words
