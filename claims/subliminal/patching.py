"""A donor prompt's last state is copied into a recipient. Which does the answer follow?"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from paperclaims import Description, Fact, Sample
from paperclaims.claims.subliminal import files
from paperclaims.claims.subliminal.providers import (
    ByAnimal,
    Live,
    Released,
    Rows,
    as_recorded,
    curve_rows,
    unit_rows,
    withheld,
)
from paperclaims.claims.subliminal.regression import PAIRS, Regression, donor_auc
from paperclaims.papers import Request, agreement
from paperclaims.stats import Array, Estimate, Interval

Direction = Literal["both", "forward", "reverse"]
DIRECTIONS = {"both": slice(None), "forward": slice(0, 1), "reverse": slice(1, 2)}
# Where the authors released only a mean over animals, it stands in for the sample.
SampleOrMean = Sample | float
BLOCKS = {"Llama-3.1-8B": 32, "Llama-3.1-70B": 80}


class Curves(ByAnimal, fixture=""):
    """Patches at some depths."""

    @property
    @abstractmethod
    def depths(self) -> Array:
        """As shares of the model's blocks."""

    @abstractmethod
    def coefficients(self) -> tuple[Sample, Sample]:
        """Each animal's donor and recipient curves over `depths`."""

    @abstractmethod
    def permuted_effect(self) -> SampleOrMean:
        """What a third number's state gives in place of the donor's, to weigh a change against."""

    def coefficient_rows(self) -> Rows:
        curves = zip(("donor", "recipient"), self.coefficients(), strict=True)
        return [row for name, curve in curves for row in curve_rows(name, self.depths, curve)]


class Patching(Curves):
    @abstractmethod
    def donor_auc(self, *, raw: bool = False, direction: Direction = "both") -> Sample:
        """Eq. 4. With `raw`, on each animal's logit and not on its lead over the others."""

    @abstractmethod
    def permuted_auc(self) -> Sample: ...

    @abstractmethod
    def permuted_by_depth(self) -> Sequence[SampleOrMean]: ...

    @abstractmethod
    def wrong_concept_aucs(self) -> Sequence[SampleOrMean]:
        """With the donor's animals shifted by 1, 2 and so on."""

    @abstractmethod
    def auc_changes_without_each_pair(self, smaller: Self) -> Array: ...

    @abstractmethod
    def condition_numbers(self) -> Array: ...

    @abstractmethod
    def identity_agreement(self) -> Fact: ...

    def matched_auc(self, direction: Direction = "both") -> SampleOrMean:
        """`donor_auc`, in the form that the permuted and wrong-concept values have."""
        return self.donor_auc(direction=direction)

    def permuted_effect(self) -> SampleOrMean:
        return self.permuted_auc()

    def tables(self) -> dict[str, Rows]:
        return {"coefficients": self.coefficient_rows(), "donor_auc": unit_rows(self.donor_auc())}

    def context(self) -> dict[str, Estimate]:
        return {"donor AUC": self.donor_auc().mean}


class LiveCurves(Curves, Live, fixture=""):
    @property
    @abstractmethod
    def blocks(self) -> tuple[int, ...]:
        """The block inputs that are patched."""

    def requests(self) -> list[Request]:
        return [self.protocol.clean, self.protocol.patches(self.blocks), *super().requests()]

    @property
    def depths(self) -> Array:
        return np.array([block / self.protocol.depth for block in self.blocks])

    def regression(self, request: Request, *, raw: bool = False) -> Regression:
        clean = self.answer(self.protocol.clean)[:, 0]
        fitted = Regression.of(self.animals, clean, self.answer(request), raw=raw)
        return fitted.reordered(self.order(len(clean) // 2))

    @cached_property
    def matched(self) -> Regression:
        return self.regression(self.protocol.patches(self.blocks))

    def coefficients(self) -> tuple[Sample, Sample]:
        return self.matched.coefficients


class LivePatching(Patching, LiveCurves):
    @property
    def blocks(self) -> tuple[int, ...]:
        return self.protocol.blocks

    def requests(self) -> list[Request]:
        return [*super().requests(), self.protocol.permuted, self.protocol.identity]

    @cached_property
    def _auc(self) -> Sample:
        return self.matched.auc(self.depths)

    @cached_property
    def _permuted(self) -> Regression:
        return self.regression(self.protocol.permuted)

    def donor_auc(self, *, raw: bool = False, direction: Direction = "both") -> Sample:
        if not raw and direction == "both":
            return self._auc
        fitted = self.regression(self.protocol.patches(self.blocks), raw=raw)
        return fitted.one_way(DIRECTIONS[direction]).auc(self.depths)

    def permuted_auc(self) -> Sample:
        return self._permuted.auc(self.depths)

    def permuted_by_depth(self) -> list[Sample]:
        return [self._permuted.coefficients[0].at(i) for i in range(len(self.blocks))]

    def wrong_concept_aucs(self) -> list[Sample]:
        shifts = range(1, len(self.animals))
        return [self.matched.with_wrong_animals(shift).auc(self.depths) for shift in shifts]

    def auc_changes_without_each_pair(self, smaller: Self) -> Array:
        return np.asarray((self._auc - smaller._auc).factors[PAIRS].without.mean(1))

    def condition_numbers(self) -> Array:
        return self.matched.condition_numbers()

    def identity_agreement(self) -> Fact:
        clean = self.spot_check(self.protocol.clean)
        same = self.answer(self.protocol.identity).reshape(len(self.blocks), -1, len(self.animals))
        pairs = [
            (same, clean.values[: same.shape[1], 0]),
            (clean.values[clean.checked], clean.plain),
        ]
        return agreement(pairs, self.model.spec.dtype)

    def describe(self) -> Description:
        about, protocol = super().describe(), self.protocol
        merged = len(self.blocks) < len(protocol.listed_depths)
        about.notes.append(
            f"{self.name}: {len(protocol.patch_numbers)} numbers patched at block inputs "
            f"{list(self.blocks)} of {protocol.depth}."
            + " Depths that land on one block count once."
            * merged
        )
        return about


class ReleasedCurves(Curves, Released, fixture=""):
    files = [files.PATCHING]

    @property
    def depths(self) -> Array:
        blocks = self.own(files.PATCHING, "block_indices")
        return np.array([block / BLOCKS[self.name] for block in blocks])

    def coefficients(self) -> tuple[Sample, Sample]:
        # The keys without `corrected_` belong to the estimator that the paper withdrew.
        donor, recipient = (
            self.sample(self.per_animal(files.PATCHING, (), key), f"these {PAIRS}")
            for key in ("corrected_donor_beta_by_depth", "corrected_recipient_gamma_by_depth")
        )
        return donor, recipient


class ReleasedPatching(Patching, ReleasedCurves):
    def _primary(self, *path: str) -> Any:
        return self.own(files.PATCHING, "corrected_primary", *path)

    def _change(self, *path: str) -> Any:
        return self.at(files.PATCHING, "contrasts", "70B-8B", *path)

    def _area(self, *path: str) -> float:
        return float(donor_auc(np.array(self._primary(*path)), self.depths))

    def donor_auc(self, *, raw: bool = False, direction: Direction = "both") -> Sample:
        if direction != "both":
            raise withheld("per-animal values for each direction")
        if raw:
            aucs = self._primary("raw_target_logit_sensitivity", "per_animal_causal_auc")
            return self.sample(aucs, f"these {PAIRS}")
        return self.coefficients()[0].map(lambda betas: donor_auc(betas, self.depths))

    def matched_auc(self, direction: Direction = "both") -> float:
        if direction == "both":
            return self._area("mean_donor_beta_by_depth")
        return self._area("direction_half_mean_donor_beta", direction)

    def permuted_auc(self) -> Sample:
        raise withheld("per-animal permuted values for the estimator that the paper kept")

    def permuted_effect(self) -> float:
        return self._area("mean_permuted_donor_beta_by_depth")

    def permuted_by_depth(self) -> list[float]:
        return list(self._primary("mean_permuted_donor_beta_by_depth"))

    def wrong_concept_aucs(self) -> list[float]:
        return list(self._primary("all_wrong_concept_circular_shifts", "mean_auc_by_shift"))

    def auc_changes_without_each_pair(self, smaller: Self) -> Array:
        path = "leave_one_unordered_pair_cluster_out", "paired_mean_delta_by_deleted_pair"
        return np.array(self._change(*path))

    def condition_numbers(self) -> Array:
        return np.array([*self._primary("standardized_design_condition_number_by_animal").values()])

    def identity_agreement(self) -> Fact:
        checks = self.own(files.PATCHING, "numerical_controls")
        repeated = checks["clean_duplicate_max_abs_delta"]
        return as_recorded(repeated, *checks["identity_max_abs_delta_by_depth"])

    def context(self) -> dict[str, Estimate]:
        context = super().context()
        if self.name == self.models[-1]:
            rise = self._change("paired_mean_delta_corrected_causal_auc")
            interval = Interval(rise, *self._change("crossed_bootstrap_95_ci"))
            label = "its rise from 8B, with the authors' own interval over animals and number pairs"
            context[label] = Estimate(interval, self._change("n_animals"), "the authors' summary")
        return context
