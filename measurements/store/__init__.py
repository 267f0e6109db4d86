"""Finished measurements by content, and moving them between machines."""
