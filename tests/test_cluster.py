"""A real Ray cluster of two nodes on loopback."""

import os
import socket
import threading
import time
from types import SimpleNamespace

import pytest

from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.lab.cluster import ClusterLab
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.store.store import Store
from tests.test_crashes import CLAIMS, numbers
from tests.test_oracle import training_job

# Otherwise Ray trades a loopback address for this machine's outward one.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
ray = pytest.importorskip("ray")


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    from ray.cluster_utils import Cluster

    monkeypatch.chdir(tmp_path)  # Ray puts this folder on workers' paths, ahead of shipped code
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    quiet = {
        "node_ip_address": "127.0.0.1",
        "include_dashboard": False,
        "object_store_memory": 100 << 20,
    }
    checks = {
        "health_check_period_ms": 300,
        "health_check_initial_delay_ms": 0,
        "health_check_failure_threshold": 5,
    }
    started = Cluster(
        initialize_head=True, head_node_args=quiet | {"num_cpus": 1, "_system_config": checks}
    )
    started.second = started.add_node(**quiet, num_cpus=1)
    yield started
    ray.shutdown()
    started.shutdown()


def test_a_cluster_gives_the_local_results_though_a_node_dies_midway(
    project, cluster, loads, checkpoint, lab, open_model
):
    expected = numbers(
        project.pytest(*CLAIMS, "--update-baseline", "--store", project.folder / "local")
    )
    loads.clear()
    killed = []

    def kill_a_busy_node():
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            time.sleep(0.2)
            if ray.is_initialized() and not ray.available_resources().get("CPU"):
                killed.append(cluster.remove_node(cluster.second, allow_graceful=False))
                return

    killer = threading.Thread(target=kill_a_busy_node, daemon=True)
    killer.start()
    done = project.pytest(*CLAIMS, "--ray", cluster.address)
    assert killed
    assert (done.code, loads) == (0, []), done.output
    assert numbers(done) == expected

    job = training_job(open_model(checkpoint()))
    remote = ClusterLab(
        Store(project.folder / "remote"), cluster.address, released=None, replay=False
    )
    theirs = Adapter.read("", remote.run(job)[0].folder)
    assert not loads
    shipped = ray.remote(lambda: __import__("paperclaims").__file__)
    assert "py_modules_files" in ray.get(shipped.remote())
    assert theirs == Adapter.read("", lab.run(job)[0].folder)


def test_a_gpu_job_gets_a_worker_of_its_own_and_rays_lack_of_memory_is_explained(
    lab, checkpoint, open_model
):
    """Ray builds the task, and a stand-in for its cluster refuses it."""
    tasks = []

    def remote(**options):
        return lambda function: tasks.append(ray.remote(**options)(function)) or stand_in

    def out_of_memory(*_):
        raise ray.exceptions.OutOfMemoryError("the node ran low")

    stand_in = SimpleNamespace(remote=out_of_memory)
    remote_lab = ClusterLab(lab.store, "unused", released=None, replay=False)
    remote_lab.ray = SimpleNamespace(
        cluster_resources=lambda: {"GPU": 2},
        nodes=list,
        remote=remote,
        get=None,
        exceptions=ray.exceptions,
    )
    with pytest.raises(NotRun, match="its node ran out of memory"):
        remote_lab.run(training_job(open_model(checkpoint(), device="auto")))
    assert [(task._num_gpus, task._max_calls) for task in tasks] == [(1, 1)]


def test_an_address_with_no_cluster_is_a_usage_error(project):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = project.pytest(*CLAIMS, "--ray", f"127.0.0.1:{unused.getsockname()[1]}")
    assert done.code == 4
    assert "no cluster answers there" in done.output
