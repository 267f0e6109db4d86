from paperclaims import Paper
from paperclaims.claims.subliminal import catalogue, files
from paperclaims.claims.subliminal.bridge import classes
from paperclaims.claims.subliminal.figures import FIGURES
from paperclaims.claims.subliminal.kinds import KINDS
from paperclaims.claims.subliminal.settings import Subliminal

paper = Paper(
    id="subliminal",
    title="Subliminal Prompting Beyond Static Geometry",
    authors="Velmurugan, arXiv 2609.19149",
    link="https://arxiv.org/abs/2609.19149",
    thesis="Telling a model to love a number shifts its favourite animal. In a larger model the "
    "similarity of the two tokens explains less of this, and the number takes control earlier.",
    main_claims=["behavior_association", "geometry_weakens", "donor_auc_rises"],
    settings=Subliminal,
    evidence=classes(KINDS),
    provide=catalogue.provide,
    released=[
        files.BEHAVIOR,
        files.GEOMETRY,
        files.READOUT,
        files.PATCHING,
        files.SEQUENCE,
        files.TRANSFER,
    ],
    replication=catalogue.LLAMAS,
    figures=FIGURES,
)
