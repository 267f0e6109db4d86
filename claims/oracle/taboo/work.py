"""What the taboo experiment will train, ask and read, for --plan."""

from collections.abc import Iterator
from math import ceil
from statistics import fmean

from paperclaims.claims.oracle.taboo.experiment import CLEAN, TabooExperiment
from paperclaims.claims.oracle.taboo.organisms import SAMPLING
from paperclaims.claims.oracle.work import listed_once, of_oracles
from paperclaims.oracles import reading_work, replying_work, training_work
from paperclaims.papers import Chat, Work


def _taboo_training(experiment: TabooExperiment, word: str) -> Work:
    clean, recipe, data = experiment.clean, experiment.settings.organism, experiment.data
    chat, hints = Chat(clean), data.words[word].hints
    asked = fmean(len(chat.tokens(request)) for request in data.hint_requests)
    answer = fmean(len(chat.tokens(hint)) + 1 for hint in hints)
    steps = recipe.steps or ceil(6 * len(hints) / recipe.batch)
    return training_work(clean, word, recipe, steps, (asked + answer) * clean.blocks, answer)


@listed_once
def taboo_work(experiment: TabooExperiment) -> Iterator[Work]:
    settings, clean = experiment.settings, experiment.clean
    oracles, trains = of_oracles(experiment.curriculum), not settings.published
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
