"""A run arranged as a reader meets it: papers, their claims, and a grid of verdicts."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from paperclaims.reports.results import VERDICTS, Result, Run

PAPERS = {
    "subliminal": ("Subliminal Prompting Beyond Static Geometry", "Velmurugan, arXiv 2609.19149"),
    "oracle": ("The blind spot of activation oracles", "Fornasiere et al., LASR Labs"),
    "": ("Your claims", ""),
}
EVIDENCE = {
    "replication": "measured now, on the paper's checkpoints with its full protocol",
    "reanalysis": "our estimators on the per-unit figures that the authors released",
    "extension": "measured now on other models or settings: whether the finding carries over, "
    "not whether the paper is right",
}
SYMBOLS = dict(zip(VERDICTS, ("✓", "✗", "?", "⊘", "·", "!"), strict=True))
_OPENINGS = {
    "replication": "Measured again on the paper's models",
    "reanalysis": "On the authors' released figures",
    "extension": "On other models or settings",
}


class Column(NamedTuple):
    evidence: str
    group: str


@dataclass
class Claim:
    id: str
    results: list[Result]  # under every setting

    @cached_property
    def main(self) -> list[Result]:
        """Under the suite's own settings, not its variants."""
        return [result for result in self.results if not result.setting] or self.results

    @property
    def lead(self) -> Result:
        return next((result for result in self.results if result.rule), self.results[0])

    def cell(self, column: Column) -> list[Result]:
        return [result for result in self.main if (result.evidence, result.group) == column]

    def settings(self, result: Result) -> list[Result]:
        """The same claim and models under each setting in which it ran, if there are several."""
        same = [
            r for r in self.results if r.subject.removesuffix(f" ({r.setting})") == result.subject
        ]
        ran = [r for r in same if r.verdict != "not_run" and (r.setting or r is result)]
        return ran if len(ran) > 1 else []

    def tally(self, result: Result) -> str:
        ran = self.settings(result)
        held = sum(r.verdict == "supported" for r in ran)
        return f"holds in {held} of {len(ran)} settings" if ran else ""


@dataclass
class Paper:
    study: str
    claims: list[Claim]

    @property
    def title(self) -> str:
        return PAPERS.get(self.study, (self.study, ""))[0]

    @property
    def authors(self) -> str:
        return PAPERS.get(self.study, ("", ""))[1]

    @cached_property
    def columns(self) -> list[Column]:
        found = dict.fromkeys(Column(r.evidence, r.group) for c in self.claims for r in c.main)
        return sorted(found, key=lambda column: list(EVIDENCE).index(column.evidence))

    @property
    def sentences(self) -> list[str]:
        """One for each kind of evidence, so that none passes for another."""
        sentences = []
        for evidence, opening in _OPENINGS.items():
            counts = Counter(
                r.verdict for c in self.claims for r in c.main if r.evidence == evidence
            )
            if ran := counts.total() - counts["not_run"]:
                others = [
                    f"{counts[v]} {'is' if counts[v] == 1 else 'are'} {v}"
                    for v in VERDICTS[1:4]
                    if counts[v]
                ]
                tests = "test holds" if ran == 1 else "tests hold"
                held = f"{opening}, {counts['supported']} of {ran} {tests}"
                sentences.append("; ".join(filter(None, [held, ", ".join(others)])) + ".")
        if not sentences:
            return ["Nothing was measured."]
        ran_on = {r.evidence for c in self.claims for r in c.main if r.verdict != "not_run"}
        if self.study in ("subliminal", "oracle") and "replication" not in ran_on:
            sentences.append("Nothing here is a replication on the paper's own models.")
        return sentences


def papers(run: Run) -> list[Paper]:
    grouped: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in run.claims:
        grouped[result.paper][result.claim].append(result)
    order = sorted(grouped, key=lambda study: (study != "subliminal", study != "oracle"))
    return [Paper(s, [Claim(name, found) for name, found in grouped[s].items()]) for s in order]


def warnings(run: Run) -> list[str]:
    """What a reader must know before trusting anything else on the page."""
    found = ["This run is partial: it stopped before every test had run."] * run.partial
    found += [
        f"The released file {name} is modified: it differs from its pinned hash."
        for name in run.modified_files
    ]
    found += [f"The invariant failed: {i.name}." for i in run.invariants if not i.passed]
    return found + [f"The run failed: {problem}." for problem in run.problems]


def leading_lines(run: Run) -> list[str]:
    lines = [f"{paper.title}: {' '.join(paper.sentences)}" for paper in papers(run)]
    moved = [f"{r.key}: {r.change or r.drift}" for r in run.results if r.change or r.drift]
    return lines + moved + warnings(run)
