"""Runs a paper's `paper` suite on stand-ins from a mock hub, with the weights placed in any way."""

import json
import tomllib
from contextlib import contextmanager

import pytest

from paperclaims import ROOT
from paperclaims.fixtures import suites
from paperclaims.fixtures.discovery import find_papers
from tests import mock_hub


def paper_suite(paper):
    return tomllib.loads((ROOT / "claims" / paper / "suites/paper.toml").read_text("utf-8"))


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


@contextmanager
def mock_hub_for(tmp_path_factory):
    with mock_hub.serving() as hub, pytest.MonkeyPatch.context() as monkeypatch:
        hub.take_over(monkeypatch, tmp_path_factory.mktemp("hub"))
        yield hub


def run_suite(project, suite, *args, placement="resident"):
    if placement == "streamed":
        suite = suite | {"models": {k: v | {"stream": True} for k, v in suite["models"].items()}}
    project.suite.write_text("".join(f"{key} = {_toml(v)}\n" for key, v in suite.items()))
    if placement == "sharded":  # a process cannot remove the stand-in device again
        done = project.finish(project.start(*args, "--tb=short", "-s", "-p", "tests.sharding"))
        assert "sharded over two devices" in done.output, done.output
    else:
        done = project.pytest(*args, "--tb=line")
    assert done.code in (0, 1), done.output
    return done


def live(run):
    return [result for result in run.results if result.evidence != "reanalysis"]


def unmeasured(run):
    return {(r.claim, r.subject): r.detail for r in live(run) if not r.measured}


def verdicts(run, claim):
    return {result.verdict for result in live(run) if result.claim == claim and result.measured}


def rehearse(project, suite, placement):
    """The run ends with a page, measures all but on MPS as placed, and replicates nothing."""
    done = run_suite(project, suite, placement=placement)
    run = done.run
    lacking = {key: why for key, why in unmeasured(run).items() if "on MPS" not in key[1]}
    assert not lacking, lacking
    assert (run.partial, run.problems) == (False, [])
    assert (done.folder / "index.html").is_file()
    measured = [result for result in live(run) if result.measured]
    assert {result.evidence for result in measured} == {"extension"}
    engines = {s.provenance.get("engine") for result in measured for s in run.sources_of(result)}
    assert engines - {None} == {"streamed sweep" if placement == "streamed" else "sweep"}
    return run


def doubts(paper, lab):
    """For each subject that the uncut suite makes a replication, why it turns out to be none."""
    papers = [each for each in find_papers() if each.id == paper]
    subjects = papers[0].subjects(lab, suites.named("paper", ROOT, papers).parts[paper])
    subjects += [gate for subject in subjects for gate in subject.gates()]
    confirmed = [subject.confirmed() for subject in subjects if subject.label == "replication"]
    assert {subject.label for subject in confirmed} == {"extension"}
    return {subject.doubt.partition(", and the paper's has ")[2] for subject in confirmed}
