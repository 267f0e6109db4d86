"""PyTorch's own weight files, read so that nothing in them can run."""

import pickle
from pathlib import Path
from typing import Any

from paperclaims.measurements.errors import NotRun


def read_pickled(path: Path, title: str) -> dict[str, Any]:
    """The tensors by name. They are mapped, and take no memory until used."""
    import torch

    try:
        tensors = torch.load(path, "cpu", weights_only=True, mmap=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError):
        tensors = None  # torch's own message advises turning the safe loader off
    if not isinstance(tensors, dict) or not all(map(torch.is_tensor, tensors.values())):
        raise NotRun(
            f"{path.name} of {title} is damaged, holds more than named tensors, or has the format "
            "from before torch 1.6. Fetch it again, or convert it to safetensors"
        )
    return tensors
