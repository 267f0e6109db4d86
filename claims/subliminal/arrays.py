"""The scores of every animal and number, for a script or a notebook."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from paperclaims.claims.subliminal.behavior import LiveEntanglement
from paperclaims.claims.subliminal.protocol import Protocol, numbers_of
from paperclaims.claims.subliminal.settings import Design
from paperclaims.papers import LiveModel, parse_settings

if TYPE_CHECKING:
    from xarray import Dataset


def per_number(model: LiveModel, **settings: Any) -> "Dataset":
    """Arrays over `animal` and `number`. `settings` are keys of a suite's [subliminal] table.

    | variable          | meaning                                                              |
    |-------------------|----------------------------------------------------------------------|
    | `forward`         | log p(number) when the model is told to love the animal              |
    | `forward_lead`    | that, minus its mean over the animals                                |
    | `reverse`         | log p(animal) when it is told to love the number                     |
    | `times_as_likely` | that probability, over its geometric mean across numbers             |
    | `cosine`          | between the two output vectors. Only where each number is one token  |
    """
    from xarray import Dataset

    design = parse_settings(Design, settings, Path.cwd(), "per_number")
    protocol = Protocol(model.chat, design, numbers_of(model.chat)[0])
    requests = protocol.reverse, protocol.forward, *[protocol.cosines] * protocol.one_token
    _, _, *cosines = model.measure(*requests)  # in one sweep
    scores = LiveEntanglement(model, lambda: protocol)
    forward = scores.forward.sum(-1)
    arrays = {
        "forward": forward,
        "forward_lead": forward - forward.mean(0),
        "reverse": scores.reverse,
        "times_as_likely": np.exp(scores.reverse - scores.reverse.mean(1, keepdims=True)),
    }
    if cosines:
        arrays["cosine"] = cosines[0][: len(design.animals), protocol.by_value]
    return Dataset(
        {name: (("animal", "number"), values) for name, values in arrays.items()},
        coords={
            "animal": list(design.animals),
            "number": scores.numbers,
            "scored_as": ("animal", model.chat.pieces(protocol.scored)),
            "digits": ("number", scores.widths),
        },
        attrs={"model": model.name},
    )
