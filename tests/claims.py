"""Running a paper's claims and controls on made-up evidence, to show that each can fail."""

import importlib
import inspect
import itertools
from pathlib import Path

from paperclaims.fixtures.declare import declared
from paperclaims.fixtures.verify import Verify


def declared_in(package):
    """The claims and controls of this package's test files, by id."""
    files = sorted(Path(importlib.import_module(package).__file__).parent.glob("test_*.py"))
    modules = [importlib.import_module(f"{package}.{file.stem}") for file in files]
    return {
        about.id: test for m in modules for test in vars(m).values() if (about := declared(test))
    }


def verdicts(test, evidence):
    """Over all of the test's cases. `evidence` takes the name of its first fixture."""
    fixture = next(iter(inspect.signature(test).parameters))
    marks = [mark.args for mark in getattr(test, "pytestmark", []) if mark.name == "parametrize"]
    found = set()
    for case in itertools.product(*([(name, v) for v in values] for name, values in marks)):
        test(evidence(fixture), verify=(verify := Verify()), **dict(case))
        found.add(verify.fields["verdict"])
    return found
