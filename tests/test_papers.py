"""A paper of a user's own, kept outside the project and run as its manual says."""

import json
import re
import shutil
import subprocess
import sys
import uuid

import numpy as np
import pytest

import paperclaims
from paperclaims import ROOT, Paper, Replication, Scores, Turns
from paperclaims.command import main
from paperclaims.fixtures.discovery import find_papers
from paperclaims.measurements.errors import BadInput, FailedCheck
from paperclaims.reports.results import load_run
from tests import tiny

HEADER = "import pytest\nfrom paperclaims import *\nfrom paperclaims.stats import trend\n"
TRUE = 'Sample(list("abcde"), [1, 2, 1.5, 1.2, 1.7])'
WORDS = '["owl", "cat", "fox", "wolf", "dog"]'


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs the command in an empty folder, and gives its exit code, its output and its results."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*args):
        shutil.rmtree("report", ignore_errors=True)
        modules = set(sys.modules)
        code = main([*map(str, args), "--store=store", "-q", "-p", "no:cacheprovider"])
        for name in set(sys.modules) - modules:  # so that the next run reads edited files
            if str(tmp_path) in (getattr(sys.modules[name], "__file__", None) or ""):
                del sys.modules[name]
        report = tmp_path / "report"
        return code, "".join(capfd.readouterr()), load_run(report) if report.exists() else None

    return run


@pytest.fixture
def paper(run, tmp_path, checkpoint):
    """The starter paper, about a tiny model and words that it knows."""
    folder = tmp_path / f"mine_{uuid.uuid4().hex[:6]}"
    assert main(["new", folder.name]) == 0
    for file in (folder / "paper.py", folder / "suites/default.toml"):
        text = file.read_text().replace("distilbert/distilgpt2", str(checkpoint()))
        text = re.sub(r"Shape\(.*\)", f"Shape(4, 32, {len(tiny.tokenizer())})", text)
        file.write_text(re.sub(r"Lines = \(.*\)", f"Lines = tuple({WORDS})", text))
    return folder


def write(path, *tests):
    path.parent.mkdir(exist_ok=True)
    path.write_text(HEADER + "\n".join(tests))
    return path


def a_claim(name, fixture="model", body=f"verify({TRUE}, above(0))", options=""):
    return f'@claim("{name}"{options})\ndef test_{name}({fixture}, verify):\n    {body}\n'


def a_control(name, fixture="model", met=False):
    body = f'verify(Fact({met}, 0.0, "planted"), holds)'
    return f'@control("{name}")\ndef test_{name}({fixture}, verify):\n    {body}\n'


def test_a_new_paper_has_its_setting_control_figure_and_label(run, paper, loads):
    _, _, first = run(paper.name)
    (result,) = first.claims
    assert (result.paper, result.evidence, result.units) == (paper.name, "replication", 5)
    assert {check.control for check in result.controls} == {
        "unseen_words_are_not_expected",
        "sweep_equals_plain_pass",
        "rounding_noise_is_small",
    }
    assert (list(first.papers), first.notes, len(loads)) == ([paper.name], [], 1)
    assert "The gain for each word" in (paper.parent / "report/index.html").read_text()
    with (paper / "suites/default.toml").open("a") as suite:
        suite.write('words = ["owl", "cat", "fox", "wolf"]\n')
    (changed,) = run(paper.name)[2].claims
    assert (changed.evidence, changed.units) == ("extension", 4)


@pytest.mark.parametrize("fixture", ["copying", "model"])
def test_a_checkpoint_of_another_shape_is_no_replication(run, paper, fixture):
    write(paper / "test_more.py", a_claim("more", fixture))
    assert {result.evidence for result in run(paper.name)[2].results} == {"replication"}
    declaration = paper / "paper.py"
    declaration.write_text(re.sub(r"Shape\(.*\)", "Shape(4, 64, 9)", declaration.read_text()))
    _, output, lowered = run(paper.name, "--require-all")
    assert {result.evidence for result in lowered.results} == {"extension"}
    assert (lowered.notes, lowered.problems) == ([], [])
    assert "and the paper's has 4 blocks, width 64 and 9 tokens" in output


def test_a_replication_must_give_its_shapes():
    with pytest.raises(BadInput, match='"a/b": Shape'):
        Paper(id="mine", title="Mine", replication=Replication([{"id": "a/b"}]))


def test_its_baseline_lives_beside_its_suite_and_its_marker_selects_it(run, paper):
    assert run(paper.name, "--update-baseline")[0] == 0
    recorded = json.loads((paper / "suites/default.baseline.json").read_text())["results"]
    assert {entry["paper"] for entry in recorded} == {paper.name}
    code, _, again = run(".", "-m", paper.name, "--require-all")
    assert (code, len(again.claims)) == (0, 1)


def test_its_evidence_counts_in_the_plan_and_a_misspelt_setting_is_named(run, paper, loads):
    code, output, _ = run(paper.name, "--plan")
    assert (code, loads) == (0, [])
    assert "2 measurements of 10 rows in one sweep" in output
    with (paper / "suites/default.toml").open("a") as suite:
        suite.write("wrods = []\n")
    code, output, _ = run(paper.name)
    assert code == 4
    assert "unknown key 'wrods'. Did you mean 'words'" in output


def test_a_control_in_another_file_gates_a_claim_that_is_run_alone(run, paper):
    write(paper / "test_more.py", a_control("never", "copying"))
    _, _, found = run(f"{paper.name}/test_claims.py::test_seen_pairs_are_copied")
    assert [result.verdict for result in found.claims] == ["invalid"]
    assert "never" in {result.claim for result in found.controls}


def test_an_installed_package_adds_its_paper(run, paper, monkeypatch):
    (record := paper.parent / "mine-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[paperclaims.papers]\nmine = {paper.name}.paper\n")
    monkeypatch.syspath_prepend(paper.parent)
    _, _, found = run("-m", paper.name)
    assert [result.claim for result in found.claims] == ["seen_pairs_are_copied"]


@pytest.mark.parametrize("name", ["json", "my-paper", "models", "class", "."])
def test_new_refuses_a_name_that_could_not_work(run, name, tmp_path):
    assert main(["new", name]) == 4
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("selection", [["test_a.py"], ["test_a.py::test_x"], [".", "-k", "test_x"]])
def test_a_users_control_on_the_model_gates_however_the_claim_is_selected(
    run, tmp_path, checkpoint, selection
):
    write(tmp_path / "test_a.py", a_claim("x"))
    write(tmp_path / "test_b.py", a_control("never"))
    _, _, found = run(*selection, "--model", checkpoint())
    assert [result.verdict for result in found.claims] == ["invalid"]


def test_a_control_on_the_model_keeps_to_its_folder(run, tmp_path, checkpoint):
    write(tmp_path / "one/test_a.py", a_claim("x"), a_control("never"))
    write(tmp_path / "two/test_b.py", a_claim("y"))
    _, _, found = run(".", "--model", checkpoint())
    assert {r.claim: r.verdict for r in found.claims} == {"x": "invalid", "y": "supported"}


def test_each_case_of_a_claim_has_its_own_controls(run, tmp_path, checkpoint):
    measure = "model.measure(Scores([(0, 5 + i * step, 9) for i in range(8)], (7, 8, 9, 10)))"
    cases = '@pytest.mark.parametrize("step", [1, 0])\n'
    body = f"{measure}; verify({TRUE}, above(0))"
    write(tmp_path / "test_a.py", cases + a_claim("x", "model, step", body))
    _, _, found = run("test_a.py", "--model", checkpoint())
    assert [result.verdict for result in found.claims] == ["supported", "invalid"]


def test_each_case_of_a_control_gates(run, tmp_path, checkpoint):
    cases = '@pytest.mark.parametrize("met", [True, False])\n'
    write(tmp_path / "test_a.py", a_claim("x"), cases + a_control("c", "model, met", "met"))
    (result,) = run("test_a.py", "--model", checkpoint())[2].claims
    assert [c.verdict for c in result.controls if c.control == "c"] == ["supported", "contradicted"]


@pytest.mark.parametrize("second", ["test_a.py", "test_b.py"])
def test_one_id_twice_is_a_usage_error(run, tmp_path, checkpoint, second):
    write(tmp_path / "test_a.py", a_claim("x"))
    write(tmp_path / second, *[a_claim("x")] * (2 if second == "test_a.py" else 1))
    code, output, _ = run(".", "--model", checkpoint())
    assert code == 4
    assert "have the id 'x'" in output


def test_two_papers_may_share_an_id_and_a_claim_needs_no_test_prefix(run, tmp_path, checkpoint):
    write(tmp_path / "test_a.py", a_claim("x", options=', paper="A"'))
    write(tmp_path / "test_b.py", a_claim("x", options=', paper="B"').replace("test_x", "x"))
    code, _, found = run(".", "--model", checkpoint())
    assert (code, [result.key[:2] for result in found.claims]) == (0, [("A", "x"), ("B", "x")])


def test_forty_claims_that_each_measure_load_the_model_once(run, tmp_path, checkpoint, loads):
    body = "model.measure(Scores([(0, {0}), (0, 3, {0})], (7, 8))); verify(" + TRUE + ", above(0))"
    write(tmp_path / "test_a.py", *(a_claim(f"c{i}", body=body.format(i)) for i in range(40)))
    assert "no model is needed" not in run("test_a.py", "--model", checkpoint(), "--plan")[1]
    code, _, found = run("test_a.py", "--model", checkpoint())
    assert (code, len(found.claims), len(loads)) == (0, 40, 1)


def test_a_series_of_checkpoints_gives_a_curve_neighbours_and_a_trend(run, tmp_path, checkpoint):
    for step, blocks in ((100, 5), (20, 4), (3, 2)):
        shutil.copytree(checkpoint(blocks=blocks), tmp_path / f"runs/step-{step}")
    (tmp_path / "s.toml").write_text('[series.run]\ncheckpoints = "runs/step-*"\nat = [3, 20, 100]')
    depth = f"def depth(m):\n    return {TRUE} * m.blocks\n"
    write(
        tmp_path / "test_a.py",
        depth,
        a_claim("one", body="verify(depth(model), above(0))"),
        a_claim(
            "two", "model_pair", "verify(depth(model_pair[1]) - depth(model_pair[0]), above(0))"
        ),
        a_claim("all", "model_series", "verify(trend([depth(m) for m in model_series]), above(0))"),
        a_claim("last", options=', models="*step-100"'),
    )
    code, _, found = run("test_a.py", "--suite", "s.toml")
    assert [(r.claim, r.subject, r.series, r.position) for r in found.claims] == [
        ("one", "run step-3", "run", 3),
        ("one", "run step-20", "run", 20),
        ("one", "run step-100", "run", 100),
        ("two", "run step-3 -> run step-20", "run", 20),
        ("two", "run step-20 -> run step-100", "run", 100),
        ("all", "run", "", None),
        ("last", "run step-100", "run", 100),
    ]
    assert (code, found.claims[5].estimate) == (0, pytest.approx(1.48 * 1.5))


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ('models = ["a", "b"]', "unknown model 'b'"),
        ('checkpoints = "none-*"', "matches 0"),
        ('id = "org/m"\nrevisions = ["r1", "r2"]\nat = [2, 1]', "rising numbers"),
        ('revisions = ["r1", "r2"]', "id: Field required"),
        ('id = "org/m"', "give one of"),
    ],
)
def test_a_bad_series_is_named(run, tmp_path, table, named):
    (tmp_path / "s.toml").write_text(f'[models.a]\nid = "org/a"\n[series.s]\n{table}')
    code, output, _ = run(write(tmp_path / "test_a.py", a_claim("x")), "--suite", "s.toml")
    assert code == 4
    assert named in output


def test_plain_pytest_works_anywhere_and_hides_no_module_of_the_users(tmp_path, checkpoint):
    (tmp_path / "fixtures.py").write_text("MINE = -1")
    body = f"verify(fixtures.MINE * {TRUE}, above(0))"
    write(tmp_path / "test_mine.py", "import fixtures", a_claim("x", body=body))
    arguments = ["-p", "paperclaims", "-q", "--store=store", "--model", checkpoint()]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert "FAILED test_mine.py::test_x" in done.stdout
    (result,) = load_run(tmp_path / "report").claims
    assert result.verdict == "contradicted"
    assert result.rerun.startswith("pytest -p paperclaims 'test_mine.py::test_x")


def test_load_keeps_the_weights_and_shares_the_store(checkpoint, tmp_path, loads):
    model = paperclaims.load(checkpoint(), store=tmp_path, bos=1)
    first = Scores(model.chat.prompts([Turns("Hi"), Turns("Good day")]), (7, 8))
    (values,) = model.measure(first)
    model.measure(Scores([(1, 2)], (3,)))
    model.release()
    again = paperclaims.load(checkpoint(), store=tmp_path, bos=1).read(first)
    np.testing.assert_array_equal(again, values)
    assert (len(loads), again.dims[0]) == (1, "prompt")
    with pytest.raises(BadInput, match="unknown key 'dtyp'"):
        paperclaims.load(checkpoint(), dtyp="float32")


def test_a_script_gets_no_number_that_failed_its_spot_check(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("paperclaims.measurements.evidence.checks.ROUNDING", {"float32": -1})
    with pytest.raises(FailedCheck, match="differs from an ordinary forward pass"):
        paperclaims.load(checkpoint(), store=tmp_path).measure(Scores([(1, 2), (1, 3)], (3,)))


def test_no_file_in_the_core_names_a_paper():
    core = [p for d in ("fixtures", "measurements", "reports") for p in (ROOT / d).rglob("*.*")]
    texts = {
        path: path.read_text().lower()
        for path in (*core, *ROOT.glob("paperclaims/*.py"))
        if path.suffix in (".py", ".html", ".js", ".css")
    }
    # "oracle" is also the name of a method, which the core has.
    names = {paper.id for paper in find_papers()} - {"oracle"} | {"taboo", "blind spot"}
    pattern = re.compile(rf"\b({'|'.join(names)})\b|claims[./]oracle")
    assert [str(path) for path, text in texts.items() if pattern.search(text)] == []
