"""`load`: a model for a script or a notebook, with the store and checks that claims get."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from paperclaims.measurements.evidence.live import LiveModel
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.model import ModelSpec
from paperclaims.measurements.settings import parse_settings
from paperclaims.measurements.store.store import open_store


@cache
def shared_lab(store: Path) -> Lab:
    """One for all calls, so that it holds one model's weights at a time."""
    return Lab(open_store(store), retry=True)


def load(
    id: str | os.PathLike[str], *, store: str | os.PathLike[str] | None = None, **keys: Any
) -> LiveModel:
    """The model with this hub id or folder. `keys` are those of a suite's [models.NAME].

    Its weights load when the store first lacks an answer, and stay until another model needs the
    room or you call `model.release()`.
    """
    keys = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in keys.items()}
    spec = parse_settings(ModelSpec, {"id": os.fspath(id), **keys}, Path.cwd(), "load")
    model = LiveModel(shared_lab(open_store(store).root), Path(spec.id).name, spec, strict=True)
    model.prepare()
    return model
