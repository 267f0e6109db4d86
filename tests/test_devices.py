"""Tensors stay on the model's device, shown without a GPU on the stand-in of accelerator.py."""

import subprocess
import sys

from paperclaims import ROOT

ON_THE_STAND_IN = [
    "tests/accelerator.py",
    "tests/test_engine.py",
    "tests/test_edit_properties.py",
    "tests/test_half.py",
    "tests/test_tuning.py",
    "tests/test_oracle.py",
]
# The stand-in is slow, and these cases take the same paths as others.
SAMPLE = (
    "not (every_part or right or olmo2 or mistral or neox or cohere or experts)"
    " and not trls_own_pass"  # only a CPU tunes through the sweep
    " and (gemma2 or not random_edits)"
)


def test_sweeps_oracles_and_tuning_work_on_another_device():
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*command, "-p", "tests.accelerator", "-k", SAMPLE, *ON_THE_STAND_IN],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
