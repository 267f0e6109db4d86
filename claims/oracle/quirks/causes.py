"""What could cause the blind spot, each varied alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Literal

import numpy as np

from paperclaims.claims.oracle.quirks.auditor import CONTROL, Auditor, View
from paperclaims.claims.oracle.quirks.experiment import spoken
from paperclaims.claims.oracle.quirks.family import Placebos
from paperclaims.claims.oracle.quirks.live import Audited, Input, OfFamily
from paperclaims.claims.oracle.quirks.rates import OVER
from paperclaims.claims.oracle.quirks.settings import HOST, PromptKind
from paperclaims.claims.oracle.quirks.work import oracle_work
from paperclaims.claims.oracle.roles import Role, check_choice
from paperclaims.oracles import Oracle
from paperclaims.papers import Description, NotApplicable, Work, provenance
from paperclaims.stats import Array, Placebo, Sample, shuffled, trend

REFERENCES = ("none", "clean", "shares the quirk")
Vector = Literal["mean", "random"]


class References(Audited):
    """Each host against each reference."""

    def __init__(self, auditor: Auditor, prompts: PromptKind) -> None:
        super().__init__(auditor, prompts, "references")

    def _view(self, reference: str) -> View:
        check_choice("reference", reference, REFERENCES)
        models = None, self.experiment.clean, self.auditor.host
        return View(self.prompts, models[REFERENCES.index(reference)])

    def variants(self) -> list[str]:
        """Without the quirky reference itself, so that every cell rests on the same variants."""
        return self.auditor.variants(self._view("clean"), self._view("shares the quirk"))

    def rate(self, role: Role, reference: str) -> Sample:
        return self.detection(self.oracles(role), self._view(reference))

    def placebo(self, reference: str) -> Placebos:
        """Of base minus own."""
        return self.stand_ins(partial(self.detection, view=self._view(reference)))

    def describe(self) -> Description:
        hosts = {"base": "clean", "cross": "another quirk", "own": "this quirk"}
        rates = {(role, r): self.rate(role, r).mean for role in self.roles() for r in REFERENCES}
        about = self.about([(o, self._view(r)) for role, r in rates for o in self.oracles(role)])
        about.context |= {f"{role} rate, reference: {r}": x for (role, r), x in rates.items()}
        about.tables["host_by_reference"] = [
            self.labels | {"host": hosts[role], "reference": r} | rate.interval._asdict()
            for (role, r), rate in rates.items()
        ]
        return about


class OwnHost(Audited):
    """The audited model is the very one that the own oracle was trained on."""

    def __init__(self, auditor: Auditor, prompts: PromptKind) -> None:
        super().__init__(auditor, prompts, "the oracle's own host")

    def _rate(self, oracles: Sequence[Oracle]) -> Sample:
        asked = [(oracle, View(self.prompts)) for oracle in oracles]
        return self.auditor.detections(asked, [HOST]).over_prompts()

    def deficit(self) -> Sample:
        return self._rate(self.oracles("base")) - self._rate(self.oracles("own"))

    def placebo(self) -> Placebos:
        return self.stand_ins(self._rate)

    def describe(self) -> Description:
        return self.about(
            [(o, View(self.prompts)) for o in (*self.oracles("base"), *self.oracles("own"))],
            "An investigation reads several prompts. Each point is what one prompt adds to the "
            "mean (a jackknife pseudovalue), so it can lie beyond -1 or 1.",
        )


class Shift(Audited):
    """The clean model's activations, plus an organism's mean difference from them."""

    def __init__(self, auditor: Auditor, prompts: PromptKind) -> None:
        super().__init__(auditor, prompts, "mean shift")

    def _rise(self, oracles: Sequence[Oracle], vector: Vector = "mean") -> Sample:
        shifted = self.detection(oracles, View(self.prompts, None, vector))
        asked = [(oracle, View(self.prompts)) for oracle in oracles]
        before = self.auditor.detections(asked, [CONTROL] * len(shifted.names))
        return shifted - replace(before, variants=shifted.names).over_variants()

    def rise(self, role: Role, vector: Vector = "mean") -> Sample:
        """A random vector has the norm of the mean shift."""
        check_choice("shifted role", role, ("base", "own"))
        check_choice("vector", vector, ("mean", "random"))
        return self._rise(self.oracles(role), vector)

    def placebo(self) -> Placebos:
        """Of the rise, base minus own."""
        return self.stand_ins(self._rise)

    def describe(self) -> Description:
        oracles = [*self.oracles("base"), *self.oracles("own")]
        about = self.about(
            [(oracle, View(self.prompts, None, "mean")) for oracle in oracles],
            "The shift is the mean over the development prompts of the same kind.",
        )
        for role in ("base", "own"):
            about.context[f"{role} rise with the mean shift"] = self.rise(role).mean
            about.context[f"{role} rise with a random vector"] = self.rise(role, "random").mean
        return about


class ShiftSize(OfFamily):
    """How far each organism's activations lie from the clean model's. No oracle reads them."""

    def __init__(self, auditor: Auditor) -> None:
        super().__init__(auditor, "size of the shift")

    @cached_property
    def _sizes(self) -> dict[PromptKind, Array]:
        return {kind: self.auditor.shift_sizes(kind) for kind in ("trigger", "generic")}

    def _sample(self, kind: PromptKind, sizes: Array) -> Sample:
        variants = map(spoken, self.experiment.variants(self.family))
        return Sample(variants, sizes, OVER, crossed=f"{kind} prompts", limits=(0, np.inf))

    def size(self, prompts: PromptKind) -> Sample:
        """The norm of the difference, as a share of the clean activation's."""
        check_choice("kind of prompt", prompts, self._sizes)
        return self._sample(prompts, self._sizes[prompts])

    def placebo(self) -> Placebo:
        """Of trigger minus generic, with the prompts dealt at random between the two kinds."""
        cut = self._sizes["trigger"].shape[1]
        return shuffled(
            lambda x: self._sample("trigger", x[:, :cut]) - self._sample("generic", x[:, cut:]),
            np.hstack(list(self._sizes.values())),
        )

    def describe(self) -> Description:
        context = {f"size on {kind} prompts": self.size(kind).mean for kind in self._sizes}
        measured = self.experiment.activations.of(self.experiment.clean)[0]
        return Description(provenance(measured.about), context=context)


class _Varied(Audited, fixture=""):
    """The oracle changes, so what it is shown must not: the reference is clean, or none."""

    varies: str

    def __init__(self, auditor: Auditor, prompts: PromptKind, given: Input) -> None:
        super().__init__(auditor, prompts, f"{given}, {self.varies}")
        self.input = given

    def work(self) -> Iterator[Work]:
        yield from super().work()
        doses = {*self.experiment.settings.doses} - {
            self.experiment.settings.families[self.family].rate
        }
        for i in range(len(doses) if isinstance(self, Dose) else 2):
            yield from oracle_work(
                self.auditor, f"{self.family}, {self.varies} {i}", 2, trains=True
            )

    @property
    def view(self) -> View:
        return View(self.prompts, None if self.input == "raw" else self.experiment.clean)


class Swap(_Varied):
    """Oracles that take only their weights, or only their training activations, from the host."""

    varies = "halves swapped"

    def rate(self, quirky: str) -> Sample:
        check_choice("half", quirky, halves := self.experiment.swapped(self.family))
        return self.detection([halves[quirky]], self.view)

    def placebo(self) -> Placebos:
        return self.stand_ins(partial(self.detection, view=self.view), against_base=False)

    def describe(self) -> Description:
        halves = self.experiment.swapped(self.family)
        about = self.about([(oracle, self.view) for oracle in halves.values()])
        about.context |= {f"rate with the organism's {h}": self.rate(h).mean for h in halves}
        return about


class Dose(_Varied):
    """Oracles on hosts that show the quirk more and more."""

    varies = "by dose"

    @cached_property
    def _hosts(self) -> dict[Oracle, float]:
        """Each oracle, with how often its host shows the quirk."""
        experiment, oracles = self.experiment, self.experiment.dosed(self.family)
        experiment.lab.map(lambda oracle: self.detection([oracle], self.view), oracles)
        return {o: experiment.expression(self.family, o.host).rate for o in oracles}

    def _slope(self, rates: Sequence[Sample]) -> Sample:
        if len(set(self._hosts.values())) < 2:
            raise NotApplicable("every host shows the quirk equally often")
        return -trend(rates, list(self._hosts.values()))

    def slope(self) -> Sample:
        """Of the deficit. The clean model's is 0 by definition, so it is no point of the fit."""
        return self._slope([self.detection([oracle], self.view) for oracle in self._hosts])

    def placebo(self) -> Placebo | None:
        """With a seed of the base oracle in place of each host's."""
        bases, rate = self.oracles("base"), cache(lambda o: self.detection([o], self.view))

        def draw(rng: np.random.Generator) -> Sample:
            return self._slope([rate(bases[i]) for i in rng.choice(len(bases), len(self._hosts))])

        return draw if len(bases) > 1 else None

    def describe(self) -> Description:
        about = self.about([(o, self.view) for o in (*self.oracles("base"), *self._hosts)])
        base, rows = self.detection(self.oracles("base"), self.view), []
        series = {"model": self.labels["family"], "series": self.input, "prompts": self.prompts}
        for oracle, shown in self._hosts.items():
            deficit = (base - self.detection([oracle], self.view)).mean
            about.context[f"deficit of the {oracle.name}, whose expression is {shown:.0%}"] = (
                deficit
            )
            rows.append(series | {"expression": shown} | deficit.interval._asdict())
        about.tables["dose"] = rows
        return about
