"""A sequence of tokens."""

Ids = tuple[int, ...]
