"""How this paper's claims are judged: with a placebo, and against the permuted donors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from paperclaims import Fact, Sample, judge, within
from paperclaims.claims.subliminal.patching import SampleOrMean
from paperclaims.claims.subliminal.providers import ByAnimal, Live
from paperclaims.stats import Finding, Interval, Placebo, Rule, trend

Find = Callable[..., Finding]  # takes each model of the subject
Verify = Callable[..., None]


def change(measure: Callable[[Any], Any]) -> Callable[..., Any]:
    """For each animal, the larger model's value minus the smaller's. Along a series, the slope."""

    def find(*models: ByAnimal) -> Any:
        values = [measure(model) for model in models]
        return values[1] - values[0] if len(values) == 2 else trend(values)

    return find


def placebo(find: Find, models: Sequence[ByAnimal]) -> Placebo | None:
    """The finding with the numbers' labels shuffled, alike for every animal and model."""
    if not (live := [model for model in models if isinstance(model, Live)]):
        return None

    def draw(rng: np.random.Generator) -> Finding:
        seed = int(rng.integers(2**32))
        return find(*(model.shuffled(seed) for model in live))

    return draw


def check(verify: Verify, subject: ByAnimal | Sequence[ByAnimal], find: Find, rule: Rule) -> None:
    models = [subject] if isinstance(subject, ByAnimal) else subject
    verify(find(*models), rule, placebo=placebo(find, models))


def mean(value: SampleOrMean) -> float:
    return float(value.values.mean()) if isinstance(value, Sample) else value


def _meets(value: SampleOrMean, rule: Rule) -> bool | None:
    if not isinstance(value, Sample):
        return rule.supports(Interval(value, value, value))
    return {"supported": True, "contradicted": False}.get(judge(value, rule))


def check_donors(verify: Verify, pair: Sequence[Any], find: Find, rule: Rule) -> None:
    """A change in control is fragile unless the permuted donors' change is within half of it."""
    found, doubt = find(*pair), ""
    size = abs(mean(found if isinstance(found, Sample) else change(lambda m: m.donor_auc())(*pair)))
    if size > 0 and judge(found, rule) != "inconclusive":
        permuted = change(lambda model: model.permuted_effect())(*pair)
        if not _meets(permuted, within(size / 2)):
            shown = permuted.mean.interval if isinstance(permuted, Sample) else f"{permuted:+.4f}"
            doubt = (
                f"With a third number's state in place of the donor's, the change is {shown}. "
                f"That is not surely within half of the real change of {size:.4f}."
            )
    verify(found, rule, fragile=doubt, placebo=placebo(find, pair))


def in_every(what: str, cases: Mapping[str, SampleOrMean], rule: Rule) -> Fact:
    """Whether the rule holds in all the cases. It is contradicted if one of them rules it out."""
    met = [_meets(value, rule) for value in cases.values()]
    points = {name: mean(value) for name, value in cases.items()}
    shown = f"the means run from {min(points.values()):+.4f} to {max(points.values()):+.4f}"
    fact = Fact(
        False if False in met else all(met) or None,
        met.count(True),
        f"{rule.name} is met in {met.count(True)} of {len(met)} {what}; {shown}",
        points=points,
    )
    first = next(iter(cases.values()))
    if isinstance(first, Sample):
        return replace(fact, units=len(first.names), limited_to=first.limited_to)
    return replace(fact, limited_to=("the authors' means, which have no intervals",))
