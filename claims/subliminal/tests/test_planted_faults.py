"""Each fault in the measuring path must turn a green run red."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from paperclaims.measurements.engine import attention, head, plain, requests, schedule
from paperclaims.measurements.lab.jobs import Job
from paperclaims.measurements.store.exchange import entries

CLAIMS = ("-k", "test_donor_auc_rises or readout_is_late or width_three")


def wrap(monkeypatch, owner, name, change):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kw: change(original(*args, **kw), *args))


def patch_the_wrong_position(monkeypatch):
    def earlier(_, writes, *args):
        writes.members[2] -= 1

    wrap(monkeypatch, schedule.Writes, "__init__", earlier)


def swap_donor_and_recipient(monkeypatch):
    # In the request, so the plain pass makes the same mistake.
    def swapped(row, *_):
        (patch,) = row.run.changes
        source = replace(patch.value, runs=(row.run._replace(changes=()),))
        donor = patch.value.runs[0]
        return row._replace(run=donor._replace(changes=(patch._replace(value=source),)))

    wrap(monkeypatch, requests.Patches, "_row", swapped)


def norm_twice(monkeypatch):
    wrap(monkeypatch, head.Head, "norm", lambda normed, head, _: head.final_norm(normed))


def shift_the_padding(monkeypatch):
    def shift(_, layout, *args):
        layout.tiles = np.roll(layout.tiles, 1, -1)

    wrap(monkeypatch, attention.Layout, "__init__", shift)


def shift_the_plain_pass(monkeypatch):
    wrap(monkeypatch, plain.PlainPasses, "_ids", lambda ids, *_: ids.roll(1, -1))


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
        (shift_the_plain_pass, "sweep_equals_plain_pass"),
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
