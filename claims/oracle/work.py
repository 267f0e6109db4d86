"""What the two experiments share in counting their work for --plan."""

from collections.abc import Callable, Iterator
from functools import cache

from paperclaims.oracles import OracleWork
from paperclaims.papers import Work

of_oracles = cache(OracleWork)


def listed_once(count: Callable[..., Iterator[Work]]) -> Callable[..., list[Work]]:
    """Many pieces of evidence share one experiment."""
    return cache(lambda *args, **options: list(count(*args, **options)))
