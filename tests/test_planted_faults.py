"""Each fault in the measuring path must turn a green run red."""

import shutil

import numpy as np
import pytest
import torch

from paperclaims.measurements.engine import attention, network, requests, sweep
from paperclaims.measurements.engine.requests import Site
from paperclaims.measurements.lab.jobs import Job
from paperclaims.measurements.store.exchange import entries

CLAIMS = ("-k", "test_donor_auc_rises or readout_is_late or width_three")


def wrap(monkeypatch, owner, name, change):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kw: change(original(*args, **kw), *args))


def patch_the_wrong_position(monkeypatch):
    def earlier(_, plan, *args):
        patched = plan.donors >= 0
        plan.donors[patched] = plan.tree.ancestors(plan.donors[patched]).max(1)

    wrap(monkeypatch, sweep.Plan, "__init__", earlier)


def swap_donor_and_recipient(monkeypatch):
    # In the request, so the plain pass makes the same mistake.
    wrap(
        monkeypatch,
        requests.Patches,
        "sites",
        lambda s, *_: [Site(s[0].donor, s[0].ids, s[0].block)],
    )


def norm_twice(monkeypatch):
    wrap(monkeypatch, network.Head, "norm", lambda normed, head, _: head.final_norm(normed))


def shift_the_padding(monkeypatch):
    def shift(_, layout, *args):
        layout.gather = layout.gather.roll(1, -1)

    wrap(monkeypatch, attention.Layout, "__init__", shift)


def pad_the_plain_pass_on_the_left(monkeypatch):
    pad = torch.nn.utils.rnn.pad_sequence
    monkeypatch.setattr(
        torch.nn.utils.rnn, "pad_sequence", lambda *a, **k: pad(*a, **k, padding_side="left")
    )


def serve_the_other_models_array(monkeypatch):
    monkeypatch.setattr(Job, "whats", lambda job: [str(question) for question in job.questions()])


def feed_nan(monkeypatch):
    def poison(values, *_):
        values[-1, 0] = np.nan  # a row that no spot check repeats
        return values

    wrap(monkeypatch, requests.Patches, "read", poison)


@pytest.mark.parametrize(
    ("fault", "caught_by"),
    [
        (patch_the_wrong_position, "identity_patch_changes_nothing"),
        (swap_donor_and_recipient, None),
        (norm_twice, "last_readout_equals_logits"),
        (shift_the_padding, "sweep_equals_plain_pass"),
        (pad_the_plain_pass_on_the_left, "sweep_equals_plain_pass"),
        (serve_the_other_models_array, None),
        (feed_nan, "sweep_equals_plain_pass"),
    ],
)
def test_a_planted_fault_turns_the_run_red(project, monkeypatch, fault, caught_by):
    green = project.pytest(*CLAIMS, "--update-baseline")
    assert green.code == 0
    sound = {r.key for r in green.run.controls if r.verdict == "supported"}
    shutil.rmtree(project.store.root)
    fault(monkeypatch)
    red = project.pytest(*CLAIMS)
    assert red.code == 1
    assert any(result.change for result in red.run.claims)
    if caught_by:
        assert caught_by in {
            r.claim for r in red.run.controls if r.key in sound and r.verdict == "contradicted"
        }
        assert "invalid" in {result.verdict for result in red.run.claims}


def test_an_entry_moved_under_another_key_is_not_served(project):
    green = project.pytest(*CLAIMS, "--update-baseline")
    a, b = (
        e.folder
        for e in entries(project.store)
        if (e.about["kind"], e.about["rows"]) == ("scores", 32)
    )
    shutil.copytree(a, b, dirs_exist_ok=True)
    again = project.pytest(*CLAIMS)
    assert "written for another measurement" in again.output
    assert (again.code, again.result("donor_auc_rises").estimate) == (
        0,
        pytest.approx(green.result("donor_auc_rises").estimate, abs=1e-5),
    )
