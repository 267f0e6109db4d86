"""Training an adapter and asking a model, as jobs whose results the store keeps."""

from __future__ import annotations

import hashlib
import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from paperclaims.measurements.engine.binding import check_length
from paperclaims.measurements.engine.tree import Ids
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.lab.jobs import Job, Product
from paperclaims.measurements.models.adapters import CONFIG, WEIGHTS, Adapter
from paperclaims.measurements.store.store import digest
from paperclaims.measurements.training.rows import (
    Injection,
    Pair,
    Reading,
    Recipe,
    Row,
    Vectors,
)
from paperclaims.measurements.training.rows import Questions as Questions

if TYPE_CHECKING:
    from paperclaims.measurements.engine.network import Network
    from paperclaims.measurements.engine.snapshots import Snapshots

ANSWERS = "answers.json"


def _fingerprint(rows: Sequence[Row | Pair], vectors: Sequence[Vectors]) -> str:
    hashed = hashlib.sha256(json.dumps(rows).encode())
    for vector in vectors:
        hashed.update(vector.tobytes())
    return hashed.hexdigest()


@dataclass(frozen=True)
class _AdapterJob(Job):
    name: str
    libraries: ClassVar[tuple[str, ...]] = ("torch", "transformers", "peft")

    def execute(self, *args: Any, **options: Any) -> None:
        check_length(self.model, self.longest(), f"a row of {self.name}")
        super().execute(*args, **options)

    @abstractmethod
    def longest(self) -> int:
        """The most tokens that pass through the model for one row."""

    def check(self, network: Network) -> None:
        from paperclaims.measurements.engine.attention import Unsupported

        try:
            network.check_sweepable()
        except Unsupported as reason:
            raise NotRun(f"{self.model.name} cannot host adapters here: {reason}") from None

    @abstractmethod
    def use(self, network: Network, snapshots: Snapshots) -> list[Product]:
        """As `produce`, but free to add adapters to the network."""

    def produce(self, network: Network, snapshots: Snapshots) -> list[Product]:
        from paperclaims.measurements.engine.adapting import restored

        self.check(network)
        with restored(network):
            return self.use(network, snapshots)

    def product(self, adapter: Adapter, **about: object) -> Product:
        about |= {"kind": "adapter", "name": self.name, "host": self.model.name}
        return Product({CONFIG: adapter.config_file, WEIGHTS: adapter.weights_file}, about)


@dataclass(frozen=True)
class Train(_AdapterJob):
    """An oracle's rows come with `vectors`, or with `readings` to take from the host as it goes."""

    rows: Sequence[Row]
    recipe: Recipe
    seed: int
    injection: Injection | None = None
    vectors: Sequence[Vectors] = ()
    readings: Sequence[Reading] = ()
    beside: Sequence[tuple[str, bytes]] = ()  # files that describe the adapter, to keep with it

    @cached_property
    def _method(self) -> str:
        """All but the host, its activations and the seed: oracles to be compared must share it."""
        return digest([_fingerprint(self.rows, ()), self.recipe.model_dump(), self.injection])

    @cached_property
    def _inputs(self) -> str:
        return digest([_fingerprint((), self.vectors), self.readings])

    def longest(self) -> int:
        contexts = (max(reading.positions) + 1 for reading in self.readings)
        return max([*(len(row.prompt) + len(row.answer) - 1 for row in self.rows), *contexts])

    def questions(self) -> list[object]:
        return [["train", self._method, self._inputs, self.seed, self.model.checkpoint.title]]

    def use(self, network: Network, snapshots: Snapshots) -> list[Product]:
        from paperclaims.measurements.training import lora

        wrapped = lora.add_lora(network, self.recipe, self.seed)
        batches = lora.schedule(len(self.rows), self.recipe, self.seed)

        def stored(step: int) -> list[Vectors]:
            return [self.vectors[i] for i in batches[step]] if self.vectors else []

        on_demand = lora.vectors_on_demand(network, wrapped, self.readings, batches)
        lora.train(
            network,
            wrapped,
            self.rows,
            batches,
            on_demand if self.readings else stored,
            injection=self.injection,
            recipe=self.recipe,
            seed=self.seed,
            label=f"training {self.name}",
            snapshots=snapshots,
        )
        adapter = lora.export(wrapped, self.name, self.model.checkpoint.title)
        files, about = self.product(adapter, recipe=self._method, seed=self.seed)
        return [Product(files | dict(self.beside), about)]


@dataclass(frozen=True)
class Tune(_AdapterJob):
    """Fine-tuning on trl, through `rows` in order: DPO on pairs, and otherwise SFT.

    There is one entry for each step in `checkpoints`.
    """

    rows: Sequence[Row] | Sequence[Pair]
    recipe: Recipe
    checkpoints: Sequence[int]
    seed: int = 0
    libraries = (*_AdapterJob.libraries, "trl")

    def longest(self) -> int:
        return max(
            len(row.prompt) + len(reply)
            for row in self.rows
            for reply in (row[1:] if isinstance(row, Pair) else [row.answer])
        )

    def questions(self) -> list[object]:
        shared = [
            _fingerprint(self.rows, ()),
            self.recipe.model_dump(),
            self.model.checkpoint.title,
        ]
        seed = [self.seed] if self.seed else []  # so that entries from before it still replay
        return [["tune", *shared, step, *seed] for step in self.checkpoints]

    def use(self, network: Network, snapshots: Snapshots) -> list[Product]:
        from paperclaims.measurements.training.tuning import Tuning, tune

        tuning = Tuning(self.model, self.name, self.rows, self.recipe, self.checkpoints, self.seed)
        adapters = tune(tuning, network, snapshots)
        return [self.product(a, step=s) for a, s in zip(adapters, self.checkpoints, strict=True)]


@dataclass(frozen=True)
class Ask(_AdapterJob):
    """Sets of questions to a model, or to an oracle's adapter on it. Each set is one entry."""

    sets: Sequence[Questions]
    stops: Ids
    oracle: Adapter | None = None
    injection: Injection | None = None

    @cached_property
    def _questions(self) -> list[object]:
        shared = ["ask", self.stops, self.oracle and self.oracle.identity, self.injection]
        return [
            [*shared, _fingerprint(s.rows, s.vectors), s.decoding.model_dump()] for s in self.sets
        ]

    def longest(self) -> int:
        return max(
            len(row.prompt) + max(len(row.answer), decoding.tokens, 1) - 1
            for rows, decoding, _ in self.sets
            for row in rows
        )

    def questions(self) -> list[object]:
        return self._questions

    def use(self, network: Network, snapshots: Snapshots) -> list[Product]:
        from paperclaims.measurements.engine.adapting import apply_adapter
        from paperclaims.measurements.training.answers import answer

        if self.oracle:
            apply_adapter(network.model, self.oracle, lasting=False)
            network.find_parts()  # the adapter may have replaced the head or the final norm
        label, about = f"asking {self.name}", {"kind": "answers", "name": self.name}
        sets = answer(
            network, self.sets, self.injection, self.stops, label=label, snapshots=snapshots
        )
        return [
            Product({ANSWERS: json.dumps(found).encode()}, about | {"rows": len(found)})
            for found in sets
        ]
