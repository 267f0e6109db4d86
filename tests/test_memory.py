"""Memory grows no faster than the tokens, and --plan foresees it."""

import json
import re
import subprocess
import sys

import pytest

# The peak is the kernel's count for the whole process, so the shorter prompts come first.
# That of `getrusage` would include the parent's.
MEASURE = """
import ctypes, json, re, sys
import numpy as np, psutil
from paperclaims import Scores, load
from paperclaims.measurements.evidence.plan import describe_plan
import paperclaims.measurements.engine.measure

model = load(sys.argv[1], store=sys.argv[2], device="cpu")
for tokens in (200, 2000):
    request = Scores(np.random.default_rng(0).integers(3, 200, (200, tokens)), [3])
    model.lab.expected.clear()
    model.expect(request)
    plan = describe_plan(model.lab, [])
    ctypes.CDLL(None).malloc_trim(0)  # or what planning freed would hide what measuring takes
    start = psutil.Process().memory_info().rss
    model.measure(request)
    peak = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]
    print(json.dumps([plan, start, 1024 * int(peak)]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak in Linux's units")
def test_ten_times_the_tokens_take_at_most_twelve_times_the_memory(checkpoint, tmp_path):
    command = [sys.executable, "-c", MEASURE, checkpoint(blocks=2), tmp_path]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    short, long = map(json.loads, lines.splitlines())
    print(short, long)
    assert long[2] - short[1] <= 12 * (short[2] - short[1])
    for plan, _, peak in (short, long):
        assert float(re.search(r"memory: about ([\d.]+) GB", plan)[1]) == pytest.approx(
            peak / 1e9, rel=0.3
        )
