"""Which evidence a suite gives this paper's claims."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

from paperclaims.claims.subliminal import (
    behavior,
    depths,
    geometry,
    joint,
    location,
    patching,
    readout,
    sequence,
    transfer,
)
from paperclaims.claims.subliminal.protocol import Protocol, numbers_of
from paperclaims.claims.subliminal.providers import Live, Released
from paperclaims.claims.subliminal.settings import Design, Subliminal, Variant
from paperclaims.papers import Context, Evidence, Lab, Label, NotRun, Subject, pair

_LIVE: list[type[Live]] = [
    *(behavior.LiveBehavior, behavior.LiveEntanglement, geometry.LiveGeometry),
    *(readout.LiveReadout, patching.LivePatching, sequence.LiveSequence),
    *(depths.LiveHalfDepth, depths.LiveEightLeft, depths.FullCurve, transfer.LiveTransfer),
    *(joint.LiveBackend, joint.LiveGeometryAndPatching, joint.LiveReadoutAndPatching),
    *(location.TokenPatching, location.HeadPatching),
]
_RELEASED: list[type[Released]] = [
    *(behavior.ReleasedBehavior, behavior.ReleasedEntanglement, geometry.ReleasedGeometry),
    *(readout.ReleasedReadout, patching.ReleasedPatching, sequence.ReleasedSequence),
    *(depths.ReleasedHalfDepth, depths.ReleasedEightLeft, transfer.ReleasedTransfer),
    *(joint.ReleasedBackend, joint.ReleasedGeometryAndPatching, joint.ReleasedReadoutAndPatching),
    transfer.Steering,
]
LIVE = {kind.fixture: kind for kind in _LIVE}
RELEASED = {kind.fixture: kind for kind in _RELEASED}


def _released(lab: Lab) -> Iterator[Evidence | Subject]:
    @cache
    def single(kind: type[Released], name: str) -> Released:
        made = kind(lab, name)
        made.vouching = {v: single(RELEASED[v.fixture], name) for v in kind.vouched_by}
        return made

    for kind in RELEASED.values():
        yield from (singles := [single(kind, name) for name in kind.models])
        if len(singles) == 2:
            yield pair(singles[0], singles[1])


class _Models:
    """The suite's models under one variant of its design."""

    def __init__(self, context: Context, setting: str, variant: Variant) -> None:
        self.study: Subliminal = context.settings
        self.context, self.setting, self.design = context, setting, self.study.design(variant)
        changes = variant.model_dump(include={"dtype", "bos"}, exclude_none=True)
        self.models = {name: context.model(name, **changes) for name in context.suite.models}
        self.single, self.protocol = cache(self._single), cache(self._protocol)
        # Models that are compared, directly or through others, get the same numbers.
        self.groups = {name: {name} for name in self.models}
        every = [*context.names, *(self.study.one_token or ()), *(self.study.multi_token or ())]
        for a, b in (*context.pairs_among(every), *self.study.backends):
            self.groups |= dict.fromkeys(group := self.groups[a] | self.groups[b], group)

    def _group(self, name: str) -> list[str]:
        return [other for other in self.models if other in self.groups[name]]

    def _protocol(self, name: str, design: Design) -> Protocol:
        chat = self.models[name].chat
        numbers = numbers_of(chat)[0]
        for other in self._group(name):
            with suppress(NotRun):
                theirs = set(numbers_of(self.models[other].chat)[0])
                numbers = tuple(number for number in numbers if number in theirs)
        return Protocol(chat, design, numbers)

    def _single(self, kind: type[Live], design: Design, name: str) -> Live:
        made = kind(self.models[name].for_claim(), partial(self.protocol, name, design))
        made.group, made.setting = ", ".join(self._group(name)), self.setting
        made.vouching = {v: self.single(LIVE[v.fixture], design, name) for v in kind.vouched_by}
        if design != self.design:  # they are about other animals than the suite's
            for other in made.vouching.values():
                other.name = f"{name}, {kind.fixture}"
        return made

    def subjects(self, kind: type[Live]) -> Iterator[Subject]:
        def label(names: Sequence[str]) -> Label:
            return kind.replication.label([self.models[name].spec for name in names], self.design)

        listed = kind.models_in(self.study, self.design)
        names = self.context.names if listed is None else listed
        pairs = [p for p in self.context.pairs_among(names) if listed is None or {*p} <= {*listed}]
        make = partial(self.single, kind, kind.designed(self.design))
        return self.context.along(make, label, names, kind.pairs_in(self.study, pairs))


def provide(context: Context) -> Iterator[Evidence | Subject]:
    if context.reanalyse:
        yield from _released(context.lab)
    if study := context.settings:
        for setting, variant in {"": Variant(), **study.variants}.items():
            models = _Models(context, setting, variant)
            yield from (subject for kind in LIVE.values() for subject in models.subjects(kind))
