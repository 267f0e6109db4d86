"""A run of `paperclaims`, for the benchmarks that read its results."""

import subprocess
import sys
import tempfile
from pathlib import Path

from paperclaims.reports.results import Run, load_run


def run_suite(options: list[str]) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "paperclaims", *options, "--report-dir", folder]
        # A claim that is not supported fails the run, and still has its result.
        if (code := subprocess.run(command, stdout=sys.stderr).returncode) not in (0, 1):
            raise SystemExit(code)
        return load_run(Path(folder))
