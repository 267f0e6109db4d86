"""Which subjects a suite gives each kind of subliminal claim."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from paperclaims.claims.subliminal import transfer
from paperclaims.claims.subliminal.kinds import KINDS
from paperclaims.claims.subliminal.live import LiveModel
from paperclaims.claims.subliminal.protocol import Protocol, numbers_of
from paperclaims.claims.subliminal.reanalysis import ReleasedModel
from paperclaims.claims.subliminal.settings import Design, Subliminal, Variant
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.evidence.subjects import TOLERANCE, Evidence, Subject, paired
from paperclaims.measurements.evidence.suite import Suite
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.chat import Chat
from paperclaims.measurements.models.model import ModelSpec

STUDY = "subliminal"
FIXTURES = [*KINDS, *(f"{kind}_pair" for kind in KINDS)]
LLAMAS = ("unsloth/Llama-3.1-8B-Instruct", "unsloth/Meta-Llama-3.1-70B-Instruct")
QWENS = ("Qwen/Qwen3-0.6B", "Qwen/Qwen3-1.7B")


def evidence_of(kind: str, spec: ModelSpec, design: Design) -> Evidence:
    """A replication is the paper's checkpoint under the paper's whole protocol."""
    if kind == "sequence":
        as_run = spec.id in QWENS and spec.bos is None
    else:
        ids = LLAMAS[:1] if kind == "transfer" else LLAMAS
        as_run = spec.id in ids and (spec.dtype, spec.bos) == ("bfloat16", 2)
    unchanged = (
        not (spec.template or spec.adapter) and spec.system_role and spec.revision in (None, "main")
    )
    return "replication" if as_run and unchanged and design == Design() else "extension"


class _Released:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.single = lab, cache(self._single)

    def _single(self, kind: str, name: str) -> Subject:
        source = ReleasedModel(self.lab, name, kind)
        subject = Subject(name, "reanalysis", (source,), STUDY, "Llama-3.1, Qwen3")
        gates = [(k, subject if k == kind else self.single(k, name)) for k in KINDS[kind].controls]
        return replace(subject, gates=tuple(gates))

    def subjects(self, fixture: str) -> list[Subject]:
        kind = fixture.removesuffix("_pair")
        names = {
            "sequence": ["Qwen3-0.6B", "Qwen3-1.7B"],
            "backend": ["Llama-3.1-8B on MPS", "Llama-3.1-8B"],
            "transfer": ["Llama-3.1-8B"],
            "steering": ["Llama-3.1-8B"],
            "full_curve": [],
        }.get(kind, ["Llama-3.1-8B", "Llama-3.1-70B"])
        singles = [self.single(kind, name) for name in names]
        if fixture == kind:
            return singles
        return [paired(singles[0], singles[1], "reanalysis")] if len(singles) == 2 else []


class _Live:
    """The suite's models under one variant of its design."""

    def __init__(
        self, lab: Lab, suite: Suite, study: Subliminal, setting: str, variant: Variant
    ) -> None:
        self.lab, self.study, self.setting, self.design = lab, study, setting, study.design(variant)
        changes = variant.model_dump(include={"dtype", "bos"}, exclude_none=True)
        self.specs = {name: spec.model_copy(update=changes) for name, spec in suite.models.items()}
        self.single, self.protocol = cache(self._single), cache(self._protocol)
        # Models that are compared, directly or through others, get the same numbers.
        self.groups = {name: {name} for name in self.specs}
        for a, b in (*study.compare, *study.backends):
            self.groups |= dict.fromkeys(group := self.groups[a] | self.groups[b], group)

    def _group(self, name: str) -> list[str]:
        return [other for other in self.specs if other in self.groups[name]]

    def _protocol(self, name: str, design: Design) -> Protocol:
        chat = Chat(self.lab.model(name, self.specs[name]))
        numbers = numbers_of(chat.tokenizer)[0]
        for other in self._group(name):
            with suppress(NotRun):
                tokenizer = self.lab.model(other, self.specs[other]).checkpoint.tokenizer
                theirs = set(numbers_of(tokenizer)[0])
                numbers = tuple(number for number in numbers if number in theirs)
        return Protocol(chat, design, numbers)

    def _single(self, kind: str, name: str) -> Subject:
        spec, design = self.specs[name], self.design
        if kind == "transfer":
            design = design.model_copy(update={"animals": transfer.ANIMALS})
        source = LiveModel(self.lab, name, spec, kind, partial(self.protocol, name, design))
        subject = Subject(
            name,
            evidence_of(kind, spec, self.design),
            (source,),
            STUDY,
            ", ".join(self._group(name)),
            marks=("gpu",) if spec.device not in ("auto", "cpu") else (),
            setting=self.setting,
            tolerance=TOLERANCE[spec.dtype],
        )
        own = replace(subject, name=f"{name}, {kind}")
        gates = [("measured", own)]
        gates += [(k, subject if k == kind else self.single(k, name)) for k in KINDS[kind].controls]
        if kind == "transfer":  # its measures rest on a readout and patches of its own animals
            gates += [("readout", own), ("patching", own)]
        return replace(subject, gates=tuple(gates))

    def subjects(self, fixture: str) -> list[Subject]:
        kind, study = fixture.removesuffix("_pair"), self.study
        if kind == "steering" or (kind == "full_curve" and self.design.depths != "all"):
            return []
        if kind == "transfer":
            return [self.single(kind, name) for name in study.transfer if fixture == kind]
        need = KINDS[kind].numbers
        listed = getattr(study, need) if need else None
        names = next(names for names in (listed, study.models, self.specs) if names is not None)
        if fixture == kind:
            return [self.single(kind, name) for name in names]
        if kind == "backend":
            return [self._pair(kind, a, b, LLAMAS[:1] * 2) for a, b in study.backends]
        pairs = [pair for pair in study.compare if listed is None or set(pair) <= set(listed)]
        return [self._pair(kind, a, b, LLAMAS) for a, b in pairs]

    def _pair(self, kind: str, a: str, b: str, papers: tuple[str, ...]) -> Subject:
        small, large = self.single(kind, a), self.single(kind, b)
        as_run = small.evidence == large.evidence == "replication"
        as_run &= (self.specs[a].id, self.specs[b].id) == papers
        return paired(small, large, "replication" if as_run else "extension")


def catalogues(lab: Lab, suite: Suite) -> list[_Released | _Live]:
    found: list[_Released | _Live] = [_Released(lab)] if STUDY in suite.reanalyse else []
    if study := suite.subliminal:
        variants = {"": Variant(), **study.variants}
        found += [_Live(lab, suite, study, name, variant) for name, variant in variants.items()]
    return found
