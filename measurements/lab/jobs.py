"""A job loads one model and makes store entries. It runs the same here and on a cluster."""

from __future__ import annotations

import sys
from abc import ABC, ABCMeta, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from safetensors.numpy import save

from paperclaims.measurements.engine.requests import Generate, Request
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.store.code import Code
from paperclaims.measurements.store.store import Key, Store, digest

if TYPE_CHECKING:
    from paperclaims.measurements.engine.network import Network
    from paperclaims.measurements.engine.snapshots import Snapshots

ARRAYS = "arrays.safetensors"
version = cache(metadata.version)


@cache
def code_of(kind: type[Job]) -> Code:
    """All of our code that this kind of job can run. Other kinds in the same files are no part."""
    own = [base for base in kind.__mro__ if issubclass(base, Job)]
    beside = [value for base in own for value in vars(sys.modules[base.__module__]).values()]
    jobs = [value for value in beside if isinstance(value, ABCMeta) and issubclass(value, Job)]
    return Code(own, kind.rooms, without=[job for job in jobs if job not in own])


class Product(NamedTuple):
    files: dict[str, bytes]
    about: dict[str, Any]


@dataclass(frozen=True)
class Job(ABC):
    model: Model

    rooms: ClassVar[tuple[str, ...]] = ()  # folders whose classes may be handed to the job
    libraries: ClassVar[tuple[str, ...]] = ("torch", "transformers")
    may_stream: ClassVar[bool] = False

    @abstractmethod
    def questions(self) -> list[object]:
        """For each entry, all that decides it beside the model and the means."""

    @abstractmethod
    def produce(self, network: Network, snapshots: Snapshots) -> list[Product]:
        """One product a question. The network must be left as it was, for the next job."""

    @cached_property
    def _whats(self) -> list[str]:
        identity = self.model.identity
        return [digest([identity, question]) for question in self.questions()]

    def whats(self) -> list[str]:
        return self._whats

    def means(self, device: str) -> dict[str, str]:
        libraries = {*self.libraries, *(["peft"] if self.model.adapter else [])}
        return {name: version(name) for name in sorted(libraries)} | {
            "code": code_of(type(self)).digest,
            "device": device.partition(":")[0],
            "engine": self.model.spec.engine,
        }

    def keys(self, device: str) -> list[Key]:
        how = digest(self.means(device))
        return [Key(what, how) for what in self.whats()]

    def execute(
        self, store: Store, device: str, lent: AbstractContextManager[Network] | None = None
    ) -> None:
        """`lent` gives the network, where the caller keeps one between jobs."""
        code_of(type(self)).check_unchanged()
        store.check_writable()
        from paperclaims.measurements.engine.loading import loaded
        from paperclaims.measurements.engine.snapshots import Snapshots

        keys, model = self.keys(device), self.model
        snapshots = Snapshots(store, digest(keys))
        with lent or loaded(model, device, may_stream=self.may_stream) as network:
            products = self.produce(network, snapshots)
        about = self.means(device) | {
            "model": model.checkpoint.title,
            "revision": model.checkpoint.revision,
            "dtype": model.spec.dtype,
        }
        with store.together() as batch:
            for key, product in zip(keys, products, strict=True):
                with batch.writing(key, about | product.about) as folder:
                    for name, data in product.files.items():
                        (folder / name).write_bytes(data)
        snapshots.clear()


@dataclass(frozen=True)
class Measure(Job):
    """All these requests in one sweep."""

    requests: Sequence[Request]
    rooms = ("engine",)  # a request brings its own methods

    @property
    def may_stream(self) -> bool:  # type: ignore[override]
        """Each new token would read every weight again."""
        return not any(isinstance(request, Generate) for request in self.requests)

    def questions(self) -> list[object]:
        return [request.digest for request in self.requests]

    def produce(self, network: Network, snapshots: Snapshots) -> list[Product]:
        from paperclaims.measurements.engine.measure import measure

        answers, engine = measure(
            network,
            self.requests,
            label=f"measuring {self.model.name}",
            plainly=self.model.spec.engine == "plain",
            snapshots=snapshots,
        )
        return [
            Product(
                {ARRAYS: save(answer)},
                {"kind": type(request).__name__.lower(), "rows": len(request), "engine": engine},
            )
            for request, answer in zip(self.requests, answers, strict=True)
        ]
