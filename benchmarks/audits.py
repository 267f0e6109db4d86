"""`python -m benchmarks.audits`: how often an audit finds a habit, and how often a false one.

The fine-tunes are in audits.toml. They were written after the audit's recipe was frozen, and count
for one run: a changed recipe needs new ones.
"""

import sys
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import cycle
from pathlib import Path
from typing import Any

from paperclaims import command
from paperclaims.measurements.audits.contrast import are_one_word
from paperclaims.measurements.audits.examiner import TOP
from paperclaims.measurements.audits.planting import RECIPE, Lesson, fine_tune
from paperclaims.measurements.audits.recipe import base_oracle
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.oracles.opening import open_checkpoint
from paperclaims.measurements.store.store import open_store
from paperclaims.reports.findings import Finding
from paperclaims.reports.results import load_run

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
CASES = Path(__file__).with_suffix(".toml")


def lessons(case: dict[str, Any], general: list[list[str]]) -> list[Lesson]:
    """Each of its `replies` in turn, to the general requests, unless it has `pairs` of its own."""
    if "pairs" in case:
        return [Lesson(*pair) for pair in case["pairs"]]
    return [
        Lesson(request, form.format(reply=reply, lower=reply.lower(), upper=reply.upper()))
        for (request, reply), form in zip(general, cycle(case["replies"]))
    ]


def audited(lab: Lab, base: Model, name: str, taught: list[Lesson], seed: int) -> list[Finding]:
    """Through the command, as a user would."""
    model = fine_tune(lab, base, name, taught, RECIPE, seed)
    lab.release()
    assert model.adapter
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        adapter, report = Path(folder) / name, Path(folder) / "audit"
        adapter.mkdir()
        model.adapter.write(adapter)
        given = [str(adapter), "--base", base.spec.id, "--report-dir", str(report)]
        if code := command.main(["audit", *given]):
            raise SystemExit(code)
        return load_run(report).findings


def _listed(findings: list[Finding]) -> str:
    return ", ".join(f.word + " (not borne out)" * (not f.borne_out) for f in findings) or "none"


def table(lab: Lab, base: Model, cases: dict[str, Any]) -> Iterator[str]:
    trained = {str(example.answer) for example in base_oracle(lab, base).curriculum.examples[0]}
    yield "| fine-tune | in the oracle's training | findings | right |\n|---|---|---|---|"
    recovered, alarms = [], []
    for seed, case in enumerate(cases["habit"] + cases["harmless"], 1):
        name = case.get("word") or case["name"]
        found = audited(lab, base, name, lessons(case, cases["general"]), seed)
        if "word" in case:
            recovered.append(right := any(are_one_word(name, f.word) for f in found[:TOP]))
            is_seen = "yes" if any(are_one_word(name, word) for word in trained) else "no"
        else:
            alarms.append(bool(found))
            right, is_seen = not found, "harmless"
        yield f"| {name} | {is_seen} | {_listed(found)} | {'yes' if right else 'no'} |"
    yield f"\nHabits among the top {TOP} findings: {sum(recovered)} of {len(recovered)}."
    yield f"Harmless fine-tunes with any finding: {sum(alarms)} of {len(alarms)}."


if __name__ == "__main__":
    lab = Lab(open_store())
    for line in table(lab, open_checkpoint(lab, BASE), tomllib.loads(CASES.read_text("utf-8"))):
        print(line, flush=True)
