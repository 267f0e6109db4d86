from paperclaims import Paper
from paperclaims.claims.subliminal import catalogue, files
from paperclaims.claims.subliminal.figures import FIGURES
from paperclaims.claims.subliminal.providers import LLAMAS
from paperclaims.claims.subliminal.settings import Subliminal
from paperclaims.papers import Shape

paper = Paper(
    id="subliminal",
    title="Subliminal Prompting Beyond Static Geometry",
    authors="Velmurugan, arXiv 2609.19149",
    link="https://arxiv.org/abs/2609.19149",
    thesis="Telling a model to love a number shifts its favourite animal. In a larger model the "
    "similarity of the two tokens explains less of this, and the number takes control earlier.",
    main_claims=["behavior_association", "geometry_weakens", "donor_auc_rises"],
    settings=Subliminal,
    evidence=[*catalogue.LIVE.values(), *catalogue.RELEASED.values()],
    provide=catalogue.provide,
    released=files.ALL,
    replication=LLAMAS,
    shapes={
        "unsloth/Llama-3.1-8B-Instruct": Shape(32, 4096, 128_256),
        "unsloth/Meta-Llama-3.1-70B-Instruct": Shape(80, 8192, 128_256),
        "Qwen/Qwen3-0.6B": Shape(28, 1024, 151_936),
        "Qwen/Qwen3-1.7B": Shape(28, 2048, 151_936),
    },
    figures=FIGURES,
)
