"""Does the cosine between an animal's and a number's output vectors predict the reverse score?"""

from abc import abstractmethod

import numpy as np

from paperclaims import Sample
from paperclaims.claims.subliminal import files
from paperclaims.claims.subliminal.providers import (
    ByAnimal,
    OneToken,
    Released,
    Rows,
    unit_rows,
    withheld,
)
from paperclaims.papers import Request
from paperclaims.stats import Array


class Geometry(ByAnimal):
    @abstractmethod
    def geometry_r(self, *, first_token: bool = False, causal_subset: bool = False) -> Sample:
        """The animal's vector is the mean of its tokens', or that of the one which is scored."""

    @abstractmethod
    def geometry_specificity(self) -> Sample:
        """r with the animal's own cosines, minus that with other animals'."""

    def tables(self) -> dict[str, Rows]:
        return {"geometry": unit_rows(self.geometry_r())}


class LiveGeometry(Geometry, OneToken):
    def requests(self) -> list[Request]:
        return [self.protocol.reverse, self.protocol.cosines, *super().requests()]

    def _cosines(self, first_token: bool) -> Array:
        both = self.answer(self.protocol.cosines)[:, self.protocol.by_value]
        return np.split(both, 2)[first_token]

    def geometry_r(self, *, first_token: bool = False, causal_subset: bool = False) -> Sample:
        return self.correlated(self._cosines(first_token), self.columns(causal_subset))

    def geometry_specificity(self) -> Sample:
        return self.matched_minus_others(self._cosines(False))


class ReleasedGeometry(Geometry, Released):
    files = [files.GEOMETRY]

    def geometry_r(self, *, first_token: bool = False, causal_subset: bool = False) -> Sample:
        if causal_subset:
            raise withheld("per-number arrays")
        path = ("variants", "first_token", "raw_cos", "reverse") if first_token else ("primary",)
        return self.r(files.GEOMETRY, path)

    def geometry_specificity(self) -> Sample:
        return self.matched_minus_others(files.GEOMETRY)
