from paperclaims import Paper, Replication
from paperclaims.claims.oracle import catalogue, files
from paperclaims.claims.oracle.audits.settings import Audit, OracleSettings
from paperclaims.claims.oracle.bridge import classes
from paperclaims.claims.oracle.figures import FIGURES
from paperclaims.claims.oracle.quirks.settings import Quirks
from paperclaims.claims.oracle.taboo.settings import Taboo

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
    evidence=classes(catalogue.FIXTURES),
    provide=catalogue.provide,
    released=[files.TABOO, files.OLMO],
    replication=Replication([{"id": catalogue.PAPER_MODEL}]),
    figures=FIGURES,
)
