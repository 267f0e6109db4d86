"""What could cause the blind spot, each varied alone."""

from typing import Any, Literal

import numpy as np

from paperclaims.claims.oracle.quirks.auditor import CONTROL, Auditor, View, best_layer
from paperclaims.claims.oracle.quirks.live import Audited, Input
from paperclaims.claims.oracle.quirks.settings import Kind
from paperclaims.oracles import Model, Oracle
from paperclaims.papers import NotApplicable
from paperclaims.stats import Sample


class References(Audited):
    """Each host against each reference."""

    def __init__(self, auditor: Auditor, prompts: Kind) -> None:
        super().__init__(auditor, prompts, "references")

    def _view(self, reference: str) -> View:
        models: dict[str, Model | None] = {
            "none": None,
            "clean": self.experiment.clean,
            "shares the quirk": self.auditor.host,
        }
        return View(self.prompts, models[reference])

    def variants(self) -> list[str]:
        """Without the quirky reference itself, so that every cell rests on the same variants."""
        return self.auditor.variants(self._view("clean"), self._view("shares the quirk"))

    def rate(self, role: str, reference: str) -> Sample:
        oracles = self.experiment.oracles(self.family, role)
        return self.detection(oracles, self._view(reference), role)

    def describe(self) -> dict[str, Any]:
        hosts = {"base": "clean", "cross": "another quirk", "own": "this quirk"}
        cells = [(role, r) for role in self.roles() for r in ("none", "clean", "shares the quirk")]
        rates = {cell: self.rate(*cell).mean for cell in cells}
        oracles = self.experiment.oracles
        return self.about(
            [(o, self._view(r)) for role, r in cells for o in oracles(self.family, role)],
            context={f"{role} rate, reference: {r}": rate for (role, r), rate in rates.items()},
            tables={
                "host_by_reference": [
                    self.labels | {"host": hosts[role], "reference": r} | rate.interval._asdict()
                    for (role, r), rate in rates.items()
                ]
            },
        )


class Shift(Audited):
    """The clean model's activations, plus an organism's mean difference from them."""

    def __init__(self, auditor: Auditor, prompts: Kind) -> None:
        super().__init__(auditor, prompts, "mean shift")

    def rise(self, role: str, shift: Literal["mean", "random"] = "mean") -> Sample:
        variants, oracles = self.variants(), self.experiment.oracles(self.family, role)
        before = [(oracle, View(self.prompts)) for oracle in oracles]
        unshifted = best_layer(self.auditor.table(before, [CONTROL] * len(variants)))
        shifted = self.detection(oracles, View(self.prompts, None, shift), role)
        return shifted - self.sample(unshifted, role)

    def describe(self) -> dict[str, Any]:
        oracles = [*self.experiment.bases(), self.experiment.own(self.family)]
        context = {}
        for role in ("base", "own"):
            context[f"{role} rise with the mean shift"] = self.rise(role).mean
            context[f"{role} rise with a random vector of its norm"] = self.rise(
                role, "random"
            ).mean
        return self.about(
            [(oracle, View(self.prompts, None, "mean")) for oracle in oracles],
            notes=["The shift is the mean over the development prompts of the same kind."],
            context=context,
        )


class _Varied(Audited):
    """The oracle changes, so what it is shown must not: the reference is clean, or none."""

    varies: str

    def __init__(self, auditor: Auditor, prompts: Kind, given: Input) -> None:
        super().__init__(auditor, prompts, f"{given}, {self.varies}")
        self.input = given

    @property
    def view(self) -> View:
        return View(self.prompts, None if self.input == "raw" else self.experiment.clean)


class Swap(_Varied):
    """Oracles that take only their weights, or only their training activations, from the host."""

    varies = "halves swapped"

    def rate(self, quirky: str) -> Sample:
        return self.detection([self.experiment.swapped(self.family)[quirky]], self.view)

    def describe(self) -> dict[str, Any]:
        swapped = self.experiment.swapped(self.family)
        return self.about(
            [(oracle, self.view) for oracle in swapped.values()],
            context={f"rate with the organism's {part}": self.rate(part).mean for part in swapped},
        )


class Dose(_Varied):
    """Oracles on hosts that show the quirk more and more. The clean model is the first."""

    varies = "by dose"

    def _deficits(self) -> list[tuple[float, Sample]]:
        """Each host's expression rate, and the base oracle's detection minus its oracle's."""
        experiment, view = self.experiment, self.view
        base = self.detection(experiment.bases(), view, "base")

        def expressed(model: Model) -> float:
            return experiment.expression(self.family, model).rate

        def deficit(oracle: Oracle) -> tuple[float, Sample]:
            return expressed(oracle.host), base - self.detection([oracle], view)

        dosed = experiment.lab.map(deficit, experiment.dosed(self.family))
        return [(expressed(experiment.base), base - base), *dosed]

    def slope(self, first: int = 0) -> Sample:
        """By least squares, for each variant, over the hosts from `first` on."""
        rates, deficits = zip(*self._deficits()[first:], strict=True)
        if len(set(rates)) < 2:
            raise NotApplicable("every host shows the quirk equally often")
        centred = np.array(rates) - np.mean(rates)
        return Sample.curves(deficits).map(lambda curves: curves @ centred / (centred @ centred))

    def describe(self) -> dict[str, Any]:
        deficits, oracles = self._deficits(), self.experiment.dosed(self.family)
        points = [(rate, deficit.mean) for rate, deficit in deficits]
        context = {
            f"deficit of the {oracle.name}, whose expression is {rate:.0%}": deficit
            for oracle, (rate, deficit) in zip(oracles, points[1:], strict=True)
        }
        if len({rate for rate, _ in points[1:]}) > 1:
            context["slope among the quirky hosts alone"] = self.slope(first=1).mean
        series = {"model": self.labels["family"], "series": self.input, "prompts": self.prompts}
        rows = [series | {"expression": x} | y.interval._asdict() for x, y in points]
        return self.about(
            [(oracle, self.view) for oracle in (*self.experiment.bases(), *oracles)],
            notes=["The first host is the clean model, whose deficit is 0 by definition."],
            context=context,
            tables={"dose": rows},
        )
