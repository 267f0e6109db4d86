"""Time and peak memory of whole processes: scaling, streaming and start-up."""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.common import agree, row, timed
from paperclaims import ROOT
from paperclaims.claims.subliminal.protocol import Protocol, numbers_of
from paperclaims.claims.subliminal.settings import Design
from paperclaims.measurements.engine.requests import Scores
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.chat import Chat
from paperclaims.measurements.models.model import ModelSpec
from paperclaims.measurements.store.store import Store


def _score(spec: ModelSpec, count: int) -> tuple[float, float, Any]:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Store(Path(folder)))
        chat = Chat(lab.model("model", spec))
        protocol = Protocol(chat, Design(), numbers_of(chat)[0])
        prompts = [prompt.ids for prompt in protocol.number_prompts.values()][-count:]
        chat.model.checkpoint.weight_files()
        seconds, (found,) = timed(lab.measure, chat.model, [Scores(prompts, protocol.scored)])
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, found.values


def _in_new_process(spec: ModelSpec, count: int) -> tuple[float, float, Any]:
    """Seconds, peak gigabytes and values for `count` reverse prompts."""
    # A fork server's children do not inherit this process's peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_score, spec, count).result()


def scaling(source: str) -> None:
    (short, low, _), (long, high, _) = (_in_new_process(ModelSpec(id=source), n) for n in (50, 500))
    result = f"**{long / short:.1f}x** the time; peak memory {high:.2f} GB against {low:.2f} GB"
    row(f"{Path(source).name}, 500 prompts", "50 prompts", result)


def streaming(source: str) -> None:
    specs = (ModelSpec(id=source, stream=stream, device="cpu") for stream in (False, True))
    (whole, high, expected), (streamed, low, found) = (_in_new_process(spec, 40) for spec in specs)
    agree("the resident model", expected, found, 1e-4)
    result = (
        f"**{low / high:.0%}** of the peak memory ({low:.2f} GB against {high:.2f} GB), "
        f"{streamed / whole:.2f}x the time; values differ by {abs(expected - found).max():.0e}"
    )
    row(f"{Path(source).name} streamed, 40 prompts", "resident", result)


def start_up() -> None:
    command = [sys.executable, "-m", "pytest", "claims", "--collect-only", "-q"]
    seconds, _ = timed(lambda: subprocess.run(command, cwd=ROOT, check=True, capture_output=True))
    row("`pytest claims --collect-only`", "", f"**{seconds:.1f} s**")
