"""Plots as Vega-Lite specifications. Names from users and models never go into expressions."""

import textwrap
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["lines", "slopes", "dots", "bars", "heatmap"]
Rows = list[dict[str, Any]]
Spec = dict[str, Any]

# Okabe and Ito's colours first, which read on light and dark. Shapes repeat what they say.
PALETTE = ["#2b8cbe", "#e69f00", "#009e73", "#cc79a7", "#8c8c8c", "#d55e00", "#56b4e9", "#9467bd"]
SHAPES = ["circle", "square", "triangle-up", "cross", "diamond", "triangle-down", "triangle-left"]
INK = "currentColor"
CONFIG = {
    "aria": False,  # its descriptions would put titles into expressions
    "background": None,
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "scale": {"invalid": {"color": {"value": "#8c8c8c"}}},  # a missing cell must not pass for 0
    "range": {"category": PALETTE, "symbol": SHAPES},
    "title": {"anchor": "start", "frame": "bounds", "fontSize": 13, "subtitleFontSize": 11},
    "axis": dict.fromkeys(
        ["labelColor", "titleColor", "domainColor", "tickColor", "gridColor"], INK
    )
    | {"gridOpacity": 0.12, "labelFontSize": 11, "labelLimit": 0, "titleFontWeight": "normal"},
    "legend": dict.fromkeys(["labelColor", "titleColor"], INK)
    | {"orient": "bottom", "columns": 1, "symbolOpacity": 1, "labelFontSize": 11}
    | {"labelLimit": 0, "titleLimit": 0, "titleFontWeight": "normal"},
}
# Text is wrapped, and never cut, at these many characters.
ROW_LABEL, COLUMN_LABEL, TITLE = 24, 14, 40
CHARACTER, LINE_HEIGHT, DODGE = 6, 13, 10  # in pixels
TICKS = {"tickCount": 5}
MOST_CELLS_WITH_NUMBERS = 30


@dataclass
class Plot:
    """One panel. Its rows' keys are among x, y, colour, unit, low and high."""

    kind: Kind
    rows: Rows
    titles: dict[str, str]  # for each key, in words
    title: str
    range: tuple[float, float]  # of the plotted quantity
    marks: tuple[float, ...]  # values of it at which to draw a dashed line
    colours: list[Any]  # in order, so that related panels agree

    def distinct(self, key: str) -> list[Any]:
        return list(dict.fromkeys(row[key] for row in self.rows if key in row))


def _lines_of(width: int) -> str:
    """An expression for a label's lines."""
    breaks = f"regexp('(.{{1,{width}}})(?: +|$)|(.{{1,{width - 1}}}[-_/])|(.{{{width}}})', 'g')"
    return f"split(trim(replace('' + datum.label, {breaks}, '$1$2$3\\n')), '\\n')"


def _title(plot: Plot, key: str) -> list[str] | None:
    return textwrap.wrap(plot.titles.get(key, ""), TITLE) or None


def _number(plot: Plot, key: str) -> Spec:
    return {"field": key, "type": "quantitative", "title": _title(plot, key)}


def _quantity(plot: Plot, key: str) -> Spec:
    low, high = plot.range
    domain = (low, high) if low < high else (low - 1, high + 1)
    return _number(plot, key) | {"scale": {"domain": domain, "nice": True}, "axis": TICKS}


def _category(plot: Plot, key: Literal["x", "y"], titled: bool = True) -> Spec:
    labels = plot.distinct(key)
    longest = max(len(str(label)) for label in labels)
    axis: Spec
    if key == "y":
        lines = _lines_of(ROW_LABEL)
        centred = f"(1 - length({lines})) * {LINE_HEIGHT / 2}"
        axis = {"labelExpr": lines, "labelOffset": {"expr": centred}}
    elif longest <= 3:
        axis = {"labelAngle": 0, "labelOverlap": True}
    else:
        beside = max(len(str(y)) for y in plot.distinct("y")) if plot.kind == "heatmap" else 0
        needed = len(labels) * min(longest + 1, COLUMN_LABEL) + min(beside, ROW_LABEL) + 10
        fits = f"room > {needed * CHARACTER}"
        axis = {
            "labelAngle": {"expr": f"{fits} ? 0 : -90"},
            "labelAlign": {"expr": f"{fits} ? 'center' : 'right'"},
            "labelBaseline": {"expr": f"{fits} ? 'top' : 'middle'"},
            "labelExpr": f"{fits} ? {_lines_of(COLUMN_LABEL)} : datum.label",
            "labelOverlap": True,
        }
    return {
        "field": key,
        "type": "ordinal",
        "title": _title(plot, key) if titled else None,
        "scale": {"domain": labels},
        "axis": axis,
    }


def _coloured(plot: Plot, *channels: str) -> Spec:
    """The same scale on each channel, so that they share a legend."""
    if not (present := plot.distinct("colour")):
        return {"color": {"value": PALETTE[0]}}
    legend = {"values": sorted(present, key=plot.colours.index), "labelExpr": _lines_of(TITLE)}
    channel = {"field": "colour", "type": "nominal", "title": None, "legend": legend}
    return dict.fromkeys(channels, channel | {"scale": {"domain": plot.colours}})


def _layer(mark: str, style: Spec, **encoding: Any) -> Spec:
    return {"mark": {"type": mark} | style, "encoding": encoding}


def _span(axis: str) -> Spec:
    return {axis: {"field": "low", "type": "quantitative"}, f"{axis}2": {"field": "high"}}


def _thresholds(plot: Plot, axis: str) -> list[Spec]:
    dashed = {"color": INK, "opacity": 0.5, "strokeDash": [3, 3]}
    return [
        _layer("rule", dashed, **{axis: {"datum": at}}) | {"data": {"values": [{}]}}
        for at in plot.marks
    ]


def _height_of_rows(plot: Plot, least: int) -> int:
    labels = plot.distinct("y")
    lines = max(len(textwrap.wrap(str(label), ROW_LABEL - 2)) for label in labels)
    return len(labels) * max(least, LINE_HEIGHT * lines + 4)


def _lines(plot: Plot) -> Spec:
    """A curve and its band for each colour. Text on the x axis is in the order of the rows."""
    is_text = any(isinstance(x, str) for x in plot.distinct("x"))
    along = _number(plot, "x") | {"scale": {"zero": False}, "axis": TICKS}
    x, y = _category(plot, "x") if is_text else along, _quantity(plot, "y")
    dot = {"filled": True, "opacity": 1, "size": 36}
    layers = [
        _layer("line", {}, x=x, y=y, **_coloured(plot, "color")),
        _layer("point", dot, x=x, y=y, **_coloured(plot, "color", "shape")),
    ]
    if plot.distinct("low"):
        band = _layer("area", {"opacity": 0.18}, x=x, **_coloured(plot, "color"))
        band["encoding"] |= _span("y") | {"y": y | {"field": "low", "stack": None}}
        layers.insert(0, band)
    return {"height": 230, "layer": layers + _thresholds(plot, "y")}


def _slopes(plot: Plot) -> Spec:
    """Each unit's value at each step of x, joined."""
    place = {"x": _category(plot, "x"), "y": _quantity(plot, "y")}
    faint = {"color": INK, "opacity": 0.3, "strokeWidth": 1}
    layers = [
        _layer("line", faint, detail={"field": "unit"}, **place),
        _layer("point", {"filled": True, "size": 45}, **place, **_coloured(plot, "color", "shape")),
    ]
    return {"height": 230, "layer": layers + _thresholds(plot, "y")}


def _dodged(plot: Plot) -> tuple[Rows, int]:
    """The rows, with colours that share a y moved apart, and the height that one y needs."""
    sharing: dict[Any, dict[Any, None]] = defaultdict(dict)
    for row in plot.rows:
        sharing[row["y"]][row.get("colour")] = None

    step = DODGE if plot.kind == "bars" or plot.distinct("low") else DODGE // 2

    def offset(row: dict[str, Any]) -> float:
        colours = list(sharing[row["y"]])
        return step * (colours.index(row.get("colour")) - (len(colours) - 1) / 2)

    tallest = step * max(map(len, sharing.values())) + 14
    return [row | {"offset": offset(row)} for row in plot.rows], tallest


def _along_rows(plot: Plot) -> Spec:
    """A dot or bar for each y and colour, with its interval. A row with a unit is a tick."""
    rows, tallest = _dodged(plot)
    x, y = _quantity(plot, "x"), _category(plot, "y", titled=False)
    y["axis"]["grid"] = True
    moved = {"yOffset": {"expr": "datum.offset"}}
    ticks = _layer("tick", moved | {"color": INK, "opacity": 0.3, "size": 10}, x=x, y=y)
    if plot.kind == "bars":
        whisker = {"color": {"value": INK}}
        thick = moved | {"strokeWidth": DODGE}
        value = _layer("rule", thick, x=x, x2={"datum": 0}, y=y, **_coloured(plot, "color"))
    else:
        whisker = _coloured(plot, "color")
        dot = moved | {"filled": True, "opacity": 1, "size": 75}
        value = _layer("point", dot, x=x, y=y, **_coloured(plot, "color", "shape"))
    layers = [value | {"transform": [{"filter": "!isValid(datum.unit)"}]}]
    if plot.distinct("unit"):
        layers.insert(0, ticks | {"transform": [{"filter": "isValid(datum.unit)"}]})
    if plot.distinct("low"):
        span = _span("x") | {"x": x | {"field": "low"}}
        whiskers = _layer("rule", moved | {"strokeWidth": 2}, y=y, **span, **whisker)
        layers.append(whiskers | {"transform": [{"filter": "isValid(datum.low + datum.high)"}]})
    return {
        "height": _height_of_rows(plot, tallest),
        "layer": layers + _thresholds(plot, "x"),
        "datasets": {"rows": rows},
    }


def _heatmap(plot: Plot) -> Spec:
    """Where values have both signs, zero is white."""
    low, high = plot.range
    scheme: Spec
    if low < 0 < high:
        high = max(-low, high)
        low, scheme = -high, {"scheme": "redblue"}
    else:
        scheme = {"scheme": "blues" if high > 0 else "reds", "reverse": high <= 0}
    colour = _number(plot, "colour")
    colour |= {"scale": scheme | {"domain": [low, high]}, "legend": {"gradientLength": 160}}
    place = {"x": _category(plot, "x"), "y": _category(plot, "y")}
    layers, height = [_layer("rect", {}, color=colour, **place)], _height_of_rows(plot, 0)
    if len(plot.rows) <= MOST_CELLS_WITH_NUMBERS:
        palest = min(max(low, 0), high)
        dark = f"abs(datum.colour - ({palest})) > {0.6 * max(high - palest, palest - low)}"
        ink = {"condition": {"test": dark, "value": "white"}, "value": "black"}
        number = {"field": "colour", "type": "quantitative", "format": ".2~r"}
        known = {"transform": [{"filter": "isValid(datum.colour)"}]}
        layers.append(_layer("text", {}, text=number, color=ink, **place) | known)
        height = _height_of_rows(plot, 36)
    elif height > 700:
        place["y"]["axis"]["labelOverlap"], height = True, 700
    return {"height": height, "layer": layers}


_KINDS: dict[Kind, Callable[[Plot], Spec]] = {
    "lines": _lines,
    "slopes": _slopes,
    "dots": _along_rows,
    "bars": _along_rows,
    "heatmap": _heatmap,
}


def spec(plot: Plot) -> Spec:
    """Whoever draws it gives the `width`, and the same number as the parameter `room`."""
    return {
        "autosize": {"type": "fit-x", "contains": "padding"},
        "config": CONFIG,
        "data": {"name": "rows"},
        "datasets": {"rows": plot.rows},
    } | _KINDS[plot.kind](plot)
