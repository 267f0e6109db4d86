"""Real processes that share a store, are killed or are interrupted."""

import multiprocessing
import os
import random
import shutil
import signal
import time

import pytest

from paperclaims.measurements.store.exchange import entries

# Logs each load. With STOP_AT, a process stops once at that block of the large model.
SPY = """
import os, signal
from pathlib import Path
from paperclaims.measurements.engine import loading, sweep

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it
loaded, step = loading.loaded, sweep.Sweep.step

def logged(model, *args, **options):
    with open("loads.txt", "a") as log:
        print(model.name, file=log)
    return loaded(model, *args, **options)

def fatal(self):
    self.steps_taken = getattr(self, "steps_taken", 0) + 1
    if self.steps_taken == 7 and os.environ.get("SIGNAL") and not Path("stopped").exists():
        Path("stopped").touch()
        signal.raise_signal(int(os.environ["SIGNAL"]))
    return step(self)

loading.loaded, sweep.Sweep.step = logged, fatal
"""
CLAIMS = ("-k", "test_toy")


def numbers(done):
    return {r.key: (r.verdict, r.estimate, r.interval) for r in done.run.claims}


@pytest.fixture
def expected(project):
    (project.folder / "spy.py").write_text(SPY)
    found = numbers(project.pytest(*CLAIMS, "--update-baseline"))
    shutil.rmtree(project.store.root)
    return found


def start(project, *args, **env):
    env = {"PYTHONPATH": str(project.folder), "PAPERCLAIMS_SNAPSHOT_SECONDS": "0"} | env
    return project.start(*CLAIMS, "-p", "spy", *args, env=env)


def test_workers_and_two_runs_on_one_store_load_each_model_once_in_all(project, expected):
    runs = [start(project, "-n", "2"), start(project, "--report-dir=other")]
    parallel, other = (project.finish(run) for run in runs)
    assert (parallel.code, other.code) == (0, 0), parallel.output
    assert numbers(parallel) == expected
    assert sorted((project.folder / "loads.txt").read_text().split()) == ["large", "small"]


@pytest.mark.parametrize(
    ("stop", "args"),
    [
        (signal.SIGINT, []),
        (signal.SIGTERM, []),
        (signal.SIGKILL, []),
        (signal.SIGKILL, ["-n", "1"]),
    ],
    ids=["ctrl-c", "terminated", "killed", "worker crashed"],
)
def test_a_stopped_run_is_red_and_partial_and_the_next_one_finishes(
    project, expected, loads, stop, args
):
    stopped = project.finish(start(project, *args, SIGNAL=str(int(stop))))
    assert stopped.code != 0
    assert stopped.run.partial
    assert "This run is partial" in (stopped.folder / "index.html").read_text()
    loads.clear()
    assert numbers(project.pytest(*CLAIMS)) == expected
    assert "small" not in loads


def test_bad_input_under_xdist_is_still_a_usage_error(project):
    project.replace('"cat"', '"sea lion"')
    done = project.finish(project.start("-n", "2"))
    assert done.code == 4
    assert "share their first token" in done.output


def run_to_be_killed(arguments, began):
    from paperclaims.measurements.engine import loading

    loaded = loading.loaded
    loading.loaded = lambda *args, **options: began.touch() or loaded(*args, **options)
    os.environ["PAPERCLAIMS_SNAPSHOT_SECONDS"] = "0"
    pytest.main(arguments)


def test_random_kills_lose_nothing_and_change_no_number(project, expected):
    """PAPERCLAIMS_KILLS sets how many; the docs' figure is for 50."""
    rng, began = random.Random(0), project.folder / "began"
    forks = multiprocessing.get_context("forkserver")  # so that the imports are paid once
    forks.set_forkserver_preload(
        ["tests.tiny", "paperclaims.measurements.engine.measure", "paperclaims.reports.build"]
    )
    for _ in range(int(os.environ.get("PAPERCLAIMS_KILLS", 4))):
        began.unlink(missing_ok=True)
        before = {entry.key: entry.about["made"] for entry in entries(project.store)}
        process = forks.Process(target=run_to_be_killed, args=(project.arguments(*CLAIMS), began))
        process.start()
        while not began.exists():  # a kill before any work would test nothing
            assert process.is_alive()
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 1.2))
        process.kill()
        process.join()
        keys = project.store.keys()
        after = {key: project.store.get(key) for key in keys}
        assert all(after.values())
        assert all(after[key].about["made"] == made for key, made in before.items())
        if rng.random() < 0.3 or len({entry.about["model"] for entry in after.values()}) == 2:
            assert numbers(project.pytest(*CLAIMS)) == expected
            shutil.rmtree(project.store.root)
    assert numbers(project.pytest(*CLAIMS)) == expected
