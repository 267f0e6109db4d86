"""A run arranged as a reader meets it: papers, their main claims, and a grid of verdicts."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from paperclaims.reports import audit_view, wording
from paperclaims.reports.results import VERDICTS, Check, PaperInfo, Result, Run

MAIN_CLAIMS = 3  # shown for a paper that names none
LONGEST_LIST = 90  # characters


class Finding(NamedTuple):
    """The results of one claim, on one kind of evidence, that share a verdict."""

    verdict: str
    fragile: bool
    rest: str  # how many they are, and their effect sizes

    def __str__(self) -> str:
        return wording.spoken(self.verdict) + self.rest


@dataclass
class Claim:
    anchor: str  # its id, after its paper's if another paper has that id too
    results: list[Result]  # under every setting

    @cached_property
    def main(self) -> list[Result]:
        """Under the suite's own settings, not its variants."""
        return [result for result in self.results if not result.setting] or self.results

    @cached_property
    def lead(self) -> Result:
        return next((result for result in self.results if result.rule), self.results[0])

    def on(self, evidence: str) -> list[Result]:
        return [result for result in self.main if result.evidence == evidence]

    def findings(self, evidence: str) -> list[Finding]:
        results, found = self.on(evidence), []
        for verdict in VERDICTS:
            if same := [result for result in results if result.verdict == verdict]:
                thin = sum(bool(r.fragile) for r in same if verdict in wording.JUDGED)
                fragile = f"{thin} " * (thin < len(same)) + "fragile: thin evidence"
                notes = "; ".join(filter(None, [wording.sizes(same), fragile * bool(thin)]))
                share = f" in {len(same)} of {len(results)}" * (len(results) > 1)
                found.append(
                    Finding(verdict, thin == len(same), share + f" ({notes})" * bool(notes))
                )
        return found

    def settings(self, result: Result) -> list[Result]:
        """The same claim and models under each setting in which it ran, if there are several."""
        varied = [
            r
            for r in self.results
            if r.setting and r.measured and r.subject == f"{result.subject} ({r.setting})"
        ]
        ran = [result] * result.measured + varied
        return ran if len(ran) > 1 else []

    def robustness(self, result: Result) -> str:
        ran = self.settings(result)
        held = sum(r.verdict == "supported" for r in ran)
        return f"supported in {held} of {len(ran)} settings" if ran else ""

    @property
    def why_invalid(self) -> dict[str, list[str]]:
        """Each reason once, with the subjects that it voids."""
        subjects = defaultdict(list)
        for result in self.main:
            for reason in dict.fromkeys(wording.why_invalid(result)):
                subjects[reason].append(result.subject)
        return subjects


def _models_of(results: list[Result]) -> str:
    """In brackets, if they are few enough to name."""
    names = "; ".join(dict.fromkeys(r.group for r in results if r.group and r.measured))
    return f" ({names})" if 0 < len(names) <= LONGEST_LIST else ""


@dataclass
class Paper:
    id: str
    info: PaperInfo
    claims: list[Claim]

    @cached_property
    def evidence(self) -> list[str]:
        return [kind for kind in wording.EVIDENCE if any(claim.on(kind) for claim in self.claims)]

    def name_of(self, evidence: str) -> str:
        """Models are "other" only beside a paper that says which are its own."""
        is_plain = self.evidence == ["extension"] and not self.info.replicable
        return "this run's models" if is_plain else wording.EVIDENCE_NAMES[evidence]

    @property
    def declared_claims(self) -> list[Claim]:
        by_id = {claim.lead.claim: claim for claim in self.claims}
        return [by_id[name] for name in self.info.main_claims if name in by_id]

    @property
    def leading_claims(self) -> list[Claim]:
        theirs_first = sorted(self.claims, key=lambda claim: claim.lead.ours)
        return self.declared_claims or theirs_first[:MAIN_CLAIMS]

    @property
    def tallies(self) -> list[str]:
        """One for each kind of evidence, so that none passes for another. Ours come apart."""
        lines = []
        for ours, opening in ((False, "On"), (True, "Our own added checks, on")):
            for kind in self.evidence:
                claims = (claim for claim in self.claims if claim.lead.ours == ours)
                if results := [result for claim in claims for result in claim.on(kind)]:
                    where = self.name_of(kind) + _models_of(results) * (not ours)
                    lines.append(f"{opening} {where}: {wording.tally(results)}")
        refuted = [
            claim.lead.statement
            for claim in self.claims
            for result in claim.on("replication") + claim.on("reanalysis")
            if result.verdict == "contradicted" and not result.ours
        ]
        # On the paper's own evidence these matter most, and may not be among its main claims.
        lines += [f"Contradicted: {statement}." for statement in list(dict.fromkeys(refuted))[:3]]
        again = (r.measured for claim in self.claims for r in claim.on("replication"))
        if self.info.replicable and not any(again):
            lines.append("Nothing here was measured again on the paper's own models.")
        return lines


def papers(run: Run) -> list[Paper]:
    grouped: dict[str, dict[str, list[Result]]] = {paper: {} for paper in run.papers}
    for result in run.claims:
        grouped.setdefault(result.paper, {}).setdefault(result.claim, []).append(result)
    uses = Counter(name for claims in grouped.values() for name in claims)
    return [
        Paper(
            paper,
            run.papers.get(paper) or PaperInfo(title=paper or "Your claims"),
            [Claim(f"{paper}." * (uses[name] > 1) + name, found) for name, found in claims.items()],
        )
        for paper, claims in grouped.items()
        if claims
    ]


def controls(run: Run) -> list[Check]:
    """Those that ran as tests of their own, and those that ran only to gate a claim."""
    tested = [
        Check(
            control=r.claim,
            statement=r.statement,
            subject=r.subject,
            verdict=r.verdict,
            detail=r.figure,
        )
        for r in run.controls
    ]
    checks = tested + [check for result in run.claims for check in result.controls]
    distinct = {(c.control, c.subject, c.verdict, c.detail): c for c in checks}.values()
    return sorted(distinct, key=lambda c: (c.verdict == "not_run", c.verdict == "supported"))


def anchor(found: list[Paper], result: Result) -> str:
    """Where the page shows a result's claim, or "" for a control."""
    claims = (claim for paper in found if paper.id == result.paper for claim in paper.claims)
    return next((claim.anchor for claim in claims if claim.lead.claim == result.claim), "")


def notes(run: Run, result: Result) -> list[str]:
    sources = run.sources_of(result)
    return list(dict.fromkeys(note for s in sources for note in (*s.warnings, *s.notes)))


def obstacles(run: Run) -> list[str]:
    """Why nothing at all was measured of a subject, such as a model that is refused. Once each."""
    measured = {result.models for result in run.claims if result.measured}
    stopped = [r for r in run.claims if r.verdict == "not_run" and r.models not in measured]
    return list(dict.fromkeys(result.detail for result in stopped if result.detail))


def cautions(run: Run) -> list[str]:
    """Why a subject was not measured, and what the evidence warns of, once each."""
    warned = dict.fromkeys(said for source in run.sources.values() for said in source.warnings)
    return [f"Not run: {why}" for why in obstacles(run)] + [f"Note: {said}" for said in warned]


def shared_notes(run: Run, claim: Claim) -> list[str]:
    """Those that hold for every measured result of a claim, and so are said once."""
    each = [notes(run, result) for result in claim.main if result.measured]
    return [note for note in each[0] if all(note in others for others in each)] if each[1:] else []


def provenance(run: Run) -> dict[str, list[str]]:
    """Each model's or file's facts, once. The digest of the prompts differs by claim."""
    facts: dict[str, dict[str, None]] = defaultdict(dict)
    for source in run.sources.values():
        for name, value in source.provenance.items():
            if name != "prompts":
                facts[source.name][f"{name}: {value}"] = None
    return {name: list(found) for name, found in facts.items()}


def terms(run: Run) -> dict[str, str]:
    """The words that this run's report uses, with their meanings."""
    used: set[str] = {result.verdict for result in run.claims}
    found = {verdict: means for verdict, means in wording.VERDICTS.items() if verdict in used}
    if any(result.fragile for result in run.claims):
        found["fragile"] = wording.FRAGILE
    kinds = {result.evidence for result in run.claims}
    return found | {kind: means for kind, means in wording.EVIDENCE.items() if kind in kinds}


def title(run: Run) -> str:
    return "Audit report" if run.audit else "Claim report"


def warnings(run: Run) -> list[str]:
    """What a reader must know before trusting anything else on the page."""
    found = ["This run is partial: it stopped before every test had run."] * run.partial
    found += [
        f"The released file {name} is modified: it differs from its pinned hash."
        for name in run.modified_files
    ]
    found += [f"The invariant failed: {i.name}." for i in run.invariants if not i.passed]
    return found + [wording.sentence(f"The run failed: {problem}") for problem in run.problems]


def changes(run: Run) -> dict[str, list[tuple[Result, str]]]:
    """Under their headings: what fails the run, then what does not."""
    found = {
        "Changed since the baseline": [(r, r.change) for r in run.results if r.change],
        "Moved within known noise, which does not fail the run": [
            (r, r.drift) for r in run.results if r.drift
        ],
    }
    return {heading: moved for heading, moved in found.items() if moved}


def baseline_state(run: Run) -> str:
    """For a run that has no change to list."""
    if changes(run) or run.problems or run.partial or run.audit:
        return ""
    if run.baseline:
        return f"Nothing changed since the baseline {run.baseline}."
    return "This run has no baseline to compare with."


def claim_in_brief(paper: Paper, claim: Claim) -> str:
    found = (
        f"On {paper.name_of(kind)}: {', '.join(map(str, claim.findings(kind)))}."
        for kind in paper.evidence
        if claim.on(kind)
    )
    ours = "Our own check: " * claim.lead.ours
    return " ".join([ours + wording.sentence(claim.lead.statement), *found])


def leading_lines(run: Run) -> list[str]:
    """The page's first screen as plain text: each paper in brief, then what changed."""
    lines: list[tuple[str, str]] = []
    for heading, points in audit_view.in_brief(run):
        lines += [("", heading), *(("  - ", point) for point in points)]
    for paper in papers(run):
        lines += [("", paper.info.title)] + [("  ", paper.info.thesis)] * bool(paper.info.thesis)
        lines += [("  - ", claim_in_brief(paper, claim)) for claim in paper.leading_claims]
        lines += [("  ", tally) for tally in paper.tallies] + [("", "")]
    lines += [("", caution) for caution in cautions(run)]
    for heading, moved in changes(run).items():
        lines += [("", f"{heading}:")] + [("  - ", f"{r.key}: {how}") for r, how in moved]
    lines += [("", state) for state in (baseline_state(run), *warnings(run)) if state]
    return [indent + wording.one_line(text) for indent, text in lines]
