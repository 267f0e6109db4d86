"""Running jobs through the store, here or on a cluster."""
