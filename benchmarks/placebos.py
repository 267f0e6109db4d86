"""`python -m benchmarks.placebos [OPTIONS]`: each claim's false-support rate on its real arrays.

The options are those of `paperclaims`, such as `--suite sizes`. Run that suite first, so that its
measurements come from the store.
"""

import sys
from collections.abc import Iterator

from benchmarks.runs import run_suite
from paperclaims.reports.results import Run

DRAWS = 400


def table(run: Run) -> Iterator[str]:
    yield "| claim | subject | placebo | supported |\n|---|---|---|---|"
    for result in run.claims:
        if placebo := result.placebo:
            rate = (
                f"{placebo.supported} of {placebo.draws} ({placebo.supported / placebo.draws:.1%})"
            )
            yield f"| `{result.claim}` | {result.subject} | {placebo.description} | {rate} |"
        elif result.measured:
            yield f"| `{result.claim}` | {result.subject} | none | |"


if __name__ == "__main__":
    print("\n".join(table(run_suite(["--placebos", str(DRAWS), *sys.argv[1:]]))))
