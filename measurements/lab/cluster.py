"""The same jobs on a Ray cluster. Ray schedules and retries them; no disk is shared."""

import io
import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.lab.jobs import Job
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.model import Checkpoint, ModelSpec
from paperclaims.measurements.store.code import FOLDER
from paperclaims.measurements.store.exchange import entries, export_entries, import_entries
from paperclaims.measurements.store.store import Store

RETRIES = 3
IN_FLIGHT = 64


def copy_package(folder: Path) -> Path:
    """This copy of the code, for the nodes, with files in place of a checkout's links."""
    package, cached = FOLDER.parent, shutil.ignore_patterns("__pycache__", ".*")
    return Path(shutil.copytree(package, folder / "paperclaims", ignore=cached))


def _execute(job: Job, device: str, means: dict[str, str]) -> bytes | Exception:
    """On a node: run the job into a scratch store, and return that store's entries."""
    with tempfile.TemporaryDirectory() as folder:
        store, model, archive = Store(Path(folder)), job.model, io.BytesIO()
        try:
            if differing := [f"{k} {v}" for k, v in job.means(device).items() if means[k] != v]:
                raise NotRun(
                    f"a node has {differing[0]}, unlike this machine. Install the same versions"
                )
            wanted = model.checkpoint
            here = Checkpoint.find(wanted.source, wanted.revision, store)
            if here.revision != wanted.revision:
                raise NotRun(
                    f"a node has other weights in {wanted.source}. Copy them, or use a hub id"
                )
            replace(job, model=replace(model, checkpoint=here)).execute(store, device)
        except (NotRun, BadInput) as error:
            return error
        export_entries(entries(store), archive)
    return archive.getvalue()


class ClusterLab(Lab):
    def __init__(self, store: Store, address: str, *, released: Path | None, replay: bool) -> None:
        super().__init__(store, released=released, replay=replay)
        self.address = address

    @cached_property
    def ray(self) -> Any:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        try:
            import ray
        except ImportError:
            raise BadInput("--ray needs the extra of that name: install paperclaims[ray]") from None
        try:
            # Ray itself would go on trying a dead address for many minutes.
            place = urlsplit("//" + self.address.rpartition("//")[2])
            if place.port:
                socket.create_connection((place.hostname, place.port), timeout=10).close()
            with tempfile.TemporaryDirectory() as folder:
                ray.init(
                    self.address,
                    runtime_env={"py_modules": [str(copy_package(Path(folder)))]},
                    logging_level="ERROR",
                    log_to_driver=False,
                    ignore_reinit_error=True,
                )
        except (OSError, ValueError) as error:
            raise BadInput(f"--ray {self.address}: no cluster answers there") from error
        return ray

    def device(self, spec: ModelSpec) -> str:
        has_gpus = bool(self.ray.cluster_resources().get("GPU"))
        device = spec.device.partition(":")[0]
        if device == "auto":
            return "cuda" if has_gpus else "cpu"
        if device != "cpu" and not (device == "cuda" and has_gpus):
            raise NotRun(f'the cluster has no {device} device. Set device = "auto"')
        return device

    def execute(self, job: Job) -> None:
        ray, device = self.ray, self.device(job.model.spec)
        # A CPU job takes as many cores as the smallest node has, so that any node can run it.
        cores = min(
            filter(None, (n["Resources"].get("CPU") for n in ray.nodes() if n["Alive"])), default=1
        )
        # CUDA stays on the GPU that a process first saw, so a worker takes one GPU job and ends.
        needs = {"num_gpus": 1, "max_calls": 1} if device == "cuda" else {"num_cpus": cores}
        # A fresh checkpoint leaves the caller's open tokenizer behind.
        job = replace(job, model=replace(job.model, checkpoint=replace(job.model.checkpoint)))
        task = ray.remote(max_retries=RETRIES, **needs)(_execute)
        try:
            result = ray.get(task.remote(job, device, job.means(device)))
        except ray.exceptions.OutOfMemoryError as error:
            raise NotRun(
                f"Ray stopped the job on {job.model.name}, because its node ran out of memory. "
                'Use larger nodes, or set dtype = "bfloat16"'
            ) from error
        except (ray.exceptions.WorkerCrashedError, ray.exceptions.NodeDiedError) as error:
            raise NotRun(
                f"the cluster lost this job {RETRIES + 1} times. Check its nodes' memory"
            ) from error
        if isinstance(result, Exception):
            raise result
        import_entries(io.BytesIO(result), self.store)

    def map[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        pool = ThreadPoolExecutor(IN_FLIGHT)
        try:
            return list(pool.map(work, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def start(self) -> None:
        """Send out every model's sweep at once."""

        def sweep(model: Any) -> None:
            with suppress(NotRun):  # remembered, and reported by the claims that need this model
                self.measure(model, self.expected[model])

        _ = self.ray
        self.map(sweep, list(self.expected))
