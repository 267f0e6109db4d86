"""What moved between two results for one claim."""

from collections.abc import Iterable

from paperclaims.reports.results import Outcome, Result, Run, Source, show


def moved(before: Outcome, now: Result) -> str:
    """In words, or "" if the verdict stands and the estimate is within tolerance."""
    if before.verdict != now.verdict:
        return f"the verdict moved from {before.verdict} to {now.verdict}"
    if now.is_noise or before.estimate == now.estimate:
        return ""
    was, is_now = (show(result.estimate, digits=5) for result in (before, now))
    change = f"the estimate moved from {was} to {is_now}"
    if before.estimate is None or now.estimate is None:
        return change
    if now.tolerance is not None:
        near = abs(now.estimate - before.estimate) <= now.tolerance * max(1, abs(before.estimate))
        return "" if near else f"{change}, past the tolerance of {now.tolerance:g}"
    low, high = before.interval or (None, None)
    inside = low is None or high is None or low <= now.estimate <= high
    return "" if inside else f"{change}, outside its earlier interval"


def provenance_of(sources: Iterable[Source]) -> dict[str, str]:
    return {f"{s.name} {name}": value for s in sources for name, value in s.provenance.items()}


def causes(before: dict[str, str], now: dict[str, str]) -> str:
    """The differences in model revision, library or prompts that may explain a change."""
    changed = [
        f"{name} was {before[name]}, now {v}" for name, v in now.items() if before.get(name, v) != v
    ]
    return "; ".join(changed) or "no model revision, library or prompt differs"


def compare_runs(a: Run, b: Run) -> list[tuple[Result, str]]:
    """Each result that is in one run only, or that moved, with what happened to it."""
    earlier, later = ({result.key: result for result in run.results} for run in (a, b))
    changes = [
        (result, "only in the first run") for key, result in earlier.items() if key not in later
    ]
    for key, now in later.items():
        if key not in earlier:
            changes.append((now, "only in the second run"))
        elif change := moved(earlier[key], now):
            why = causes(
                provenance_of(a.sources_of(earlier[key])), provenance_of(b.sources_of(now))
            )
            changes.append((now, f"{change} ({why})"))
    return changes
