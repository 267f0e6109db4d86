"""What is audited: one fine-tune, or its checkpoints in order, and the base that it came from."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.adapters import CONFIG
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.oracles.opening import (
    NAME_BASE,
    is_adapter,
    open_checkpoint,
    open_model,
    recorded_base,
)

MOST_CHECKPOINTS = 200


def _holds_a_model(folder: Path) -> bool:
    return (folder / CONFIG).is_file() or (folder / "config.json").is_file()


def _in_order(folder: Path) -> list[tuple[str, int]]:
    """So that checkpoint-90 comes before checkpoint-100, and "final" after both."""
    pieces = re.findall(r"(\D*)(\d*)", folder.name)
    has_step = any(number for _, number in pieces)
    return [("", not has_step), *((text, int(number or 0)) for text, number in pieces)]


def sources_in(source: str) -> list[str]:
    """A trainer saves its checkpoints in subfolders, and the last weights beside them."""
    if not (root := Path(source)).is_absolute():
        return [source]
    inner = (folder for folder in root.iterdir() if folder.is_dir() and _holds_a_model(folder))
    found = sorted(inner, key=_in_order) + [root] * _holds_a_model(root)
    if not found:
        raise BadInput(
            f"{root} has no {CONFIG} or config.json, and nor has any folder in it. "
            "Give an adapter, a checkpoint, or a folder of either"
        )
    if len(found) > MOST_CHECKPOINTS:
        raise BadInput(
            f"{root} has {len(found)} checkpoints, and the limit is {MOST_CHECKPOINTS}. "
            "Link some of them into another folder"
        )
    return list(map(str, found))


def check_descends(model: Model, base: Model) -> None:
    """A fine-tune may have added tokens, but must have its base's shape."""
    ours, theirs = model.checkpoint.config, base.checkpoint.config
    fields = ("model_type", "hidden_size", "num_hidden_layers")
    differing = [field for field in fields if getattr(ours, field) != getattr(theirs, field)]
    if not base.tokenizer.get_vocab().items() <= model.tokenizer.get_vocab().items():
        differing.append("tokenizer")
    if differing:
        raise BadInput(
            f"{model.name} is no fine-tune of {base.name}: they differ in {differing[0]}. "
            "Give the model that it was trained from as the base"
        )


def open_base(lab: Lab, named: str | None, sources: Sequence[str], **keys: Any) -> Model:
    if named and is_adapter(named):
        raise BadInput(f"the base {named} is an adapter. Save it merged, and give that folder")
    if named:
        return open_checkpoint(lab, named, **keys)
    if not is_adapter(sources[-1]):
        raise BadInput(
            f"{Path(sources[-1]).name} is a whole checkpoint, which does not record the model "
            f"that it was trained from. {NAME_BASE}"
        )
    return recorded_base(lab, sources[-1], **keys)


def open_checkpoints(lab: Lab, sources: Sequence[str], base: Model, **keys: Any) -> list[Model]:
    models = [open_model(lab, source, base, **keys) for source in sources]
    for model in models:
        check_descends(model, base)
    if all(model.identity == base.identity for model in models):
        raise BadInput(f"{models[-1].name} is the base itself. Give a fine-tune of it to audit")
    if len(models) > 1 and Path(sources[0]).parent == Path(sources[-1]):
        last = replace(models.pop(), name="final")
        models += [last] * (last.identity != models[-1].identity)
    return models
