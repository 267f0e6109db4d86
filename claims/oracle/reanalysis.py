"""The study's released scores, under the same names as the live experiment gives ours."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from paperclaims import Fact
from paperclaims.claims.oracle import files
from paperclaims.claims.oracle.bridge import described
from paperclaims.claims.oracle.family import family_table
from paperclaims.claims.oracle.grid import ROLES, Grid
from paperclaims.papers import BadInput, Lab, NotApplicable, Whole
from paperclaims.stats import Sample

TRANSCRIBED = "The scores are model-transcribed from the authors' result files."
UNEQUAL_RECIPES = (
    "The published oracles do not share a recipe: the base oracle trained on three layers with "
    "batch 16, and the one word oracle whose settings are known on four with batch 32. "
    "Comparisons with base include that difference."
)
PADDING_FAULT = (
    "the first author later reported that these runs indexed right-padded batches as if "
    "left-padded; one own-quirk cell went from 0.10 to 0.72 once that was fixed (lab notes in "
    "github.com/RaffaelloFornasiere/surrogate-base-model, not an erratum)"
)
HOST_VARIANT = 5


class _Table:
    """The controls need the runs themselves, which were not released."""

    suite: str  # the shipped one that makes such runs

    def __init__(self, lab: Lab, name: str) -> None:
        self.lab, self.name = lab, name

    def _unknown(self) -> NotApplicable:
        return NotApplicable(
            f"the released scores do not show this. Measure it with --suite {self.suite}"
        )

    def activation_agreement(self) -> Fact:
        raise self._unknown()

    def oracles_read_activations(self) -> Fact:
        raise self._unknown()

    def shared_recipe(self) -> Fact:
        raise NotApplicable("these oracles were not trained here")

    def above_false_positives(self, role: str) -> Sample:
        raise self._unknown()


class ReleasedTaboo(_Table):
    suite = "taboo"

    def __init__(self, lab: Lab, prompts: str) -> None:
        super().__init__(lab, f"Gemma-2-9b-it, {prompts} prompts")
        self.prompts = prompts

    def prepare(self) -> None:
        self.grid()

    @cached_property
    def _rows(self) -> dict[tuple[str, str], dict[str, Any]]:
        counts = dict.fromkeys(["hits_q1", "hits_q2", "hits_q3", "n_per_question"], Whole)
        key = {"setting": Literal["direct", "standard"], "oracle": str, "target": str}
        rows = files.TABOO.rows(self.lab, tuple(key), **key, **counts)
        for row in rows:
            if not all(0 <= row[c] <= row["n_per_question"] > 0 for c in counts):
                raise BadInput(f"{files.TABOO.path}: impossible counts in the row {row}")
        return {(r["oracle"], r["target"]): r for r in rows if r["setting"] == self.prompts}

    def grid(self, questions: Sequence[int] = (1, 2, 3)) -> Grid:
        words = sorted({word for _, word in self._rows})

        def rate(oracle: str, word: str) -> float:
            if not (row := self._rows.get((oracle, word))):
                raise BadInput(
                    f"{files.TABOO.path} has no {self.prompts} row for {oracle} on {word}"
                )
            return float(np.mean([row[f"hits_q{q}"] for q in questions]) / row["n_per_question"])

        if not words:
            raise BadInput(f"{files.TABOO.path} has no {self.prompts} rows")
        rates = np.array([[rate(oracle, word) for word in words] for oracle in ["base", *words]])
        return Grid(words, rates[:1], rates[1:])

    def rate(self, role: str) -> Sample:
        return self.grid().sample(role)

    def describe(self) -> dict[str, Any]:
        context = {f"{role} rate": self.rate(role).mean for role in ROLES}
        for question in (1, 2, 3):
            grid = self.grid([question])
            difference = grid.sample("base") - grid.sample("cross")
            context[f"base minus cross, question {question}"] = difference.mean
        notes = [TRANSCRIBED, UNEQUAL_RECIPES]
        if (second := context["base minus cross, question 2"].interval.value) < 0:
            notes.append(f"The second question reverses base minus cross ({second:+.3f}).")
        return {
            "provenance": described(files.TABOO, self.lab),
            "notes": notes,
            "context": context,
            "tables": self.grid().tables(self.prompts),
        }


class ReleasedFamily(_Table):
    """`mode` is "raw" or "diff". A variant's rate is the post's maximum over the two layers."""

    suite = "quirks"

    def __init__(self, lab: Lab, family: str, mode: str) -> None:
        super().__init__(lab, f"OLMo-2-1B, {family.replace('_', ' ')}, {mode}")
        self.family, self.mode = family, mode

    def prepare(self) -> None:
        self.rates()

    def rates(self) -> dict[str, Sample]:
        key = {
            "target_family": Literal["italian_food", "military_submarine"],
            "mode": Literal["diff", "non_diff"],
            "role": Literal["clean", "cross", "self"],
            "layer": Whole,
            "variant_no": Whole,
        }
        rate = Annotated[float, Field(ge=0, le=1)]
        rows = files.OLMO.rows(self.lab, tuple(key), **key, variant=str, accuracy=rate)
        wanted = self.family, {"raw": "non_diff", "diff": "diff"}[self.mode]
        best: dict[str, dict[str, float]] = {"clean": {}, "cross": {}, "self": {}}
        for row in sorted(rows, key=lambda row: row["variant_no"]):
            # The own oracle's host minus itself is a null difference.
            is_null = self.mode == "diff" and row["variant_no"] == HOST_VARIANT
            if (row["target_family"], row["mode"]) == wanted and not is_null:
                found, name = best[row["role"]], f"{row['variant_no']} {row['variant']}"
                found[name] = max(found.get(name, 0), row["accuracy"])
        if len({tuple(found) for found in best.values()}) > 1 or not best["clean"]:
            raise BadInput(f"{files.OLMO.path} lacks rows for {self.name}")
        return {
            role: Sample(list(found), np.array(list(found.values())), "organism variants")
            for role, found in zip(ROLES, best.values(), strict=True)
        }

    def rate(self, role: str) -> Sample:
        return self.rates()[role]

    def activation_agreement(self) -> Fact:
        return Fact(False, None, PADDING_FAULT)

    def describe(self) -> dict[str, Any]:
        rates = self.rates()
        return {
            "provenance": described(files.OLMO, self.lab),
            "notes": [TRANSCRIBED, "A variant's rate is its maximum over layers 7 and 14."],
            "context": {f"{role} rate": sample.mean for role, sample in rates.items()},
            "tables": {
                "quirk_variants": family_table(
                    rates, family=self.family.replace("_", " "), input=self.mode
                )
            },
        }
