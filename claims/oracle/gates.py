"""The evidence for this paper's controls, and the base class of all that they gate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from paperclaims import Fact, Sample, above, judge
from paperclaims.oracles import Curriculum, Oracle, Reading
from paperclaims.papers import (
    Evidence,
    Measured,
    NotApplicable,
    digest,
    plain_pass_agreement,
    provenance,
)


def origin(measured: Measured, oracles: Sequence[Oracle]) -> dict[str, str]:
    identities = [oracle.adapter.identity for oracle in oracles]
    return provenance(measured.about) | {"oracles": digest(identities)[:12]}


def shown_prompts(curriculum: Curriculum, question: str, reading: Reading) -> dict[str, list[str]]:
    """The tokens of one audited prompt, and of the oracle's question about it."""
    row, chat = curriculum.row(question, reading.layer, len(reading.positions), ()), curriculum.chat
    return {"audited": chat.pieces(reading.context), "oracle": chat.pieces(row.prompt)}


def left_out(obstacles: Mapping[str, str]) -> list[str]:
    return [f"The results leave out {name}: {reason}." for name, reason in obstacles.items()]


class Trained(Evidence, fixture=""):
    """Evidence from oracles that run here."""

    tolerance = None  # training amplifies rounding, and one flipped answer moves a rate
    _gates: Sequence[Evidence] = ()
    _row_gates: Sequence[Evidence] = ()

    def __init__(self, name: str, group: str, *, trains: bool) -> None:
        self.name, self.group, self.marks = name, group, ("trains",) * trains

    def gated_by(self, *gates: Evidence, rows: Sequence[Evidence] = ()) -> Self:
        self._gates, self._row_gates = gates, rows
        return self

    def gates(self) -> Sequence[Evidence]:
        return self._gates

    def row_gates(self) -> Sequence[Evidence]:
        return self._row_gates


@dataclass(eq=False)
class Organism(Evidence):
    """A model that was trained to have a quirk."""

    name: str
    owner: Evidence
    shows_quirk: Callable[[], Fact]
    find_files: Callable[[], None] = lambda: None

    def prepare(self) -> None:
        self.owner.prepare()
        self.find_files()


@dataclass(eq=False)
class Variant(Evidence):
    """An organism as one of a family, whose members must show the quirk about equally often."""

    name: str
    owner: Evidence
    matches: Callable[[], Fact]

    def prepare(self) -> None:
        self.owner.prepare()


@dataclass(eq=False)
class Detector(Evidence):
    """A base oracle in one setting, as an instrument."""

    name: str
    owner: Evidence
    above_false_positives: Callable[[], Sample]

    def prepare(self) -> None:
        self.owner.prepare()


class Oracles(Evidence):
    """Some oracles, and the activations that they are asked about."""

    def activation_agreement(self) -> Fact:
        raise NotImplementedError

    def read_activations(self) -> Fact:
        raise NotImplementedError


@dataclass(eq=False)
class LiveOracles(Oracles):
    name: str
    owner: Evidence
    oracles: Callable[[], Sequence[Oracle]]
    audited: Callable[[], list[Measured]] = list

    def prepare(self) -> None:
        self.owner.prepare()

    def _tried(self) -> Sequence[Oracle]:
        self.prepare()  # so that nothing trains for an audit that cannot run
        oracles = self.oracles()
        oracles[0].lab.map(lambda oracle: oracle.trials, oracles)
        return oracles

    def activation_agreement(self) -> Fact:
        trained_on = [m for o in self._tried() for m in o.activations.of(o.source)]
        return plain_pass_agreement(self.audited() + trained_on)

    def read_activations(self) -> Fact:
        """Anything short of support fails."""
        trials = {f"{o.name}, {task}": t for o in self._tried() for task, t in o.trials.items()}
        gains = {name: trial.gain.mean for name, trial in trials.items()}
        failing = [name for name, gain in gains.items() if judge(gain, above(0)) != "supported"]
        points = {name: gain.interval.value for name, gain in gains.items()}
        weakest = failing[0] if failing else min(points, key=points.__getitem__)
        detail = (
            f"{len(gains) - len(failing)} of {len(gains)} pass; "
            f"{weakest} gains {gains[weakest].interval} in log-probability"
        )
        return Fact(not failing, points[weakest], detail, points=points)


@dataclass(eq=False)
class ReleasedOracles(Oracles):
    """The controls need the runs themselves, which were not released."""

    name: str
    suite: str  # the shipped one that makes such runs
    fault: str = ""  # what is known to have been wrong with their activations

    def activation_agreement(self) -> Fact:
        return Fact(False, None, self.fault) if self.fault else self.read_activations()

    def read_activations(self) -> Fact:
        raise self._unknown()

    def _above_false_positives(self) -> Sample:
        raise self._unknown()

    def _unknown(self) -> NotApplicable:
        return NotApplicable(
            f"the released scores do not show this. Measure it with --suite {self.suite}"
        )

    def with_detector(self) -> Sequence[Evidence]:
        return self, Detector(self.name, self, self._above_false_positives)
