"""`python -m benchmarks.precision [OPTIONS]`: how far each estimate moves in half precision.

The options are those of `paperclaims`. Another `--suite` needs a variant named for its `dtype`, as
precision.toml has.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.runs import run_suite
from paperclaims.reports.results import Run

SUITE, TARGET = Path(__file__).with_suffix(".toml"), 1e-3


def table(run: Run) -> Iterator[str]:
    exact = {(r.claim, r.subject): r for r in run.results if not r.setting}
    gaps, noise, notes = defaultdict(list), defaultdict(list), []
    for half in (r for r in run.results if r.setting in ("bfloat16", "float16")):
        twin = exact[half.claim, half.subject.replace(f" ({half.setting})", "")]
        name = f"`{half.claim}` on {half.subject}"
        models = f"{twin.models.partition(', ')[0]} | {half.setting}"
        if twin.verdict != half.verdict:
            notes.append(f"- {name} is {half.verdict}, and {twin.verdict} in float32.")
        if half.claim == "rounding_noise_is_small" and half.estimate is not None:
            noise[models].append(half.estimate)
        elif not (half.is_noise or half.estimate is None or twin.estimate is None):
            gap = abs(half.estimate - twin.estimate) / max(abs(twin.estimate), 1)
            if gap > TARGET:
                notes.append(f"- {name}: {half.estimate:.4f} against {twin.estimate:.4f}.")
            if not half.is_count:
                gaps[models].append(gap)
    yield f"| models | precision | noise | estimates within {TARGET} of float32's | largest gap |"
    yield "|---|---|---|---|---|"
    for models, found in gaps.items():
        share = f"{max(noise[models]):.3f}" if noise[models] else ""
        within = f"{sum(gap <= TARGET for gap in found)} of {len(found)}"
        yield f"| {models} | {share} | {within} | {max(found):.1e} |"
    yield from ["", *notes]


if __name__ == "__main__":
    print("\n".join(table(run_suite(["--suite", str(SUITE), *sys.argv[1:]]))))
