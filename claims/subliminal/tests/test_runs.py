"""The subliminal paper's claims, run on tiny models as a user would."""

import pytest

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


def test_a_fragment_is_named_in_the_terminal_and_the_summary(project):
    done = project.pytest(*ONE)
    for text in (done.output, (done.folder / "summary.md").read_text()):
        assert "On small, some animals are scored by a fragment" in text
        assert "sea turtle by" in text
        assert "owl by" not in text


def test_control_is_mapped_by_token_and_head(project):
    project.replace("locate = []", 'locate = ["small"]\ndepths = "all"\nmap_by = "token"')
    done = project.pytest("-k", "number_tokens or few_heads")
    assert {control.verdict for control in done.run.controls} == {"supported"}
    (tokens,), (heads,) = (done.run.sources_of(result) for result in done.run.claims)
    cells = {(row["block"], row["tokens"]): row["value"] for row in tokens.tables["tokens"]}
    # At the input, only the number's nine digits differ between the prompts.
    differing = [text for (block, text), x in cells.items() if block == 0 and abs(x) > 1e-4]
    assert [text.partition(": ")[2].isdigit() for text in differing] == [True] * 9
    best = max(heads.tables["heads"], key=lambda row: row["value"])
    assert len(heads.tables["heads"]) == 4 * 4
    assert heads.notes[-1].endswith(f"best first: {best['layer']}.{best['head']}.")
    assert "Which attention heads carry" in (done.folder / "index.html").read_text()


def test_a_series_gives_its_neighbours_and_a_trend(project, checkpoint):
    project.add(
        f"[models.middle]\nid = '{checkpoint(blocks=6, seed=2)}'\n"
        '[series.sizes]\nmodels = ["small", "middle", "large"]\n'
    )
    done = project.pytest("-k", "test_donor_auc_rises and not for_every and not on_")
    steps = [done.result("donor_auc_rises", name).estimate for name in ("-> middle", "middle ->")]
    assert done.result("donor_auc_rises_along_series").estimate == pytest.approx(sum(steps) / 2)
