"""Keeps the last network loaded, so that the next job on the same weights need not load it.

A process keeps one network at most. Processes that share a store take turns on a device. A large
network keeps its process's turn, and is given up as soon as another process asks for one.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from paperclaims.measurements.lab.jobs import Job
from paperclaims.measurements.store.store import Store

if TYPE_CHECKING:
    from paperclaims.measurements.engine.network import Network

# Weights below this share of the memory left free are in no other process's way.
SMALL_SHARE = 0.1
POLL_SECONDS = 0.1


@dataclass
class _Place:
    """A network in memory, and this process's turn on its device."""

    owner: object
    weights: object
    store: Store
    device: str
    network: Network | None = None
    loading: ExitStack = field(default_factory=ExitStack)
    turn: ExitStack | None = None
    closed: threading.Event = field(default_factory=threading.Event)

    @property
    def lock(self) -> str:
        return "cuda:0" if self.device == "cuda" else self.device

    @property
    def queue(self) -> str:
        """A lock that is held by whoever waits for the device."""
        return f"waiting for {self.lock}"

    def take_turn(self) -> None:
        with self.store.lock(self.queue):
            self.turn = ExitStack()
            self.turn.enter_context(self.store.lock(self.lock))

    def end_turn(self) -> None:
        if turn := self.turn:
            self.turn = None
            turn.close()

    def is_small(self) -> bool:
        from paperclaims.measurements.engine.loading import free_memory

        assert self.network
        size: int = sum(weight.nbytes for weight in self.network.model.parameters())
        return size <= SMALL_SHARE * free_memory(self.device)

    def close(self) -> None:
        self.closed.set()
        self.network = None
        try:
            self.loading.close()
        finally:
            self.end_turn()


class Keeper:
    """`owner` is any object that stands for a lab. Labs do not share networks."""

    def __init__(self) -> None:
        self._mutex = threading.RLock()
        self._idle: _Place | None = None

    def release(self, owner: object) -> None:
        if (place := self._idle) and place.owner is owner:
            self._close(place)

    def _close(self, place: _Place) -> None:
        with self._mutex:
            if self._idle is place:
                self._idle = None
                place.close()

    def run(self, job: Job, store: Store, device: str, owner: object) -> None:
        with self._mutex:
            job.execute(store, device, self._lend(job, store, device, owner))

    @contextmanager
    def _lend(self, job: Job, store: Store, device: str, owner: object) -> Iterator[Network]:
        from paperclaims.measurements.engine.loading import loaded

        weights = job.model.identity, device, bool(job.may_stream and job.model.spec.stream)
        place, self._idle = self._idle, None
        if not (place and (place.owner, place.weights) == (owner, weights)):
            if place:
                place.close()
            place = _Place(owner, weights, store, device)
        try:
            if is_new_turn := not place.turn:
                place.take_turn()
            with place.loading:  # which sees the job's error, and explains a lack of memory
                if place.network:
                    place.network.find_parts()  # so that nothing carries over from the last job
                else:
                    fresh = loaded(job.model, device, may_stream=job.may_stream)
                    place.network = place.loading.enter_context(fresh)
                yield place.network
                if not place.network.stream:
                    if is_new_turn and place.is_small():
                        place.end_turn()
                    elif is_new_turn:
                        threading.Thread(target=self._give_way, args=[place], daemon=True).start()
                    place.loading, self._idle = place.loading.pop_all(), place
        finally:
            if self._idle is not place:
                place.close()

    def _give_way(self, place: _Place) -> None:
        while not place.closed.wait(POLL_SECONDS):
            if place.store.is_locked(place.queue):
                self._close(place)


KEEPER = Keeper()
