"""Words for people cost no measurement, and code that can change a value always does."""

import ast
import json
import shutil
import subprocess
import sys

import pytest

from paperclaims.measurements.engine.requests import Scores
from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.lab.jobs import Job, Measure, code_of
from paperclaims.measurements.store import code
from paperclaims.measurements.store.store import digest
from paperclaims.measurements.store.syntax import read_syntax
from paperclaims.measurements.training.jobs import Ask, Questions, Train
from paperclaims.measurements.training.rows import Decoding, Recipe, Row

SOURCE = '''
"""A module."""
from typing import TYPE_CHECKING
from numpy import mean
if TYPE_CHECKING:
    from here import Network

class Shape(NamedTuple):
    rows: int
    width: int = 3

@scale.register
def scale(x: float, label="scaling") -> float:
    """Doubles it."""
    limit = 2  # no more
    assert x, "x is zero"
    if x > limit:
        raise NotRun(f"{x} is too large. " + "Lower it", code(x))
    say("nearly there")
    with progress("scaling", 1) as bar:
        bar.update(1)
        return mean(table[f"row {x:>{limit}}"] * 2, mode="fast", label=f"row {x}")
'''


def form(source):
    return digest(read_syntax(source.encode()).form)


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("A module.", "Some module.", False),
        ('    """Doubles it."""\n', "", False),
        ("# no more", "", False),
        ("\n", "\r\n", False),
        ("limit = 2", "limit: int = (\n2)", False),
        ("-> float", "-> Any", False),
        ("rows: int", "rows: Count", False),
        ("import TYPE_CHECKING", "import TYPE_CHECKING, Any", False),
        ("x is zero", "no x", False),
        ("{x} is too large. ", "{x!r} is over {limit}. ", False),
        ('    say("nearly there")\n', "", False),
        ('progress("scaling", 1)', 'progress("doubling", 2)', False),
        ("bar.update(1)", "bar.update(2)", False),
        ('label="scaling"', 'label="doubling"', False),
        ('label=f"row {x}"', 'label="a row"', False),
        ("* 2", "* 3", True),
        ("* 2", "* 2.0", True),
        ("* 2", "* '2'", True),
        ("* 2", "+ 2", True),
        ("x > limit", "x >= limit", True),
        ('"fast"', '"slow"', True),
        ('[f"row', '[f"column', True),
        (":>{limit}", ":<{limit}", True),
        ("from numpy", "from torch", True),
        ("import mean", "import median as mean", True),
        ("raise NotRun", "raise Unsupported", True),
        ("code(x)", "code(-x)", True),
        ("assert x,", "assert not x,", True),
        ("    rows: int\n", "", True),
        ("int = 3", "int = 4", True),
        ("x: float", "x: int", True),
        ('label=f"row {x}"', "label=x", True),
        ("        return mean", "    return mean", True),
    ],
)
def test_only_what_can_change_a_value_changes_the_form(old, new, matters):
    assert old in SOURCE
    assert (form(SOURCE.replace(old, new)) != form(SOURCE)) == matters


def test_the_form_is_the_same_in_every_version_of_python():
    assert form(SOURCE) == "dac299400df28f04657ff7ce735dcd50"


def test_imports_are_found_wherever_they_stand():
    source = b"""
import a.b
from . import c
if TYPE_CHECKING:
    from ..d import E
def f():
    from g import h
class Other:
    def f(self):
        import skipped
"""
    found = read_syntax(source, "top.room", without={"Other"}).imports
    assert found == {"a.b", "top.room", "top.room.c", "top.d", "top.d.E", "g", "g.h"}


ROWS = [Row((1, 5, 6, 7 + i), (9 + i, 2)) for i in range(2)]


@pytest.mark.parametrize(
    "make",
    [
        lambda model: Measure(model, [Scores([(3, 4, 5), (3, 4, 6)], (7, 8))]),
        lambda model: Train(model, "a", ROWS, Recipe(rank=1, batch=2), 0),
        lambda model: Ask(model, "a", [Questions(ROWS, Decoding(tokens=2, temperature=1))], (2,)),
    ],
    ids=["measure", "train", "ask"],
)
def test_every_module_that_a_job_runs_is_in_its_key(make, lab, checkpoint, open_model):
    job, ran = make(open_model(checkpoint())), set()
    sys.setprofile(
        lambda frame, event, _: event == "call" and ran.add(frame.f_globals.get("__name__"))
    )
    try:
        job.execute(lab.store, "cpu")
    finally:
        sys.setprofile(None)
    ours = {name for name in ran if str(name).startswith("paperclaims.")}
    deciding = {name for name in ours if not code._within(name, code.DECIDE_NOTHING)}
    assert len(deciding) > 5
    assert deciding <= set(code_of(type(job)).modules)


def test_a_request_type_of_ones_own_is_refused():
    with pytest.raises(BadInput, match="Doubled cannot subclass Scores"):
        type("Doubled", (Scores,), {})


def test_code_that_changes_under_a_process_is_not_run_under_the_old_key(tmp_path, monkeypatch):
    copy = shutil.copytree(code.FOLDER, tmp_path / "copy", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(code, "FOLDER", copy)
    file = copy.joinpath(*Job.__module__.split(".")[2:]).with_suffix(".py")
    file.write_text(file.read_text() + "# a comment\n")
    code_of(Measure).check_unchanged()
    file.write_text(file.read_text() + "SCALE = 2\n")
    with pytest.raises(NotRun, match=r"lab\.jobs has changed since this process started"):
        code_of(Measure).check_unchanged()


# Imports each copy of the source in turn, and prints the jobs that it had to run.
IN_EACH_COPY = """
import json, sys
from pathlib import Path
checkpoint, store, *copies = sys.argv[1:]
for copy in copies:
    for name in [name for name in sys.modules if name.startswith("paperclaims")]:
        del sys.modules[name]
    sys.path.insert(0, copy)
    from paperclaims.measurements.engine.requests import Scores
    from paperclaims.measurements.lab import lab as labs
    from paperclaims.measurements.models.adapters import Adapter
    from paperclaims.measurements.models.model import ModelSpec
    from paperclaims.measurements.store.store import Store
    from paperclaims.measurements.training.jobs import Ask, Questions, Train
    from paperclaims.measurements.training.rows import Decoding, Recipe, Row

    assert labs.__file__.startswith(copy)
    lab, ran = labs.Lab(Store(Path(store))), []
    execute = lab.execute
    lab.execute = lambda job: ran.append(type(job).__name__) or execute(job)
    model = lab.model("m", ModelSpec(id=checkpoint, device="cpu"))
    lab.measure(model, [Scores([(3, 4, 5), (3, 4, 6)], (7, 8))])
    rows = [Row((1, 5, 6, 7 + i), (9 + i, 2)) for i in range(2)]
    (trained,) = lab.run(Train(model, "a", rows, Recipe(rank=1, batch=2), 0))
    adapter = Adapter.read("a", trained.folder)
    lab.run(Ask(model, "a", [Questions(rows, Decoding(tokens=1))], (2,), adapter))
    print(json.dumps(ran))
"""


def reword(tree):
    """Every docstring, and every text that is raised as it stands."""
    for node in ast.walk(tree):
        match node:
            case ast.Module() | ast.ClassDef() | ast.FunctionDef() if ast.get_docstring(node):
                node.body[0].value.value += " Reworded."
                yield
            case ast.Raise(exc=ast.Call(args=[ast.JoinedStr() as message])):
                message.values.append(ast.Constant(". Sorry"))
                yield


def scaling(function, factor):
    def change(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and node.name == function:
                last = node.body[-1]
                last.value = ast.BinOp(last.value, ast.Mult(), ast.Constant(factor))
                yield

    return change


def test_edits_to_the_real_source_redo_only_what_they_can_change(tmp_path, checkpoint):
    cases = [
        (None, ["Measure", "Train", "Ask"]),
        (reword, []),
        (scaling("learning_rate", 1), ["Train"]),  # the same bytes, so its answers stand
        (scaling("learning_rate", 2), ["Train", "Ask"]),
        (scaling("unembed", 2), ["Measure", "Train", "Ask"]),
    ]
    copies = [tmp_path / f"copy{number}" for number in range(len(cases))]
    for copy, (change, _) in zip(copies, cases, strict=True):
        package = copy / "paperclaims"
        shutil.copytree(
            code.FOLDER, package / "measurements", ignore=shutil.ignore_patterns("*.pyc")
        )
        (package / "__init__.py").touch()
        edits = 0
        for file in package.rglob("*.py") if change else ():
            tree = ast.parse(file.read_bytes())
            if changed := len(list(change(tree))):
                file.write_text(f"# A new comment, and no old one.\n{ast.unparse(tree)}", "utf-8")
                edits += changed
        assert edits or not change
    command = [sys.executable, "-c", IN_EACH_COPY, checkpoint(), tmp_path / "store", *copies]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert list(map(json.loads, done.stdout.splitlines())) == [ran for _, ran in cases]
