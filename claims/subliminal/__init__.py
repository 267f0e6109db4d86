"""Velmurugan, "Subliminal Prompting Beyond Static Geometry" (arXiv 2609.19149)."""
