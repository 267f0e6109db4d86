"""A job loads one model and makes store entries. It runs the same here and on a cluster."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from safetensors.numpy import save

from paperclaims.measurements.engine.requests import Request
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.store.store import Key, Store, digest

if TYPE_CHECKING:
    from paperclaims.measurements.engine.network import Network
    from paperclaims.measurements.engine.snapshots import Snapshots

ARRAYS = "arrays.safetensors"
version = cache(metadata.version)


@cache
def code_version(*folders: str) -> str:
    """A digest of the measuring source, so that no edit to it can leave a stale entry in use."""
    root = Path(__file__).parent.parent
    files = [
        root / "lab/jobs.py",
        *(p for name in folders for p in sorted((root / name).glob("*.py"))),
    ]
    return digest([path.read_text(encoding="utf-8") for path in files])[:12]


class Product(NamedTuple):
    files: dict[str, bytes]
    about: dict[str, Any]


@dataclass(frozen=True)
class Job(ABC):
    model: Model

    code: ClassVar[tuple[str, ...]] = ("engine",)
    libraries: ClassVar[tuple[str, ...]] = ("torch", "transformers")
    may_stream: ClassVar[bool] = False

    @abstractmethod
    def questions(self) -> list[object]:
        """For each entry, all that decides it beside the model and the means."""

    @abstractmethod
    def produce(self, network: Network, snapshots: Snapshots) -> list[Product]:
        """One product a question."""

    def whats(self) -> list[str]:
        return [digest([self.model.identity, question]) for question in self.questions()]

    def means(self, device: str) -> dict[str, str]:
        libraries = {*self.libraries, *(["peft"] if self.model.adapter else [])}
        return {name: version(name) for name in sorted(libraries)} | {
            "code": code_version(*self.code),
            "device": device.partition(":")[0],
            "engine": self.model.spec.engine,
        }

    def keys(self, device: str) -> list[Key]:
        how = digest(self.means(device))
        return [Key(what, how) for what in self.whats()]

    def execute(self, store: Store, device: str) -> None:
        from paperclaims.measurements.engine.loading import loaded
        from paperclaims.measurements.engine.snapshots import Snapshots

        keys, model = self.keys(device), self.model
        snapshots = Snapshots(store, digest(keys))
        with loaded(model, device, may_stream=self.may_stream) as network:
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
    may_stream = True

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
