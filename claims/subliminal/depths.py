"""Patches at other depths than the five of Eq. 4. The controls on those five vouch for them."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from paperclaims import Sample
from paperclaims.claims.subliminal.patching import (
    BLOCKS,
    Curves,
    LiveCurves,
    Patching,
    ReleasedCurves,
    SampleOrMean,
)
from paperclaims.claims.subliminal.protocol import block_inputs
from paperclaims.claims.subliminal.providers import Rows
from paperclaims.claims.subliminal.settings import Design, Subliminal
from paperclaims.papers import NotApplicable
from paperclaims.stats import Estimate, crossing


class OneDepth(Curves, fixture=""):
    vouched_by = (Patching,)

    @abstractmethod
    def block_of(self, blocks: int) -> int: ...

    @property
    @abstractmethod
    def depth(self) -> float: ...

    def coefficients_at(self, place: str) -> tuple[Sample, ...]:
        """The donor's and the recipient's. `place` is the fixture's name."""
        if place != self.fixture:
            raise TypeError(f"the fixture {self.fixture} does not measure {place}")
        return tuple(c.at(self.depths.tolist().index(self.depth)) for c in self.coefficients())

    def permuted_effect(self) -> SampleOrMean:
        """Interpolated between the depths that the control measures."""
        control: Patching = self.vouching[Patching]
        weights = (np.interp(self.depth, control.depths, e) for e in np.eye(len(control.depths)))
        return sum(float(w) * x for w, x in zip(weights, control.permuted_by_depth(), strict=True))


class HalfDepth(OneDepth):
    def block_of(self, blocks: int) -> int:
        return block_inputs([0.5], blocks)[0]


class EightLeft(OneDepth):
    def block_of(self, blocks: int) -> int:
        if blocks <= 8:
            raise NotApplicable(f"{self.name} has only {blocks} blocks")
        return blocks - 8


class _Live(OneDepth, LiveCurves, fixture=""):
    @property
    def blocks(self) -> tuple[int, ...]:
        return (self.block_of(self.protocol.depth),)

    @property
    def depth(self) -> float:
        return float(self.depths[0])


class _Released(OneDepth, ReleasedCurves, fixture=""):
    @property
    def depth(self) -> float:
        return self.block_of(BLOCKS[self.name]) / BLOCKS[self.name]


class LiveHalfDepth(HalfDepth, _Live): ...


class LiveEightLeft(EightLeft, _Live): ...


class ReleasedHalfDepth(HalfDepth, _Released): ...


class ReleasedEightLeft(EightLeft, _Released): ...


class FullCurve(LiveCurves):
    """Every block's input. The authors released nothing like it."""

    vouched_by = (Patching,)

    @classmethod
    def models_in(cls, study: Subliminal, design: Design) -> Sequence[str] | None:
        return None if design.depths == "all" else ()

    @property
    def blocks(self) -> tuple[int, ...]:
        return tuple(range(1, self.protocol.depth))

    def donor_auc(self) -> Sample:
        return self.matched.auc(self.depths)

    def permuted_effect(self) -> SampleOrMean:
        control: Patching = self.vouching[Patching]
        return control.permuted_effect()

    def tables(self) -> dict[str, Rows]:
        return {"full_curve": self.coefficient_rows()}

    def context(self) -> dict[str, Estimate]:
        donor, recipient = self.coefficients()
        # By construction the recipient has all the control at depth 0, and the donor at depth 1.
        lead = (donor - recipient).map(lambda x: np.insert(x, [0, x.shape[-1]], [-1, 1], axis=-1))
        depth = crossing(lead, [0, *self.depths, 1], interpolate=True)
        return {"depth where the donor overtakes": depth}
