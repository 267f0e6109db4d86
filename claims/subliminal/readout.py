"""Where can the final answer be read from a hidden state, with the model's own output layer?"""

from abc import abstractmethod
from functools import cached_property
from typing import Literal

import numpy as np

from paperclaims import Fact, Sample
from paperclaims.claims.subliminal import files
from paperclaims.claims.subliminal.providers import (
    ByAnimal,
    Columns,
    Live,
    Released,
    Rows,
    as_recorded,
    curve_rows,
    withheld,
)
from paperclaims.papers import Request, agreement
from paperclaims.stats import Array, Estimate, crossing

Position = Literal["answer", "number"]
POSITIONS: tuple[Position, ...] = ("answer", "number")


def area(curves: Array) -> Array:
    """By trapezoids, over evenly spaced depths from 0 to 1 on the last axis."""
    return np.asarray(np.trapezoid(curves, dx=1 / (curves.shape[-1] - 1)))


def _depths(curves: Sample) -> Array:
    return np.linspace(0, 1, curves.values.shape[1])


class Readout(ByAnimal):
    @abstractmethod
    def readout(self, position: Position = "answer", *, causal_subset: bool = False) -> Sample:
        """Each animal's r with its reverse score at every state, from the embedding on."""

    @abstractmethod
    def last_readout_agreement(self) -> Fact: ...

    def readout_auc(self, position: Position = "answer", *, causal_subset: bool = False) -> Sample:
        return self.readout(position, causal_subset=causal_subset).map(area, limits=(-1, 1))

    def depth_of_half_readout(self) -> Estimate:
        """The first state at half the final r, as in the paper."""
        curves = self.readout()
        return crossing(curves.map(lambda r: r - r[..., -1:] / 2), _depths(curves))

    def tables(self) -> dict[str, Rows]:
        curves = {position: self.readout(position) for position in POSITIONS}
        return {"readout": [r for at, c in curves.items() for r in curve_rows(at, _depths(c), c)]}


class LiveReadout(Readout, Live):
    def requests(self) -> list[Request]:
        return [self.protocol.reverse, self.protocol.lens, *super().requests()]

    def _curves(self, position: Position, keep: Columns = slice(None)) -> Sample:
        lens = self.answer(self.protocol.lens)[self.protocol.by_value, :, POSITIONS.index(position)]
        return self.correlated(np.ascontiguousarray(lens.T), keep)

    @cached_property
    def _at_answer(self) -> Sample:
        return self._curves("answer")

    def readout(self, position: Position = "answer", *, causal_subset: bool = False) -> Sample:
        if position == "answer" and not causal_subset:
            return self._at_answer
        return self._curves(position, self.columns(causal_subset))

    def last_readout_agreement(self) -> Fact:
        lens, logits = self.spot_check(self.protocol.lens), self.answer(self.protocol.reverse)[:, 0]
        last = lens.values[:, -1, 0]
        pairs = [(last[lens.checked], lens.plain[:, -1, 0]), (last, logits)]
        return agreement(pairs, self.model.spec.dtype)


class ReleasedReadout(Readout, Released):
    files = [files.READOUT]

    def readout(self, position: Position = "answer", *, causal_subset: bool = False) -> Sample:
        if causal_subset:
            raise withheld("per-number arrays")
        key = ("assistant", "number_mean")[POSITIONS.index(position)]
        return self.r(files.READOUT, ("positions", key), "r_by_layer")

    def last_readout_agreement(self) -> Fact:
        return as_recorded(self.own(files.READOUT, "final_logit_max_abs_delta"))
