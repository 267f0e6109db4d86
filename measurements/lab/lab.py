"""Gets measurements: from the store if they are there, and otherwise by loading the model once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from paperclaims.measurements.engine.requests import Request
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.lab.jobs import ARRAYS, Job, Measure
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.models.model import Checkpoint, Model, ModelSpec
from paperclaims.measurements.store.store import Entry, Store, digest

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Measured:
    values: NDArray[np.float32]
    checked: NDArray[np.int64]  # the rows that the plain pass repeated
    plain: NDArray[np.float32]  # what it gave for them
    about: dict[str, Any]

    @property
    def errors(self) -> NDArray[np.float32]:
        errors: NDArray[np.float32] = self.values[self.checked] - self.plain
        return errors


class Lab:
    """`worker` is this process's number among several that share the machine's GPUs."""

    def __init__(
        self,
        store: Store,
        *,
        released: Path | None = None,
        replay: bool = False,
        worker: int | None = None,
    ) -> None:
        self.store, self.released, self.replay, self.worker = store, released, replay, worker
        self.expected: dict[Model, list[Request]] = {}
        self._measured: dict[str, Measured] = {}
        self._failures: dict[str, NotRun] = {}
        self._adapter = cache(Adapter.find)
        self._checkpoint = cache(lambda source, revision: Checkpoint.find(source, revision, store))

    def once(self, name: object, attempt: Callable[[], T]) -> T:
        """Repeat a failure without trying again: thirty claims need not each wait for it."""
        if failure := self._failures.get(digest(name)):
            raise failure
        try:
            return attempt()
        except NotRun as error:
            self._failures[digest(name)] = error
            raise

    def model(self, name: str, spec: ModelSpec) -> Model:
        source = spec.id, spec.revision
        model = Model(name, spec, self.once(source, lambda: self._checkpoint(*source)))
        return model.merged_with(name, self.adapter(spec.adapter)) if spec.adapter else model

    def adapter(self, source: str) -> Adapter:
        return self.once(source, lambda: self._adapter(source))

    def device(self, spec: ModelSpec) -> str:
        import torch

        gpus, device = torch.cuda.device_count(), spec.device
        present = ["cpu", *["mps"] * torch.mps.is_available(), *["cuda"] * bool(gpus)]
        if device == "auto":
            device = present[-1]
        elif device not in present + [f"cuda:{i}" for i in range(gpus)]:
            raise NotRun(f'this machine has no {device} device. Set device = "auto"')
        if device == "cuda" and self.worker is not None:
            return f"cuda:{self.worker % gpus}"
        return device

    def expect(self, model: Model, requests: Iterable[Request]) -> None:
        """Announce requests, so that they join the first sweep that this model makes."""
        self.expected.setdefault(model, []).extend(requests)

    def start(self) -> None:
        """All requests are announced. One machine waits until a claim asks."""

    def find(self, job: Job) -> list[Entry | None]:
        """The stored entry for each of the job's questions."""
        entries: list[Entry | None] = []
        keys, imported = cache(lambda: job.keys(self.device(job.model.spec))), self.store.imported
        for number, what in enumerate(job.whats()):
            found = filter(None, map(imported.get, imported.keys(what) if self.replay else []))
            if entry := next(found, None):
                entries.append(replace(entry, about=entry.about | {"imported": True}))
            else:
                entries.append(self.store.get(keys()[number]))
        return entries

    def execute(self, job: Job) -> None:
        device = self.device(job.model.spec)
        with self.store.lock("cuda:0" if device == "cuda" else device):
            job.execute(self.store, device)

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """For jobs that do not depend on each other. One machine takes them in turn."""
        return [work(item) for item in items]

    def run(self, job: Job) -> list[Entry]:
        if not all(entries := self.find(job)):
            with self.store.lock(job.whats()[0]):
                if not all(self.find(job)):
                    self.once(job.whats(), lambda: self.execute(job))
            entries = self.find(job)
        if not all(entries):
            raise NotRun(f"the store {self.store.root} did not keep a result. Check its disk")
        return [entry for entry in entries if entry]

    def missing(self, model: Model, requests: Iterable[Request]) -> list[Request]:
        """In a fixed order, so that a rerun builds the same tree and can resume it."""
        unique = [r for _, r in sorted({request.digest: request for request in requests}.items())]
        return [r for r, e in zip(unique, self.find(Measure(model, unique)), strict=True) if not e]

    def measure(self, model: Model, requests: Sequence[Request]) -> list[Measured]:
        for request in requests:
            request.check(model.blocks, model.checkpoint.config.vocab_size)
        names = [digest([model.identity, model.spec.model_dump(), r.digest]) for r in requests]
        new = {n: r for n, r in zip(names, requests, strict=True) if n not in self._measured}
        if self.missing(model, new.values()):
            with self.store.lock(digest(model.identity)):
                if missing := self.missing(model, [*requests, *self.expected.get(model, [])]):
                    self.run(Measure(model, missing))
        for name, entry in zip(new, self.run(Measure(model, list(new.values()))), strict=True):
            arrays: dict[str, Any] = load_file(entry.folder / ARRAYS)
            self._measured[name] = Measured(**arrays, about=entry.about)
        return [self._measured[name] for name in names]
