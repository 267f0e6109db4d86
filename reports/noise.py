"""How far an estimate may move when nothing has changed. docs/ci.md has the evidence."""

import math

from paperclaims.reports.results import Result

# Rounding moves each unit by a share of the spread across units, so it moves an estimate by a
# share of its interval, however near zero it lies.
WIDTHS = 10
# Training again moves a rate by this much at most. `benchmarks/gate_noise.py` chose it.
TRAINED = 0.2


def _allowance(values: list[float], width: float | None, tolerance: float | None) -> float:
    size = max(map(abs, values))
    if tolerance is not None:
        return tolerance * max(size, WIDTHS * (width or size))
    return min(TRAINED * max(1, size), width or math.inf)


def _points(result: Result) -> list[float]:
    return [point for point in result.points.values() if point is not None]


def noise_of(result: Result) -> float:
    """In the estimate's own units."""
    if result.estimate is None:
        return 0
    if result.is_noise:
        return 2 * abs(result.estimate)  # rounding error can treble on another processor
    if result.is_count:
        return _units_that_could_cross(result)
    low, high = result.interval or (None, None)
    if low is not None and high is not None:
        return _allowance([result.estimate, low, high], high - low, result.tolerance)
    scale = [result.estimate, *(_points(result) if result.tolerance is not None else [])]
    return _allowance(scale, None, result.tolerance)


def _units_that_could_cross(count: Result) -> int:
    units, points = count.units or 0, _points(count)
    if points and len(points) == units:
        reach = _allowance(points, None, count.tolerance)
        near = sum(abs(point) <= reach for point in points)
    else:
        near = units if count.tolerance is None else 0
    # Two counts of fair coins differ by more than this about one time in twenty, or less.
    return min(near, math.isqrt(2 * units))


def level_of(result: Result) -> float | None:
    """The mean of what a count counts, which shows a move that leaves the count as it was."""
    points = _points(result)
    return sum(points) / len(points) if result.is_count and points else None
