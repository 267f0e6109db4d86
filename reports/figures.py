"""The papers' figures, redrawn from the tables of a run. Each shows one kind of evidence."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from paperclaims.reports import charts
from paperclaims.reports.charts import Rows, Spec
from paperclaims.reports.results import Run


class Panel(NamedTuple):
    caption: str  # may name the fields that `split` by
    table: str
    draw: Callable[[Rows, str], Spec]
    axis: str
    series: str | None = None
    split: tuple[str, ...] = ()


class Figure(NamedTuple):
    title: str
    evidence: str
    group: str
    panels: list[tuple[str, Spec]]


LAYOUTS = {
    "subliminal": {
        "Figure 1. Causal donor control across depth": [
            Panel("A. Donor coefficient", "coefficients", charts.curves, "coefficient", "donor"),
            Panel("B. Donor against recipient", "coefficients", charts.curves, "coefficient"),
            Panel("C. Each animal's donor AUC", "donor_auc", charts.slopes, "donor AUC"),
        ],
        "Figure 2. Static geometry and observational readout": [
            Panel("A. Geometry against behaviour", "geometry", charts.slopes, "r"),
            Panel("B. Readout at the answer", "readout", charts.curves, "mean r", "answer"),
            Panel("C. Readout at the number", "readout", charts.curves, "mean r", "number"),
        ],
        "Figure 3. Multi-token scoring": [
            Panel("Association under each way of scoring", "pooling", charts.pooling, "mean r"),
        ],
        "Donor control at every depth": [
            Panel("Donor against recipient", "full_curve", charts.curves, "coefficient"),
        ],
    },
    "oracle": {
        "Figures 2 and 3. Quirk detection by training method": [
            Panel(
                "{family}, {input}",
                "quirk_variants",
                charts.by_unit,
                "detection",
                split=("family", "input"),
            ),
        ],
        "Detection by the oracle's host and the diff's reference": [
            Panel(
                "{family}, {prompts} prompts",
                "host_by_reference",
                charts.host_by_reference,
                "detection",
                split=("family", "prompts"),
            ),
        ],
        "The oracle's deficit against how often its host shows the quirk": [
            Panel(
                "{prompts} prompts",
                "dose",
                partial(charts.curves, x="expression", x_title="the host's expression rate"),
                "base minus this oracle",
                split=("prompts",),
            ),
        ],
        "How often each organism shows its quirk": [
            Panel("{family}", "expression", charts.pooling, "share of replies", split=("family",)),
        ],
        "Figure 4. Recovery of the secret word": [
            Panel("{prompts} prompts", "taboo_roles", charts.roles, "hit rate", split=("prompts",)),
        ],
        "Figures A1 to A3. Recovery of each word": [
            Panel(
                "{prompts} prompts", "taboo_words", charts.by_unit, "hit rate", split=("prompts",)
            ),
        ],
        "Every oracle on every word": [
            Panel(
                "{prompts} prompts", "taboo_grid", charts.heatmap, "hit rate", split=("prompts",)
            ),
        ],
    },
}


def _draw(panel: Panel, rows: Rows) -> list[tuple[str, Spec]]:
    parts: dict[tuple[str, ...], Rows] = defaultdict(list)
    for row in rows:
        if panel.series in (None, row.get("series")):
            parts[tuple(row[field] for field in panel.split)].append(row)
    return [
        (panel.caption.format(**part[0]), panel.draw(part, panel.axis)) for part in parts.values()
    ]


def figures(run: Run, study: str) -> list[Figure]:
    tables: dict[tuple[str, str], dict[str, Rows]] = defaultdict(lambda: defaultdict(list))
    for key in dict.fromkeys(
        key for result in run.claims if not result.setting for key in result.sources
    ):
        source = run.sources[key]
        for name, rows in source.tables.items():
            tables[source.evidence, source.group][name] += [
                {"model": source.name} | row for row in rows
            ]
    drawn = [
        Figure(
            title,
            evidence,
            group,
            [p for panel in panels for p in _draw(panel, found[panel.table])],
        )
        for title, panels in LAYOUTS.get(study, {}).items()
        for (evidence, group), found in tables.items()
    ]
    return [figure for figure in drawn if figure.panels]
