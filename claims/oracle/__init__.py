"""Fornasiere et al. (LASR Labs) on the blind spot of activation oracles."""
