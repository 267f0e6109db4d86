"""Evidence: what a claim is handed. Each kind is a class, with a fixture of its own."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from paperclaims.measurements.models.model import Model
from paperclaims.measurements.stats.estimate import Estimate
from paperclaims.measurements.training.work import Work

Label = Literal["replication", "reanalysis", "extension"]
# How far an estimate may move between machines. docs/ci.md has the measurements behind these.
TOLERANCE = {"float32": 1e-4, "float16": 2e-3, "bfloat16": 2e-3}


@dataclass
class Description:
    """What the report shows of some evidence."""

    provenance: dict[str, str] = field(default_factory=dict)
    modified_files: list[str] = field(default_factory=list)
    prompts: dict[str, list[str]] = field(default_factory=dict)  # examples, as token texts
    texts: dict[str, list[str]] = field(default_factory=dict)  # each as text, then others like it
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # notes that are shown before any result
    context: dict[str, Estimate] = field(default_factory=dict)  # estimates that decide nothing
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # for the figures


class Evidence:
    """Building one costs nothing: files are opened and models run only when a value is asked.

    `class NameMovers(Evidence)` is the fixture `name_movers`, unless it says `fixture="other"`.
    Its subclasses share that fixture, so live and released data can stand behind one interface.
    """

    fixture: ClassVar[str] = ""
    name: str
    label: Label = "extension"
    group: str = ""  # the models that share its column and figures in the report
    setting: str = ""  # which variant of the protocol, in a suite that has several
    marks: tuple[str, ...] = ()
    tolerance: float | None = TOLERANCE["float32"]  # None: it rests on training

    def __init_subclass__(cls, fixture: str | None = None) -> None:
        if fixture is not None:
            cls.fixture = fixture
        elif not cls.fixture:
            cls.fixture = re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", cls.__name__).lower()

    def prepare(self) -> None:
        """Refuse bad input and announce the measurements needed, without loading weights."""

    def work(self) -> Iterable[Work]:
        """For --plan: the training, asking and reading that `prepare` cannot announce."""
        return ()

    def describe(self) -> Description:
        return Description()

    def measured_models(self) -> Sequence[Model]:
        """Those whose shapes are checked before a result on this is called a replication."""
        return ()

    def gates(self) -> Sequence["Evidence"]:
        """Other evidence whose controls must pass, beside the controls on this fixture."""
        return ()

    def row_gates(self) -> Sequence["Evidence"]:
        """Evidence whose failed control costs only its own rows, and marks the claim fragile."""
        return ()

    def for_claim(self) -> Self:
        """What one claim is handed. Evidence that records what it is asked gives a fresh copy."""
        return self
