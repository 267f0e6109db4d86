"""Writes a report folder, and replaces nothing in it that is not ours."""

import re
from pathlib import Path

from paperclaims.reports.files import write_whole
from paperclaims.reports.results import Run

RESULTS, SUMMARY, PAGE = "results.json", "summary.md", "index.html"
# Neither mark shows when its file is rendered.
MARKS = {
    SUMMARY: "\n\n[//]: # (written by paperclaims)\n",
    PAGE: "\n<!-- written by paperclaims -->\n",
}
# How our files begin, those from before the marks included.
_OPENINGS = {
    RESULTS: r'\ufeff?\{\s*"format":\s*\d+,\s*"suite":',
    SUMMARY: r"# Claim report: ",
    PAGE: r'(?s)<!doctype html>.{,400}<link rel="icon" href="data:,">\s<title>Claim report: ',
}


def _is_ours(file: Path) -> bool:
    if not file.is_file():
        return False
    text = file.read_text(encoding="utf-8", errors="replace")
    is_marked = file.name in MARKS and text.rstrip().endswith(MARKS[file.name].strip())
    return not text or is_marked or bool(re.match(_OPENINGS[file.name], text))


def check_replaceable(folder: Path) -> None:
    for file in (folder / name for name in _OPENINGS):
        if file.exists() and not _is_ours(file):
            raise FileExistsError(
                f"{file} was not written by paperclaims, and a report would replace it. "
                "Move it, or name another folder with --report-dir"
            )


def write_pages(run: Run, folder: Path, *, charts: bool = True) -> None:
    """The summary and the page. Neither is left showing another run if this fails."""
    check_replaceable(folder)
    try:
        # Imported here so that a run of no claims does not pay for the templates.
        from paperclaims.reports.page import render_page
        from paperclaims.reports.summary import render_summary

        write_whole(folder / SUMMARY, render_summary(run).rstrip() + MARKS[SUMMARY])
        write_whole(folder / PAGE, render_page(run, charts).rstrip() + MARKS[PAGE])
    except Exception:
        for name in MARKS:
            (folder / name).unlink(missing_ok=True)
        raise


def write_report(run: Run, folder: Path, *, charts: bool = True) -> None:
    check_replaceable(folder)
    data = run.model_dump_json()
    write_whole(folder / RESULTS, data)
    # From what was just written, so that the page can always be rebuilt from that file alone.
    write_pages(Run.model_validate_json(data), folder, charts=charts)
