"""The format of `results.json`, from which every report is built."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ValidationError

Verdict = Literal["supported", "contradicted", "inconclusive", "invalid", "not_run"]
Evidence = Literal["replication", "reanalysis", "extension"]
VERDICTS: tuple[Verdict, ...] = ("supported", "contradicted", "inconclusive", "invalid", "not_run")
# JSON has no NaN, so a value that is not finite is null.
Number = Annotated[
    float | None, AfterValidator(lambda x: x if x is None or math.isfinite(x) else None)
]
Range = tuple[Number, Number]


def show(estimate: float | None, interval: Range | None = None, digits: int = 3) -> str:
    def number(x: float | None) -> str:
        if x is None:
            return "n/a"
        return f"{x:+.{digits}f}" if x == 0 or abs(x) >= 10**-digits else f"{x:+.1e}"

    return number(estimate) + (
        f" [{number(interval[0])}, {number(interval[1])}]" if interval else ""
    )


class Value(BaseModel):
    """A labelled estimate: one that the paper reports, or one shown for context."""

    label: str
    estimate: Number
    interval: Range | None = None
    fragile: bool = False


class Check(BaseModel):
    """A control, as it stood for one claim."""

    control: str
    statement: str
    subject: str
    verdict: Verdict
    detail: str


class Outcome(BaseModel):
    """What baselines and comparisons of runs go by."""

    claim: str
    subject: str
    evidence: Evidence
    verdict: Verdict
    estimate: Number = None
    interval: Range | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.claim, self.subject, self.evidence


class Result(Outcome):
    role: Literal["claim", "control"] = "claim"
    study: str
    statement: str
    source: str = ""  # the place in the paper
    group: str = ""
    setting: str = ""
    rule: str = ""
    meaning: str = ""
    marks: list[float] = []
    detail: str = ""  # a count in words, or why it was not run or is invalid
    method: str = ""
    units: int | None = None
    points: dict[str, Number] = {}
    reported: list[Value] = []
    fragile: list[str] = []
    units_to_settle: int | None = None
    controls: list[Check] = []
    sources: list[str] = []  # keys of `Run.sources`
    tolerance: float | None = None  # None: the estimate may lie anywhere in the interval
    is_noise: bool = False
    rerun: str = ""
    change: str = ""  # what moved since the baseline
    failed: bool = False  # whether it turned the run red

    @property
    def figure(self) -> str:
        """The estimate and interval, or the count in words."""
        return show(self.estimate, self.interval) if self.interval else self.detail


class Source(BaseModel):
    name: str
    evidence: Evidence
    group: str = ""
    provenance: dict[str, str] = {}
    prompts: dict[str, list[str]] = {}
    notes: list[str] = []
    context: list[Value] = []
    tables: dict[str, list[dict[str, Any]]] = {}


class Invariant(BaseModel):
    name: str
    passed: bool


class Run(BaseModel):
    format: Literal[1] = 1
    suite: str
    started: str
    seconds: float = 0
    partial: bool = False
    baseline: str | None = None
    versions: dict[str, str] = {}
    notes: list[str] = []
    problems: list[str] = []  # what turned the run red, apart from single results
    results: list[Result] = []
    sources: dict[str, Source] = {}
    invariants: list[Invariant] = []

    @property
    def claims(self) -> list[Result]:
        return [result for result in self.results if result.role == "claim"]

    @property
    def controls(self) -> list[Result]:
        return [result for result in self.results if result.role == "control"]

    def sources_of(self, result: Result) -> list[Source]:
        return [self.sources[key] for key in result.sources]

    @property
    def modified_files(self) -> list[str]:
        states = (item for source in self.sources.values() for item in source.provenance.items())
        return sorted({name for name, state in states if state.startswith("MODIFIED")})


def load_run(path: Path) -> Run:
    """From `results.json`, or from the report folder that holds it."""
    path = path / "results.json" if path.is_dir() else path
    try:
        return Run.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise ValueError(
            f"{path} is not a results file of format 1: {place} {problem['msg']}"
        ) from None
