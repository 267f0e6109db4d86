"""The gate on a user's own claims: no way of leaving a run turns it green."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from paperclaims.reports.results import load_run
from tests.folders import Folder

OLD = Path(__file__).parent / "data/format-1"
GATE = ("--baseline", "b.json")


def claim(name, *, at=1, scale=1, rule="above(0)", units=5, mark="", first="pass", takes="model"):
    values = [scale * (at + i / 10) for i in range(units)]
    return (
        f"\n{mark}\n@claim('{name} holds')\ndef test_{name}({takes}, verify):\n    {first}\n"
        f"    verify(Sample(list('abcdefgh')[:{units}], {values}), {rule})\n"
    )


@pytest.fixture
def mine(tmp_path, checkpoint, capfd, monkeypatch):
    (tmp_path / "my.toml").write_text(f"[models.m]\nid = '{checkpoint()}'\n")
    folder = Folder(tmp_path, capfd, monkeypatch, ["test_mine.py"])
    folder.write(claim("one"), claim("two"))
    return folder


@pytest.fixture
def recorded(mine):
    assert mine.run(*GATE, "--update-baseline") == 0
    return mine


WAYS_OUT = {
    "skip mark": ({"mark": "@pytest.mark.skip"}, "not_run"),
    "xfail mark": ({"mark": "@pytest.mark.xfail", "at": -1}, "contradicted"),
    "xfail mark that does not run": ({"mark": "@pytest.mark.xfail(run=False)"}, "not_run"),
    "crash under xfail": ({"mark": "@pytest.mark.xfail", "first": "1 / 0"}, "error"),
    "skip inside": ({"first": "pytest.importorskip('no_such_module')"}, "not_run"),
    "xfail inside": ({"first": "pytest.xfail('later')"}, "not_run"),
    "sys.exit": ({"first": "sys.exit(0)"}, "error"),
    "pytest.exit": ({"first": "pytest.exit('enough', returncode=0)"}, None),
    "set-up error under xfail": ({"mark": "@pytest.mark.xfail", "takes": "model, lost"}, "error"),
}


@pytest.mark.parametrize(("way", "verdict"), WAYS_OUT.values(), ids=list(WAYS_OUT))
def test_no_way_out_of_a_test_passes_the_baseline_or_require_all(recorded, way, verdict):
    recorded.write(claim("one"), claim("two", **way))
    for gate in (GATE, ["--require-all"]):
        assert recorded.run(*gate) == 1
        assert recorded.verdicts.get("two") == verdict


def test_marks_keep_their_meaning_where_nothing_is_recorded_or_required(mine):
    marked = (
        claim("two", at=-1, mark="@pytest.mark.xfail"),
        claim("three", mark="@pytest.mark.skip"),
    )
    mine.write(claim("one"), *marked)
    assert mine.run() == 0
    assert mine.verdicts == {"one": "supported", "two": "contradicted", "three": "not_run"}


@pytest.mark.parametrize(
    ("two", "named"),
    [
        ("", "no longer measured: two on m"),
        (claim("two").replace("\n", "\n# "), "no longer measured: two on m"),
        (claim("two") + "test_two.__test__ = False\n", "no longer measured: two on m"),
        (claim("two", takes="model_pair"), "no longer measured: two on m"),
        (claim("two", rule="above(-99)"), "the rule changed from 'above(0)' to 'above(-99)'"),
        (claim("two").replace("two holds", "two may hold"), "the statement changed"),
        (claim("two", at=0.9, units=7), "the number of units changed from 5 to 7"),
    ],
    ids=["deleted", "comment", "hidden", "no subject", "rule", "statement", "units"],
)
def test_a_recorded_claim_cannot_leave_or_be_weakened(recorded, two, named):
    recorded.write(claim("one"), two)
    assert recorded.run(*GATE) == 1
    assert named in recorded.output


def test_a_run_answers_for_the_files_it_was_given_and_for_those_that_are_gone(mine):
    other = mine.path / "more/test_other.py"
    mine.write(claim("three"), file="more/test_other.py")
    assert mine.run(*GATE, "--update-baseline", paths=["."]) == 0
    for narrower in (["test_mine.py"], ["test_mine.py::test_one"], [".", "-k", "test_two"]):
        assert mine.run(*GATE, "--require-all", paths=narrower) == 0
    mine.write("pytest.skip(allow_module_level=True)\n", claim("three"), file=other)
    assert mine.run(*GATE, paths=["."]) == 1
    other.unlink()
    assert mine.run(*GATE, "-k", "test_one") == 1
    assert "no longer measured: three on m" in mine.output


def test_a_suite_cannot_list_a_recorded_claim_away_or_list_a_misspelt_one(recorded):
    suite = recorded.path / "my.toml"
    models = suite.read_text()
    suite.write_text("claims = ['one']\n" + models)
    assert recorded.run("--require-all") == 0
    assert "declared and not run: two" in recorded.output
    assert recorded.run(*GATE) == 1
    suite.write_text("claims = ['one', 'twoo']\n" + models)
    assert recorded.run() == 4
    assert "Did you mean 'two'" in recorded.output


@pytest.mark.parametrize(
    "idle",
    [
        claim("idle", takes="model_pair"),
        "pytest.importorskip('no_such_module')" + claim("idle"),
        "class Helper:" + claim("idle", takes="self, model").replace("\n", "\n    "),
    ],
    ids=["a pair on one model", "a skipped module", "a class that is no test"],
)
def test_a_declared_claim_that_does_not_run_is_named_and_fails_require_all(mine, idle):
    mine.write(idle, file="test_other.py")
    assert mine.run(paths=["."]) == 0
    assert "not run: idle" in mine.report.notes[0]
    assert mine.run("--require-all", paths=["."]) == 1
    assert "1 failed, 2 passed" in mine.output.splitlines()[-1]


def test_two_cases_that_print_alike_are_refused(mine):
    mine.write(claim("one", mark="@pytest.mark.parametrize('x', [1, '1'])", takes="model, x"))
    assert mine.run() == 4
    assert "print differently" in mine.output


def test_require_all_needs_a_claim_with_a_verdict(mine):
    mine.write(claim("one"), "@pytest.mark.invariant\ndef test_sums():\n    pass\n")
    assert mine.run("-m", "invariant") == 0
    assert mine.run("-m", "invariant", "--require-all") == 1
    assert "no claim got a valid verdict" in mine.output


def test_a_run_in_which_every_claim_is_invalid_fails_require_all(mine):
    control = "@control('It works')\ndef test_works(model, verify):\n"
    mine.write(claim("one"), control + "    verify(Fact(False, 0, 'it does not'), holds)\n")
    assert (mine.run(*GATE, "--update-baseline"), mine.run(*GATE)) == (0, 0)
    assert (mine.run(*GATE, "--require-all"), mine.verdicts) == (1, {"one": "invalid"})


def test_a_claim_that_never_verifies_is_an_error(mine):
    mine.write(claim("one", first="return"))
    assert (mine.run(), mine.verdicts) == (1, {"one": "error"})
    assert "never called verify" in mine.output


def test_a_verdict_that_could_be_chance_among_many_is_fragile(mine):
    nulls = [claim(f"null_{i}", at=-0.2) for i in range(5)]
    for others, is_chance in (([], False), (nulls, True)):
        mine.write(claim("weak", at=0.1), claim("strong"), *others)
        mine.run()
        marked = [r.claim for r in mine.report.claims if "Benjamini" in " ".join(r.fragile)]
        assert (mine.verdicts["weak"], marked) == ("supported", ["weak"] * is_chance)


def test_a_format_1_baseline_still_gates_and_an_update_migrates_only_what_ran(mine):
    entry = {"subject": "m", "evidence": "extension", "verdict": "supported", "estimate": 1.2}
    results = [entry | {"claim": name, "interval": [1.0, 1.4]} for name in ("one", "two")]
    (mine.path / "b.json").write_text(json.dumps({"format": 1, "results": results}))
    assert mine.run(*GATE, "--require-all") == 0
    assert mine.run(*GATE, "--update-baseline", "-k", "test_one") == 0
    written = json.loads((mine.path / "b.json").read_text())["results"]
    rules = {e["claim"]: e.get("rule") for e in written if e["claim"] in ("one", "two")}
    assert rules == {"one": "above(0)", "two": None}
    for two in (claim("two", at=1.01), ""):
        mine.write(claim("one"), two)
        assert mine.run(*GATE) == 1


def test_a_tiny_estimate_is_held_to_its_own_scale(mine):
    mine.write(claim("one", scale=2e-6))
    assert (mine.run(*GATE, "--update-baseline"), mine.run(*GATE)) == (0, 0)
    mine.write(claim("one", scale=2.2e-6))
    assert mine.run(*GATE) == 1
    assert "from 2.4e-06 to 2.64e-06" in mine.output


def test_a_flip_within_noise_is_reported_and_does_not_fail(mine):
    assert mine.run() == 0
    rule = f"above({mine.report.claims[0].interval[0] - 1e-5})"
    mine.write(claim("one", rule=rule))
    assert mine.run(*GATE, "--update-baseline") == 0
    mine.write(claim("one", rule=rule, at=1 - 2e-5))
    assert mine.run(*GATE, "--require-all") == 0
    assert "from supported to inconclusive, within known noise" in mine.output


def test_workers_account_for_claims_as_one_process_does(recorded):
    recorded.write(claim("one", mark="@pytest.mark.skip"), claim("three"))
    command = ["-m", "paperclaims", "test_mine.py", "--suite", "my.toml", "-n", "1", *GATE]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert done.returncode == 1
    assert [r.claim for r in recorded.report.results if r.failed] == ["one"]
    assert ["measured: two on m (extension)." in p for p in recorded.report.problems] == [True]


def test_the_table_is_behind_v(mine):
    for args, has_table in (([], False), (["-v"], True)):
        assert mine.run(*args) == 0
        assert ("supported  one  extension  m" in mine.output) == has_table


@pytest.mark.parametrize("name", ["index.html", "summary.md", "results.json"])
def test_a_file_that_is_not_ours_is_never_replaced(mine, name):
    assert mine.run() == 0
    file = mine.path / "report" / name
    file.write_text('{"format": "mine"}')
    assert mine.run() == 4
    assert f"{name} was not written by paperclaims" in mine.output
    assert mine.command("report", str(OLD), "--report-dir", "report") == 4
    assert file.read_text() == '{"format": "mine"}'


def test_a_report_folder_of_format_1_is_still_ours(mine):
    shutil.copytree(OLD / "pages", mine.path / "report")
    shutil.copy(OLD / "results.json", mine.path / "report")
    assert mine.command("report", "report") == 0
    assert (mine.path / "report/results.json").read_bytes() == (OLD / "results.json").read_bytes()
    shutil.copytree(OLD / "pages", mine.path / "report", dirs_exist_ok=True)
    assert mine.run() == 0
    assert mine.verdicts == {"one": "supported", "two": "supported"}


def test_rebuilding_an_old_report_spares_a_newer_one(mine):
    assert mine.run() == 0
    old = mine.report.model_copy(update={"started": "2020-01-01T00:00:00+00:00"})
    (mine.path / "report/old.json").write_text(old.model_dump_json())
    before = {file: file.read_bytes() for file in (mine.path / "report").iterdir()}
    for where in ([], ["--report-dir", "report"]):
        assert mine.command("report", "report/old.json", *where) == 4
    assert before == {file: file.read_bytes() for file in before}
    assert mine.command("report", "report/old.json", "--report-dir", "other") == 0
    assert load_run(mine.path / "other").started == old.started


def test_an_option_that_starts_with_claims_is_the_users_path(mine):
    assert mine.run("--report-dir", "claims/out") == 0
    assert (mine.path / "claims/out/results.json").exists()


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["--update-baseline", "--baseline", "my.toml/b.json"], "not a folder that can be written"),
        (["--update-baseline", "--baseline", "~no-such-user/b.json"], "user who does not exist"),
        (["--report-dir", "my.toml/out"], "not a folder that can be written"),
        (["--report-dir", "~no-such-user/out"], "user who does not exist"),
    ],
)
def test_a_place_that_cannot_be_written_is_refused_before_any_claim_runs(mine, args, named):
    mine.write(claim("one", first="open('ran', 'w').close()"))
    assert mine.run(*args) == 4
    assert named in mine.output
    assert not (mine.path / "ran").exists()


def test_a_disk_that_fills_during_the_run_costs_no_verdict(mine, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    for module in ("reports.build", "fixtures.baseline"):
        monkeypatch.setattr(f"paperclaims.{module}.write_whole", full)
    assert mine.run(*GATE, "--update-baseline", "-v") == 1
    for words in ("baseline could not be written", "another --report-dir", "supported  one"):
        assert words in mine.output


def test_a_page_that_cannot_be_drawn_leaves_the_results_and_no_stale_page(mine, monkeypatch):
    assert mine.run() == 0
    mine.write(claim("three"))
    monkeypatch.setattr("paperclaims.reports.page.render_page", lambda *_, **__: 1 / 0)
    assert mine.run() == 1
    assert mine.verdicts == {"three": "supported"}
    assert not (mine.path / "report/index.html").exists()
