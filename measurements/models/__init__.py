"""Checkpoints, adapters and tokenizers: what is measured. Loads no weights."""
