"""From the outcomes of investigations to detection rates, with their design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paperclaims.claims.oracle.roles import Role
from paperclaims.stats import Array, Sample

OVER = "organism variants"
ONE_SEED = "An oracle in this result was trained with one seed, and another seed could change it."
# NaN is an investigation that could not be read, or a rate that rests on none.
_quietly = np.errstate(invalid="ignore", divide="ignore")


@_quietly
def mean_of_known(values: Array, axis: int | tuple[int, ...] = -1) -> Array:
    return np.asarray(np.nansum(values, axis) / np.isfinite(values).sum(axis))


class Seeds(NamedTuple):
    """Which oracles differ only in their seeds."""

    role: Role  # each role's seeds are a factor of their own
    by_host: Sequence[Sequence[int]]  # the oracles' numbers


@dataclass(frozen=True)
class Detections:
    """Each round deals the prompts into groups, and each group is investigated."""

    variants: Sequence[str]
    prompts: Sequence[str]
    groups: NDArray[np.intp]  # [round, group, member]: the prompts' numbers
    hits: Array  # [oracle, variant, layer, round, group]: the share of questions that detect
    seeds: Seeds

    def at_layer(self, layer: int) -> "Detections":
        return replace(self, hits=self.hits[:, :, [layer]])

    @cached_property
    @_quietly
    def _chosen(self) -> Array:
        """[oracle, variant, round, group], at the layer that did best on the round's other groups.

        A maximum over layers would favour an oracle that has more layers that work.
        """
        known, hits = np.isfinite(self.hits), np.nan_to_num(self.hits)
        others = (hits.sum(-1, keepdims=True) - hits) / (known.sum(-1, keepdims=True) - known)
        others = np.where(known, np.nan_to_num(others), -1)
        best = known & np.isclose(others, others.max(2, keepdims=True))
        return np.asarray((hits * best).sum(2) / best.sum(2))

    @cached_property
    @_quietly
    def _by_prompt(self) -> Array:
        """[variant, prompt, oracle]: pseudovalues, which vary as the prompts do.

        Leaving out a prompt leaves out every investigation that read it.
        """
        totals = np.stack([np.nan_to_num(self._chosen), np.isfinite(self._chosen)])
        lost = np.zeros((*totals.shape[:3], len(self.prompts)))
        for round_, groups in enumerate(self.groups):
            lost[..., groups] += totals[..., round_, :, None]
        hits, counts = totals.sum((-2, -1))[..., None]
        without = (hits - lost[0]) / (counts - lost[1])
        spread = (len(self.prompts) - 1) * (without.mean(-1, keepdims=True) - without)
        return np.asarray(np.moveaxis(hits / counts + spread, 0, -1))

    def _by_seed(self, values: Array) -> Array:
        """From oracles to seeds, on the last axis. Each host counts once, however many it has."""
        each = np.broadcast_arrays(*(values[..., oracles] for oracles in self.seeds.by_host))
        return np.asarray(np.mean(each, 0))

    def _sample(self, names: Sequence[str], values: Array, over: str, *crossed: str) -> Sample:
        """The last axis of `values` is the oracles'."""
        values, (role, by_host) = self._by_seed(values), self.seeds
        if values.shape[-1] > 1:
            sample = Sample(names, values, over, crossed=[*crossed, f"{role} seeds"])
            sample = sample.noting(limited_to="these hosts" * (role != "base"))
        else:
            sample = Sample(names, values[..., 0], over, crossed=crossed)
        if min(map(len, by_host)) == 1:
            sample = sample.noting(limited_to="these oracles", fragile=ONE_SEED)
        # Pseudovalues leave the range of a rate, though their mean does not. Ties must stay ties.
        return sample.changed(values=sample.values.round(12), kind="rate", limits=(0, 1))

    def over_variants(self) -> Sample:
        """Crossed with prompts. The study's maximum over layers is kept as the published method."""
        sample = self._sample(self.variants, self._by_prompt, OVER, "prompts")
        best = np.fmax.reduce(mean_of_known(self.hits, (-2, -1)), -1)
        rates = self._by_seed(mean_of_known(self._chosen, (-2, -1)).T).mean(-1).round(12)
        return sample.changed(values=rates).published_as(self._by_seed(best.T).mean(-1))

    def over_prompts(self) -> Sample:
        """For just these variants, and for use in a difference."""
        sample = self._sample(self.prompts, self._by_prompt.mean(0), "prompts")
        return sample.noting(limited_to=f"these {OVER}")
