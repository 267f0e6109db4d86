"""Checks that the contenders give the same numbers, then times them in one run."""
