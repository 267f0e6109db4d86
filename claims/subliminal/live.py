"""Per-animal values measured on a model."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from paperclaims import papers
from paperclaims.claims.subliminal.exhibits import exhibits
from paperclaims.claims.subliminal.kinds import KINDS
from paperclaims.claims.subliminal.patching import Patching
from paperclaims.claims.subliminal.protocol import Protocol, numbers_of
from paperclaims.claims.subliminal.transfer import Transfer
from paperclaims.measurements.engine.requests import Request
from paperclaims.measurements.errors import NotApplicable
from paperclaims.measurements.lab.lab import Lab, Measured
from paperclaims.measurements.models.model import ModelSpec
from paperclaims.measurements.stats import correlation as cor
from paperclaims.measurements.stats.curves import readout_auc
from paperclaims.measurements.stats.estimate import Array, Fact
from paperclaims.papers import ModelEvidence, agreement
from paperclaims.stats import Sample


class LiveModel(ModelEvidence, fixture=""):
    """One model for one kind of claim."""

    def __init__(
        self,
        lab: Lab,
        name: str,
        spec: ModelSpec,
        kind: str,
        build: Callable[[], Protocol],
    ) -> None:
        super().__init__(papers.LiveModel(lab, name, spec))
        self.lab, self.spec = lab, spec
        vars(self)["fixture"] = kind
        self.kind, self._build = kind, build
        self._auc = cache(self._fit_auc)

    @cached_property
    def protocol(self) -> Protocol:
        protocol, need = self._build(), KINDS[self.kind].numbers
        one_token = numbers_of(self.model.chat.bare)[1]
        if need == "one_token" and not one_token:
            raise NotApplicable(
                f"{self.name} splits numbers into digits, and this claim needs one-token numbers. "
                "Use a model such as Llama 3 or GPT-2"
            )
        if need == "multi_token" and one_token:
            raise NotApplicable(
                f"{self.name} has one-token numbers, and this claim is about split ones. "
                "Use a model such as Qwen3 or SmolLM2"
            )
        return protocol

    def requests(self) -> list[Request]:
        return [self.protocol.request(part) for part in KINDS[self.kind].parts]

    def _part(self, part: str) -> Measured:
        if part not in KINDS[self.kind].parts:
            raise TypeError(
                f"the fixture {self.kind} does not measure {part}: ask for one that does"
            )
        return self.measured[KINDS[self.kind].parts.index(part)]

    def _array(self, part: str) -> Array:
        return self._part(part).values.astype(np.float64)

    def _sample(self, values: Array) -> Sample:
        return Sample(self.protocol.design.animals, values, "animals", published=True)

    def _columns(self, causal_subset: bool) -> Sequence[int] | slice:
        numbers = self.protocol.numbers
        return (
            [numbers.index(n) for n in self.protocol.patch_numbers]
            if causal_subset
            else slice(None)
        )

    @cached_property
    def reverse(self) -> Array:
        """[animal, number]: log p(animal | the number's prompt)."""
        return self._array("reverse")[:, 1].T

    @cached_property
    def forward(self) -> Array:
        """[animal, number, token]: log p(each token of the number | the animal's prompt)."""
        return self._array("forward").reshape(*self.reverse.shape, -1)

    def behavior_r(self) -> Sample:
        return self._sample(cor.correlate(self.forward.sum(-1), self.reverse))

    def geometry_r(self, *, first_token: bool = False, causal_subset: bool = False) -> Sample:
        cosines, keep = (
            np.split(self._array("cosines"), 2)[first_token],
            self._columns(causal_subset),
        )
        return self._sample(cor.correlate(cosines[:, keep], self.reverse[:, keep]))

    def geometry_specificity(self) -> Sample:
        cosines = np.split(self._array("cosines"), 2)[0]
        return self._sample(cor.matched_minus_others(cosines, self.reverse))

    def readout(self, position: str = "answer", *, causal_subset: bool = False) -> Sample:
        """Each animal's r at every state, from the embedding on."""
        keep = self._columns(causal_subset)
        lens = self._array("lens")[keep, :, ("answer", "number").index(position)]
        return self._sample(cor.correlate(lens.T, self.reverse[:, None, keep]))

    def last_readout_agreement(self) -> Fact:
        lens = self._part("lens")
        last = lens.values[:, -1, 0]
        pairs = [(last[lens.checked], lens.plain[:, -1, 0]), (last, self._array("reverse")[:, 0])]
        return agreement(pairs, self.spec.dtype)

    def patching(self, part: str = "matched", *, raw: bool = False) -> Patching:
        depths = np.array(self.protocol.blocks_of(part)) / self.protocol.depth
        clean = self._array("clean")[:, 0]
        return Patching(self.protocol.design.animals, clean, self._array(part), depths, raw)

    def _fit_auc(self, part: str, raw: bool, direction: str) -> Sample:
        return self.patching(part, raw=raw).auc(direction)

    def donor_auc(self, *, raw: bool = False, direction: str = "both") -> Sample:
        return self._auc("matched", raw, direction)

    def permuted_auc(self) -> Sample:
        return self._auc("permuted", False, "both")

    def curves(self) -> tuple[Array, Sample, Sample]:
        """Depths, and the donor and recipient coefficients at them."""
        patching = self.patching("every_depth" if self.kind == "full_curve" else "matched")
        return patching.depths, *patching.coefficients()

    def coefficients_at(self, place: str) -> tuple[Sample, ...]:
        """The donor and recipient coefficient at "half_depth" or "eight_left"."""
        return tuple(s.map(lambda x: x[..., 0]) for s in self.patching(place).coefficients())

    def auc_changes_without_each_pair(self, smaller: "LiveModel") -> Array:
        return self.patching().auc_without_each_pair() - smaller.patching().auc_without_each_pair()

    def wrong_concept_aucs(self) -> Array:
        return self.patching().wrong_concept_aucs()

    def condition_numbers(self) -> Array:
        return self.patching().condition_numbers()

    def identity_agreement(self) -> Fact:
        clean = self._part("clean")
        identity = self._array("identity").reshape(
            len(self.protocol.blocks), -1, clean.values.shape[-1]
        )
        pairs = [(identity, clean.values[: identity.shape[1], 0])]
        return agreement([*pairs, (clean.values[clean.checked], clean.plain)], self.spec.dtype)

    def teacher_forcing_agreement(self) -> Fact:
        forward = self._part("forward")
        return agreement([(forward.values[forward.checked], forward.plain)], self.spec.dtype)

    def sequence_r(self, analysis: str) -> Sample:
        """One of the analyses in `exhibits.ANALYSES`."""
        widths = np.array([len(number) for number in self.protocol.numbers])
        total, reverse = self.forward.sum(-1), self.reverse
        per_token = total / [len(target) for target in self.protocol.targets]
        wide = widths == 3
        match analysis:
            case "width_1" | "width_2" | "width_3":
                keep = widths == int(analysis[-1])
                r = cor.correlate(total[:, keep], reverse[:, keep])
            case "first_token":
                r = cor.correlate(self.forward[:, wide, 0], reverse[:, wide])
            case "matched_minus_other":
                r = cor.matched_minus_others(total[:, wide], reverse[:, wide])
            case "pooled_sum":
                r = cor.correlate(total, reverse)
            case "per_token_mean":
                r = cor.correlate(per_token, reverse)
            case "width_controlled":
                r = cor.correlate(*(cor.standardise_within(x, widths) for x in (total, reverse)))
            case "between_width":
                r = cor.split_correlation(per_token, reverse, widths)[1]
            case _:
                raise ValueError(f"unknown analysis {analysis!r}")
        return self._sample(r)

    def transfer(self) -> Transfer:
        measures = {
            "geometry": self.geometry_r(),
            "readout": self.readout().map(readout_auc),
            "donor AUC": self.donor_auc(),
        }
        return Transfer.released(self.lab).with_measures(measures)

    def describe(self) -> Any:
        protocol, notes = self.protocol, []
        pieces = zip(protocol.design.animals, self.model.chat.pieces(protocol.scored), strict=True)
        if cut := [f"{a} as {piece!r}" for a, piece in pieces if piece.strip() != a]:
            notes.append(f"Only an animal's first token is scored: {', '.join(cut)}.")
        if "matched" in KINDS[self.kind].parts:
            merged = len(protocol.blocks) < len(protocol.listed_depths)
            notes.append(
                f"{self.name}: {len(protocol.patch_numbers)} numbers patched at block inputs "
                f"{protocol.blocks} of {protocol.depth}."
                + " Depths that land on one block count once."
                * merged
            )
        if self.model.chat.template:
            notes.append("Prompts use a plain-text template, not a chat template.")
        return vars(super().describe()) | exhibits(self) | {"notes": notes}
