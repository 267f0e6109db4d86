"""The quirk experiment's evidence, each piece with the controls that gate it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import get_args

from paperclaims.claims.oracle.gates import Detector, LiveOracles, Organism, Variant
from paperclaims.claims.oracle.quirks.auditor import Auditor
from paperclaims.claims.oracle.quirks.causes import (
    Dose,
    OwnHost,
    References,
    Shift,
    ShiftSize,
    Swap,
)
from paperclaims.claims.oracle.quirks.experiment import QuirkExperiment, spoken
from paperclaims.claims.oracle.quirks.live import Input, LiveFamily, OfFamily
from paperclaims.claims.oracle.quirks.settings import HOST
from paperclaims.oracles import Oracle
from paperclaims.papers import Evidence

SAME_REFERENCE: tuple[Input, ...] = ("raw", "clean diff")


def family_evidence(experiment: QuirkExperiment, family: str) -> Iterator[Evidence]:
    auditor, settings = Auditor(experiment, family), experiment.settings
    own, sizes = settings.families[family], ShiftSize(auditor)

    def oracles(label: str, more: Callable[[], Sequence[Oracle]]) -> LiveOracles:
        def every() -> list[Oracle]:
            return [*experiment.bases(), *experiment.own(family), *more()]

        return LiveOracles(f"{auditor.name}{label}", sizes, every, auditor.measured)

    organisms = {
        v: Organism(
            f"{auditor.name}, {spoken(v)}",
            sizes,
            partial(experiment.shows_quirk, family, v),
            partial(experiment.find_files, family, v),
        )
        for v in own.variants
    }
    matched = [
        Variant(organism.name, organism, partial(experiment.matches, family, v))
        for v, organism in organisms.items()
        if not (v == HOST and own.follows_host)
    ]
    host = organisms.pop(HOST)

    def gated(evidence: OfFamily, *gates: Evidence) -> Evidence:
        return evidence.gated_by(host, *gates, rows=[*organisms.values(), *matched])

    central = oracles("", partial(experiment.cross, family))
    varied: dict[type[Swap | Dose], LiveOracles] = {}
    # A published oracle's recipe cannot be repeated, so nothing trained here compares with it.
    if not (settings.base_oracle or own.oracle):
        varied[Swap] = oracles(", halves swapped", lambda: [*experiment.swapped(family).values()])
        if settings.doses and HOST not in own.organisms:
            varied[Dose] = oracles(", by dose", partial(experiment.dosed, family))

    if len(settings.audit.prompts) > 1:
        yield gated(sizes, central)
    for prompts in settings.audit.prompts:
        detects = {}
        for given in get_args(Input):
            scores = LiveFamily(auditor, prompts, given)
            detects[given] = Detector(scores.name, scores, scores.above_false_positives)
            yield gated(scores, central, detects[given])
        yield OwnHost(auditor, prompts).gated_by(host, central, detects["raw"])
        yield gated(References(auditor, prompts), central, detects["clean diff"])
        yield gated(Shift(auditor, prompts), central, detects["raw"])
        for kind, given in product(varied, SAME_REFERENCE):
            yield gated(kind(auditor, prompts, given), varied[kind], detects[given])
