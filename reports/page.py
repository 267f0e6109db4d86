"""The report as one HTML file that needs no network."""

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs
import vl_convert
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from paperclaims.reports import view
from paperclaims.reports.charts import Plot, spec
from paperclaims.reports.files import write_whole
from paperclaims.reports.gallery import estimates, figures_of
from paperclaims.reports.results import VERDICTS, Run, show

TEMPLATES = Path(__file__).parent / "templates"


def _vega() -> str:
    """The chart libraries as one script. Bundling takes seconds, so it is kept."""
    kept = platformdirs.user_cache_path("paperclaims") / f"vega-{version('vl-convert-python')}.js"
    if kept.is_file():
        return kept.read_text(encoding="utf-8")
    bundle = vl_convert.javascript_bundle(None)  # type: ignore[arg-type]  # None: its default
    bundle = bundle.replace("</script", r"<\/script").replace("<!--", r"\x3c!--")
    with suppress(OSError):
        write_whole(kept, bundle)
    return bundle


def render_page(run: Run) -> str:
    specs: list[dict[str, Any]] = []

    def chart(plot: Plot) -> int:
        specs.append(spec(plot) | {"width": "container"})
        return len(specs) - 1

    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "run": run,
        "view": view,
        "verdicts": VERDICTS,
        "show": show,
        "chart": chart,
        "estimates": estimates,
        "figures": figures_of,
    }
    answers = [
        {"source": source.name} | row
        for source in run.sources.values()
        for row in source.tables.get("answers", [])
    ]
    columns = {
        "claim",
        "subject",
        "evidence",
        "verdict",
        "estimate",
        "rule",
        "units",
        "method",
        "detail",
    }
    table = [
        r.model_dump(include=columns)
        | dict(zip(("low", "high"), r.interval or (None, None), strict=True))
        for r in run.results
    ]
    return environment.get_template("page.html").render(
        specs=specs, answers=answers, table=table, vega=_vega
    )
