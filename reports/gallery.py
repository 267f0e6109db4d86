"""The figures of a run: those that a paper declares, and those of each claim."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from paperclaims.reports import wording
from paperclaims.reports.charts import Plot, Rows
from paperclaims.reports.figures import Figure
from paperclaims.reports.results import Range, Result, Run, Source
from paperclaims.reports.view import Claim, Paper

AS_PUBLISHED, PRINTED = "by the paper's own method", "as printed in the paper"
MOST_TICKS = 500  # on one row, past which they are a smear


class Panel(NamedTuple):
    plot: Plot
    evidence: list[str]
    invalid: list[str]  # the subjects in it whose control failed

    @property
    def warning(self) -> str:
        subjects = "; ".join(self.invalid)
        return f"Invalid, because a control failed: {subjects}." * bool(subjects)


class Exhibit(NamedTuple):
    """A figure with its data."""

    title: str
    caption: str
    panels: list[Panel]
    problem: str = ""


def _of_results(figure: Figure, results: list[Result], colours: list[str] | None = None) -> Exhibit:
    evidence: list[str] = list(dict.fromkeys(result.evidence for result in results))
    invalid = [result.subject for result in results if result.verdict == "invalid"]
    plots = [replace(plot, colours=colours or plot.colours) for plot in figure.plots(figure.rows)]
    return Exhibit(figure.title, figure.caption, [Panel(p, evidence, invalid) for p in plots])


def of_rows(figure: Figure) -> Exhibit:
    return _of_results(figure, [])


def _point(value: float | None, interval: Range | None) -> dict[str, float | None]:
    return {"value": value} | dict(zip(("low", "high"), interval or (), strict=False))


def _estimates(paper: Paper, claim: Claim) -> list[Exhibit]:
    """Our intervals with their units' values, then the published method's, then the paper's."""
    results = [r for r in claim.results if r.interval and r.estimate is not None]
    if not results:
        return []
    names = {kind: f"on {paper.name_of(kind)}" for kind in wording.EVIDENCE}
    rows: Rows = []
    for result in results:
        label = f"{wording.symbol_of(result)} {result.subject}"
        place = {"subject": label, "source": names[result.evidence]}
        rows.append(place | _point(result.estimate, result.interval))
        if len(result.points) <= MOST_TICKS:
            rows += [place | {"unit": unit, "value": x} for unit, x in result.points.items()]
        if result.as_published:
            published = _point(result.estimate, result.as_published.interval)
            rows.append(place | {"source": AS_PUBLISHED} | published)
    for value in claim.lead.reported:
        label = "the paper" + f", {value.label}" * bool(value.label)
        rows.append({"subject": label, "source": PRINTED} | _point(value.estimate, value.interval))
    figure = Figure(
        title=claim.lead.statement,
        caption="Each mark is an estimate, with its 95% interval."
        + " Grey ticks are the single values behind it." * any("unit" in row for row in rows)
        + " A star marks a fragile verdict." * any(result.fragile for result in results)
        + " A dashed line is a threshold of the rule." * bool(claim.lead.marks),
        kind="dots",
        rows=rows,
        x="value",
        y="subject",
        colour="source",
        unit="unit",
        titles={"value": claim.lead.quantity or "estimate", "unit": "single value for"},
        labels={k: v for figure in paper.info.figures for k, v in figure.labels.items()},
        marks=tuple(claim.lead.marks),
    )
    order = [names["reanalysis"], names["extension"], names["replication"], AS_PUBLISHED, PRINTED]
    return [_of_results(figure, results, order)]


def _series(claim: Claim, name: str) -> list[Exhibit]:
    """A claim's curve along an ordered series of models: one for each case of the claim."""
    steps: dict[float, list[Result]] = defaultdict(list)
    for result in claim.main:
        if result.series == name and result.position is not None and result.estimate is not None:
            steps[result.position].append(result)
    if len(steps) < 2:
        return []
    rows: Rows = []
    for position, results in sorted(steps.items()):
        for result in results:
            place = {"model": result.models, "position": position, "case": result.case}
            rows.append(place | _point(result.estimate, result.interval))
    # Positions that only count the members say less than their names do.
    is_counted = max(steps) - min(steps) == len(steps) - 1 and min(steps) in (0, 1)
    figure = Figure(
        title=f"{claim.lead.statement}, along the series {name}",
        caption=f"The estimate at each step of the series {name}, in its order."
        + " The band is the 95% interval." * any("low" in row for row in rows),
        kind="lines",
        rows=rows,
        x="model" if is_counted else "position",
        unit="model" * (not is_counted),
        y="value",
        colour="case" * any(row["case"] for row in rows),
        titles={"value": claim.lead.quantity or "estimate", "position": f"place along {name}"},
        marks=tuple(claim.lead.marks),
    )
    return [_of_results(figure, [result for results in steps.values() for result in results])]


def of_claim(paper: Paper, claim: Claim) -> list[Exhibit]:
    series = dict.fromkeys(result.series for result in claim.main if result.series)
    return [curve for name in series for curve in _series(claim, name)] + _estimates(paper, claim)


def of_result(result: Result) -> list[Exhibit]:
    """What the claim's code showed."""
    exhibits = [_of_results(figure, [result]) for figure in result.figures if figure.rows]
    return [shown._replace(panels=_named(shown.panels, result.subject)) for shown in exhibits]


def _named(panels: list[Panel], name: str) -> list[Panel]:
    def title(plot: Plot) -> str:
        return ": ".join(filter(None, [name, plot.title]))

    return [panel._replace(plot=replace(panel.plot, title=title(panel.plot))) for panel in panels]


def _declared(figure: Figure, sources: dict[str, Source], voided: set[str]) -> Exhibit:
    """Evidence of different kinds, or on different groups of models, never shares a panel."""
    groups: dict[tuple[str, str], dict[str, Source]] = defaultdict(dict)
    for key, source in sources.items():
        if source.tables.get(figure.table):
            groups[source.evidence, source.group][key] = source
    panels: list[Panel] = []
    for (evidence, group), members in groups.items():
        tables = {
            key: [{"model": source.name} | row for row in source.tables[figure.table]]
            for key, source in members.items()
        }
        rows = [row for table in tables.values() for row in table]
        if problem := figure.problem_with(rows):
            return Exhibit(figure.title, figure.caption, [], problem)
        invalid = defaultdict(list)
        for key in filter(voided.__contains__, tables):
            for plot in figure.plots(tables[key]):
                invalid[plot.title].append(members[key].name)
        # Where the panel tells its sources apart, name just those: the group may have more.
        names = dict.fromkeys(source.name for source in members.values())
        by_model = "model" in (figure.x, figure.colour) and rows[0]["model"] in names
        drawn = [Panel(plot, [evidence], invalid[plot.title]) for plot in figure.plots(rows)]
        panels += _named(drawn, ", ".join(names) if by_model else group)
    return Exhibit(figure.title, figure.caption, panels)


def of_paper(run: Run, paper: Paper) -> list[Exhibit]:
    results = [result for claim in paper.claims for result in claim.main]
    sources = {key: run.sources[key] for result in results for key in result.sources}
    voided = {key for result in results if result.verdict == "invalid" for key in result.sources}
    exhibits = (
        _declared(figure, sources, voided) if figure.table else _of_results(figure, [])
        for figure in paper.info.figures
    )
    return [exhibit for exhibit in exhibits if exhibit.panels or exhibit.problem]
