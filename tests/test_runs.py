"""Runs of a small paper as a user makes them: selection, outcomes, baselines and bad input."""

import hashlib
import json
import shlex
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from paperclaims import Paper
from paperclaims.fixtures import census
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.store.exchange import entries
from paperclaims.measurements.store.store import Store
from paperclaims.reports.results import load_run
from tests.folders import Folder

GAINS = "[1.0, 1.1, 1.2, 1.3, 1.4]"
PAPER = f"""
from paperclaims import Paper, Sample, Scores, Turns
from paperclaims.papers import Lines, ModelEvidence, ReleasedEvidence, ReleasedFile, Settings

FILE = ReleasedFile("gains.json", "{hashlib.sha256(GAINS.encode()).hexdigest()}", "unpublished")

class Table(Settings):
    words: Lines

class Doubt(ModelEvidence):
    opening = "Say"

    def requests(self):
        asked = [Turns(f"{{self.opening}} {{word}}") for word in self.settings.words]
        return [Scores([each.ids for each in self.model.chat.encode(asked)], (5, 6))]

    @property
    def surprise(self):
        return Sample(self.settings.words, -self.answers[0][:, 1, 0], "words")

class Echo(Doubt, fixture="echo"):
    opening = "Repeat"

class Gains(ReleasedEvidence):
    files = [FILE]

    @property
    def sample(self):
        return Sample(list("abcde"), FILE.json(self.lab))

paper = Paper(
    id="small", title="Models doubt", settings=Table, evidence=[Doubt, Echo, Gains], released=[FILE]
)
"""
CLAIMS = """
@claim("A model doubts")
def test_doubts(doubt, verify):
    verify(doubt.surprise, above(0))

@claim("Doubt goes down by a lot")
def test_falls(doubt_pair, verify):
    verify(doubt_pair[1].surprise - doubt_pair[0].surprise, below(-50))

@claim("A model doubts an echo")
def test_echo(echo, verify):
    verify(echo.surprise, above(0))

@claim("The authors found a gain")
def test_gain(gains, verify):
    verify(gains.sample, above(0))
"""
WORDS = '["owl", "eagle", "sea turtle", "cat", "fox", "wolf"]'
SUITE = """compare = [["a", "b"]]
[models.a]
id = '{a}'
[models.b]
id = '{b}'
[small]
words = {words}
"""
ONE = ("-k", "test_falls")


@pytest.fixture
def user(tmp_path, checkpoint, capfd, monkeypatch):
    folder = Folder(tmp_path, capfd, monkeypatch, ["small"])
    folder.write(CLAIMS, file="small/test_small.py")
    (tmp_path / "small/__init__.py").touch()
    (tmp_path / "small/paper.py").write_text(PAPER)
    suite = SUITE.format(a=checkpoint(), b=checkpoint(seed=7), words=WORDS)
    (tmp_path / "my.toml").write_text(suite)
    return folder


@pytest.fixture
def baseline(user):
    assert user.run(*ONE, "--update-baseline") == 0
    return user.path / "my.baseline.json"


def test_a_cold_run_loads_each_model_once_and_a_warm_run_none(user, loads):
    assert (user.run("--update-baseline"), sorted(loads)) == (0, ["a", "b"])
    cold = user.report
    assert (user.run(), len(loads)) == (0, 2)
    assert (cold.baseline, user.report.baseline) == (None, "my.baseline.json")
    assert [(r.key, r.estimate) for r in user.report.results] == [
        (r.key, r.estimate) for r in cold.results
    ]
    assert {name: paper.title for name, paper in cold.papers.items()} == {"small": "Models doubt"}


def test_one_claim_measures_only_its_prompts_and_its_rerun_command_does_too(user):
    user.run(*ONE)
    first = user.report
    assert [r.claim for r in first.claims] == ["falls"]
    assert (
        {c.control for c in first.claims[0].controls} == {r.claim for r in first.controls} != set()
    )
    user.command(*shlex.split(first.claims[0].rerun)[1:])
    assert [r.key for r in user.report.results] == [r.key for r in first.results]
    assert len(list(entries(Store(user.path / "store")))) == 2


def test_a_claim_that_is_not_supported_fails_with_its_figures(user):
    assert user.run(*ONE, "--junitxml", "j.xml") == 1
    failing = user.result("falls")
    assert f"contradicted: {failing.figure}, by the rule below(-50)" in user.output
    found = {(p.get("name"), p.get("value")) for p in ElementTree.parse("j.xml").iter("property")}
    assert {("verdict", "contradicted"), ("estimate", str(failing.estimate))} <= found


@pytest.mark.parametrize(
    ("field", "change"), [("verdict", lambda _: "supported"), ("estimate", lambda x: x + 0.01)]
)
def test_a_changed_baseline_fails_and_says_what_moved(user, baseline, field, change):
    data = json.loads(baseline.read_text())
    entry = next(e for e in data["results"] if e["claim"] == "falls")
    entry[field] = change(entry[field])
    baseline.write_text(json.dumps(data))
    assert user.run(*ONE) == 1
    assert f"the {field} moved" in user.output
    assert f"the {field} moved" in (user.path / "report/summary.md").read_text()


def test_a_moved_estimate_names_the_model_or_prompt_that_changed(user, baseline, checkpoint):
    shutil.copytree("report", "first")
    assert user.command("diff", "first", "report") == 0
    user.replace("my.toml", str(checkpoint()), str(checkpoint(blocks=10, seed=1)))
    assert user.run(*ONE) == 1
    assert "a revision was" in user.output
    user.replace("my.toml", "owl", "dog")
    assert user.run(*ONE) == 1
    assert "b prompts was" in user.output
    assert user.command("diff", "first", "report") == 1
    assert "falls on a -> b (extension): the estimate moved" in user.output


def test_updating_keeps_the_entries_that_did_not_run(user, baseline):
    before = baseline.read_text().splitlines()
    user.run("-k", "test_echo", "--update-baseline")
    after = baseline.read_text()
    assert '"claim": "echo"' in after
    assert all(line.rstrip(",") in after for line in before)


def test_a_recorded_claim_that_cannot_be_measured_fails(user, baseline, checkpoint):
    broken = shutil.copytree(checkpoint(), user.path / "broken")
    (broken / "model.safetensors").unlink()
    user.replace("my.toml", str(checkpoint()), str(broken))
    assert user.run(*ONE) == 1
    assert "in the baseline but could not be measured" in user.output


def test_a_recorded_claim_that_left_the_suite_fails(user, baseline):
    user.replace("my.toml", 'compare = [["a", "b"]]', "")
    assert user.run("-k", "test_doubts") == 1
    assert "no longer measured: falls on a -> b" in user.output


def test_papers_that_share_a_suites_name_each_have_their_own_baseline(user):
    other = user.path / "other"
    shutil.copytree("small", other)
    user.replace("other/paper.py", 'id="small"', 'id="other"')
    for name in ("small", "other"):
        (user.path / name / "suites").mkdir()
        suite = (user.path / "my.toml").read_text().replace("[small]", f"[{name}]")
        (user.path / name / "suites/both.toml").write_text(suite)
    both = ("small", "other", "--suite", "both", *ONE)
    assert user.command(*both, "--update-baseline") == 0
    for name in ("small", "other"):
        written = json.loads((user.path / name / "suites/both.baseline.json").read_text())
        assert [e["paper"] for e in written["results"] if e["claim"] == "falls"] == [name]
    assert user.command(*both) == 0
    user.replace("other/test_small.py", "test_falls", "test_drops")
    assert user.command(*both) == 1
    assert f"delete their lines from {other / 'suites/both.baseline.json'}" in user.output


def test_a_claim_of_ones_own_owes_nothing_to_the_shipped_baselines(user):
    finding = f"Sample(list('abcde'), {GAINS})"
    user.write(
        f"@claim('It holds')\ndef test_mine(model, verify):\n    verify({finding}, above(0))"
    )
    assert user.command("test_mine.py", "--suite", "default", "-k", "no_claim") == 5
    assert "no longer measured" not in user.output


def test_an_installed_papers_lost_claim_fails_only_a_run_of_that_paper(user, monkeypatch):
    assert user.run("-k", "test_doubts", "--update-baseline") == 0
    monkeypatch.setattr(census, "is_own", lambda file: "small" not in file.parts)
    baseline = user.path / "my.baseline.json"
    baseline.write_text(baseline.read_text().replace('"file": "small/test_small.py", ', ""))
    user.replace("small/test_small.py", "test_doubts", "test_wonders")
    assert user.run("-k", "test_echo") == 1
    user.write("def test_sums():\n    pass\n")
    assert user.run("--ignore", "small", paths=["."]) == 0


def test_released_files_that_are_missing_or_modified_fail_only_require_all(user):
    user.replace("my.toml", "compare =", 'reanalyse = ["small"]\ncompare =')
    (user.path / "files").mkdir()
    args = "--released", "files", "-k", "test_gain or test_echo"
    assert (user.run(*args), user.verdicts["gain"]) == (0, "not_run")
    assert user.run(*args, "--require-all") == 1
    (user.path / "files/gains.json").write_text(GAINS)
    assert user.run(*args, "--require-all") == 0
    user.replace("files/gains.json", "1.4", "1.9")
    assert (user.run(*args), user.result("gain").estimate) == (0, pytest.approx(1.3))
    assert "gains.json is modified" in (user.path / "report/index.html").read_text()
    assert user.run(*args, "--require-all") == 1


def test_a_run_that_measured_nothing_fails(user, monkeypatch):
    def unreachable(source, *_):
        raise NotRun(f"cannot fetch {source}")

    monkeypatch.setattr("paperclaims.measurements.models.model.fetch", unreachable)
    assert user.run() == 1
    assert "no claim was measured" in user.output
    assert {r.verdict for r in user.report.results} == {"not_run"}


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("words =", "wrds =", "unknown key 'wrds'. Did you mean 'words'"),
        ("compare =", "claims = ['fals']\ncompare =", "'fals' but cannot find it"),
        ("compare =", "claims = ['gain']\ncompare =", "'gain' but gives it nothing to run on"),
        ("[small]", "[smal]", "unknown key 'smal'"),
        ('"a", "b"', '"a", "c"', "unknown model 'c'"),
        ('"cat"', '"owl"', "'owl' is listed twice"),
        ("id = '", "id = './nowhere", "neither a hub id nor a folder"),
        (WORDS, "", "not valid TOML"),
    ],
)
def test_bad_input_is_a_usage_error_that_names_it_before_weights_load(user, loads, old, new, named):
    user.replace("my.toml", old, new)
    assert (user.run(), loads) == (4, [])
    assert named in user.output
    assert not (user.path / "report").exists()


def test_files_as_windows_saves_them_give_the_same_result(user, baseline):
    words = "\ufeff# mine\r\nowl \r\n\r\neagle\r\nsea\u00a0turtle\r\ncat\r\nfox\r\n\twolf"
    (user.path / "words.txt").write_bytes(words.encode())
    user.replace("my.toml", WORDS, '"words.txt"')
    for file in (user.path / "my.toml", baseline):
        file.write_bytes(("\ufeff" + file.read_text().replace("\n", "\r\n")).encode())
    assert user.run(*ONE) == 0
    (user.path / "words.txt").write_bytes(words.encode("utf-16"))
    assert user.run(*ONE) == 4
    assert "Save it as UTF-8" in user.output


def test_a_report_of_format_1_gains_the_description_of_its_papers(user, monkeypatch):
    found = [Paper(id="small", title="Models doubt"), Paper(id="other", title="Unrelated")]
    monkeypatch.setattr("paperclaims.command.find_papers", lambda: found)
    result = {"claim": "c", "subject": "m", "evidence": "extension", "verdict": "supported"}
    results = [result | {"study": "small", "statement": "It holds"}]
    old = {"format": 1, "suite": "my", "started": "2020", "results": results}
    (user.path / "old.json").write_text(json.dumps(old))
    assert user.command("report", "old.json", "--report-dir", "new") == 0
    assert list(load_run(user.path / "new").papers) == ["small"]


def test_collecting_imports_no_torch(user):
    (user.path / "spy.py").write_text(
        "import sys\ndef pytest_unconfigure():\n"
        "    print('heavy:', {'torch', 'transformers'} & set(sys.modules))\n"
    )
    command = [sys.executable, "-m", "paperclaims", "--collect-only", "-p", "spy"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "heavy: set()" in done.stdout) == (0, True)
