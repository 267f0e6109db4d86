"""Tests of this paper's code. They hold no claim."""
