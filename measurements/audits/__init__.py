"""Auditing a fine-tune for a habit that nobody has named."""
