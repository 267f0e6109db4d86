"""Which subjects a suite gives each kind of oracle claim."""

from collections import defaultdict
from functools import partial
from types import SimpleNamespace
from typing import Any

from paperclaims.claims.oracle.audits.live import LiveAudit, NamedOracle, OracleTask
from paperclaims.claims.oracle.bridge import Bridged
from paperclaims.claims.oracle.checks import Organism, Rig
from paperclaims.claims.oracle.quirks.experiment import Experiment as QuirkExperiment
from paperclaims.claims.oracle.quirks.subjects import add_family
from paperclaims.claims.oracle.reanalysis import ReleasedFamily, ReleasedTaboo
from paperclaims.claims.oracle.taboo.experiment import Experiment
from paperclaims.claims.oracle.taboo.live import LiveTaboo
from paperclaims.claims.oracle.taboo.settings import Published, Taboo
from paperclaims.oracles import Decoding, Method, ModelSpec
from paperclaims.papers import TOLERANCE, BadInput, Context, Evidence, Lab, Label, suggest

STUDY = "oracle"
FIXTURES = [
    "taboo",
    "unrelated",
    "family",
    "shift",
    "references",
    "swap",
    "dose",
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


def evidence_of(taboo: Taboo, spec: ModelSpec) -> Label:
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
    def __init__(self, lab: Lab, suite: Any) -> None:
        self.by_fixture: dict[str, list[Evidence]] = defaultdict(list)
        if STUDY in suite.reanalyse:
            self._add_released(lab)
        if suite.taboo:
            self._add_taboo(lab, suite, suite.taboo)
        if quirks := suite.quirks:
            add = partial(self._add, group=quirks.model, trains=quirks.trains)
            experiment = QuirkExperiment(lab, quirks, suite.models)
            for family in quirks.families:
                add_family(add, experiment, family)
        self._add_own(lab, suite)

    def subjects(self, fixture: str) -> list[Evidence]:
        return self.by_fixture[fixture]

    def _add(
        self,
        fixture: str,
        source: Any,
        *,
        group: str,
        evidence: Label = "extension",
        trains: bool = False,
        gates: tuple[Evidence, ...] = (),
        row_gates: tuple[Evidence, ...] = (),
    ) -> Evidence:
        marks = ("trains",) * trains
        # Training amplifies rounding, and one flipped answer moves a rate: no fixed tolerance fits.
        tolerance = TOLERANCE["float32"] if evidence == "reanalysis" else None
        made = Bridged(
            fixture,
            source,
            gates,
            row_gates,
            label=evidence,
            group=group,
            marks=marks,
            tolerance=tolerance,
        )
        self.by_fixture[fixture].append(made)
        return made

    def _add_released(self, lab: Lab) -> None:
        def released(fixture: str, source: Any, group: str) -> None:
            add = partial(self._add, source=source, group=group, evidence="reanalysis")
            add(fixture, gates=(add("oracles"), add("detector")))

        for prompts in ("direct", "standard"):
            released("taboo", ReleasedTaboo(lab, prompts), "Gemma-2-9b-it")
        for name in ("italian_food", "military_submarine"):
            for mode in ("raw", "diff"):
                released("family", ReleasedFamily(lab, name, mode), "OLMo-2-1B, faulty runs")

    def _add_taboo(self, lab: Lab, suite: Any, taboo: Taboo) -> None:
        experiment, name = Experiment(lab, taboo, suite.models), f"{taboo.model}, taboo"
        evidence, prepare = evidence_of(taboo, suite.models[taboo.model]), experiment.prepare
        add = partial(self._add, group=taboo.model, evidence=evidence, trains=not taboo.published)
        rig = add("oracles", Rig(name, prepare, lambda: experiment.oracles, experiment.measured))
        rows = tuple(
            add("organism", Organism(f"{name} {w}", prepare, partial(experiment.behaviour, w)))
            for w in taboo.words
        )
        for prompts in ("direct", "standard"):
            source = LiveTaboo(experiment, prompts)
            gates = rig, add("detector", source)
            add("taboo", source, gates=gates, row_gates=rows)
        # Nothing is to be found in unrelated prompts, so standard ones show that the oracle works.
        add("unrelated", LiveTaboo(experiment, "unrelated"), gates=gates, row_gates=rows)

    def _add_own(self, lab: Lab, suite: Any) -> None:
        for name, settings in suite.oracles.items():
            oracle = NamedOracle(lab, name, settings, suite.models)
            add = partial(self._add, group=name, trains=not settings.adapter)
            gate = add("oracles", Rig(name, oracle.prepare, oracle.alone, list))
            for task in settings.tasks:
                add("oracle_task", OracleTask(oracle, task), gates=(gate,))
            for key, each in suite.audits.items():
                if each.oracle == name:
                    self._add_audit(LiveAudit(key, each, oracle))

    def _add_audit(self, audit: LiveAudit) -> None:
        oracle = audit.named
        trains = not (oracle.settings.adapter and audit.settings.audited)
        add = partial(self._add, group=oracle.name, trains=trains)
        gates = [add("oracles", Rig(audit.name, audit.prepare, oracle.alone, audit.measured))]
        if audit.settings.quirk:
            gates.append(add("organism", Organism(audit.name, audit.prepare, audit.shows_quirk)))
        add("audit", audit, gates=tuple(gates))


def provide(context: Context) -> list[Evidence]:
    tables = {"taboo": None, "quirks": None, "oracles": {}, "audits": {}} | dict(
        context.suite.tables
    )
    suite = SimpleNamespace(
        models=context.suite.models, reanalyse=context.suite.reanalyse, **tables
    )
    for key, audit in suite.audits.items():
        if audit.oracle not in suite.oracles:
            raise BadInput(
                f"[audits.{key}] names the unknown oracle {audit.oracle!r}. "
                f"{suggest(audit.oracle, suite.oracles)}"
            )
    return [made for found in _Catalogue(context.lab, suite).by_fixture.values() for made in found]
