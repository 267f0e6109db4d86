"""What the claims share: an oracle's three roles, a margin, and a placebo."""

from collections.abc import Callable, Collection
from typing import Literal, get_args

import numpy as np

from paperclaims.papers import suggest
from paperclaims.stats import Sample

Role = Literal["base", "cross", "own"]
ROLES: tuple[Role, ...] = get_args(Role)
DETECTED = "share of investigations that detect the quirk"
NO_DIFFERENCE = 0.15  # in that share


def check_choice(what: str, given: str, known: Collection[str] = ROLES) -> None:
    if given not in known:
        raise ValueError(f"there is no {what} {given!r}. {suggest(str(given), known)}")


def swapped(difference: Sample) -> Callable[[np.random.Generator], Sample]:
    """The two sides of a paired difference, exchanged at random within each unit."""
    limit = max(map(abs, difference.limits))

    def draw(rng: np.random.Generator) -> Sample:
        signs = rng.choice([-1, 1], len(difference.names))
        flipped = difference.map(lambda values: values * signs, limits=(-limit, limit))
        return flipped.changed(kind=difference.kind)

    return draw
