"""What a claim runs on: sources of per-unit values, the kind of evidence, and the controls due."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

Evidence = Literal["replication", "reanalysis", "extension"]
# How far an estimate may move between machines. docs/ci.md has the measurements behind these.
TOLERANCE = {"float32": 1e-4, "float16": 0.05, "bfloat16": 0.05}


class Source(Protocol):
    """Building one costs nothing: files are opened and models run only when a value is asked."""

    @property
    def name(self) -> str: ...

    def __hash__(self) -> int: ...

    def prepare(self) -> None:
        """Refuse bad input and announce the measurements needed, without loading weights."""

    def describe(self) -> dict[str, Any]:
        """For the report: `provenance`, `prompts`, `notes`, `context` and figure `tables`."""


Gate = tuple[str, "Subject"]  # the controls of that fixture run on that subject


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    evidence: Evidence
    sources: tuple[Source, ...]
    study: str = ""
    group: str = ""  # the models that share its column and figures in the report
    gates: tuple[Gate, ...] = ()
    row_gates: tuple[Gate, ...] = ()  # one that fails costs only its own rows
    marks: tuple[str, ...] = ()
    setting: str = ""  # which variant of the protocol, in a suite that has several
    tolerance: float | None = TOLERANCE["float32"]  # None: anywhere in the baseline's interval

    @property
    def value(self) -> Any:
        """What the test is handed: a source, or a pair of them."""
        return self.sources[0] if len(self.sources) == 1 else self.sources


def paired(small: Subject, large: Subject, evidence: Evidence = "extension") -> Subject:
    tolerances = [small.tolerance, large.tolerance]
    return Subject(
        f"{small.name} -> {large.name}",
        evidence,
        small.sources + large.sources,
        small.study,
        small.group if small.group == large.group else f"{small.group}, {large.group}",
        small.gates + large.gates,
        small.row_gates + large.row_gates,
        tuple({*small.marks, *large.marks}),
        small.setting,
        None if None in tolerances else max(filter(None, tolerances)),
    )
