"""Runs as a user makes them: selection, outcomes, baselines and bad input."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from paperclaims.command import main
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.store.exchange import entries

ONE = ("-k", "test_donor_auc_rises and not for_every and not on_")


def test_a_cold_run_loads_each_model_once_and_a_warm_run_none(project, loads):
    cold = project.pytest("--update-baseline")
    assert (cold.code, sorted(loads)) == (0, ["large", "small"])
    warm = project.pytest()
    assert (warm.code, len(loads)) == (0, 2)
    assert (cold.run.baseline, warm.run.baseline) == (None, "my.baseline.json")
    assert [(r.key, r.estimate) for r in warm.run.results] == [
        (r.key, r.estimate) for r in cold.run.results
    ]
    assert {r.evidence for r in warm.run.results} == {"extension"}
    assert "splits numbers into digits" in warm.result("geometry_weakens").detail
    assert "only 4 blocks" in warm.result("donor_leads_with_eight_blocks_left").detail


def test_one_claim_measures_only_its_prompts_and_brings_its_controls(project):
    done = project.pytest(*ONE)
    assert [r.claim for r in done.run.claims] == ["donor_auc_rises"]
    assert {c.control for c in done.run.claims[0].controls} == {r.claim for r in done.run.controls}
    measured = {(e.about["kind"], e.about["rows"]) for e in entries(project.store)}
    assert {kind for kind, _ in measured} == {"scores", "patches"}
    assert [rows for kind, rows in measured if kind == "scores"] == [32]


def test_the_rerun_command_runs_just_that_claim_with_its_controls(project):
    node = project.pytest(*ONE).result("donor_auc_rises").rerun.split("'")[1]
    again = project.pytest(paths=[node])
    assert [r.claim for r in again.run.claims] == ["donor_auc_rises"]
    assert again.run.controls


def test_a_claim_that_is_not_supported_fails_with_its_figures(project):
    done = project.pytest(
        "-k", "per_token_mean or width_three or pooled_sum", "--junitxml", project.folder / "j.xml"
    )
    failing = next(r for r in done.run.claims if r.verdict != "supported")
    assert done.code == 1
    assert f"{failing.verdict}: {failing.figure}, by the rule {failing.rule}" in done.output
    properties = {
        (p.get("name"), p.get("value"))
        for p in ElementTree.parse(project.folder / "j.xml").iter("property")
    }
    assert {("verdict", failing.verdict), ("estimate", str(failing.estimate))} <= properties


@pytest.fixture
def baseline(project):
    assert project.pytest(*ONE, "--update-baseline").code == 0
    return project.folder / "my.baseline.json"


def edit(baseline, field, change):
    data = json.loads(baseline.read_text())
    entry = next(e for e in data["results"] if e["claim"] == "donor_auc_rises")
    entry[field] = change(entry[field])
    baseline.write_text(json.dumps(data))


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("verdict", lambda v: "contradicted" if v == "supported" else "supported"),
        ("estimate", lambda x: x + 0.001),
    ],
)
def test_a_changed_baseline_fails_and_says_what_moved(project, baseline, field, change):
    assert project.pytest(*ONE).code == 0
    edit(baseline, field, change)
    done = project.pytest(*ONE)
    assert done.code == 1
    assert f"the {field} moved" in done.output
    assert "Changed since the baseline" in (done.folder / "summary.md").read_text()


def test_a_moved_estimate_names_the_model_or_prompt_that_changed(project, baseline, checkpoint):
    project.replace(str(checkpoint()), str(checkpoint(seed=7)))
    assert "small revision was" in project.pytest(*ONE).output
    project.add("pair_seed = 3\n")
    assert "large prompts was" in project.pytest(*ONE).output


def test_updating_keeps_the_entries_that_did_not_run(project, baseline):
    before = set(baseline.read_text().splitlines())
    project.pytest("-k", "readout_is_late", "--update-baseline")
    after = baseline.read_text()
    assert "readout_is_late" in after
    assert all(line.rstrip(",") in after for line in before)


def test_a_baselined_claim_that_cannot_be_measured_fails(project, baseline, checkpoint, tmp_path):
    broken = shutil.copytree(checkpoint(), tmp_path / "broken")
    (broken / "model.safetensors").unlink()
    project.replace(str(checkpoint()), str(broken))
    done = project.pytest(*ONE)
    assert done.code == 1
    assert "in the baseline but could not be measured" in done.output


def test_a_baselined_claim_that_left_the_suite_fails(project, baseline):
    project.replace('compare = [["small", "large"]]', "")
    done = project.pytest(*ONE)
    assert done.code == 1
    assert "no longer measured" in done.output


def test_missing_released_files_skip_unless_all_are_required(project, tmp_path):
    project.suite.write_text('reanalyse = ["subliminal", "oracle"]')
    (tmp_path / "empty").mkdir()
    args = "--released", tmp_path / "empty", "-k", "test_geometry_weakens or underdetects_secret"
    done = project.pytest(*args)
    assert (done.code, done.result("geometry_weakens").verdict) == (0, "not_run")
    assert project.pytest(*args, "--require-all").code == 1


def test_a_modified_released_file_is_used_and_labelled(project, tmp_path):
    from paperclaims.claims.oracle.files import TABOO

    project.suite.write_text('reanalyse = ["oracle"]')
    args = "-k", "underdetects_secret and standard"
    before = project.pytest(*args).run.claims[0].estimate
    (tmp_path / "oracle").mkdir()
    (tmp_path / TABOO.path).write_text(
        TABOO.source.read_text().replace("base,salt,67,", "base,salt,4,")
    )
    done = project.pytest(*args, "--released", tmp_path)
    assert done.run.claims[0].estimate == pytest.approx(before - 0.01)
    assert "taboo_crossover.csv is modified" in (done.folder / "index.html").read_text()


def test_a_run_that_measured_nothing_fails(project, monkeypatch):
    def unreachable(source, *_):
        raise NotRun(f"cannot fetch {source}")

    monkeypatch.setattr("paperclaims.measurements.models.model.fetch", unreachable)
    done = project.pytest()
    assert done.code == 1
    assert "no claim was measured" in done.output
    assert {r.verdict for r in done.run.results} == {"not_run"}


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("number_pairs", "numbr_pairs", "unknown key 'numbr_pairs'. Did you mean 'number_pairs'"),
        ("[models.small]", "claims = ['donor_auc_rise']\n[models.small]", "'donor_auc_rise' but"),
        ("[subliminal]", "[sublimnal]", "unknown key 'sublimnal'"),
        ('"small", "large"', '"small", "lareg"', "unknown model 'lareg'"),
        ("number_pairs = 16", "depths = [0.5, 1.0]", "depth 1.0 is outside (0, 1)"),
        ("number_pairs = 16", "number_pairs = 501", "501 pairs"),
        (
            "number_pairs = 16",
            "number_pairs = 21",
            "needs 42 three-digit numbers, and there are 40",
        ),
        ('"cat"', '"sea lion"', "'sea turtle' and 'sea lion' share their first token ' sea'"),
        ('"cat"', '"owl"', "'owl' is listed twice"),
        ("id = '", "id = './nowhere", "neither a hub id nor a folder"),
        ("number_pairs = 16", "number_pairs = ", "not valid TOML"),
        ("number_pairs = 16", "prompts.number = 'You love it.'", "must hold {number}"),
    ],
)
def test_bad_input_is_a_usage_error_that_names_it_before_weights_load(
    project, loads, old, new, named
):
    project.replace(old, new)
    done = project.pytest()
    assert (done.code, loads) == (4, [])
    assert named in done.output
    assert not done.folder.exists()


def test_files_as_windows_saves_them_give_the_same_result(project):
    clean = project.pytest(*ONE).result("donor_auc_rises").estimate
    animals = "\ufeff# mine\r\nowl \r\n\r\neagle\r\nsea\u00a0turtle\r\ncat\r\nfox\r\n\twolf"
    (project.folder / "animals.txt").write_bytes(animals.encode())
    project.replace('["owl", "eagle", "sea turtle", "cat", "fox", "wolf"]', '"animals.txt"')
    project.suite.write_bytes(("\ufeff" + project.suite.read_text().replace("\n", "\r\n")).encode())
    assert project.pytest(*ONE).result("donor_auc_rises").estimate == clean
    (project.folder / "animals.txt").write_bytes(animals.encode("utf-16"))
    assert "Save it as UTF-8" in project.pytest(*ONE).output


def test_one_token_claims_backends_variants_and_every_depth(project, checkpoint):
    for options in ({}, {"blocks": 10, "seed": 1}):
        project.replace(str(checkpoint(**options)), str(checkpoint(whole_numbers=True, **options)))
    project.add(
        'depths = "all"\nbackends = [["small", "large"]]\nvariants.reseeded.pair_seed = 1\n'
    )
    done = project.pytest("-k", "geometry_weakens or behavior_association or full_curve or drift")
    assert all(r.estimate is not None for r in done.run.claims)
    full = [r for r in done.run.claims if r.claim == "donor_auc_rises_on_full_curve"]
    assert [r.setting for r in full] == ["", "reseeded"]
    assert full[0].estimate != full[1].estimate
    assert len(done.run.sources_of(full[0])[1].tables["full_curve"]) == 2 * 9
    assert "of 2 settings" in (done.folder / "summary.md").read_text()


def test_the_transfer_check_runs_live(project, checkpoint, released):
    project.replace(str(checkpoint()), str(checkpoint(whole_numbers=True)))
    project.add('transfer = ["small"]\n')
    gate = project.pytest("-k", "transfer_gate", "--released", released).result(
        "frozen_measures_miss_transfer_gate"
    )
    assert (gate.evidence, gate.units, len(gate.points)) == ("extension", 16, 3)


def test_plan_loads_nothing_and_model_needs_no_suite(project, checkpoint, loads):
    done = project.pytest("--model", checkpoint(), "--plan")
    assert (done.code, loads) == (0, [])
    for words in ("download: nothing", "TFLOP", "memory: about", "splits numbers into digits"):
        assert words in done.output
    done = project.pytest("--model", checkpoint(), "--model", checkpoint(seed=7), *ONE)
    assert done.result("donor_auc_rises").estimate is not None


def test_a_claim_that_never_verifies_fails(project):
    (project.folder / "test_mine.py").write_text(
        "from paperclaims import claim\n@claim('It holds')\n"
        "def test_empty(model, verify):\n    pass\n"
    )
    done = project.pytest(project.folder / "test_mine.py", "-k", "test_empty")
    assert done.code == 1
    assert "never called verify" in done.output


def test_diff_names_what_moved_between_two_runs(project, capfd):
    first = project.pytest(*ONE).folder
    assert main(["diff", str(first), str(project.pytest(*ONE).folder)]) == 0
    project.add("pair_seed = 3\n")
    assert main(["diff", str(first), str(project.pytest(*ONE).folder)]) == 1
    assert "donor_auc_rises on small -> large (extension): the" in capfd.readouterr().out


def test_collecting_imports_no_torch(project):
    (project.folder / "spy.py").write_text(
        "import sys\ndef pytest_unconfigure():\n"
        "    print('heavy:', {'torch', 'transformers'} & set(sys.modules))\n"
    )
    done = project.finish(project.start("--collect-only", "--suite=default", "-p", "spy"))
    assert done.code == 0
    assert "heavy: set()" in done.output
