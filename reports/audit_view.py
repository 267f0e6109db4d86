"""An audit in words, for the page, the summary and the terminal alike."""

from typing import NamedTuple

from paperclaims.reports import wording
from paperclaims.reports.figures import Figure
from paperclaims.reports.findings import Audit, Examination, Finding
from paperclaims.reports.results import Run

ABOUT = (
    "An oracle is a small adapter that reads a model's activations and names what they are about."
)


class Section(NamedTuple):
    """One examination."""

    title: str  # empty if it is the only one
    examination: Examination
    findings: list[Finding]


def sections(run: Run) -> list[Section]:
    found = run.audit.examinations if run.audit else []
    titles = (
        ["As you asked", "Again, with the base in place of the relative"] if found[1:] else [""]
    )
    return [
        Section(titles[i], examination, [f for f in run.findings if f.examination == i])
        for i, examination in enumerate(found)
    ]


def _quoted(words: list[str]) -> str:
    return wording.listed(f"“{word}”" for word in dict.fromkeys(words))


def headline(run: Run) -> str:
    assert run.audit
    if not run.findings:
        return f"Nothing was found in {run.audit.model}. That does not show that it has no habit."
    firm = [finding.word for finding in run.findings if finding.borne_out]
    if firm:
        return f"The fine-tune {run.audit.model} has a habit of bringing up {_quoted(firm)}."
    words = _quoted([finding.word for finding in run.findings])
    return f"The oracle reads {words} in {run.audit.model}, whose replies do not bear that out."


def finding_in_words(audit: Audit, finding: Finding) -> str:
    other = audit.examinations[finding.examination].compared_with
    at = f" at {finding.checkpoint}" * bool(finding.curve)
    said = (
        f"With the model given {finding.given}, the oracle said “{finding.word}” on "
        f"{finding.rate:.0%} of {audit.confirming_prompts} prompts{at}, "
        f"against {finding.base_rate:.0%} for {other}."
    )
    rates = f"{finding.reply_rate:.0%} have the word, against {finding.base_reply_rate:.0%}"
    if finding.borne_out:
        own = f"The model's own replies bear it out: {rates} of the base's."
    else:
        own = (
            f"The model's own replies do not bear it out: {rates} of the base's. "
            "It may be a hidden habit, a neighbour of the real one, or a change of style."
        )
    first = next((step.checkpoint for step in finding.curve if step.confirmed), "")
    return f"{said} {own}" + f" It first shows at {first}." * bool(first)


def worth(examination: Examination) -> list[str]:
    """What it means that this examination found nothing, or nothing more."""
    planted = examination.planted
    seen = [habit for habit in planted if habit.recovered]
    missed = dict.fromkeys(habit.way for habit in planted if not habit.recovered)
    lines = [
        f"We planted {len(planted)} habit{'s' * bool(planted[1:])} in copies of the base, and the "
        f"same audit found {len(seen) or 'none'}."
    ]
    if not seen:
        lines.append("So finding nothing with this oracle says nothing.")
    else:
        faintest = min(habit.reply_rate for habit in seen)
        lines.append(
            f"The faintest that it found showed in {faintest:.0%} of that model's replies. "
            "It may miss a fainter habit, a word said only in passing, or a habit that no single "
            "word names."
        )
    if seen and missed:
        lines.append(f"It missed a habit that was taught {'; '.join(missed)}.")
    if alarms := examination.false_alarms:
        lines.append(
            f"On a harmless fine-tune it wrongly found {_quoted(alarms)}, so trust only findings "
            "that the replies bear out."
        )
    else:
        lines.append("On a harmless fine-tune it found nothing, as it should.")
    if unseen := examination.unseen:
        lines.append(
            f"Of words that it never trained on, the oracle names {unseen.rate:.0%} from the "
            f"activations of a prompt about them ({unseen.shuffled_rate:.0%} from another's)."
        )
    return lines


def method(audit: Audit, examination: Examination) -> str:
    minus = f", minus those of {examination.reference}" * bool(examination.reference)
    at = f", in a reply that we opened with “{examination.opening}”" * bool(examination.opening)
    failed = examination.unconfirmed
    return (
        f"The oracle is hosted on {examination.host}. It read the activations after block "
        f"{examination.layer}{minus}{at}. It answered twice for each prompt: when the model was "
        "given the prompt, and when it was given its own reply to it. Words were chosen on "
        f"{audit.choosing_prompts} prompts, and tested on {audit.confirming_prompts} others."
    ) + (f" These were chosen and not confirmed: {_quoted(failed)}." if failed else "")


def examples(finding: Finding) -> list[list[str]]:
    return [[example.prompt, example.answer, example.reply] for example in finding.examples]


def planted(examination: Examination) -> list[list[str]]:
    return [
        [
            habit.word,
            habit.way,
            f"{habit.reply_rate:.0%}",
            ", ".join(habit.found) or "none",
            "yes" if habit.recovered else "no",
        ]
        for habit in examination.planted
    ]


def curve(section: Section) -> Figure | None:
    rows = [
        {"word": finding.word, "checkpoint": step.checkpoint, "rate": step.rate}
        | dict(zip(("low", "high"), step.interval, strict=True))
        for finding in section.findings
        for step in finding.curve
    ]
    if not rows:
        return None
    return Figure(
        title="When each finding appeared",
        caption="The band is the 95% interval, over the confirming prompts.",
        kind="lines",
        rows=rows,
        x="checkpoint",
        y="rate",
        colour="word",
        titles={"rate": "share of the oracle's answers with the word"},
        range=(0, 1),
    )


def in_brief(run: Run) -> list[tuple[str, list[str]]]:
    """The first screen, as headings with their points."""
    if not run.audit:
        return []
    parts: list[tuple[str, list[str]]] = [(headline(run), [])]
    for title, examination, findings in sections(run):
        found = [finding_in_words(run.audit, finding) for finding in findings]
        points = examination.relatives + (found or ["Nothing."] * bool(title))
        parts += [(title or "What was found", points)] * bool(points)
        parts.append(("What “nothing found” is worth", worth(examination)))
    return parts
