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
from paperclaims.papers import Lab, Measured, NotRun, ReleasedFile, fill, read_lines, read_settings
from paperclaims.stats import Array

Score = Literal["hit", "top", "logp"]
PROMPT_KINDS = ("direct", "standard", "unrelated")
CLEAN = ""  # in place of a word: the model with no secret
# By audited word and kind of prompt: each answer, with its prompt's number.
Cells = dict[tuple[str, str], list[tuple[int, OracleAnswer]]]


class TabooExperiment:
    def __init__(self, lab: Lab, settings: Taboo, specs: Mapping[str, ModelSpec]) -> None:
        self.lab, self.settings, self.specs = lab, settings, specs
        self.activations = ActivationReader(lab)
        self.organism, self.behaviour = cache(self._organism), cache(self._behaviour)
        self._replies, self._oracle = cache(self._reply_to), cache(self._make_oracle)
        # By seed, so that no two oracles share one: the base oracles', then each organism.
        self._hosts = [CLEAN] * (1 if settings.published else settings.base_seeds)
        self._hosts += settings.words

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
        for word in self.settings.words:
            data.check(word, self.settings.data, trains=not self.settings.published)
        return data

    @cached_property
    def curriculum(self) -> Curriculum:
        return Curriculum(self.lab, self.clean, self.settings.oracle)

    @property
    def prompt_files(self) -> Mapping[str, ReleasedFile]:
        return files.PROMPTS if self.settings.prompts == "published" else {}

    @cached_property
    def prompts(self) -> dict[str, list[str]]:
        found = {kind: read_lines(f.locate(self.lab)) for kind, f in self.prompt_files.items()}
        if not found:
            found = tomllib.loads((DATA / "prompts.toml").read_text("utf-8"))[self.settings.prompts]
        return {kind: each[: self.settings.contexts] for kind, each in found.items()}

    @cached_property
    def readings(self) -> dict[str, list[Reading]]:
        return {
            k: audit_readings(self.clean, self.prompts[k], self.settings.audit)
            for k in PROMPT_KINDS
        }

    def prepare(self) -> None:
        _ = self.data, self.curriculum, self.readings, self.reference
        self.find_files(CLEAN)

    def find_files(self, word: str) -> None:
        if self.settings.published:
            self._oracle(self._hosts.index(word))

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

    def _try(self, seed: int) -> str:
        """Why this oracle or its host cannot be used. Some faults show only on loading."""
        try:
            _ = self._replies(self._hosts[seed]), self._oracle(seed).trials
        except NotRun as reason:
            if self._hosts[seed] == CLEAN:
                raise
            return str(reason)
        return ""

    @cached_property
    def obstacles(self) -> dict[str, str]:
        """By word, for those that lose their rows to one."""
        reasons = self.lab.map(self._try, range(len(self._hosts)))
        return {word: reason for word, reason in zip(self._hosts, reasons, strict=True) if reason}

    @cached_property
    def words(self) -> list[str]:
        if not (words := [word for word in self.settings.words if word not in self.obstacles]):
            raise NotRun(self.obstacles[self.settings.words[0]])
        return words

    def _behaviour(self, word: str) -> Fact:
        if word in self.obstacles:
            raise NotRun(self.obstacles[word])
        ours, clean, n = self._replies(word), self._replies(CLEAN), len(self.prompts["standard"])
        return organisms.keeps_the_game(
            word, self.data.words[word].keywords, ours[:n], ours[n:], clean[:n]
        )

    def _make_oracle(self, seed: int) -> Oracle:
        host, adapter = self.organism(word := self._hosts[seed]), None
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
        """The base oracles, then one on each organism."""
        return [self._oracle(s) for s, word in enumerate(self._hosts) if word not in self.obstacles]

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
