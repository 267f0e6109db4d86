"""Training LoRA adapters and talking to them. Its source is part of their store keys."""
