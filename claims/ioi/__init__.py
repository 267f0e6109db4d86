"""Wang et al., "Interpretability in the Wild" (arXiv 2211.00593)."""
