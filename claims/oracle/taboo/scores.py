"""The fixture `taboo`: one interface to the study's released scores and to ours."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from paperclaims.claims.oracle.files import TABOO, TRANSCRIBED
from paperclaims.claims.oracle.gates import ReleasedOracles
from paperclaims.claims.oracle.roles import ROLES, Role
from paperclaims.claims.oracle.taboo.grid import Grid
from paperclaims.papers import BadInput, Description, Evidence, Lab, ReleasedEvidence, Whole
from paperclaims.stats import Placebo, Sample

UNEQUAL_RECIPES = (
    "The published oracles do not share a recipe: the base oracle trained on three layers with "
    "batch 16, and the one word oracle whose settings are known on four with batch 32. "
    "Comparisons with base include that difference."
)
QUESTIONS = (1, 2, 3)


class TabooScores(Evidence, fixture="taboo"):
    """How often each oracle names each secret word, on one kind of prompt."""

    @cached_property
    def grid(self) -> Grid:
        raise NotImplementedError

    def rate(self, role: Role) -> Sample:
        return self.grid.sample(role)

    def placebo(self, first: Role, second: Role) -> Placebo | None:
        """The difference between two roles, with both played by oracles of other words."""
        if len(self.grid.words) < len(self.grid.base) + 2:
            return None
        grids = self.grid.stand_ins()
        if "own" in (first, second):
            grids = (each for grid in grids for each in grid.misassigned())
        return (grid.sample(first) - grid.sample(second) for grid in grids)


class ReleasedTaboo(TabooScores, ReleasedEvidence):
    files, group = (TABOO,), "Gemma-2-9b-it"

    def __init__(self, lab: Lab, prompts: str) -> None:
        super().__init__(lab, f"Gemma-2-9b-it, {prompts} prompts")
        self.prompts, self._gates = prompts, ReleasedOracles(self.name, "taboo").with_detector()

    def gates(self) -> Sequence[Evidence]:
        return self._gates

    def prepare(self) -> None:
        _ = self.grid

    @cached_property
    def _rows(self) -> dict[tuple[str, str], dict[str, Any]]:
        counts = dict.fromkeys(["hits_q1", "hits_q2", "hits_q3", "n_per_question"], Whole)
        key = {"setting": Literal["direct", "standard"], "oracle": str, "target": str}
        rows = TABOO.rows(self.lab, tuple(key), **key, **counts)
        for row in rows:
            if not all(0 <= row[c] <= row["n_per_question"] > 0 for c in counts):
                raise BadInput(f"{TABOO.path}: impossible counts in the row {row}")
        return {(r["oracle"], r["target"]): r for r in rows if r["setting"] == self.prompts}

    def _grid_of(self, questions: Sequence[int]) -> Grid:
        def rate(oracle: str, word: str) -> float:
            if not (row := self._rows.get((oracle, word))):
                raise BadInput(f"{TABOO.path} has no {self.prompts} row for {oracle} on {word}")
            return float(np.mean([row[f"hits_q{q}"] for q in questions]) / row["n_per_question"])

        if not (words := sorted({word for _, word in self._rows})):
            raise BadInput(f"{TABOO.path} has no {self.prompts} rows")
        rates = np.array([[[rate(oracle, word)] for word in words] for oracle in ["base", *words]])
        return Grid(words, (), rates[:1], rates[1:])

    @cached_property
    def grid(self) -> Grid:
        return self._grid_of(QUESTIONS)

    def describe(self) -> Description:
        about = super().describe()
        about.context = {f"{role} rate": self.rate(role).mean for role in ROLES}
        about.notes, about.tables = [TRANSCRIBED, UNEQUAL_RECIPES], self.grid.tables(self.prompts)
        for question in QUESTIONS:
            grid = self._grid_of([question])
            lead = (grid.sample("base") - grid.sample("cross")).mean
            about.context[f"base minus cross, question {question}"] = lead
            if (value := lead.interval.value) < 0:
                about.notes.append(f"Question {question} reverses base minus cross ({value:+.3f}).")
        return about
