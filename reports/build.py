"""Writes a report folder."""

from pathlib import Path

from paperclaims.reports.files import write_whole
from paperclaims.reports.page import render_page
from paperclaims.reports.results import Run
from paperclaims.reports.summary import render_summary


def write_report(run: Run, folder: Path) -> None:
    data = run.model_dump_json()
    write_whole(folder / "results.json", data)
    # From what was just written, so that the page can always be rebuilt from that file alone.
    run = Run.model_validate_json(data)
    write_whole(folder / "summary.md", render_summary(run))
    write_whole(folder / "index.html", render_page(run))
