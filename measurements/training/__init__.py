"""Training LoRA adapters and talking to them."""
