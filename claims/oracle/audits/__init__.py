"""Oracles and audits of a user's own."""
