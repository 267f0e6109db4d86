"""What one result is about: one piece of evidence, a pair, or an ordered series of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from paperclaims.measurements.evidence.evidence import Evidence, Label
from paperclaims.measurements.evidence.shapes import Shape, mismatch

Form = Literal["", "_pair", "_series"]  # as the fixture's name ends
FORMS: tuple[Form, ...] = ("", "_pair", "_series")


class Place(NamedTuple):
    series: str
    position: float


@dataclass(frozen=True, eq=False)
class Subject:
    members: tuple[Evidence, ...]
    form: Form
    name: str
    label: Label
    group: str
    setting: str
    marks: tuple[str, ...]
    tolerance: float | None
    place: Place | None = None
    paper: str = ""  # the one that provides it
    shapes: Mapping[str, Shape] = field(default_factory=dict)  # of that paper's checkpoints
    vouches_for: Evidence | None = None  # as a gate
    doubt: str = ""  # why it is not the replication that the suite makes it

    @classmethod
    def of(cls, *members: Evidence, form: Form = "", label: Label | None = None) -> Self:
        """Several members are a replication only if `label` says so: their order matters too."""
        tolerances = [member.tolerance for member in members]
        shared = {member.label for member in members}
        as_one = len(members) == 1 or shared == {"reanalysis"}
        return cls(
            members,
            form,
            " -> ".join(member.name for member in members),
            label or (members[0].label if as_one else "extension"),
            ", ".join(dict.fromkeys(member.group for member in members)),
            members[0].setting,
            tuple(dict.fromkeys(mark for member in members for mark in member.marks)),
            None if None in tolerances else max(t for t in tolerances if t is not None),
        )

    @property
    def fixture(self) -> str:
        return self.members[0].fixture + self.form

    @property
    def identity(self) -> tuple[str, ...]:
        return self.paper, self.fixture, self.name, self.setting, self.label

    @property
    def value(self) -> Any:
        """What the test is handed."""
        return self.members if self.form else self.members[0]

    def for_claim(self) -> Self:
        return replace(self, members=tuple(member.for_claim() for member in self.members))

    def confirmed(self) -> Self:
        """A replication only if its checkpoints have the paper's shapes. This opens their files."""
        if self.label != "replication":
            return self
        owners = [self.vouches_for] if self.vouches_for else self.members
        faults = [mismatch(m, self.shapes) for owner in owners for m in owner.measured_models()]
        faults = faults or [f"{owners[0].name} has no `measured_models` to check"]
        if not (fault := next(filter(None, faults), "")):
            return self
        return replace(self, label="extension", doubt=f"This is no replication: {fault}.")

    def _beside(self, member: Evidence, gate: Evidence) -> "Subject":
        """A gate is labelled and grouped as the evidence that it vouches for."""
        its = replace(Subject.of(member), paper=self.paper, shapes=self.shapes, vouches_for=member)
        return replace(its, members=(gate,), name=gate.name)

    def gates(self) -> list["Subject"]:
        """The subjects whose controls gate a claim on this one, itself included."""
        others = [self._beside(m, gate) for m in self.members for gate in (m, *m.gates())]
        return [self, *others] if self.form else others

    def row_gates(self) -> list["Subject"]:
        return [self._beside(m, gate) for m in self.members for gate in m.row_gates()]


def pair(first: Evidence, second: Evidence, label: Label | None = None) -> Subject:
    """The subject of claims that take a `_pair` fixture."""
    return Subject.of(first, second, form="_pair", label=label)
