"""The report in short, as Markdown for a CI job's summary."""

import re

from paperclaims.reports import view
from paperclaims.reports.results import Run


def text(value: str) -> str:
    """One line that Markdown shows as typed: no markup, link, mention or table break."""
    line = " ".join(value.split())
    line = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
    return re.sub(r"[&<>@#]|:(?=//)|(?<=www)\.", lambda sign: f"&#{ord(sign[0])};", line)


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    lines = [header, ["---"] * len(header), *([text(cell) for cell in row] for row in rows)]
    return ["| " + " | ".join(line) + " |" for line in lines] + [""]


def render_summary(run: Run) -> str:
    lines = [f"# Claim report: {text(run.suite)}", ""]
    lines += [f"**{text(warning)}**\n" for warning in view.warnings(run)]
    lines += [f"Note: {text(note)}\n" for note in run.notes]
    if changed := [result for result in run.results if result.change]:
        lines += ["## Changed since the baseline", ""]
        lines += _table(
            ["claim", "subject", "change"], [[r.claim, r.subject, r.change] for r in changed]
        )
    for paper in view.papers(run):
        lines += [f"## {text(paper.title)}", "", " ".join(paper.sentences), ""]
        rows = [
            [
                r.claim,
                r.subject,
                r.evidence,
                ", ".join(
                    filter(
                        None,
                        [
                            f"{view.SYMBOLS[r.verdict]} {r.verdict}",
                            "fragile" * bool(r.fragile),
                            claim.tally(r),
                        ],
                    )
                ),
                r.figure,
                r.rule,
            ]
            for claim in paper.claims
            for r in claim.main
        ]
        lines += _table(["claim", "subject", "evidence", "verdict", "result", "rule"], rows)
    if failed := [r for r in run.controls if r.verdict not in ("supported", "not_run")]:
        lines += ["## Controls that did not pass", ""]
        rows = [[r.claim, r.subject, r.verdict, r.figure] for r in failed]
        lines += _table(["control", "subject", "verdict", "result"], rows)
    return "\n".join(lines)
