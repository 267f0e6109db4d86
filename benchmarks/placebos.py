"""`python -m benchmarks.placebos [OPTIONS]`: each claim's false-support rate on its real arrays.

The options are those of `paperclaims`, such as `--suite sizes`. Run that suite first, so that its
measurements come from the store.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from paperclaims.reports.results import Run, load_run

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


def main(options: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "paperclaims", "--placebos", str(DRAWS), *options]
        # A claim that is not supported fails the run, and still has its placebo.
        done = subprocess.run([*command, "--report-dir", folder], stdout=sys.stderr)
        if done.returncode not in (0, 1):
            raise SystemExit(done.returncode)
        print("\n".join(table(load_run(Path(folder)))))


if __name__ == "__main__":
    main(sys.argv[1:])
