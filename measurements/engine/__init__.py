"""Everything that runs a model. Its source is part of every store key."""
