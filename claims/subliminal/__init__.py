"""Velmurugan, "Subliminal Prompting Beyond Static Geometry" (arXiv 2609.19149)."""

from paperclaims.claims.subliminal.arrays import per_number

__all__ = ["per_number"]
