"""The quirk experiment's subjects, each with the controls that gate it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import get_args

from paperclaims.claims.oracle.checks import Organism, Rig
from paperclaims.claims.oracle.quirks import causes
from paperclaims.claims.oracle.quirks.auditor import Auditor
from paperclaims.claims.oracle.quirks.experiment import Experiment, spoken
from paperclaims.claims.oracle.quirks.live import Input, LiveFamily
from paperclaims.claims.oracle.quirks.settings import HOST
from paperclaims.oracles import Oracle
from paperclaims.papers import Evidence as Gate

# Files a source under a fixture, with its `gates` and `row_gates`.
Add = Callable[..., Gate]


def add_family(add: Add, experiment: Experiment, family: str) -> None:
    auditor, settings = Auditor(experiment, family), experiment.settings
    own = settings.families[family]

    def rig(label: str, more: Callable[[], Sequence[Oracle]]) -> Gate:
        def oracles() -> list[Oracle]:
            return [*experiment.bases(), experiment.own(family), *more()]

        return add(
            "oracles", Rig(f"{auditor.name}{label}", auditor.prepare, oracles, auditor.measured)
        )

    def organism(variant: str) -> Gate:
        check = partial(experiment.shows_quirk, family, variant)
        return add(
            "organism", Organism(f"{auditor.name}, {spoken(variant)}", auditor.prepare, check)
        )

    organisms = {variant: organism(variant) for variant in own.variants}
    host, rows = organisms.pop(HOST), tuple(organisms.values())

    def claim(fixture: str, source: object, *gates: Gate) -> None:
        add(fixture, source, gates=(host, *gates), row_gates=rows)

    # A published oracle's recipe cannot be repeated, so nothing trained here compares with it.
    trains = not (settings.base_oracle or own.oracle)
    varied: list[tuple[str, Callable[..., object], Gate]] = []
    central = rig("", partial(experiment.cross, family))
    if trains:
        swapped = rig(", halves swapped", lambda: list(experiment.swapped(family).values()))
        varied.append(("swap", causes.Swap, swapped))
    if trains and settings.doses and HOST not in own.organisms:
        varied.append(("dose", causes.Dose, rig(", by dose", partial(experiment.dosed, family))))

    for prompts in settings.audit.prompts:
        detects = {}
        for given in get_args(Input):
            source = LiveFamily(auditor, prompts, given)
            detects[given] = add("detector", source)
            claim("family", source, central, detects[given])
        claim("references", causes.References(auditor, prompts), central, detects["clean diff"])
        claim("shift", causes.Shift(auditor, prompts), central, detects["raw"])
        for (fixture, kind, oracles), given in product(varied, ("raw", "clean diff")):
            claim(fixture, kind(auditor, prompts, given), oracles, detects[given])
