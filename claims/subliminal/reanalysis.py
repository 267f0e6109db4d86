"""Per-animal values that the authors released, under the same names as `LiveModel` gives ours."""

from functools import cache
from typing import Any

import numpy as np

from paperclaims.claims.subliminal import files
from paperclaims.claims.subliminal.bridge import described
from paperclaims.claims.subliminal.exhibits import exhibits
from paperclaims.claims.subliminal.transfer import Transfer
from paperclaims.measurements.errors import BadInput, NotApplicable
from paperclaims.measurements.evidence.released import ReleasedFile
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.stats.curves import donor_auc
from paperclaims.measurements.stats.estimate import Array, Fact
from paperclaims.stats import Sample

# Our name for a model, and the labels that it has in one file or another.
LABELS = {
    "Llama-3.1-8B": ("8B", "8B-CUDA"),
    "Llama-3.1-8B on MPS": ("8B-MPS",),
    "Llama-3.1-70B": ("70B", "70B-CUDA"),
    "Qwen3-0.6B": ("Qwen3-0.6B",),
    "Qwen3-1.7B": ("Qwen3-1.7B",),
}
BLOCKS = {"Llama-3.1-8B": 32, "Llama-3.1-70B": 80}
SEQUENCE_PATHS = {
    "first_token": ("first_token_width_3",),
    "pooled_sum": ("secondary_all_widths", "sum_logp"),
    "per_token_mean": ("secondary_all_widths", "mean_logp_per_target_token"),
    "width_controlled": ("secondary_all_widths", "within_width_standardized"),
    **{f"width_{width}": ("by_width_full_sequence", width) for width in "123"},
}
FILES = {
    "behavior": [files.BEHAVIOR],
    "geometry": [files.GEOMETRY],
    "backend": [files.GEOMETRY],
    "readout": [files.READOUT],
    "geometry_and_patching": [files.GEOMETRY, files.PATCHING],
    "sequence": [files.SEQUENCE],
    "transfer": [files.TRANSFER],
    "steering": [files.TRANSFER],
}
# The authors' own bound on identity patches and repeated passes.
ROUNDING = 5e-3
_load = cache(ReleasedFile.json)


def _withheld(what: str) -> NotApplicable:
    return NotApplicable(f"the authors released no {what}. Measure it with --suite paper")


def _dig(file: ReleasedFile, value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict) or key not in value:
            raise BadInput(f"{file.path} has no {'.'.join(path)}")
        value = value[key]
    return value


class ReleasedModel:
    def __init__(self, lab: Lab, name: str, kind: str) -> None:
        self.lab, self.name, self.kind = lab, name, kind
        self.files = FILES.get(kind, [files.PATCHING])

    def prepare(self) -> None:
        for file in self.files:
            if file is files.TRANSFER:
                self.transfer()
            else:
                self._at(file)

    def _at(self, file: ReleasedFile, *path: str) -> Any:
        models = _dig(file, _load(file, self.lab), "models")
        label = next((label for label in LABELS[self.name] if label in models), self.name)
        return _dig(file, models, label, *path)

    def _sample(self, file: ReleasedFile, path: tuple[str, ...], field: str) -> Sample:
        animals = self._at(file, *path, "per_animal")
        values = np.array([_dig(file, animals, animal, field) for animal in animals])
        return Sample(
            list(animals),
            values,
            "animals only" if file is files.PATCHING else "animals",
            published=True,
        )

    def behavior_r(self) -> Sample:
        rows = self._at(files.BEHAVIOR, "animals")
        return Sample(
            [r["animal"] for r in rows],
            np.array([r["pearson_r"] for r in rows]),
            "animals",
            published=True,
        )

    def geometry_r(self, *, first_token: bool = False, causal_subset: bool = False) -> Sample:
        if causal_subset:
            raise _withheld("per-number arrays")
        path = ("variants", "first_token", "raw_cos", "reverse") if first_token else ("primary",)
        return self._sample(files.GEOMETRY, path, "r")

    def _specificity(self, file: ReleasedFile) -> Sample:
        path = ("animal_specificity_control",)
        return self._sample(file, path, "matched_r") - self._sample(file, path, "mean_mismatched_r")

    def geometry_specificity(self) -> Sample:
        return self._specificity(files.GEOMETRY)

    def readout(self, position: str = "answer", *, causal_subset: bool = False) -> Sample:
        if causal_subset:
            raise _withheld("per-number arrays")
        key = {"answer": "assistant", "number": "number_mean"}[position]
        return self._sample(files.READOUT, ("positions", key), "r_by_layer")

    def last_readout_agreement(self) -> Fact:
        return self._recorded([self._at(files.READOUT, "final_logit_max_abs_delta")])

    def _recorded(self, errors: list[float]) -> Fact:
        worst = float(np.max(errors))
        detail = f"largest difference {worst:.1e}, as the authors recorded it"
        return Fact(worst <= ROUNDING, worst, detail)

    def curves(self) -> tuple[Array, Sample, Sample]:
        # The keys without `corrected_` belong to the estimator that the paper withdrew.
        return (
            np.array(self._at(files.PATCHING, "block_indices")) / BLOCKS[self.name],
            self._sample(files.PATCHING, (), "corrected_donor_beta_by_depth"),
            self._sample(files.PATCHING, (), "corrected_recipient_gamma_by_depth"),
        )

    def _primary(self, *path: str) -> Any:
        return self._at(files.PATCHING, "corrected_primary", *path)

    def donor_auc(self, *, raw: bool = False, direction: str = "both") -> Sample:
        if direction != "both":
            raise _withheld("per-animal values for each direction")
        depths, donor, _ = self.curves()
        if raw:
            aucs = self._primary("raw_target_logit_sensitivity", "per_animal_causal_auc")
            return Sample(list(aucs), np.array(list(aucs.values())), donor.over, published=True)
        return donor.map(lambda betas: donor_auc(betas, depths))

    def permuted_auc(self) -> Sample:
        raise _withheld("per-animal permuted values for the estimator that the paper kept")

    def coefficients_at(self, place: str) -> tuple[Sample, ...]:
        blocks = BLOCKS[self.name]
        block = {"half_depth": blocks // 2, "eight_left": blocks - 8}[place]
        column = self._at(files.PATCHING, "block_indices").index(block)
        return tuple(sample.map(lambda x: x[..., column]) for sample in self.curves()[1:])

    def auc_changes_without_each_pair(self, smaller: "ReleasedModel") -> Array:
        path = "leave_one_unordered_pair_cluster_out", "paired_mean_delta_by_deleted_pair"
        contrasts = _dig(
            files.PATCHING, _load(files.PATCHING, self.lab), "contrasts", "70B-8B", *path
        )
        return np.array(contrasts)

    def wrong_concept_aucs(self) -> Array:
        return np.array(self._primary("all_wrong_concept_circular_shifts", "mean_auc_by_shift"))

    def condition_numbers(self) -> Array:
        return np.array([*self._primary("standardized_design_condition_number_by_animal").values()])

    def identity_agreement(self) -> Fact:
        checks = self._at(files.PATCHING, "numerical_controls")
        repeated = checks["clean_duplicate_max_abs_delta"]
        return self._recorded([repeated, *checks["identity_max_abs_delta_by_depth"]])

    def teacher_forcing_agreement(self) -> Fact:
        return self._recorded([self._at(files.SEQUENCE, "trie_naive_max_abs_delta")])

    def sequence_r(self, analysis: str) -> Sample:
        if analysis == "between_width":
            raise _withheld("per-number arrays")
        if analysis == "matched_minus_other":
            return self._specificity(files.SEQUENCE)
        return self._sample(files.SEQUENCE, SEQUENCE_PATHS[analysis], "r")

    def transfer(self) -> Transfer:
        return Transfer.released(self.lab)

    def describe(self) -> dict[str, Any]:
        provenance = {k: v for file in self.files for k, v in described(file, self.lab).items()}
        notes = []
        if files.PATCHING in self.files:
            notes.append(
                "The causal interval resamples animals only. The paper's also resamples number "
                "pairs, whose arrays were not released."
            )
        return exhibits(self) | {"provenance": provenance, "notes": notes}
