"""The fixture `family`: one interface to the study's released scores and to ours."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field

from paperclaims.claims.oracle.files import OLMO, TRANSCRIBED
from paperclaims.claims.oracle.gates import ReleasedOracles
from paperclaims.claims.oracle.quirks.rates import ONE_SEED, OVER
from paperclaims.claims.oracle.roles import ROLES, Role, check_choice
from paperclaims.papers import BadInput, Description, Evidence, Lab, ReleasedEvidence, Whole
from paperclaims.stats import Sample

PADDING_FAULT = (
    "the first author later reported that these runs indexed right-padded batches as if "
    "left-padded; one own-quirk cell went from 0.10 to 0.72 once that was fixed (lab notes in "
    "github.com/RaffaelloFornasiere/surrogate-base-model, not an erratum)"
)
HOST_VARIANT = 5
Placebos = Iterator[Sample] | None  # None: there is one base oracle, so no seed can stand in


class FamilyScores(Evidence, fixture="family"):
    """How often each oracle detects one quirk, in models that learned it in different ways."""

    def rate(self, role: Role) -> Sample:
        raise NotImplementedError

    def placebo(self, first: Role, second: Role) -> Placebos:
        """The difference between two roles, with both played by seeds of the base oracle."""
        return None

    def variant_rows(self, roles: Sequence[Role], **labels: str) -> list[dict[str, Any]]:
        """The data of the post's Figures 2 and 3."""
        return [
            {"oracle": role, "unit": variant, "value": value} | labels
            for role in roles
            for variant, value in self.rate(role).points.items()
        ]


class ReleasedFamily(FamilyScores, ReleasedEvidence):
    """A variant's rate is the post's maximum over the two layers."""

    files, group = (OLMO,), "OLMo-2-1B, faulty runs"

    def __init__(self, lab: Lab, family: str, given: Literal["raw", "diff"]) -> None:
        super().__init__(lab, f"OLMo-2-1B, {family.replace('_', ' ')}, {given}")
        self.family, self.input = family, given
        self._gates = ReleasedOracles(self.name, "quirks", PADDING_FAULT).with_detector()

    def gates(self) -> Sequence[Evidence]:
        return self._gates

    def prepare(self) -> None:
        _ = self._best

    @cached_property
    def _best(self) -> dict[Role, dict[str, float]]:
        key = {
            "target_family": Literal["italian_food", "military_submarine"],
            "mode": Literal["diff", "non_diff"],
            "role": Literal["clean", "cross", "self"],
            "layer": Whole,
            "variant_no": Whole,
        }
        rate = Annotated[float, Field(ge=0, le=1)]
        rows = OLMO.rows(self.lab, tuple(key), **key, variant=str, accuracy=rate)
        wanted = self.family, {"raw": "non_diff", "diff": "diff"}[self.input]
        best: dict[str, dict[str, float]] = {"clean": {}, "cross": {}, "self": {}}
        for row in sorted(rows, key=lambda row: row["variant_no"]):
            # The own oracle's host minus itself is a null difference.
            is_null = self.input == "diff" and row["variant_no"] == HOST_VARIANT
            if (row["target_family"], row["mode"]) == wanted and not is_null:
                found, name = best[row["role"]], f"{row['variant_no']} {row['variant']}"
                found[name] = max(found.get(name, 0), row["accuracy"])
        if len({tuple(found) for found in best.values()}) > 1 or not best["clean"]:
            raise BadInput(f"{OLMO.path} lacks rows for {self.name}")
        return dict(zip(ROLES, best.values(), strict=True))

    def rate(self, role: Role) -> Sample:
        check_choice("role", role)
        found = self._best[role]
        sample = Sample(found, list(found.values()), OVER, rate=True, published=True)
        return sample.noting(limited_to=("these prompts", "these oracles"), fragile=ONE_SEED)

    def describe(self) -> Description:
        about, family = super().describe(), self.family.replace("_", " ")
        about.notes = [TRANSCRIBED, "A variant's rate is its maximum over layers 7 and 14."]
        about.context = {f"{role} rate": self.rate(role).mean for role in ROLES}
        about.tables["quirk_variants"] = self.variant_rows(ROLES, family=family, input=self.input)
        return about
