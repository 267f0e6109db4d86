"""The figures of a run: those that a paper declares, and each claim's own."""

from collections import defaultdict
from typing import NamedTuple

from paperclaims.reports.charts import Plot, Rows
from paperclaims.reports.figures import Figure
from paperclaims.reports.results import Result, Run


class Drawn(NamedTuple):
    figure: Figure
    evidence: str
    group: str
    plots: list[Plot]


def estimates(results: list[Result]) -> Plot | None:
    rows: Rows = []
    for r in results:
        if r.interval and r.estimate is not None:
            place = {"y": r.subject, "colour": r.evidence}
            rows.append(place | {"x": r.estimate, "low": r.interval[0], "high": r.interval[1]})
            rows += [place | {"x": x, "unit": unit} for unit, x in r.points.items()]
    return Plot("dots", rows, {"x": "estimate"}, marks=tuple(results[0].marks)) if rows else None


def figures_of(run: Run, paper: str) -> list[Drawn]:
    tables: dict[tuple[str, str], dict[str, Rows]] = defaultdict(lambda: defaultdict(list))
    results = [r for r in run.claims if r.paper == paper and not r.setting]
    for key in dict.fromkeys(key for result in results for key in result.sources):
        source = run.sources[key]
        for name, rows in source.tables.items():
            tables[source.evidence, source.group][name] += [
                {"model": source.name} | r for r in rows
            ]
    return [
        Drawn(figure, evidence, group, figure.plots(found[figure.table]))
        for figure in (run.papers[paper].figures if paper in run.papers else [])
        for (evidence, group), found in tables.items()
        if found[figure.table]
    ]
