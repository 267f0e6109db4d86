"""The study, and the evidence that a suite gives its claims."""

from collections.abc import Iterator

from paperclaims import Paper
from paperclaims.claims.oracle import files
from paperclaims.claims.oracle.audits.live import LiveAudit, OracleTask, audit_evidence
from paperclaims.claims.oracle.audits.settings import Audit, OracleSettings
from paperclaims.claims.oracle.figures import FIGURES
from paperclaims.claims.oracle.gates import Detector, Oracles, Organism, Variant
from paperclaims.claims.oracle.quirks.causes import (
    Dose,
    OwnHost,
    References,
    Shift,
    ShiftSize,
    Swap,
)
from paperclaims.claims.oracle.quirks.experiment import QuirkExperiment
from paperclaims.claims.oracle.quirks.family import FamilyScores, ReleasedFamily
from paperclaims.claims.oracle.quirks.settings import Quirks
from paperclaims.claims.oracle.quirks.subjects import family_evidence
from paperclaims.claims.oracle.taboo.experiment import TabooExperiment
from paperclaims.claims.oracle.taboo.live import Unrelated, taboo_evidence
from paperclaims.claims.oracle.taboo.replication import REPLICATION
from paperclaims.claims.oracle.taboo.scores import ReleasedTaboo, TabooScores
from paperclaims.claims.oracle.taboo.settings import Taboo
from paperclaims.papers import Context, Evidence, Shape


def provide(context: Context) -> Iterator[Evidence]:
    lab, tables, specs = context.lab, context.suite.tables, context.suite.models
    if context.reanalyse:
        yield from (ReleasedTaboo(lab, prompts) for prompts in ("direct", "standard"))
        for family in ("italian_food", "military_submarine"):
            yield from (ReleasedFamily(lab, family, "raw"), ReleasedFamily(lab, family, "diff"))
    if taboo := tables.get("taboo"):
        yield from taboo_evidence(TabooExperiment(lab, taboo, specs))
    if quirks := tables.get("quirks"):
        experiment = QuirkExperiment(lab, quirks, specs)
        for family in quirks.families:
            yield from family_evidence(experiment, family)
    yield from audit_evidence(lab, tables.get("oracles", {}), tables.get("audits", {}), specs)


paper = Paper(
    id="oracle",
    title="The blind spot of activation oracles",
    authors="Fornasiere et al., LASR Labs",
    thesis="An oracle is a model trained to describe another model's activations. One that was "
    "trained on a model with a hidden quirk tends to miss that same quirk.",
    main_claims=["own_oracle_underdetects_secret", "own_oracle_underdetects_quirk"],
    tables={
        "taboo": Taboo,
        "quirks": Quirks,
        "oracles": dict[str, OracleSettings],
        "audits": dict[str, Audit],
    },
    evidence=[
        *(TabooScores, Unrelated),
        *(FamilyScores, OwnHost, References, Shift, ShiftSize, Swap, Dose),
        *(OracleTask, LiveAudit),
        *(Oracles, Detector, Organism, Variant),
    ],
    provide=provide,
    released=[files.TABOO, files.OLMO],
    replication=REPLICATION,
    shapes={"google/gemma-2-9b-it": Shape(42, 3584, 256_000)},
    figures=FIGURES,
)
