import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from paperclaims import ROOT
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.model import ModelSpec
from paperclaims.measurements.store.store import Store
from paperclaims.reports.results import load_run

MODELS = """
[models.small]
id = '{small}'
[models.large]
id = '{large}'
"""
TOY = """
[toy]
compare = [["small", "large"]]
words = ["owl", "eagle", "sea turtle", "cat", "fox", "wolf"]
"""


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """The folder of a tiny checkpoint, built once."""

    @cache
    def build(architecture="llama", *, whole_numbers=False, **options):
        from tests import tiny

        words = tiny.tokenizer(whole_numbers=whole_numbers)
        return tiny.save(
            tmp_path_factory.mktemp(architecture), architecture, words=words, **options
        )

    return build


@pytest.fixture
def lab(tmp_path):
    return Lab(Store(tmp_path / "store"))


@pytest.fixture
def open_model(lab):
    return lambda folder, **spec: lab.model(
        "tiny", ModelSpec(id=str(folder), **({"device": "cpu"} | spec))
    )


@pytest.fixture(scope="session")
def released():
    if not (folder := os.environ.get("PAPERCLAIMS_RELEASED")):
        pytest.skip("set PAPERCLAIMS_RELEASED to a folder of the authors' files")
    return Path(folder).resolve()


@pytest.fixture
def loads(monkeypatch):
    """The names of the models whose weights get loaded."""
    from paperclaims.measurements.engine import loading

    names, loaded = [], loading.loaded

    def counting(model, *args, **options):
        names.append(model.name)
        return loaded(model, *args, **options)

    monkeypatch.setattr(loading, "loaded", counting)
    return names


@dataclass
class Finished:
    code: int
    output: str
    folder: Path

    def __post_init__(self):
        """Keep this run's report, or a comparison with the next run could not fail."""
        if self.folder.exists():
            kept = Path(tempfile.mkdtemp(dir=self.folder.parent))
            self.folder = shutil.copytree(self.folder, kept, dirs_exist_ok=True)

    @property
    def run(self):
        return load_run(self.folder)

    def result(self, claim, subject=""):
        (found,) = (r for r in self.run.results if r.claim == claim and subject in r.subject)
        return found


@dataclass
class Project:
    """A user's folder with a suite, in which the claims are run as the user would."""

    folder: Path
    capture: pytest.CaptureFixture
    paths: Sequence[str] = ("claims", "tests/toy/claims.py")

    @property
    def suite(self):
        return self.folder / "my.toml"

    @property
    def store(self):
        return Store(self.folder / "store")

    def add(self, text):
        self.suite.write_text(self.suite.read_text() + text)

    def replace(self, old, new):
        assert old in self.suite.read_text()
        self.suite.write_text(self.suite.read_text().replace(old, new))

    def arguments(self, *args, paths=None):
        places = {"suite": self.suite, "store": self.store.root, "report-dir": self.folder / "out"}
        if "--model" in args:
            del places["suite"]
        fixed = [f"--{name}={place}" for name, place in places.items()]
        quiet = ["-q", "-p", "no:cacheprovider", "-m", "not invariant"]
        return [
            *(str(ROOT / path) for path in paths or self.paths),
            *fixed,
            *quiet,
            *map(str, args),
        ]

    def pytest(self, *args, **options):
        """In this process, which is quick and lets a test plant faults."""
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        code = pytest.main(self.arguments(*args, **options))
        return Finished(code, "".join(self.capture.readouterr()), self.folder / "out")

    def start(self, *args, env=(), **options):
        command = [sys.executable, "-m", "pytest", *self.arguments(*args, **options)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | dict(env), **pipes)

    def finish(self, process):
        output, _ = process.communicate(timeout=600)
        return Finished(process.returncode, output, self.folder / "out")


@pytest.fixture
def project(tmp_path, checkpoint, capfd):
    project = Project(tmp_path, capfd)
    models = MODELS.format(small=checkpoint(), large=checkpoint(blocks=10, seed=1))
    project.suite.write_text(models + TOY)
    capfd.readouterr()
    return project


@pytest.fixture
def rounding(monkeypatch):
    """Half precision rounds all that it may, on any processor and however few the rows."""
    monkeypatch.setattr("paperclaims.measurements.engine.half.is_native", lambda *_: True)
    monkeypatch.setattr("paperclaims.measurements.engine.half.FEWEST_FOLLOWERS", 1)
