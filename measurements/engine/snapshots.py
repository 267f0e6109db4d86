"""Snapshots of a long job, so that a killed one resumes near where it stopped."""

import os
import time
import warnings
from collections.abc import Callable
from contextlib import suppress

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.store.entry import reading
from paperclaims.measurements.store.store import Key, Store

Tensors = dict[str, torch.Tensor]


class Snapshots:
    def __init__(self, store: Store, job: str) -> None:
        self.store, self.job = store.partial, job
        self.pause = float(os.environ.get("PAPERCLAIMS_SNAPSHOT_SECONDS", 60))
        self.due = time.monotonic() + self.pause

    def latest(self) -> tuple[int, Tensors]:
        """The number of finished steps and the state after them: (0, {}) for a new job."""
        for key in reversed(self.store.keys(self.job)):
            if entry := self.store.get(key):
                with reading(entry.folder):
                    return int(key.how), load_file(entry.folder / "state.safetensors")
        return 0, {}

    def offer(self, step: int, state: Callable[[], Tensors]) -> None:
        """Save the state if a snapshot is due."""
        if time.monotonic() < self.due:
            return
        key = Key(self.job, f"{step:09d}")
        try:
            with self.store.writing(key, {"kind": "snapshot"}) as folder:
                tensors = {name: value.contiguous() for name, value in state().items()}
                save_file(tensors, folder / "state.safetensors")
            self.clear(keep=key)
        except (NotRun, SafetensorError) as error:
            # The result is far smaller than a snapshot and may still fit.
            warnings.warn(f"going on without a snapshot: {error}", stacklevel=2)
        self.due = time.monotonic() + self.pause

    def clear(self, keep: Key | None = None) -> None:
        for key in self.store.keys(self.job):
            if key != keep:
                with suppress(NotRun):  # the job's result matters more, and prune can finish this
                    self.store.remove(key)
