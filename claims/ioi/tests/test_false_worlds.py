"""Every claim and control is supported where it is true, and contradicted where it is false."""

from functools import partial

import numpy as np
import pytest

from paperclaims.claims.ioi.paper import paper
from paperclaims.claims.ioi.sentences import ROLES
from paperclaims.measurements.models.model import ModelSpec
from paperclaims.papers import LiveModel
from tests.claims import declared_in, verdicts

TESTS = declared_in("paperclaims.claims.ioi")
TRUE = {"lead": 3.56, "p": 0.49, "attention": 1, "rest": 0.95, "kept": 0.87}
TRUE |= {"unrelated": 0, "error": 0, "stranger": 0}
FALSE = {
    "ioi_logit_difference": {"lead": 2},
    "ioi_is_preferred": {"lead": 0.1},
    "ioi_probability": {"p": 0.3},
    "ioi_name_movers": {"stranger": -2},  # the effect of a head that the paper does not name
    "ioi_negative_name_movers": {"stranger": 2},
    "ioi_name_movers_attend": {"attention": 0.7},
    "ioi_s_inhibition": {"stranger": -2},
    "ioi_s_inhibition_attends": {"attention": 0.7},
    "ioi_backups_take_over": {"rest": 0.5},
    "ioi_circuit_is_faithful": {"kept": 0.5},
    "ioi_identity_patch_changes_nothing": {"error": 0.01},
    "ioi_unrelated_names_favour_neither": {"unrelated": 1},
}


def planted(world, fixture):
    rng, effects = np.random.default_rng(0), np.zeros((12, 12, 1))

    def logits(lead):
        return (lead + 0.3 * rng.normal(size=(*np.shape(lead)[:-1], 140)))[..., None] * [1, 0]

    effects[*zip(*ROLES["s-inhibition" if "query" in fixture else "name mover"], strict=True)] = -1
    effects[[10, 11, 3], [7, 10, 3], 0] = 1, 1, world["stranger"]
    clean, logp = logits(world["lead"]), np.log(rng.normal(world["p"], 0.05, (140, 2)))
    scores, same = np.stack([clean, logp], 1), clean[None] + world["error"]
    (kind,) = (kind for kind in paper.evidence if kind.fixture == fixture)
    evidence = kind(LiveModel(None, "planted", ModelSpec(id="planted")))
    evidence.answers = {
        "ioi": [scores, logits(world["unrelated"]), same],
        "ioi_attention": rng.normal([[0.59]] * 3 + [[0.51]] * 4, 0.1, (7, 140))
        * world["attention"],
        "ioi_knock_outs": [clean, *(logits(3.56 * world[k]) for k in ("rest", "kept"))],
    }.get(fixture, [clean, logits(3.56 + effects)])
    return evidence


@pytest.mark.parametrize("name", sorted(TESTS))
def test_holds_where_true_and_fails_where_false(name):
    assert verdicts(TESTS[name], partial(planted, TRUE)) == {"supported"}
    assert verdicts(TESTS[name], partial(planted, TRUE | FALSE[name])) == {"contradicted"}
