"""The report in short, as Markdown for a CI job's summary."""

import re

from paperclaims.reports import audit_view, view, wording
from paperclaims.reports.results import Run


def text(value: str) -> str:
    """One line that Markdown shows as typed: no markup, link, mention, list or table break."""
    line = wording.one_line(value)
    line = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+](?![\d.])", r"\\\g<0>", line)
    line = re.sub(r"^(\d+)([.)] )", r"\1\\\2", line)
    return re.sub(r"[&<>@#]|:(?=//)|(?<=www)\.", lambda sign: f"&#{ord(sign[0])};", line)


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    lines = [header, ["---"] * len(header), *([text(cell) for cell in row] for row in rows)]
    return ["| " + " | ".join(line) + " |" for line in lines] + [""]


def _in_brief(paper: view.Paper) -> list[str]:
    lines = [f"## {text(paper.info.title)}", "", text(paper.info.thesis), ""]
    lines += [f"- {text(view.claim_in_brief(paper, claim))}" for claim in paper.leading_claims]
    return [*lines, "", *(f"{text(tally)}\n" for tally in paper.tallies)]


def _every_result(paper: view.Paper) -> list[str]:
    rows = [
        [
            r.claim + " (our own check)" * r.ours,
            r.subject,
            r.evidence,
            f"{wording.SYMBOLS[r.verdict]} {wording.verdict_of(r)}"
            + f"; {claim.robustness(r)}" * bool(claim.settings(r)),
            r.figure,
            r.rule,
        ]
        for claim in paper.claims
        for r in claim.main
    ]
    header = ["claim", "subject", "evidence", "verdict", "estimate [95% interval]", "rule"]
    return [f"## Every result: {text(paper.info.title)}", "", *_table(header, rows)]


def render_summary(run: Run) -> str:
    papers = view.papers(run)
    lines = [f"# {view.title(run)}: {text(run.suite)}", ""]
    lines += [f"**{text(warning)}**\n" for warning in view.warnings(run)]
    for heading, points in audit_view.in_brief(run):
        lines += [f"## {text(heading)}", "", *(f"- {text(point)}" for point in points), ""]
    lines += [line for paper in papers for line in _in_brief(paper)]
    lines += [f"{text(caution)}\n" for caution in view.cautions(run)]
    for heading, moved in view.changes(run).items():
        rows = [[result.claim, result.subject, how] for result, how in moved]
        lines += [f"## {heading}", "", *_table(["claim", "subject", "change"], rows)]
    lines += [f"{text(note)}\n" for note in (view.baseline_state(run), *run.notes) if note]
    lines += ["## Terms", ""] * bool(papers)
    lines += [f"- {wording.spoken(term)}: {means}" for term, means in view.terms(run).items()]
    lines += ["", *(line for paper in papers for line in _every_result(paper))]
    if failed := [c for c in view.controls(run) if c.verdict not in ("supported", "not_run")]:
        rows = [[c.statement, c.subject, c.verdict, c.detail] for c in failed]
        lines += ["## Controls that did not pass", ""]
        lines += _table(["control", "subject", "verdict", "result"], rows)
    return "\n".join(lines)
