"""Whether a checkpoint is the paper's. A mirror or a test's hub can serve anything under its id."""

from collections.abc import Mapping
from typing import NamedTuple

from paperclaims.measurements.models.model import Model


class Shape(NamedTuple):
    """As config.json gives it: num_hidden_layers, hidden_size and vocab_size."""

    blocks: int
    width: int
    vocabulary: int

    def __str__(self) -> str:
        return f"{self.blocks} blocks, width {self.width:,} and {self.vocabulary:,} tokens"


def mismatch(model: Model, shapes: Mapping[str, Shape]) -> str:
    """Empty if the model has the shape that `shapes` gives for its id."""
    config, title = model.checkpoint.config, model.checkpoint.title
    found = Shape(config.num_hidden_layers, config.hidden_size, config.vocab_size)
    if not (wanted := shapes.get(model.spec.id)):
        return f"the paper's `shapes` does not list {title}"
    return "" if found == wanted else f"{title} has {found}, and the paper's has {Shape(*wanted)}"
