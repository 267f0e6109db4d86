"""What the taboo and quirk experiments will train, ask and read, for --plan."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from math import ceil
from statistics import fmean

from paperclaims.claims.oracle.quirks.auditor import Auditor
from paperclaims.claims.oracle.taboo.experiment import CLEAN, TabooExperiment
from paperclaims.claims.oracle.taboo.organisms import SAMPLING
from paperclaims.oracles import Model, OracleWork, reading_work, replying_work, training_work
from paperclaims.papers import Chat, NotRun, Work

_of_oracles = cache(OracleWork)


def _listed_once(count: Callable[..., Iterator[Work]]) -> Callable[..., list[Work]]:
    """Many pieces of evidence share one experiment."""
    return cache(lambda *args, **options: list(count(*args, **options)))


def _taboo_training(experiment: TabooExperiment, word: str) -> Work:
    clean, recipe, data = experiment.clean, experiment.settings.organism, experiment.data
    chat, hints = Chat(clean), data.words[word].hints
    asked = fmean(len(chat.tokens(request)) for request in data.hint_requests)
    answer = fmean(len(chat.tokens(hint)) + 1 for hint in hints)
    steps = recipe.steps or ceil(6 * len(hints) / recipe.batch)
    return training_work(clean, word, recipe, steps, (asked + answer) * clean.blocks, answer)


@_listed_once
def taboo_work(experiment: TabooExperiment) -> Iterator[Work]:
    settings, clean = experiment.settings, experiment.clean
    oracles, trains = _of_oracles(experiment.curriculum), not settings.published
    readings = [reading for each in experiment.readings.values() for reading in each]
    prompts, audited = experiment.prompts, [CLEAN, *settings.words]
    yield replying_work(clean, "taboo", prompts["standard"] + prompts["direct"], SAMPLING).times(
        len(audited)
    )
    yield reading_work(clean, "taboo", readings).times(len(audited))
    yield from (_taboo_training(experiment, word) for word in settings.words if trains)
    audit = oracles.consulting(clean, "", settings.audit, readings).times(len(audited))
    for seed in range(len(settings.words) + (settings.base_seeds if trains else 1)):
        yield from oracles.making(clean, f"taboo oracle {seed}", trains=trains)
        yield audit._replace(name=f"taboo oracle {seed}")


@_listed_once
def oracle_work(auditor: Auditor, name: str, views: int, *, trains: bool) -> Iterator[Work]:
    """Making an oracle, and asking it about each variant and the control in so many views."""
    experiment, audit = auditor.experiment, auditor.settings
    oracles, base = _of_oracles(experiment.curriculum), experiment.base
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


@_listed_once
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
        yield from oracle_work(auditor, f"oracle of {name}", views, trains=not each.oracle)
