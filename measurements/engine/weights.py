"""A checkpoint's tensors. Each must fill a place in the model, and each place must be filled."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key

from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.models.pickled import read_pickled

Sources = dict[str, tuple[Path, str]]  # for each of the model's weights, its file and name there

COMPILED = {r"^_orig_mod\.": ""}  # what torch.compile puts before each name
# Masks and angles that older releases of transformers saved. They follow from the config.
_DERIVED = (
    r"\b(attn|attention)\.(bias|masked_bias|causal_mask)$|rotary_emb\.inv_freq$|position_ids$"
)


def read_tensors(path: Path, names: Sequence[str]) -> list[Any]:
    # Opened for each call: pages of a mapped file count as memory until it is closed.
    if path.suffix != ".safetensors":
        return list(map(read_pickled(path, "the checkpoint").__getitem__, names))
    with safe_open(path, "pt") as file:
        return list(map(file.get_tensor, names))


def _shapes(path: Path, title: str) -> Iterator[tuple[str, list[int]]]:
    if path.suffix != ".safetensors":
        yield from ((name, list(x.shape)) for name, x in read_pickled(path, title).items())
        return
    try:
        with safe_open(path, "pt") as file:
            yield from ((name, file.get_slice(name).get_shape()) for name in list(file.keys()))
    except SafetensorError as error:
        raise NotRun(f"{path.name} of {title} is damaged ({error}). Fetch it again") from error


def locate_weights(model: Any, files: list[Path], title: str = "the checkpoint") -> Sources:
    """Where the weights of an empty `model` lie, but for those that transformers must assemble."""
    # Files may use older names, or leave out the trunk's prefix, as GPT-2's do.
    rules = get_model_conversion_mapping(model, key_mapping=COMPILED)
    renamings = [rule for rule in rules if isinstance(rule, WeightRenaming)]
    converters = [rule for rule in rules if not isinstance(rule, WeightRenaming)]
    spare = re.compile("|".join([_DERIVED, *(model._keys_to_ignore_on_load_unexpected or ())]))
    places, sources = model.state_dict(), Sources()
    assembled: Counter[str] = Counter()  # how many values each place gets from several tensors
    remedy = "Check that its config.json belongs with its weights"
    for path in files:
        for stored, shape in _shapes(path, title):
            name, converted = rename_source_key(
                stored, renamings, converters, model.base_model_prefix, places
            )
            if name not in places and stored in places:
                name, converted = stored, None
            if name not in places:
                if not spare.search(name):
                    raise NotRun(f"{title} holds {stored}, which its model never uses. {remedy}")
            elif converted:
                assembled[name] += math.prod(shape)
            elif name in sources:
                raise NotRun(f"{title} holds {name} twice. Check that its files belong together")
            elif shape != (wanted := list(places[name].shape)):
                raise NotRun(f"{title} holds {stored} as {shape}, and not {wanted}. {remedy}")
            else:
                sources[name] = path, stored
    # Tied weights are one parameter with several names, and a file needs only one of them.
    parameters = dict(model.named_parameters(remove_duplicate=False))
    filled = {id(parameters[name]) for name in parameters.keys() & sources.keys()}
    rest = {name: p.numel() for name, p in parameters.items() if id(p) not in filled}
    # In total, since a tensor that is split over several places is counted for the first.
    if sum(rest.values()) != assembled.total():
        name = next(name for name in [*rest, *assembled] if rest.get(name) != assembled[name])
        if assembled[name]:
            raise NotRun(f"{title} holds too few or too many parts of {name}. {remedy}")
        raise NotRun(f"{title} has no weight named {name}. Check that it is whole")
    return sources
