"""A suite: the models of one run, how they relate, and each paper's table of settings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, create_model, model_validator

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.evidence.series import Series
from paperclaims.measurements.models.model import ModelSpec
from paperclaims.measurements.settings import (
    ModelName,
    Settings,
    Text,
    distinct,
    parse_settings,
    suggest,
)

MOST_MODELS = 64


def _two_models(pair: tuple[str, str]) -> tuple[str, str]:
    if pair[0] == pair[1]:
        raise BadInput(f"{pair[0]!r} is paired with itself")
    return pair


ModelNames = Annotated[tuple[ModelName, ...], AfterValidator(distinct)]
ModelPairs = Annotated[
    tuple[Annotated[tuple[ModelName, ModelName], AfterValidator(_two_models)], ...],
    AfterValidator(distinct),
]


class ModelChoice(Settings):
    """A base for a paper's settings, to let a suite say which of its models that paper runs on."""

    models: ModelNames | None = None  # None: every model of the suite
    compare: ModelPairs = ()


class _TopLevel(Settings):
    reanalyse: tuple[Text, ...] = ()
    claims: tuple[Text, ...] | None = None
    notes: tuple[Text, ...] = ()  # shown at the top of the report
    models: Annotated[dict[Text, ModelSpec], Field(max_length=MOST_MODELS)] = {}
    compare: ModelPairs = ()
    series: dict[Text, Series] = {}

    @model_validator(mode="after")
    def _has_something_to_run(self) -> "_TopLevel":
        if not (self.models or self.reanalyse):
            raise BadInput("it lists no [models] and nothing to `reanalyse`")
        return self


RESERVED_KEYS = tuple(_TopLevel.model_fields)


@dataclass(frozen=True)
class Suite:
    reanalyse: Sequence[str] = ()
    claims: Sequence[str] | None = None
    notes: Sequence[str] = ()
    models: Mapping[str, ModelSpec] = field(default_factory=dict)
    compare: Sequence[tuple[str, str]] = ()
    series: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # models' positions
    tables: Mapping[str, Any] = field(default_factory=dict)  # the papers' tables that it holds

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Those that it compares, then the neighbours in each series."""
        neighbours = (pair for members in self.series.values() for pair in pairwise(members))
        return list(dict.fromkeys([*self.compare, *neighbours]))

    @classmethod
    def joined(cls, suites: Sequence["Suite"]) -> "Suite":
        """The parts of one shipped suite as a whole, as claims of no paper see it."""
        listed = [suite.claims for suite in suites]
        return cls(
            [paper for suite in suites for paper in suite.reanalyse],
            None if None in listed else [name for names in listed for name in names or ()],
            [note for suite in suites for note in suite.notes],
            # Where two parts use one name, the first keeps it.
            {
                n: next(s.models[n] for s in suites if n in s.models)
                for p in suites
                for n in p.models
            },
            [pair for suite in suites for pair in suite.compare],
            {name: members for suite in suites for name, members in suite.series.items()},
        )


def parse_suite(
    data: dict[str, Any],
    tables: Mapping[str, Any],
    released: Collection[str],
    folder: Path,
    label: str,
) -> Suite:
    """`tables` has the types of the papers' tables, and `released` the papers to reanalyse."""
    data, series = dict(data), {}
    listed, given = data.get("models", {}), data.pop("series", {})
    if not (isinstance(listed, dict) and isinstance(given, dict)):
        raise BadInput(f"{label}: write models as [models.NAME], and a series as [series.NAME]")
    models = data["models"] = dict(listed)
    for name, table in given.items():
        own, shared = Series.split(table)
        declared = parse_settings(Series, own, folder, f"{label}: series.{name}")
        new = declared.new_models(name, shared, folder)
        if taken := new.keys() & models.keys():
            raise BadInput(
                f"{label}: [series.{name}] adds {min(taken)!r}, which is a model already"
            )
        models |= new
        series[name] = declared.positions(name, list(declared.models or new))
    names = [name.strip() for name in models]
    for name, members in series.items():
        for member in members.keys() - names:
            raise BadInput(
                f"{label}: [series.{name}] names the unknown model {member!r}. "
                f"{suggest(member, names)}"
            )
    fields: dict[str, Any] = {key: (kind | None, None) for key, kind in tables.items()}
    kind = create_model("Suite", __base__=_TopLevel, **fields)
    top = parse_settings(kind, data, folder, label, models=names)
    for paper in set(top.reanalyse) - set(released):
        raise BadInput(f"{label}: there is no {paper!r} to `reanalyse`. {suggest(paper, released)}")
    present = {key: table for key in tables if (table := getattr(top, key)) is not None}
    return Suite(top.reanalyse, top.claims, top.notes, top.models, top.compare, series, present)
