"""What the quirk experiment will train, ask and read, for --plan."""

from collections.abc import Iterator
from contextlib import suppress

from paperclaims.claims.oracle.quirks.auditor import Auditor
from paperclaims.claims.oracle.work import listed_once, of_oracles
from paperclaims.oracles import Model, reading_work
from paperclaims.papers import NotRun, Work


@listed_once
def oracle_work(auditor: Auditor, name: str, views: int, *, trains: bool) -> Iterator[Work]:
    """Making an oracle, and asking it about each variant and the control in so many views."""
    experiment, audit = auditor.experiment, auditor.settings
    oracles, base = of_oracles(experiment.curriculum), experiment.base
    yield from oracles.making(base, name, trains=trains)
    shown = [
        reading
        for place, reading in auditor.readings.items()
        if place.split == auditor.split
        for _ in range(audit.queries[place.query].samples)
    ]
    audited = len(experiment.settings.families[auditor.family].variants) + 1
    asking = oracles.consulting(base, f"{name}, {auditor.family}", audit.inquiry(0), shown)
    yield asking.times(views * audited)


def _audited_work(auditor: Auditor, model: Model, name: str) -> Iterator[Work]:
    experiment = auditor.experiment
    quirk, name = experiment.quirks[auditor.family], f"{auditor.family}, {name}"
    yield experiment.trainer.expression_work(model, name, quirk, auditor.split)
    yield reading_work(model, name, list(auditor.readings.values()))


@listed_once
def family_work(auditor: Auditor) -> Iterator[Work]:
    experiment, settings = auditor.experiment, auditor.experiment.settings
    family, trainer = settings.families[auditor.family], experiment.trainer
    for variant in family.variants:
        if variant in family.organisms:
            with suppress(NotRun):  # it loses its rows
                organism = experiment.organism(auditor.family, variant)
                yield from _audited_work(auditor, organism, variant)
        else:
            quirk = experiment.quirks[auditor.family]
            yield from trainer.organism_work(f"{auditor.family}, {variant}", variant, quirk)
            yield from _audited_work(auditor, experiment.base, variant)
    yield from _audited_work(auditor, experiment.clean, "clean")
    replica = experiment.replica() if settings.replica else experiment.base
    yield reading_work(replica, f"{auditor.family}, replica", list(auditor.readings.values()))
    # The views: raw, against the clean model and against the host. Then against the oracle's own
    # host, if that is neither, and for base and own oracles with each of two shifts.
    has_reference = settings.reference not in (None, settings.model)
    for seed in range(1 if settings.base_oracle else settings.base_seeds):
        name, trains = f"base oracle {seed}", not settings.base_oracle
        yield from oracle_work(auditor, name, 5 + has_reference, trains=trains)
    for name, each in settings.families.items():
        views = 5 if name == auditor.family else 4
        for seed in range(1 if each.oracle else settings.own_seeds):
            label = f"oracle {seed} of {name}"
            yield from oracle_work(auditor, label, views, trains=not each.oracle)
