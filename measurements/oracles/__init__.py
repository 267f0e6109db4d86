"""Activation oracles, the method: training one, and asking it about activations."""
