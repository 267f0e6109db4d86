"""The report's terms, and what it says about results, in sentences."""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

from paperclaims.reports.results import Check, Result, Value, show

SYMBOLS = {
    "supported": "✓",
    "contradicted": "✗",
    "inconclusive": "?",
    "invalid": "⊘",
    "not_run": "·",
    "error": "!",
}
VERDICTS = {
    "supported": "the result meets the claim's rule",
    "contradicted": "the result rules the claim out",
    "inconclusive": "the data are too few or too noisy to decide",
    "invalid": "a check on the measurement (a control) failed, so the result says nothing for or "
    "against the claim",
    "not_run": "the data or the model could not be had",
    "error": "the claim's code crashed",
}
FRAGILE = "the evidence is thin: a small, fair change to the analysis could change the verdict"
EVIDENCE = {
    "replication": "measured again, on the paper's own models and with its full protocol",
    "reanalysis": "our statistics on the data that the authors released",
    "extension": "measured on models or settings that are not a paper's own: it shows whether a "
    "finding carries over, not whether the paper is right",
}
EVIDENCE_NAMES = {
    "replication": "the paper's own models",
    "reanalysis": "the authors' data",
    "extension": "other models or settings",
}
NO_EVIDENCE = "a check on the measurement failed, which counts neither for nor against"
JUDGED = ("supported", "contradicted", "inconclusive")


def spoken(name: str) -> str:
    return name.replace("_", " ")


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def one_line(text: str) -> str:
    """With no character that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(text.split()))


def symbol_of(result: Result) -> str:
    return SYMBOLS[result.verdict] + "*" * bool(result.fragile)


def verdict_of(result: Result) -> str:
    return spoken(result.verdict) + ", fragile" * bool(result.fragile)


def between(low: float | None, high: float | None, digits: int = 3) -> str:
    return f"{show(low, digits=digits)} to {show(high, digits=digits)}"


def reported(values: Sequence[Value], intervals: bool = True) -> str:
    def figure(value: Value) -> str:
        numbers = [value.estimate, *(value.interval or ())]
        # To the same decimal place, as a paper prints them.
        places = max(len(f"{Decimal(f'{x or 0:g}'):f}".partition(".")[2]) for x in numbers)
        estimate, *ends = ("n/a" if x is None else f"{x:.{places}f}" for x in numbers)
        interval = f" (interval {' to '.join(ends)})" * bool(ends and intervals)
        return f"{value.label}: " * bool(value.label) + estimate + interval

    if not values:
        return ""
    return f"The paper reports{', for' * bool(values[0].label)} {'; '.join(map(figure, values))}."


def sizes(results: Sequence[Result]) -> str:
    """The effect sizes of results that share a verdict, if they mean anything."""
    if results[0].verdict not in JUDGED:
        return NO_EVIDENCE * (results[0].verdict == "invalid")
    estimates = [r.estimate for r in results if r.interval and r.estimate is not None]
    if len(estimates) < len(results):
        return "; ".join(filter(None, (r.detail for r in results))) if len(results) < 3 else ""
    if len(estimates) > 3:
        return f"from {between(min(estimates), max(estimates))}"
    return listed(map(show, estimates))


def tally(results: Sequence[Result]) -> str:
    """Invalid results are kept out of the count, where they would read as failures."""
    counts = Counter[str](result.verdict for result in results)

    def are(verdict: str, what: str = "") -> str:
        return f"{counts[verdict]}{what} {'is' if counts[verdict] == 1 else 'are'} {verdict}"

    parts = []
    if judged := sum(counts[verdict] for verdict in JUDGED):
        clauses = [are("supported", f" of {judged} test{'s' * (judged > 1)}")]
        clauses += [are(verdict) for verdict in JUDGED[1:] if counts[verdict]]
        if not counts["contradicted"] and (counts["inconclusive"] or counts["invalid"]):
            clauses.append("none is contradicted")
        parts.append(listed(clauses))
    parts += [f"{are('invalid', ' more' * bool(judged))}: {NO_EVIDENCE}"] * bool(counts["invalid"])
    parts += [f"{counts['error']}{' more' * bool(judged)} crashed"] * bool(counts["error"])
    parts += [f"{counts['not_run']} could not be run"] * bool(counts["not_run"])
    return ". ".join(parts) + "."


def control_tally(checks: Sequence[Check]) -> str:
    checked = [check for check in checks if check.verdict != "not_run"]
    passed = sum(check.verdict == "supported" for check in checked)
    parts = [f"{passed} of {len(checked)} pass"] * bool(checked)
    parts += [f"{len(checks) - len(checked)} not checked"] * (len(checked) < len(checks))
    return ", ".join(parts)


def why_invalid(result: Result) -> list[str]:
    failed = (check for check in result.controls if check.verdict == "contradicted")
    return [
        sentence(
            f"The control “{check.statement}” failed" + f": {check.detail}" * bool(check.detail)
        )
        for check in failed
        if result.verdict == "invalid"
    ]


def reach(result: Result) -> list[str]:
    """What the interval allows for, and how the verdict fares under other tests of it."""
    said = []
    if result.generalises_over:
        said.append(f"The interval allows for other {listed(result.generalises_over)}.")
    if result.limited_to:
        said.append(f"The result is limited to {listed(result.limited_to)}.")
    if result.main_factor and len(result.generalises_over) > 1:
        said.append(f"The {result.main_factor} add most to its width.")
    if published := result.as_published:
        said.append(
            f"By the paper's own method{f' ({published.method})' * bool(published.method)}, the "
            f"interval is {between(*published.interval, 4)}, and the verdict would "
            f"{'also ' * (published.verdict == result.verdict)}be {spoken(published.verdict)}."
        )
    if (placebo := result.placebo) and placebo.draws:
        how = f" ({placebo.description})" * bool(placebo.description)
        rate = placebo.supported / placebo.draws
        said.append(
            f"With the data rearranged so that the claim is false{how}, it was still supported in "
            f"{placebo.supported} of {placebo.draws} tries ({rate:.1%})."
        )
    return said


def how_to_settle(result: Result) -> str:
    if result.verdict != "inconclusive":
        return ""
    if not result.hint and result.units_to_settle:
        return f"About {result.units_to_settle} units would settle it, at this estimate and spread."
    return result.hint
