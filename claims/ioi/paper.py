from paperclaims import Figure, Paper, Replication
from paperclaims.claims.ioi.evidence import Answers, Attention, KnockOuts, Paths, QueryPaths
from paperclaims.claims.ioi.sentences import Options
from paperclaims.papers import Shape


def _head_map(table: str, title: str, seen_by: str) -> Figure:
    caption = f"Each head in turn is given unrelated names, and only {seen_by} the change. "
    caption += "A negative value means that the head was helping the right answer."
    axes = {"x": "head", "y": "layer", "colour": "change", "panels": ("model",)}
    words = {"title": title, "caption": caption, "titles": {"change": "share of the effect gained"}}
    return Figure.model_validate(axes | words | {"kind": "heatmap", "table": table})


paper = Paper(
    id="ioi",
    title="Interpretability in the Wild: a Circuit for Indirect Object Identification",
    authors="Wang, Variengien, Conmy, Shlegeris and Steinhardt, arXiv 2211.00593",
    link="https://arxiv.org/abs/2211.00593",
    thesis='GPT-2 ends "When Mary and John went to the store, John gave a drink to" with "Mary", '
    "and 26 of its 144 attention heads are enough to explain how.",
    main_claims=["ioi_logit_difference", "ioi_name_movers", "ioi_circuit_is_faithful"],
    settings=Options,
    evidence=[Answers, Paths, QueryPaths, Attention, KnockOuts],
    replication=Replication([{"id": "openai-community/gpt2"}]),
    shapes={"openai-community/gpt2": Shape(12, 768, 50257)},
    figures=[
        _head_map(Paths.fixture, "Which heads write the answer", "the output sees"),
        _head_map(QueryPaths.fixture, "Which heads steer the name movers", "their queries see"),
    ],
)
