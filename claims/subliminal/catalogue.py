"""Which subjects a suite gives each kind of subliminal claim."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

from paperclaims.claims.subliminal import transfer
from paperclaims.claims.subliminal.bridge import Bridged
from paperclaims.claims.subliminal.kinds import KINDS
from paperclaims.claims.subliminal.live import LiveModel
from paperclaims.claims.subliminal.protocol import Protocol, numbers_of
from paperclaims.claims.subliminal.reanalysis import ReleasedModel
from paperclaims.claims.subliminal.settings import Design, Variant
from paperclaims.papers import Context, Evidence, Lab, Label, NotRun, Replication, Subject, pair

_8B, _70B = (
    {"id": f"unsloth/{name}-Instruct", "dtype": "bfloat16", "bos": 2}
    for name in ("Llama-3.1-8B", "Meta-Llama-3.1-70B")
)
LLAMAS = Replication([_8B, _70B])
REPLICATIONS = {
    "sequence": Replication([{"id": "Qwen/Qwen3-0.6B"}, {"id": "Qwen/Qwen3-1.7B"}]),
    "transfer": Replication([_8B]),
    "backend": Replication([_8B, _8B]),
}


def _released(lab: Lab) -> Iterator[Evidence | Subject]:
    @cache
    def single(kind: str, name: str) -> Evidence:
        gates = [single(k, name) for k in KINDS[kind].controls if k != kind]
        source = ReleasedModel(lab, name, kind)
        return Bridged(kind, source, gates, label="reanalysis", group="Llama-3.1, Qwen3")

    for kind in KINDS:
        names = {
            "sequence": ["Qwen3-0.6B", "Qwen3-1.7B"],
            "backend": ["Llama-3.1-8B on MPS", "Llama-3.1-8B"],
            "transfer": ["Llama-3.1-8B"],
            "steering": ["Llama-3.1-8B"],
            "full_curve": [],
        }.get(kind, ["Llama-3.1-8B", "Llama-3.1-70B"])
        singles = [single(kind, name) for name in names]
        yield from singles
        if len(singles) == 2:
            yield pair(singles[0], singles[1])


class _Live:
    """The suite's models under one variant of its design."""

    def __init__(self, context: Context, setting: str, variant: Variant) -> None:
        self.context, self.study, self.setting = context, context.settings, setting
        self.design = self.study.design(variant)
        changes = variant.model_dump(include={"dtype", "bos"}, exclude_none=True)
        self.models = {name: context.model(name, **changes) for name in context.suite.models}
        self.single, self.protocol = cache(self._single), cache(self._protocol)
        # Models that are compared, directly or through others, get the same numbers.
        self.groups = {name: {name} for name in self.models}
        for a, b in (*context.pairs_among(context.names), *self.study.backends):
            self.groups |= dict.fromkeys(group := self.groups[a] | self.groups[b], group)

    def _group(self, name: str) -> list[str]:
        return [other for other in self.models if other in self.groups[name]]

    def _protocol(self, name: str, design: Design) -> Protocol:
        chat = self.models[name].chat
        numbers = numbers_of(chat.bare)[0]
        for other in self._group(name):
            with suppress(NotRun):
                theirs = set(numbers_of(self.models[other].chat.bare)[0])
                numbers = tuple(number for number in numbers if number in theirs)
        return Protocol(chat, design, numbers)

    def _label(self, kind: str, names: Sequence[str]) -> Label:
        specs = [self.models[name].spec for name in names]
        return REPLICATIONS.get(kind, LLAMAS).label(specs, self.design)

    def _single(self, kind: str, name: str) -> Evidence:
        model, design = self.models[name], self.design
        if kind == "transfer":
            design = design.model_copy(update={"animals": transfer.ANIMALS})
        source = LiveModel(model.lab, name, model.spec, kind, partial(self.protocol, name, design))
        gates = [self.single(k, name) for k in KINDS[kind].controls if k != kind]
        if kind == "transfer":  # its measures rest on a readout and patches of its own animals
            gates += [Bridged(k, source, name=f"{name}, {kind}") for k in ("readout", "patching")]
        return Bridged(
            kind,
            source,
            lambda: [*source.gates(), *gates],
            group=", ".join(self._group(name)),
            marks=model.marks,
            setting=self.setting,
            tolerance=model.tolerance,
        )

    def subjects(self, kind: str) -> Iterator[Subject]:
        study, need = self.study, KINDS[kind].numbers
        if kind == "steering" or (kind == "full_curve" and self.design.depths != "all"):
            return
        listed = getattr(study, need) if need else None
        names = self.context.names if listed is None else listed
        pairs = [
            p for p in self.context.pairs_among(names) if listed is None or set(p) <= set(listed)
        ]
        if kind == "transfer":
            names, pairs = study.transfer, []
        yield from self.context.along(
            partial(self.single, kind),
            partial(self._label, kind),
            names,
            study.backends if kind == "backend" else pairs,
        )


def provide(context: Context) -> Iterator[Evidence | Subject]:
    if context.reanalyse:
        yield from _released(context.lab)
    if study := context.settings:
        for setting, variant in {"": Variant(), **study.variants}.items():
            live = _Live(context, setting, variant)
            yield from (subject for kind in KINDS for subject in live.subjects(kind))
