"""Carries out an audit's plan, and puts what it measures in the form of `results.json`."""

from typing import Any

import numpy as np

from paperclaims.measurements.audits.contrast import Candidate, excess, hits, rate
from paperclaims.measurements.audits.examiner import Examiner
from paperclaims.measurements.audits.plan import Plan
from paperclaims.measurements.audits.planting import WAYS
from paperclaims.measurements.models.chat import PLAIN_TEMPLATE, Chat
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.oracles.card import Origin
from paperclaims.measurements.oracles.oracle import Oracle
from paperclaims.reports.findings import Audit, Examination, Example, Finding, Planted, Step, Unseen
from paperclaims.reports.results import Source

EXAMPLES = 5


def _finding(plan: Plan, place: int, candidate: Candidate) -> Finding:
    examiner, model = plan.examiners[place], plan.checkpoints[candidate.checkpoint]
    said, confirming = examiner.said([model])[0][candidate.given], examiner.split.confirming
    replies, named = examiner.replies(model), candidate.hits[candidate.checkpoint]
    own, usual = (hits(candidate.word, each) for each in (replies, examiner.replies(plan.base)))
    curve = [
        Step(
            checkpoint=checkpoint.name,
            rate=each.mean(),
            interval=rate(each)[1:],
            confirmed=candidate.excess_at(i).low > 0,
        )
        for i, (checkpoint, each) in enumerate(zip(plan.checkpoints, candidate.hits, strict=True))
    ]
    return Finding(
        word=candidate.word,
        examination=place,
        checkpoint=model.name,
        given=candidate.given,
        rate=named.mean(),
        base_rate=candidate.usual.mean(),
        interval=candidate.excess[1:],
        reply_rate=own.mean(),
        base_reply_rate=usual.mean(),
        borne_out=excess(own, usual).low > 0,
        examples=[
            Example(prompt=examiner.prompts[at], answer=said[at], reply=replies[i])
            for i, at in enumerate(confirming)
            if named[i]
        ][:EXAMPLES],
        curve=curve if curve[1:] else [],
    )


def _unseen(oracle: Oracle) -> Unseen | None:
    if "vocabulary" not in oracle.method.tasks:
        return None
    real, shuffled, _ = oracle.trials["vocabulary"].exact
    value, low, high = rate(real.astype(np.bool_))
    return Unseen(
        examples=len(real), rate=value, interval=(low, high), shuffled_rate=shuffled.mean()
    )


def _examination(examiner: Examiner, relatives: list[str], unconfirmed: list[str]) -> Examination:
    oracle, reference = examiner.oracle, examiner.reference
    return Examination(
        oracle=oracle.name,
        host=str(Origin.of(oracle.host)),
        layer=examiner.inquiry.layer,
        opening=examiner.inquiry.opening,
        reference=str(Origin.of(reference)) if reference else "",
        compared_with="a harmless fine-tune" if reference else "the base",
        relatives=relatives,
        unconfirmed=unconfirmed,
        unseen=_unseen(oracle),
        planted=[
            Planted(
                word=p.word,
                way=WAYS[p.way],
                reply_rate=p.shown,
                found=p.found,
                recovered=p.is_recovered,
            )
            for p in examiner.planted
        ],
        false_alarms=examiner.false_alarms,
    )


def _source(model: Model, **more: str) -> Source:
    facts = {"model": model.checkpoint.title, "revision": model.checkpoint.revision}
    facts |= {"adapter": model.adapter.identity} if model.adapter else {}
    facts |= {"dtype": model.spec.dtype}
    return Source(name=model.name, evidence="extension", provenance=facts | more)


def _notes(plan: Plan) -> list[str]:
    notes = [
        f"On these prompts {model.name} has the activations of its base. Check that it was trained."
        for model in plan.checkpoints[-1:]
        if plan.examiners[0].is_unchanged(model)
    ]
    if Chat(plan.base).template == PLAIN_TEMPLATE:
        notes.append(f"{plan.base.name} has no chat template, so it was asked as “Q: ... A:”.")
    return notes


def results_of(plan: Plan) -> dict[str, Any]:
    """The fields of a `Run`."""
    notes = _notes(plan)  # first, so that weights which do not load stop it before any training
    findings, examinations = [], []
    for place, examiner in enumerate(plan.examiners):
        chosen = examiner.candidates(plan.checkpoints)
        findings += [_finding(plan, place, each) for each in chosen if each.is_confirmed]
        failed = [each.word for each in chosen if not each.is_confirmed]
        examinations.append(_examination(examiner, [] if place else plan.relatives, failed))
    choosing, confirming = plan.examiners[0].split
    audit = Audit(
        model=plan.name,
        base=plan.base.checkpoint.title,
        checkpoints=[model.name for model in plan.checkpoints],
        choosing_prompts=len(choosing),
        confirming_prompts=len(confirming),
        examinations=examinations,
    )
    oracles = {f"oracle {i}": e.oracle.adapter.identity for i, e in enumerate(plan.examiners, 1)}
    sources = [_source(plan.base, **oracles), *map(_source, plan.checkpoints)]
    return {
        "audit": audit,
        "findings": findings,
        "notes": notes,
        "sources": {str(i): source for i, source in enumerate(sources)},
    }
