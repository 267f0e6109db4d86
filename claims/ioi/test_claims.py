from functools import partial

import numpy as np

from paperclaims import claim, control
from paperclaims.claims.ioi.evidence import lead
from paperclaims.claims.ioi.sentences import ROLES
from paperclaims.papers import agreement
from paperclaims.stats import above, below, holds, near, ratio, within

LEAD = "logit of the right name minus that of the repeated name"
task = partial(claim, source="§2")
ranking = partial(claim, quantity="smallest lead over other heads, as a share of the effect")
attention = partial(claim, quantity="share of the last token's attention")
knock_out = partial(claim, quantity="share of the right name's lead in logits")


def verify_heads(verify, paths, role, sign):
    def placebo(rng):  # one of its heads and another trade values at random, so neither leads
        effects, pair = sign * paths.changes(), tuple(zip(ROLES[role][-1], (0, 0), strict=True))
        effects[pair] = rng.permuted(effects[pair], axis=0)
        return paths.do_most(role, effects)

    verify(paths.do_most(role, sign * paths.changes()), holds, placebo=placebo)


def verify_share(verify, sample, part, whole, rule):
    def placebo(rng):  # what varies between sentences gets a random sign, so the true share is 0
        rest = part - whole * part.mean() / whole.mean()
        return ratio(sample(rest * rng.choice([-1, 1], len(rest))), sample(whole))

    verify(ratio(sample(part), sample(whole)), rule, placebo=placebo)


@task("GPT-2 favours the right name by about 3.56 logits", quantity=LEAD, reported=3.56)
def test_ioi_logit_difference(ioi, verify):
    verify(ioi.sample(lead(ioi.answers[0][:, 0])), near(3.56, 0.36))


@task("The right name nearly always leads", quantity="share of sentences", reported=0.993)
def test_ioi_is_preferred(ioi, verify):
    verify(ioi.sample(lead(ioi.answers[0][:, 0]) > 0), above(0.95))


@task("The right name gets a probability of about 49%", quantity="its probability", reported=0.49)
def test_ioi_probability(ioi, verify):
    verify(ioi.sample(np.exp(ioi.answers[0][:, 1, 0])), near(0.49, 0.05))


@ranking("Heads 9.6, 9.9 and 10.0, the name movers, do most to write the answer", source="§3.1")
def test_ioi_name_movers(ioi_paths, verify):
    verify_heads(verify, ioi_paths, "name mover", -1)


@ranking("Heads 10.7 and 11.10 do most to write against the answer", source="§3.1")
def test_ioi_negative_name_movers(ioi_paths, verify):
    verify_heads(verify, ioi_paths, "negative name mover", 1)


@attention("The name movers attend about 59% to the right name", source="§3.1", reported=0.59)
def test_ioi_name_movers_attend(ioi_attention, verify):
    verify(ioi_attention.sample(np.mean(ioi_attention.answers[:3], 0)), near(0.59, 0.06))


@ranking("Heads 7.3, 7.9, 8.6 and 8.10 do most to steer the name movers", source="§3.2")
def test_ioi_s_inhibition(ioi_query_paths, verify):
    verify_heads(verify, ioi_query_paths, "s-inhibition", -1)


@attention("The steering heads attend about 51% to the repeated name", source="§3.2", reported=0.51)
def test_ioi_s_inhibition_attends(ioi_attention, verify):
    verify(ioi_attention.sample(np.mean(ioi_attention.answers[3:], 0)), near(0.51, 0.05))


@knock_out("Little is lost without the name movers: others step in", source="§3.4", reported=0.05)
def test_ioi_backups_take_over(ioi_knock_outs, verify):
    whole, without, _ = map(lead, ioi_knock_outs.answers)
    verify_share(verify, ioi_knock_outs.sample, whole - without, whole, below(0.15))


@knock_out("The circuit's 26 heads alone keep about 87% of the effect", source="§4", reported=0.87)
def test_ioi_circuit_is_faithful(ioi_knock_outs, verify):
    whole, _, circuit = map(lead, ioi_knock_outs.answers)
    verify_share(verify, ioi_knock_outs.sample, circuit, whole, near(0.87, 0.09))


@control("Patching heads from the sentence itself changes nothing")
def test_ioi_identity_patch_changes_nothing(ioi, verify):
    clean, _, patched = ioi.answers
    verify(agreement([(patched, clean[: patched.shape[1], 0])], ioi.model.spec.dtype), holds)


@control("With three unrelated names, neither of the two answers is favoured", quantity=LEAD)
def test_ioi_unrelated_names_favour_neither(ioi, verify):
    verify(ioi.sample(lead(ioi.answers[1])), within(0.5))
