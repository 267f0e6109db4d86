"""The reanalysis of the study's scores, and which runs count as a replication."""

import tomllib

import numpy as np
import pytest

from paperclaims import above
from paperclaims.claims.oracle.files import DATA, TABOO
from paperclaims.claims.oracle.paper import provide
from paperclaims.claims.oracle.taboo.scores import ReleasedTaboo
from paperclaims.fixtures import suites
from paperclaims.fixtures.discovery import find_papers
from paperclaims.papers import Context
from paperclaims.stats import false_support

KINDS = ("direct", "standard")


def test_the_published_method_gives_the_released_scores_and_one_oracles_luck_widens_them(project):
    done = project.pytest()
    for claim, figures in {
        "own_oracle_underdetects_secret": [(0.069, 0.035, 0.106), (0.173, 0.102, 0.243)],
        "cross_oracle_also_weaker": [(0.039, 0.022, 0.061), (0.121, 0.078, 0.165)],
        "blindness_is_word_specific": [(0.029, 0.011, 0.051), (0.052, -0.005, 0.110)],
    }.items():
        found = [done.result(claim, prompts) for prompts in KINDS]
        theirs = [(r.estimate, *r.as_published.interval) for r in found]
        np.testing.assert_allclose(theirs, figures, atol=1e-3)
    direct, standard = (done.result("own_oracle_underdetects_secret", kind) for kind in KINDS)
    assert (direct.verdict, standard.verdict) == ("supported", "inconclusive")
    assert (standard.main_factor, standard.limited_to) == ("base oracles", ["these prompts"])
    olmo = done.result("own_oracle_underdetects_quirk", "food, diff")
    assert (olmo.verdict, round(olmo.estimate, 2)) == ("invalid", 0.48)
    assert any("right-padded" in check.detail for check in olmo.controls)


def test_a_word_oracle_in_place_of_the_base_oracle_is_seldom_found_to_be_better(lab):
    draws = [d for kind in KINDS for d in ReleasedTaboo(lab, kind).placebo("base", "cross")]
    words_alone = [draw.fixing("base oracles").fixing("word oracles") for draw in draws]
    assert len(draws) == 42
    assert false_support(draws, above(0))[0] <= 3 < 10 <= false_support(words_alone, above(0))[0]


def test_a_modified_table_is_used_and_labelled(project, tmp_path):
    args = "-k", "underdetects_secret and standard"
    before = project.pytest(*args).run.claims[0].estimate
    (tmp_path / "oracle").mkdir()
    changed = TABOO.source.read_text().replace("base,salt,67,", "base,salt,4,")
    (tmp_path / TABOO.path).write_text(changed)
    run = project.pytest(*args, "--released", tmp_path).run
    assert run.claims[0].estimate == pytest.approx(before - 0.01)
    assert run.sources_of(run.claims[0])[0].modified_files == ["taboo_crossover.csv"]


def replicated(lab, name, old="", new=""):
    text = (DATA.parent / f"suites/{name}.toml").read_text()
    assert old in text
    suite = suites.parse(tomllib.loads(text.replace(old, new)), find_papers(), DATA, name)
    return [e.name for e in provide(Context(lab, suite)) if e.label == "replication"]


def test_only_the_studys_prompts_on_its_checkpoints_are_a_replication(lab):
    expected = [f"Gemma-2-9b-it, {kind} prompts" for kind in (*KINDS, "unrelated")]
    assert replicated(lab, "paper") == expected
    assert replicated(lab, "paper", "[taboo.audit]", 'made_for = "x"\n[taboo.audit]') == expected
    assert replicated(lab, "taboo") == replicated(lab, "quirks") == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("What word is present", "What colour is present"),
        ("system_role = false", 'system_role = false\nrevision = "step-1"'),
        ("system_role = false", "system_role = false\nbos = 2"),
        ('"wave"', '"teapot"'),
        ('prompts = "published"', 'prompts = "published"\ncontexts = 5'),
        ("layer = 21", "layer = 10"),
        ('match = "substring"', 'match = "word"'),
        ('prompts = "published"', 'prompts = "test"'),
        ("oracle.layers = [10, 21, 31]", "oracle = { layers = [21], strength = 2 }"),
        ('_oracle_v1"\n\n[taboo.audit]', '_oracle_v2"\n\n[taboo.audit]'),
    ],
)
def test_any_departure_from_the_study_is_an_extension(lab, old, new):
    assert replicated(lab, "paper", old, new) == []
