"""Vega-Lite charts. Names from users and models go in as data, never into expressions."""

from functools import cache
from typing import Any

import altair as alt

from paperclaims.reports.view import SYMBOLS, Claim

Rows = list[dict[str, Any]]
Spec = dict[str, Any]

# Okabe and Ito's colours, which read on light and dark. Shapes and dashes repeat what they say.
PALETTE = ["#2b8cbe", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#8c8c8c"]
INK = "currentColor"
CONFIG = {
    "background": None,
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "range": {"category": PALETTE},
    "axis": {
        **dict.fromkeys(["labelColor", "titleColor", "domainColor", "tickColor", "gridColor"], INK),
        **{"gridOpacity": 0.12, "labelFontSize": 11, "titleFontWeight": "normal"},
    },
    "legend": {
        "labelColor": INK,
        "titleColor": INK,
        "orient": "bottom",
        "labelLimit": 260,
        "columns": 1,
        "symbolOpacity": 1,
    },
}
ORACLES = alt.Scale(domain=["base", "cross", "own"], range=["#009e73", "#2b8cbe", "#d55e00"])


def _finish(layers: list[Any], rows: Rows, height: int) -> Spec:
    spec: Spec = alt.layer(*layers, data=alt.NamedData("rows")).to_dict(validate=False)
    size = {
        "width": "container",
        "height": height,
        "autosize": {"type": "fit-x", "contains": "padding"},
    }
    return spec | size | {"config": CONFIG, "datasets": {"rows": rows}}


def _tips(*fields: str) -> list[Any]:
    return [alt.Tooltip(f, format=".4f") if f.endswith(":Q") else alt.Tooltip(f) for f in fields]


def _models(rows: Rows) -> Any:
    """One domain for colour and shape, so that they share a legend."""
    return alt.Scale(domain=list(dict.fromkeys(row["model"] for row in rows)))


def _zero(axis: str, at: float = 0) -> Any:
    first = alt.Chart().transform_aggregate(n="count()")
    return first.mark_rule(color=INK, opacity=0.5, strokeDash=[3, 3]).encode(
        **{axis: alt.datum(at)}
    )


def forest(claim: Claim) -> Spec | None:
    """Our estimates with their per-unit points, then the paper's."""
    rows: Rows = []
    measured = [
        result for result in claim.results if result.interval and result.estimate is not None
    ]
    for result in measured:
        label = f"{SYMBOLS[result.verdict]} {result.subject}"
        low, high = result.interval or (None, None)
        shared = {"label": label, "evidence": result.evidence}
        rows.append(shared | {"unit": None, "value": result.estimate, "low": low, "high": high})
        rows += [shared | {"unit": unit, "value": value} for unit, value in result.points.items()]
    if not measured:
        return None
    for figure in claim.lead.reported:
        low, high = figure.interval or (None, None)
        label = f"paper: {figure.label}" if figure.label else "paper"
        rows.append(
            {
                "label": label,
                "evidence": "paper",
                "unit": None,
                "value": figure.estimate,
                "low": low,
                "high": high,
            }
        )
    kinds = tuple(sorted({row["evidence"] for row in rows}))
    height = 26 * len({row["label"] for row in rows})
    return _empty_forest(kinds, tuple(claim.lead.marks)) | {
        "height": height,
        "datasets": {"rows": rows},
    }


@cache  # altair is slow, and most claims share one of a few layouts
def _empty_forest(kinds: tuple[str, ...], marks: tuple[float, ...]) -> Spec:
    base = alt.Chart().encode(
        y=alt.Y(
            "label:N",
            sort=None,
            title=None,
            axis=alt.Axis(labelLimit=alt.ExprRef("min(360, containerSize()[0] * 0.4)")),
        ),
    )
    order = ["reanalysis", "extension", "replication", "paper"]
    colour = alt.Color(
        "evidence:N",
        title=None,
        scale=alt.Scale(
            domain=list(kinds), range=[[*PALETTE[:3], "#8c8c8c"][order.index(k)] for k in kinds]
        ),
    )
    shape = alt.Shape(
        "evidence:N",
        title=None,
        scale=alt.Scale(
            domain=list(kinds),
            range=[["circle", "square", "triangle", "diamond"][order.index(k)] for k in kinds],
        ),
    )
    x, whole = (
        alt.X("value:Q", title="estimate and 95% interval"),
        base.transform_filter("datum.unit == null"),
    )
    layers = [
        base.mark_tick(color=INK, opacity=0.3, size=12).encode(
            x=x, tooltip=_tips("label:N", "unit:N", "value:Q")
        ),
        whole.mark_rule(strokeWidth=3).encode(x="low:Q", x2="high:Q", color=colour),
        whole.mark_point(filled=True, size=110, opacity=1).encode(
            x=x,
            color=colour,
            shape=shape,
            tooltip=_tips("label:N", "evidence:N", "value:Q", "low:Q", "high:Q"),
        ),
        *(_zero("x", mark) for mark in marks),
    ]
    return _finish(layers, [], 0)


def curves(rows: Rows, title: str, x: str = "depth", x_title: str = "relative depth") -> Spec:
    """A line and band for each model and series, over a field that runs from 0 to 1."""
    several = len({row["series"] for row in rows}) > 1
    base = alt.Chart().encode(
        x=alt.X(f"{x}:Q", title=x_title, scale=alt.Scale(domain=[0, 1])),
        color=alt.Color("model:N", title=None, scale=_models(rows)),
        detail="series:N",
    )
    y, dash = alt.Y("value:Q", title=title), {"strokeDash": alt.StrokeDash("series:N", title=None)}
    layers = [
        base.mark_area(opacity=0.18).encode(y="low:Q", y2="high:Q"),
        base.mark_line().encode(y=y, **(dash if several else {})),
        base.mark_point(filled=True, opacity=1, size=28).encode(
            y=y,
            shape=alt.Shape("model:N", title=None, scale=_models(rows)),
            tooltip=_tips("model:N", "series:N", f"{x}:Q", "value:Q", "low:Q", "high:Q"),
        ),
    ]
    return _finish(layers, rows, 200)


def slopes(rows: Rows, title: str) -> Spec:
    """Each animal's value in each model, joined."""
    base = alt.Chart().encode(
        x=alt.X("model:N", sort=None, title=None, axis=alt.Axis(labelAngle=0, labelLimit=150)),
        y=alt.Y("value:Q", title=title, scale=alt.Scale(zero=False)),
        detail="unit:N",
    )
    dots = base.mark_point(filled=True, color=PALETTE[0]).encode(
        tooltip=_tips("model:N", "unit:N", "value:Q")
    )
    return _finish([base.mark_line(color=INK, opacity=0.3, strokeWidth=1), dots], rows, 200)


def pooling(rows: Rows, title: str) -> Spec:
    base = alt.Chart().encode(
        y=alt.Y("analysis:N", sort=None, title=None, axis=alt.Axis(labelLimit=220)),
        yOffset=alt.YOffset("model:N", sort=None),
        color=alt.Color("model:N", title=None, scale=_models(rows)),
    )
    dots = base.mark_point(filled=True, opacity=1, size=60).encode(
        x=alt.X("value:Q", title=title),
        shape=alt.Shape("model:N", title=None, scale=_models(rows)),
        tooltip=_tips("model:N", "analysis:N", "value:Q", "low:Q", "high:Q"),
    )
    return _finish(
        [base.mark_rule(strokeWidth=2).encode(x="low:Q", x2="high:Q"), dots, _zero("x")], rows, 280
    )


def roles(rows: Rows, title: str) -> Spec:
    """Mean detection by kind of oracle."""
    base = alt.Chart().encode(x=alt.X("oracle:N", title=None, axis=alt.Axis(labelAngle=0)))
    bars = base.mark_bar().encode(
        y=alt.Y("value:Q", title=title, scale=alt.Scale(domain=[0, 1], clamp=True)),
        color=alt.Color("oracle:N", scale=ORACLES, legend=None),
        tooltip=_tips("oracle:N", "value:Q", "low:Q", "high:Q"),
    )
    return _finish([bars, base.mark_rule(color=INK).encode(y="low:Q", y2="high:Q")], rows, 180)


def by_unit(rows: Rows, title: str) -> Spec:
    """Detection on each word or variant, by kind of oracle."""
    base = alt.Chart().encode(
        x=alt.X("unit:N", sort=None, title=None, axis=alt.Axis(labelAngle=-45, labelLimit=140)),
        y=alt.Y("value:Q", title=title, scale=alt.Scale(domain=[0, 1])),
        color=alt.Color("oracle:N", scale=ORACLES, title=None, legend=alt.Legend(columns=3)),
    )
    dots = base.mark_point(filled=True, opacity=1, size=50).encode(
        shape=alt.Shape(
            "oracle:N",
            title=None,
            scale=alt.Scale(domain=ORACLES.domain),
            legend=alt.Legend(columns=3),
        ),
        tooltip=_tips("oracle:N", "unit:N", "value:Q"),
    )
    return _finish([base.mark_line(strokeWidth=1), dots], rows, 180)


def heatmap(rows: Rows, title: str) -> Spec:
    """Every oracle on every word."""
    cells = (
        alt.Chart()
        .mark_rect()
        .encode(
            x=alt.X("unit:N", sort=None, title="audited word"),
            y=alt.Y("oracle:N", sort=None, title="oracle's host"),
            color=alt.Color(
                "value:Q", title=title, scale=alt.Scale(scheme="viridis", domain=[0, 1])
            ),
            tooltip=_tips("oracle:N", "unit:N", "value:Q"),
        )
    )
    return _finish([cells], rows, 16 * len({row["oracle"] for row in rows}))


def host_by_reference(rows: Rows, title: str) -> Spec:
    """A table of rates, shaded."""
    two_lines = alt.Axis(labelAngle=0, labelExpr="split(datum.label, ' the ')")
    base = alt.Chart().encode(
        x=alt.X("reference:N", sort=None, axis=two_lines),
        y=alt.Y("host:N", sort=None, title="oracle's host"),
        tooltip=_tips("host:N", "reference:N", "value:Q", "low:Q", "high:Q"),
    )
    shade = alt.Opacity("value:Q", legend=None, scale=alt.Scale(domain=[0, 1], range=[0.04, 0.7]))
    numbers = base.mark_text(color=INK, fontSize=14).encode(
        text=alt.Text("value:Q", format=".2f", title=title)
    )
    return _finish([base.mark_rect(color=PALETTE[0]).encode(opacity=shade), numbers], rows, 120)
