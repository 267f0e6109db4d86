"""The report as one HTML file that needs no network."""

import re
import textwrap
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from paperclaims.reports import audit_view, gallery, view, wording
from paperclaims.reports.charts import Rows, spec
from paperclaims.reports.drawing import chart_library
from paperclaims.reports.results import Result, Run, show

TEMPLATES = Path(__file__).parent / "templates"
_WORDS = re.compile(r"\w+|\W")


def _varying(texts: Sequence[str]) -> list[tuple[str, bool]]:
    """The first text in pieces, each with whether another text differs from it there."""
    words, differs = _WORDS.findall(texts[0]), set[int]()
    for other in texts[1:]:
        for tag, start, end, *_ in SequenceMatcher(
            None, words, _WORDS.findall(other)
        ).get_opcodes():
            differs.update(range(start, end) if tag != "equal" else ())
    pieces = groupby(enumerate(words), lambda item: item[0] in differs)
    return [("".join(word for _, word in piece), varies) for varies, piece in pieces]


def _chart(exhibit: gallery.Exhibit, panel: gallery.Panel) -> dict[str, Any]:
    """What the page needs to draw a panel, and to save it so that it stands alone."""
    plot, evidence = panel.plot, ", ".join(panel.evidence)
    about = [plot.title, f"Evidence: {evidence}." * bool(evidence), panel.warning, exhibit.caption]
    words = re.findall(r"\w+", f"{exhibit.title[:70]} {evidence} {plot.title[:110]}".lower())
    return {
        "spec": spec(plot),
        "titles": plot.titles,
        "file": "-".join(words + ["invalid"] * bool(panel.invalid)),
        "heading": {
            "text": textwrap.wrap(exhibit.title, 75),
            "subtitle": [line for text in about for line in textwrap.wrap(text, 95)],
        },
        "labels": {"evidence": evidence, "warning": panel.warning},
    }


def _spreadsheet_row(result: Result) -> dict[str, Any]:
    low, high = result.interval or (None, None)
    first = ("paper", "claim", "statement", "quantity", "ours", "subject", "evidence", "verdict")
    return {name: getattr(result, name) for name in first} | {
        "fragile": bool(result.fragile),
        "estimate": result.estimate,
        "low": low,
        "high": high,
        **result.model_dump(include={"rule", "units", "method", "detail"}),
        "reasons": " ".join([*wording.why_invalid(result), *map(wording.sentence, result.fragile)]),
    }


def _answers(run: Run) -> Rows:
    tables = ((source.name, source.tables.get("answers", [])) for source in run.sources.values())
    return [{"source": name} | row for name, rows in tables for row in rows]


@cache  # compiling takes longer than rendering
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"view": view, "gallery": gallery, "wording": wording}
    environment.globals |= {"audit_view": audit_view, "show": show, "varying": _varying}
    environment.filters |= {
        f.__name__: f for f in (wording.sentence, wording.spoken, wording.capital)
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # columns keep order
    return environment.get_template("page.html")


def render_page(run: Run, charts: bool = True) -> str:
    """Without `charts`, or if their library cannot be built, each chart is a table."""
    panels: list[dict[str, Any]] = []

    def chart(exhibit: gallery.Exhibit, panel: gallery.Panel) -> int:
        panels.append(_chart(exhibit, panel))
        return len(panels) - 1

    data = {
        "charts": panels,  # filled as the template meets them
        "answers": _answers(run),
        "claims": [_spreadsheet_row(result) for result in run.claims],
        "controls": [check.model_dump() for check in view.controls(run)],
    }
    library = chart_library if charts else str
    return _template().render(run=run, data=data, chart=chart, library=library)
