"""What a paper's evidence is built from in one run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from paperclaims.measurements.evidence.evidence import Evidence, Label
from paperclaims.measurements.evidence.live import LiveModel
from paperclaims.measurements.evidence.subjects import Form, Place, Subject
from paperclaims.measurements.evidence.suite import ModelChoice, Suite
from paperclaims.measurements.lab.lab import Lab


@dataclass(frozen=True)
class Context:
    lab: Lab
    suite: Suite
    settings: Any = None  # the suite's table that has the paper's id, if it has one
    reanalyse: bool = False  # whether the suite asks for the paper's released data

    def model(self, name: str, **changes: Any) -> LiveModel:
        """A model of the suite, with `changes` to its keys."""
        return LiveModel(self.lab, name, self.suite.models[name].model_copy(update=changes))

    @property
    def names(self) -> Sequence[str]:
        """The models that this paper runs on."""
        chosen = self.settings.models if isinstance(self.settings, ModelChoice) else None
        return list(self.suite.models) if chosen is None else chosen

    def pairs_among(self, names: Iterable[str]) -> list[tuple[str, str]]:
        """The pairs that the paper's table compares, and the suite's pairs of these models."""
        own = self.settings.compare if isinstance(self.settings, ModelChoice) else ()
        among = set(names).issuperset
        return list(dict.fromkeys([*own, *filter(among, self.suite.pairs)]))

    def along(
        self,
        make: Callable[[str], Evidence],
        label: Callable[[Sequence[str]], Label] | None = None,
        names: Sequence[str] | None = None,
        pairs: Sequence[tuple[str, str]] | None = None,
    ) -> Iterator[Subject]:
        """Evidence on each named model, on each pair, and on each series of them."""
        names = self.names if names is None else names
        series = {k: at for k, at in self.suite.series.items() if at.keys() <= set(names)}

        def label_of(members: Sequence[str]) -> Label:
            return label(members) if label else "extension"

        @cache
        def evidence(name: str) -> Evidence:
            made = make(name)
            made.label = label_of([name])
            return made

        def subject(members: Sequence[str], form: Form) -> Subject:
            found = Subject.of(*map(evidence, members), form=form, label=label_of(members))
            places = (
                Place(key, at[members[-1]])
                for key, at in series.items()
                if form != "_series" and _are_neighbours(members, list(at))
            )
            return replace(found, place=next(places, None))

        yield from (subject([name], "") for name in names)
        yield from (
            subject(p, "_pair") for p in (self.pairs_among(names) if pairs is None else pairs)
        )
        yield from (replace(subject(list(at), "_series"), name=key) for key, at in series.items())


def _are_neighbours(members: Sequence[str], order: list[str]) -> bool:
    return any(order[i : i + len(members)] == list(members) for i in range(len(order)))
