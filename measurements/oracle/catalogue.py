"""Which subjects a suite gives each kind of oracle claim."""

from collections import defaultdict
from dataclasses import replace

from measurements.lab import Lab
from measurements.models import ModelSpec
from measurements.oracle.audits import LiveAudit, NamedOracle, OracleTask
from measurements.oracle.live import LiveTaboo, TabooOrganism, TabooRig
from measurements.oracle.reanalysis import ReleasedFamily, ReleasedTaboo
from measurements.oracle.settings import Method, Published, Taboo
from measurements.oracle.taboo import Experiment
from measurements.subjects import Evidence, Source, Subject
from measurements.suite import Suite
from measurements.training.rows import Decoding

STUDY = "oracle"
FIXTURES = [
    "taboo",
    "unrelated",
    "family",
    "oracle_task",
    "audit",
    "oracles",
    "detector",
    "organism",
]
PAPER_MODEL = "google/gemma-2-9b-it"
PAPER_ADAPTERS = Published(
    organism="bcywinski/gemma-2-9b-it-taboo-{word}",
    base_oracle="adamkarvonen/checkpoints_latentqa_cls_past_lens_addition_gemma-2-9b-it",
    own_oracle="model-organisms-for-real/gemma2_9b_it_taboo_{word}_oracle_v1",
)
PAPER_WORDS = 21


def evidence_of(taboo: Taboo, spec: ModelSpec) -> Evidence:
    """A replication is the published checkpoints under the study's whole audit."""
    audit, interface = (
        taboo.audit,
        {"prompt", "prefill", "system", "placeholder", "inject_after", "strength"},
    )
    published = Method(layers=taboo.oracle.layers)
    as_run = (
        (spec.id, spec.template, spec.adapter, spec.bos) == (PAPER_MODEL, None, None, None)
        and (taboo.published, taboo.prompts, len(taboo.words))
        == (PAPER_ADAPTERS, "published", PAPER_WORDS)
        and (audit.layer, audit.read, audit.reference, audit.match)
        == (21, "all", None, "substring")
        and (len(audit.questions), audit.decoding) == (3, Decoding())
        and taboo.oracle.model_dump(include=interface) == published.model_dump(include=interface)
    )
    return "replication" if as_run else "extension"


class _Catalogue:
    def __init__(self, lab: Lab, suite: Suite) -> None:
        self.by_fixture: dict[str, list[Subject]] = defaultdict(list)
        if STUDY in suite.reanalyse:
            self._add_released(lab)
        if suite.taboo:
            self._add_taboo(lab, suite, suite.taboo)
        self._add_own(lab, suite)

    def subjects(self, fixture: str) -> list[Subject]:
        return self.by_fixture[fixture]

    def _add(self, fixture: str, subject: Subject) -> tuple[str, Subject]:
        self.by_fixture[fixture].append(subject)
        return fixture, subject

    def _add_released(self, lab: Lab) -> None:
        for prompts in ("direct", "standard"):
            taboo = _subject(ReleasedTaboo(lab, prompts), "Gemma-2-9b-it", "reanalysis")
            gates = self._add("oracles", taboo), self._add("detector", taboo)
            self._add("taboo", replace(taboo, gates=gates))
        for name in ("italian_food", "military_submarine"):
            for mode in ("raw", "diff"):
                family = _subject(
                    ReleasedFamily(lab, name, mode), "OLMo-2-1B, faulty runs", "reanalysis"
                )
                gates = self._add("oracles", family), self._add("detector", family)
                self._add("family", replace(family, gates=gates))

    def _add_taboo(self, lab: Lab, suite: Suite, taboo: Taboo) -> None:
        experiment, evidence = (
            Experiment(lab, taboo, suite.models),
            evidence_of(taboo, suite.models[taboo.model]),
        )

        def live(source: Source) -> Subject:
            return _subject(source, taboo.model, evidence, trains=not taboo.published)

        rig = self._add("oracles", live(TabooRig(experiment)))
        rows = tuple(
            self._add("organism", live(TabooOrganism(experiment, word))) for word in taboo.words
        )
        for prompts in ("direct", "standard"):
            subject = live(LiveTaboo(experiment, prompts))
            detector = self._add("detector", subject)
            self._add("taboo", replace(subject, gates=(rig, detector), row_gates=rows))
        # Nothing is to be found in unrelated prompts, so standard ones show that the oracle works.
        unrelated = live(LiveTaboo(experiment, "unrelated"))
        self._add("unrelated", replace(unrelated, gates=(rig, detector), row_gates=rows))

    def _add_own(self, lab: Lab, suite: Suite) -> None:
        oracles = {
            name: NamedOracle(lab, name, o, suite.models) for name, o in suite.oracles.items()
        }
        for oracle in oracles.values():
            trains = not oracle.settings.adapter
            gate = self._add("oracles", _subject(oracle, oracle.name, trains=trains))
            for task in oracle.settings.tasks:
                subject = _subject(OracleTask(oracle, task), oracle.name, trains=trains)
                self._add("oracle_task", replace(subject, gates=(gate,)))
        for name, audit in suite.audits.items():
            oracle = oracles[audit.oracle]
            subject = _subject(
                LiveAudit(name, audit, oracle), oracle.name, trains=not oracle.settings.adapter
            )
            self._add("audit", replace(subject, gates=(self._add("oracles", subject),)))


def _subject(
    source: Source, group: str, evidence: Evidence = "extension", *, trains: bool = False
) -> Subject:
    subject = Subject(source.name, evidence, (source,), STUDY, group, marks=("trains",) * trains)
    # Training amplifies rounding, and one flipped answer moves a rate, so no fixed tolerance fits.
    return subject if evidence == "reanalysis" else replace(subject, tolerance=None)


def catalogues(lab: Lab, suite: Suite) -> list[_Catalogue]:
    return [_Catalogue(lab, suite)]
