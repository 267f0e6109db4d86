"""Estimators as pure NumPy and SciPy functions, and the rules that turn them into verdicts."""
