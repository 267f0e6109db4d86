"""`python -m benchmarks.false_support`: how often a false claim is supported, and a true one.

The truth is planted on the rule's boundary, the hardest case. A 95% interval should then support
the claim in 2.5% of runs. Each rate is that of the worse side, `above` or `below`.
"""

import time
from collections.abc import Callable, Iterable

import numpy as np
from scipy import stats

from paperclaims.stats import Array, Estimate, Sample, above, correlation, judge, ratio, statistic

Rng = np.random.Generator
Shape = tuple[int, int]
SIZES = (4, 5, 6, 8, 10, 15, 20, 30)
MANY = (1000, 10_000, 100_000)
RUNS, CROSSED_RUNS, DERIVED_RUNS = 40_000, 10_000, 1000
# Each draws values whose mean is 0.
VALUES: dict[str, Callable[[Rng, Shape], Array]] = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.random(shape) - 0.5,
    "beta(0.5, 0.5)": lambda rng, shape: rng.beta(0.5, 0.5, shape) - 0.5,
    "beta(2, 5)": lambda rng, shape: rng.beta(2, 5, shape) - 2 / 7,
    "beta(1, 4)": lambda rng, shape: rng.beta(1, 4, shape) - 0.2,
    "exponential": lambda rng, shape: rng.exponential(size=shape) - 1,
    "heavy tails: t(3)": lambda rng, shape: rng.standard_t(3, shape),
}
# For each crossed factor: its levels, and their spread. The units and the cells have a spread of 1.
CROSSED = {
    "40 prompts that matter": [(40, 2.0)],
    "40 prompts that do not": [(40, 0.0)],
    "3 seeds that matter": [(3, 1.0)],
    "3 seeds that matter little": [(3, 0.3)],
    "2 seeds": [(2, 0.5)],
    "10 prompts and 3 seeds": [(10, 1.0), (3, 0.5)],
}


def worse_side(low: Array, high: Array, truth: float = 0) -> float:
    return float(max(np.mean(low > truth), np.mean(high < truth)))


def _ends(values: Array, crossed: Iterable[str] = ()) -> Array:
    """Runs lie on the last axis, as the points of a curve do."""
    return Sample(range(len(values)), values, crossed=list(crossed)).band()[1:]


def one_factor(kind: str, units: int, runs: int = RUNS) -> float:
    return worse_side(*_ends(VALUES[kind](np.random.default_rng(units), (units, runs))))


def power(units: int, runs: int = RUNS) -> tuple[float, float]:
    """Ours and the t interval's on normal values, at the effect where they differ most."""
    values = np.random.default_rng(units).normal(size=(units, runs))
    ours, theirs = (
        _ends(values)[0],
        values.mean(0) - stats.t.isf(0.025, units - 1) * stats.sem(values),
    )
    effects = np.arange(0.5, 8, 0.25) / np.sqrt(units)
    found = [(float(np.mean(ours + e > 0)), float(np.mean(theirs + e > 0))) for e in effects]
    return max(found, key=lambda pair: pair[1] - pair[0])


def _exactly(outcomes: Array, shares: Array) -> float:
    """The worst rate over true `shares` [case, value], summed over all counts of the outcomes."""
    scores = np.array([1, 0, -1])[: outcomes.shape[1]]
    samples = (Sample(range(sum(row)), np.repeat(scores, row)) for row in outcomes)
    pairs = (s if len(scores) == 2 else (s > 0) - (s < 0) for s in samples)
    _, low, high = np.array([sample.mean.interval for sample in pairs]).T
    chances = stats.multinomial.pmf(outcomes, outcomes[0].sum(), shares[:, None])
    truth = (shares @ scores)[:, None]
    return float(max((chances * wrong).sum(1).max() for wrong in (low > truth, high < truth)))


def yes_or_no(units: int) -> float:
    hits, p = np.arange(units + 1), np.linspace(0.002, 0.998, 499)
    return _exactly(np.column_stack([hits, units - hits]), np.column_stack([p, 1 - p]))


def paired_yes_or_no(units: int) -> float:
    def triples(total: int) -> Array:
        return np.array(
            [(a, total - a - b, b) for a in range(total + 1) for b in range(total + 1 - a)]
        )

    return _exactly(triples(units), (triples(50) + 0.02) / 50.06)


def crossed(design: str, units: int, runs: int = CROSSED_RUNS) -> tuple[float, float]:
    """False support, and the power at an effect of three true standard errors."""
    rng, factors = np.random.default_rng(units), CROSSED[design]
    shape = (units, *(levels for levels, _ in factors))
    cells, variance = rng.normal(size=(*shape, runs)), 1 / np.prod(shape)
    for axis, (levels, spread) in enumerate([(units, 1.0), *factors]):
        alone = [levels if other == axis else 1 for other in range(len(shape))]
        cells += spread * rng.normal(size=(*alone, runs))
        variance += spread**2 / levels
    low, high = _ends(cells, map(str, range(len(factors))))
    return worse_side(low, high), float(np.mean(low + 3 * np.sqrt(variance) > 0))


def _one_oracle(rng: Rng, units: int) -> Estimate:
    """One oracle's scores, whose luck is known from those of five others."""
    scores = rng.normal(size=(6, 1)) + rng.normal(size=(6, units)) + rng.normal(size=units)
    return Sample(range(units), scores[0]).with_luck("oracles", scores[1:]).mean


def _two_rates(rng: Rng, units: int) -> Estimate:
    """Two oracles, of three seeds each, that hit or miss on the same 40 prompts."""

    def rate(seeds: str) -> Sample:
        shapes = (units, 1, 1), (40, 1), (3,), (units, 40, 3)
        units_luck, prompts_luck, seeds_luck, chance = (rng.normal(size=s) for s in shapes)
        hits = chance + 0.5 * (units_luck + prompts_luck + seeds_luck) > 0.5
        return Sample(range(units), hits, crossed=["prompts", seeds])

    return (rate("base seeds") - rate("own seeds")).mean


def _two(rng: Rng, units: int, r: float, mean: float = 0) -> list[Sample]:
    values = rng.multivariate_normal([mean, mean], [[1, r], [r, 1]], units, method="cholesky")
    return [Sample(range(units), column) for column in values.T]


# Each with its truth.
DERIVED: dict[str, tuple[Callable[[Rng, int], Estimate], float]] = {
    "one oracle, with the luck of five peers": (_one_oracle, 0),
    "a difference of rates, over prompts and seeds": (_two_rates, 0),
    "`correlation`, at 0.5": (lambda rng, n: correlation(*_two(rng, n, 0.5)), 0.5),
    "`correlation` of ranks, at 0": (lambda rng, n: correlation(*_two(rng, n, 0), ranked=True), 0),
    "`correlation` of ranks, at 0.68": (
        lambda rng, n: correlation(*_two(rng, n, 0.7), ranked=True),
        6 / np.pi * np.arcsin(0.35),
    ),
    "`ratio`": (lambda rng, n: ratio(*_two(rng, n, 0.5, 3)), 1),
    "`statistic`: a median": (lambda rng, n: statistic(_median, _two(rng, n, 0)[0]), 0),
}


def _median(values: Array) -> float:
    ordered = sorted(values.tolist())  # far quicker than NumPy's on a few values
    return float(ordered[len(ordered) // 2] + ordered[~(len(ordered) // 2)]) / 2


def derived(kind: str, units: int, runs: int = DERIVED_RUNS) -> float:
    """The mean of both sides, since these runs are fewer."""
    rng, (draw, truth) = np.random.default_rng(units), DERIVED[kind]
    _, low, high = np.array([draw(rng, units).interval for _ in range(runs)]).T
    return float(np.mean((low > truth) | (high < truth)) / 2)


def seconds(units: int) -> float:
    values, times = np.random.default_rng(0).normal(size=units), []
    for _ in range(5):
        start = time.process_time()
        _ = judge(Sample(range(units), values), above(0)).fragile
        times.append(time.process_time() - start)
    return min(times)


def _row(label: str, cells: Iterable[object]) -> None:
    print(f"| {label} | " + " | ".join(map(str, cells)) + " |", flush=True)


def _header(title: str, sizes: tuple[int, ...]) -> None:
    print()
    _row(title, sizes)
    print("|---" * (len(sizes) + 1) + "|")


def main() -> None:
    _header("values, by units", SIZES)
    for kind in VALUES:
        _row(kind, (f"{one_factor(kind, n):.1%}" for n in SIZES))
    _row("yes or no", (f"{yes_or_no(n):.1%}" for n in SIZES))
    _row("paired yes or no", (f"{paired_yes_or_no(n):.1%}" for n in SIZES))
    powers = [power(n) for n in SIZES]
    _row("power on normal values", (f"{ours:.1%}" for ours, _ in powers))
    _row("power of the t interval", (f"{theirs:.1%}" for _, theirs in powers))
    few = (4, 7, 18, 30)
    _header("crossed with, by units", few)
    for design in CROSSED:
        _row(design, ("{:.1%} ({:.0%})".format(*crossed(design, n)) for n in few))
    _header("statistic, by units", few)
    for kind in DERIVED:
        _row(kind, (f"{derived(kind, n):.1%}" for n in few))
    _header("a mean with its fragile marks, by units", MANY)
    _row("CPU seconds", (f"{seconds(n):.3f}" for n in MANY))


if __name__ == "__main__":
    main()
