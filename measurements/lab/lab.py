"""Gets measurements: from the store if they are there, and otherwise by loading the model once."""

import copy
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from paperclaims.measurements.engine.requests import Request
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.lab.jobs import ARRAYS, Job, Measure
from paperclaims.measurements.lab.keeper import KEEPER
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.models.model import Checkpoint, Model, ModelSpec
from paperclaims.measurements.progress import say
from paperclaims.measurements.store.entry import reading
from paperclaims.measurements.store.store import Entry, Key, Store, digest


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
    """`worker` is this process's number among several that share the machine's GPUs.

    With `retry`, a failure is not remembered: in a notebook, its cause may be gone next time.
    """

    def __init__(
        self,
        store: Store,
        *,
        released: Path | None = None,
        replay: bool = False,
        worker: int | None = None,
        retry: bool = False,
    ) -> None:
        self.store, self.released, self.replay, self.worker = store, released, replay, worker
        self.expected: dict[Model, list[Request]] = {}
        self.retry = retry
        self.notes: list[str] = []  # sentences that a reader of the results should see
        self._token = object()
        weakref.finalize(self, KEEPER.release, self._token).atexit = False
        self._measured: dict[str, dict[str, Measured]] = {}
        self._failures: dict[str, NotRun] = {}
        self._adapter = cache(Adapter.find)
        self._checkpoint = cache(lambda source, revision: Checkpoint.find(source, revision, store))

    def once[T](self, name: object, attempt: Callable[[], T]) -> T:
        """Repeat a failure without trying again: thirty claims need not each wait for it."""
        if failure := self._failures.get(digest(name)):
            raise copy.copy(failure)
        try:
            return attempt()
        except NotRun as error:
            if not self.retry:
                # A copy has no traceback, whose frames could hold a model's weights.
                self._failures[digest(name)] = copy.copy(error)
            raise

    def release(self) -> None:
        """Free the weights that are kept loaded. The next job loads them again."""
        KEEPER.release(self._token)

    def _note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)
            say(sentence)

    def model(self, name: str, spec: ModelSpec) -> Model:
        source = spec.id, spec.revision
        model = Model(name, spec, self.once(source, lambda: self._checkpoint(*source)))
        return model.merged_with(name, self.adapter(spec.adapter)) if spec.adapter else model

    def adapter(self, source: str) -> Adapter:
        return self.once(source, lambda: self._adapter(source))

    def device(self, spec: ModelSpec) -> str:
        if spec.device == "cpu":
            return "cpu"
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

    def _replayed(self, what: str, model: Model) -> Entry | None:
        imported = self.store.imported
        found = list(filter(None, map(imported.get, imported.keys(what))))
        if not found:
            return None
        if len(found) > 1:
            self._note(
                f"Some results for {model.name} were imported in several versions. "
                "The newest were replayed."
            )
        newest = max(found, key=lambda entry: entry.made)
        return replace(newest, about=newest.about | {"imported": True})

    def find(self, job: Job) -> list[Entry | None]:
        """The stored entry for each of the job's questions."""
        entries = [self._replayed(what, job.model) if self.replay else None for what in job.whats()]
        if all(entries):  # so a replay needs no device
            return entries
        keys = job.keys(self.device(job.model.spec))
        return [entry or self.store.get(key) for entry, key in zip(entries, keys, strict=True)]

    def execute(self, job: Job) -> None:
        KEEPER.run(job, self.store, self.device(job.model.spec), self._token)

    def map[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """For jobs that do not depend on each other. One machine takes them in turn."""
        return [work(item) for item in items]

    def run(self, job: Job) -> list[Entry]:
        if not all(entries := self.find(job)):
            with self.store.lock(job.whats()[0]):
                if not all(self.find(job)):
                    # What failed on one device, or held whole, may work on another or streamed.
                    spec = job.model.spec
                    attempt = job.whats(), self.device(spec), spec.model_dump(mode="json")
                    self.once(attempt, lambda: self.execute(job))
            entries = self.find(job)
        return self._all_of(job, entries)

    def _all_of(self, job: Job, entries: list[Entry | None]) -> list[Entry]:
        found = [entry for entry in entries if entry]
        if len(found) < len(entries):
            raise NotRun(f"the store {self.store.root} did not keep a result. Check its disk")
        if self.replay and not all(entry.about.get("imported") for entry in found):
            self._note_not_replayed(job.model.name)
        return found

    def _note_not_replayed(self, name: str) -> None:
        self._note(
            f"Some results for {name} were not among the imported ones. "
            "They were measured here, not replayed."
        )

    def stored(self, key: Key, name: str) -> Entry | None:
        """The entry for a result of `name` that no job makes, such as a server's reply."""
        if self.replay:
            if entry := self.store.imported.get(key):
                return entry
            self._note_not_replayed(name)
        return self.store.get(key)

    def missing(self, model: Model, requests: Iterable[Request]) -> list[Request]:
        """In a fixed order, so that a rerun builds the same tree and can resume it."""
        unique = [r for _, r in sorted({request.digest: request for request in requests}.items())]
        return [r for r, e in zip(unique, self.find(Measure(model, unique)), strict=True) if not e]

    def measure(self, model: Model, requests: Sequence[Request]) -> list[Measured]:
        name = digest([model.identity, model.spec.model_dump(mode="json")])
        known = self._measured.setdefault(name, {})
        if new := {request.digest: request for request in requests if request.digest not in known}:
            entries = self._entries(model, list(new.values()))
            for asked, entry in zip(new, entries, strict=True):
                with reading(entry.folder):
                    arrays: dict[str, Any] = load_file(entry.folder / ARRAYS)
                known[asked] = Measured(**arrays, about=entry.about)
        return [known[request.digest] for request in requests]

    def _entries(self, model: Model, requests: Sequence[Request]) -> list[Entry]:
        """A miss measures all that was announced for the model too, in the same sweep."""
        for request in requests:
            request.check(model)
        job = Measure(model, requests)
        if not all(entries := self.find(job)):
            with self.store.lock(digest(model.identity)):
                if missing := self.missing(model, [*requests, *self.expected.get(model, [])]):
                    self.run(Measure(model, missing))
            entries = self.find(job)
        return self._all_of(job, entries)
