"""What moved between two results for one claim, and whether noise can explain it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from paperclaims.reports.noise import level_of, noise_of
from paperclaims.reports.results import Check, Number, Outcome, Result, Run, Source

# Resampling alone moves the end of an interval by up to this share of its width.
RESAMPLING = 0.03
# Format 1 kept five decimals.
OLD_ROUNDING = 5e-6


class Record(Outcome):
    """What a later result is held to. Format 1 had none of these fields."""

    statement: str | None = None
    rule: str | None = None
    units: int | None = None
    noise: float | None = None  # how far the estimate may move
    level: Number = None


class Move(NamedTuple):
    change: str = ""  # a real one
    drift: str = ""  # one that noise explains


def _short(x: float | None, digits: int) -> float | None:
    return None if x is None else float(f"{x:.{digits}g}")


def record_of(result: Result) -> Record:
    digits = 2 if result.is_noise else 6
    low, high = result.interval or (None, None)
    return Record(
        **result.model_dump(include=set(Record.model_fields) - {"estimate", "interval"}),
        estimate=_short(result.estimate, digits),
        interval=result.interval and (_short(low, digits), _short(high, digits)),
        noise=_short(noise_of(result), 2),
        level=_short(level_of(result), digits),
    )


def _noise(before: Record, now: Result) -> float:
    """From the earlier result, so that a noisier run cannot excuse itself."""
    if before.noise is not None:
        return before.noise
    then = now.model_copy(update={"estimate": before.estimate, "interval": before.interval})
    return noise_of(then) + OLD_ROUNDING


def _apart(a: float | None, b: float | None, noise: float) -> bool:
    return a != b if a is None or b is None else abs(a - b) > noise


def _noise_can_flip(before: Record, now: Result, noise: float) -> bool:
    """Whether the figures moved, by no more than noise, at the edge of the rule."""
    after = record_of(now)
    if all(getattr(before, f) == getattr(after, f) for f in ("estimate", "interval", "level")):
        return False  # the same figures were judged otherwise, so the judging changed
    if not (before.interval and now.interval):
        return before.interval == now.interval and before.estimate is not None
    (low, high), (new_low, new_high) = before.interval, now.interval
    if low is None or high is None or new_low is None or new_high is None:
        return False
    reach = noise + RESAMPLING * (high - low)
    edges = [new_low, new_high, now.estimate]
    return max(abs(new_low - low), abs(new_high - high)) <= reach and any(
        not _apart(edge, mark, reach) for edge in edges for mark in now.marks
    )


def compare(before: Record, now: Result, has_flipped: Callable[[Check], bool]) -> Move:
    """`has_flipped` says whether a control's verdict differs from its earlier one."""
    for name in ("rule", "statement"):
        if (was := getattr(before, name)) and now.measured and was != getattr(now, name):
            return Move(f"the {name} changed from {was!r} to {getattr(now, name)!r}")
    noise, flips = _noise(before, now), before.verdict != now.verdict
    flip = f"the verdict moved from {before.verdict} to {now.verdict}"
    if _apart(before.estimate, now.estimate, noise) and (flips or not now.is_noise):
        was, is_now = ("n/a" if r.estimate is None else f"{r.estimate:.6g}" for r in (before, now))
        moved = f"the estimate moved from {was} to {is_now}, where noise allows {noise:.2g}"
        return Move(f"{flip}, and {moved}" if flips else moved)

    # A control that flips can invalidate a claim or cost it rows. Its own record judges the flip.
    control = next((check for check in now.controls if has_flipped(check)), None)
    following = f", following the control {control.control}" if control else ""
    if before.statement is not None and before.units != now.units:
        words = f"the number of units changed from {before.units} to {now.units}"
        words = (f"{flip}, and {words}" if flips else words) + following
        return Move(drift=words) if control else Move(words)
    if not flips:
        return Move()
    if "invalid" in (before.verdict, now.verdict):
        return Move(drift=flip + following) if control else Move(flip)
    if before.measured and now.measured and _noise_can_flip(before, now, noise):
        return Move(drift=f"{flip}, within known noise")
    return Move(flip)


def follow_controls(results: list[Result]) -> None:
    """What followed a control is a real change if the control's was."""
    changed = {(r.claim, r.subject) for r in results if r.role == "control" and r.change}
    for result in results:
        if result.drift and any((c.control, c.subject) in changed for c in result.controls):
            result.change, result.drift = result.drift, ""


def flipped_since(records: Iterable[Outcome]) -> Callable[[Check], bool]:
    verdicts = {(r.claim, r.subject): r.verdict for r in records}
    return lambda check: (
        verdicts.get((check.control, check.subject), check.verdict) != check.verdict
    )


def provenance_of(sources: Iterable[Source]) -> dict[str, str]:
    return {f"{s.name} {name}": value for s in sources for name, value in s.provenance.items()}


def causes(before: dict[str, str], now: dict[str, str]) -> str:
    """The differences in model revision, library or prompts that may explain a change."""
    changed = [
        f"{name} was {before[name]}, now {v}" for name, v in now.items() if before.get(name, v) != v
    ]
    return "; ".join(changed) or "no model revision, library or prompt differs"


def compare_runs(a: Run, b: Run) -> list[Result]:
    """Each result that is in one run only, or that moved, with its `change` or `drift` set."""
    earlier, later = ({result.key: result for result in run.results} for run in (a, b))
    moves = {key: Move("only in the first run") for key in earlier if key not in later}
    has_flipped = flipped_since(a.controls)
    for key, now in later.items():
        if key not in earlier:
            moves[key] = Move("only in the second run")
            continue
        moves[key] = move = compare(record_of(earlier[key]), now, has_flipped)
        if move.change:
            why = causes(
                provenance_of(a.sources_of(earlier[key])), provenance_of(b.sources_of(now))
            )
            moves[key] = Move(f"{move.change} ({why})")
    results = earlier | later
    moved = [results[key].model_copy(update=m._asdict()) for key, m in moves.items() if any(m)]
    follow_controls(moved)
    return moved
