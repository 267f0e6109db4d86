"""The format of `results.json`, from which every report is built."""

import math
from codecs import BOM_UTF8
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import AfterValidator, BaseModel, ValidationError, model_validator

from paperclaims.reports.figures import Figure
from paperclaims.reports.findings import Audit, Finding

# `not_run`: the evidence could not be had. `error`: the claim's code crashed.
Verdict = Literal["supported", "contradicted", "inconclusive", "invalid", "not_run", "error"]
Evidence = Literal["replication", "reanalysis", "extension"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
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


class AsPublished(BaseModel):
    """The same estimate under the paper's own method, which decides nothing."""

    interval: Range
    verdict: Verdict
    method: str = ""


class Placebo(BaseModel):
    """How often the claim was supported on its data rearranged so that it is false."""

    description: str = ""
    draws: int
    supported: int


class Key(NamedTuple):
    paper: str
    claim: str
    subject: str
    evidence: str

    def __str__(self) -> str:
        return f"{self.claim} on {self.subject} ({self.evidence})"


class Outcome(BaseModel):
    """What baselines and comparisons of runs go by."""

    paper: str = ""  # a key of `Run.papers`, or "" for a claim of no paper
    claim: str
    subject: str
    evidence: Evidence
    verdict: Verdict
    estimate: Number = None
    interval: Range | None = None

    @property
    def key(self) -> Key:
        return Key(self.paper, self.claim, self.subject, self.evidence)

    @property
    def measured(self) -> bool:
        return self.verdict not in ("not_run", "error")


class Result(Outcome):
    # What was declared
    role: Literal["claim", "control"] = "claim"
    statement: str
    quantity: str = ""  # what the estimate is, in words that fit an axis
    source: str = ""  # the place in the paper
    ours: bool = False  # a check of our own, which the paper does not claim
    reported: list[Value] = []
    rule: str = ""
    meaning: str = ""
    marks: list[float] = []  # the rule's thresholds

    # What it ran on
    group: str = ""
    setting: str = ""
    case: str = ""  # the test's other parameters, which `subject` names after the model
    series: str = ""  # the ordered series of models that the subject belongs to
    position: Number = None  # its place along that series
    sources: list[str] = []  # keys of `Run.sources`

    # What was found
    detail: str = ""  # a count in words, or why it is invalid or was not measured
    method: str = ""
    units: int | None = None
    points: dict[str, Number] = {}
    p_value: Number = None  # two-sided, for a directional rule
    as_published: AsPublished | None = None
    figures: list[Figure] = []  # that the claim attached

    # How far to trust it
    generalises_over: list[str] = []  # the factors that the interval resamples
    limited_to: list[str] = []  # the factors that it holds fixed
    main_factor: str = ""  # the one that carries most of the variance
    variance_shares: dict[str, Number] = {}  # by factor
    hint: str = ""  # what would settle an inconclusive result
    units_to_settle: int | None = None
    fragile: list[str] = []
    controls: list[Check] = []
    placebo: Placebo | None = None

    # The gate
    tolerance: float | None = None  # of the quantity's scale. None: it rests on training
    is_noise: bool = False  # the estimate is rounding error
    is_count: bool = False  # the estimate is a count of the units
    change: str = ""  # what moved since the baseline, which fails the run
    drift: str = ""  # a verdict that flipped within known noise, which does not
    failed: bool = False  # whether it turned the run red
    rerun: str = ""

    @property
    def figure(self) -> str:
        """The estimate and interval, or the count in words."""
        return show(self.estimate, self.interval) if self.interval else self.detail

    @property
    def models(self) -> str:
        """The subject without the test's own parameters."""
        return "".join(self.subject.rsplit(f", {self.case}", 1)) if self.case else self.subject

    @property
    def unchecked(self) -> list[Check]:
        """The controls that this evidence cannot show."""
        return [check for check in self.controls if check.verdict == "not_run"]


class Source(BaseModel):
    name: str
    evidence: Evidence
    group: str = ""
    provenance: dict[str, str] = {}
    modified_files: list[str] = []  # released files that differ from their pinned hashes
    prompts: dict[str, list[str]] = {}  # the tokens of one prompt of each kind
    texts: dict[str, list[str]] = {}  # that prompt as text, then others of its kind
    notes: list[str] = []
    warnings: list[str] = []  # notes that are also shown before any result
    context: list[Value] = []
    tables: dict[str, list[dict[str, Any]]] = {}


class PaperInfo(BaseModel):
    """What a paper declares about itself, so that a report needs none of its code."""

    title: str
    authors: str = ""
    link: str = ""
    thesis: str = ""
    main_claims: list[str] = []  # claim ids
    replicable: bool = False  # it says which runs count as a replication
    figures: list[Figure] = []


class Invariant(BaseModel):
    name: str
    passed: bool


class Run(BaseModel):
    format: Literal[2] = 2
    suite: str
    started: str
    seconds: float = 0
    partial: bool = False
    baseline: str | None = None
    versions: dict[str, str] = {}
    notes: list[str] = []
    problems: list[str] = []  # what turned the run red, apart from single results
    papers: dict[str, PaperInfo] = {}  # in the order to show them; format 1 had none
    results: list[Result] = []
    sources: dict[str, Source] = {}
    invariants: list[Invariant] = []
    audit: Audit | None = None  # of `paperclaims audit`, which has findings in place of results
    findings: list[Finding] = []

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and data.get("format") == 1):
            return data
        old = _Format1.model_validate(data)
        for result in old.results:
            result["paper"] = result.pop("study", "")
            if str(result.get("detail")).startswith("it stopped with an error"):
                result["verdict"] = "error"
        for source in old.sources.values():
            states = dict(source.get("provenance") or {}).items()
            source["modified_files"] = [n for n, s in states if str(s).startswith("MODIFIED")]
        return data | {"format": 2, "results": old.results, "sources": old.sources}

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
        return sorted({name for source in self.sources.values() for name in source.modified_files})


class _Format1(BaseModel):
    """The parts of a run that format 2 changed."""

    results: list[dict[str, Any]] = []
    sources: dict[str, dict[str, Any]] = {}


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    if problem["loc"] == ("format",) and isinstance(problem["input"], int):
        return f"it has format {problem['input']}. Upgrade paperclaims to open it"
    return f"{'.'.join(map(str, problem['loc']))} {problem['msg']}".strip()


def load_run(path: Path) -> Run:
    """From `results.json`, or from the report folder that holds it."""
    path = path / "results.json" if path.is_dir() else path
    try:
        return Run.model_validate_json(path.read_bytes().removeprefix(BOM_UTF8))
    except ValidationError as error:
        raise ValueError(f"cannot read {path} as results: {first_problem(error)}") from None
