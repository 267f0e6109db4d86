"""A lab loads a model once for many jobs, and lets go of it in time."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch

from paperclaims.measurements.engine.requests import Scores
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.lab import keeper
from paperclaims.measurements.lab.jobs import Measure
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.store.store import Store
from paperclaims.measurements.training.jobs import Ask, Questions, Train
from paperclaims.measurements.training.rows import Decoding, Recipe, Row

ROWS = [Row((1, 5, 6, 7 + i), (9 + i, 2)) for i in range(2)]
QUESTIONS = [Questions(ROWS, Decoding(tokens=2))]


def request(number):
    return Scores([(3, 4 + number), (3, *[5] * (1 + number % 7))], (7, 8))


@pytest.fixture
def alive(monkeypatch):
    """How many of the models that have measured are still in memory."""
    weights, produce = weakref.WeakSet(), Measure.produce

    def watching(self, network, snapshots):
        weights.add(network.model)
        return produce(self, network, snapshots)

    def count():
        gc.collect()
        return len(weights)

    monkeypatch.setattr(Measure, "produce", watching)
    return count


def test_many_jobs_load_once_and_equal_those_of_a_fresh_load(
    lab, checkpoint, open_model, loads, tmp_path
):
    model = open_model(checkpoint())
    found = [lab.measure(model, [request(number)])[0] for number in range(8)]
    lab.run(Ask(model, "a", QUESTIONS, (2,)))
    assert len(loads) == 1
    (fresh,) = Lab(Store(tmp_path / "other")).measure(model, [request(7)])
    assert len(loads) == 2
    np.testing.assert_array_equal(found[7].values, fresh.values)


def test_weights_that_a_job_changed_are_never_measured(lab, checkpoint, open_model, tmp_path):
    model = open_model(checkpoint())
    expected = [Lab(Store(tmp_path / "b")).measure(model, [request(n)])[0].values for n in (1, 2)]
    lab.measure(model, [request(0)])
    (trained,) = lab.run(Train(model, "a", ROWS, Recipe(rank=2, batch=2, learning_rate=0.1), 0))
    np.testing.assert_array_equal(lab.measure(model, [request(1)])[0].values, expected[0])
    lab.run(Ask(model, "a", QUESTIONS, (2,), Adapter.read("a", trained.folder)))
    np.testing.assert_array_equal(lab.measure(model, [request(2)])[0].values, expected[1])


def test_an_adapter_does_not_depend_on_the_jobs_before_it(lab, checkpoint, open_model, tmp_path):
    model = open_model(checkpoint())
    job = Train(model, "a", ROWS, Recipe(rank=2, batch=2, steps=2, learning_rate=0.1), 0)
    expected = Adapter.read("a", Lab(Store(tmp_path / "fresh")).run(job)[0].folder)
    lab.measure(model, [request(6)])
    lab.run(replace(job, seed=1))
    lab.run(Ask(model, "a", QUESTIONS, (2,), expected))
    assert Adapter.read("a", lab.run(job)[0].folder) == expected


def test_one_model_is_in_memory_at_most(lab, checkpoint, open_model, alive, tmp_path):
    first, second = open_model(checkpoint()), open_model(checkpoint(seed=7))
    for model in (first, second):
        lab.measure(model, [request(0)])
    assert alive() == 1
    lab.release()
    assert alive() == 0
    other = Lab(Store(tmp_path / "other"))
    for each in (lab, other):
        each.measure(first, [request(1)])
    assert alive() == 1
    del other, each
    assert alive() == 0


def test_a_model_that_is_to_stream_is_neither_kept_nor_lent_whole(
    lab, checkpoint, open_model, alive
):
    model = open_model(checkpoint(), stream=True)
    lab.run(Ask(model, "a", QUESTIONS, (2,)))
    assert lab.measure(model, [request(0)])[0].about["engine"] == "streamed sweep"
    assert alive() == 0


@pytest.mark.parametrize(("share", "left"), [(0, 0), (1, 1)], ids=["large", "small"])
def test_a_large_model_is_given_up_to_whoever_waits_for_the_device(
    lab, checkpoint, open_model, alive, loads, monkeypatch, share, left
):
    monkeypatch.setattr(keeper, "SMALL_SHARE", share)
    model = open_model(checkpoint())
    for number in range(2):
        lab.measure(model, [request(number)])
    assert (len(loads), lab.store.is_locked("cpu")) == (1, not left)
    other = keeper._Place(None, None, lab.store, "cpu")
    other.take_turn()
    assert alive() == left
    other.close()


def test_a_failure_keeps_no_weights_and_is_remembered_for_its_device_alone(
    lab, checkpoint, open_model, monkeypatch, loads
):
    model, seen, produce = open_model(checkpoint(), device="auto"), [], Measure.produce

    def failing(self, network, snapshots):
        module = network.model
        seen.append(weakref.ref(module))
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Measure, "produce", failing)
    errors = []
    for _ in range(2):
        with pytest.raises(NotRun, match="ran out of memory") as caught:
            lab.measure(model, [request(0)])
        errors.append(caught.value)
    gc.collect()
    assert [module() for module in seen] == [None]
    assert not lab.store.is_locked(lab.device(model.spec))
    monkeypatch.setattr(Measure, "produce", produce)
    on_cpu = replace(model, spec=model.spec.model_copy(update={"device": "cpu"}))
    assert lab.measure(on_cpu, [request(0)])


def test_a_lab_that_retries_remembers_no_failure(lab):
    def fail():
        raise NotRun("not now")

    lab = Lab(lab.store, retry=True)
    with pytest.raises(NotRun):
        lab.once("name", fail)
    assert lab.once("name", lambda: 1) == 1


CLAIM = """
@claim("Its logit is finite")
def test_number_{0}(model, verify):
    (values,) = model.measure(Scores([(3, 4, {0})], (7,)))
    verify(Fact(bool(abs(values).max() < 1e9), None, "finite"), holds)
"""


def test_forty_claims_that_each_measure_load_the_model_once(project, checkpoint, loads, alive):
    file = project.folder / "test_forty.py"
    file.write_text("from paperclaims import *\n" + "".join(map(CLAIM.format, range(40))))
    done = project.pytest("-p", "paperclaims", "--model", checkpoint(), paths=[file])
    assert done.code == 0, done.output
    assert [result.verdict for result in done.run.claims] == ["supported"] * 40
    assert (len(project.store.keys()), len(loads), alive()) == (40, 1, 0)
