"""The taboo experiment: organisms that keep a secret word, and every oracle on every word."""
