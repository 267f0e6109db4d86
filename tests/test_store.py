"""No stale hit and no lost work."""

import errno
import json
import os
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from paperclaims.command import main
from paperclaims.measurements.engine.requests import Patches, Scores
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.lab import jobs
from paperclaims.measurements.lab.jobs import Measure
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models import model as models
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.store.exchange import entries
from paperclaims.measurements.store.store import Key

REQUEST = Scores([(3, 4, 5), (3, 4, 6)], (7, 8))
PATCHES = Patches(REQUEST.prompts, [(0, 1)], [1], (7, 8))


def test_every_part_of_the_key_changes_it(checkpoint, open_model, monkeypatch):
    model = open_model(checkpoint())

    def key(model=model, request=PATCHES, device="cpu"):
        return Measure(model, [request]).keys(device)[0]

    keys = [
        key(),
        key(open_model(checkpoint(seed=7))),
        key(open_model(checkpoint(), dtype="bfloat16")),
        key(open_model(checkpoint(), engine="plain")),
        key(replace(model, adapter=Adapter("a", b"{}", b"1"))),
        key(replace(model, adapter=Adapter("a", b"{}", b"2"))),
        key(device="cuda"),
        *(
            key(request=replace(PATCHES, **change))
            for change in (
                {"prompts": [(3, 4, 5), (3, 4, 7)]},
                {"pairs": [(1, 0)]},
                {"blocks": [2]},
                {"tokens": (7, 9)},
            )
        ),
    ]
    version = jobs.version
    for library in ("torch", "transformers"):
        monkeypatch.setattr(
            jobs, "version", lambda name, new=library: "99" if name == new else version(name)
        )
        keys.append(key())
    monkeypatch.setattr(jobs.code_of(Measure), "digest", "edited")
    assert len({*keys, key()}) == len(keys) + 1


def test_a_folders_identity_covers_shards_of_any_name(checkpoint, lab, tmp_path):
    folder = shutil.copytree(checkpoint(), tmp_path / "model")
    shard = (folder / "model.safetensors").rename(folder / "part.safetensors")
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": dict.fromkeys(load_file(shard), shard.name)}))
    before = models.Checkpoint.find(str(folder), None, lab.store).revision
    shutil.copy(checkpoint(seed=7) / "model.safetensors", shard)
    assert models.Checkpoint.find(str(folder), None, lab.store).revision != before
    index.write_text(index.read_text()[:-9])
    with pytest.raises(NotRun, match=r"index\.json of model is damaged"):
        models.Checkpoint.find(str(folder), None, lab.store)


def test_an_adapter_beside_a_models_weights_is_refused(checkpoint, open_model, tmp_path):
    folder = shutil.copytree(checkpoint(), tmp_path / "model")
    Adapter("a", b"{}", b"1").write(folder)
    with pytest.raises(NotRun, match="has an adapter beside its weights"):
        open_model(folder)


@pytest.mark.parametrize("remembered", [False, True])
def test_editing_a_local_model_in_place_is_never_a_hit(
    checkpoint, lab, tmp_path, monkeypatch, remembered
):
    monkeypatch.setattr(models, "REHASH_BELOW", 0 if remembered else 1 << 30)
    file = shutil.copytree(checkpoint(), tmp_path / "model") / "model.safetensors"

    def measure():
        fresh = Lab(lab.store)
        return fresh.measure(fresh.model("m", models.ModelSpec(id=str(file.parent))), [REQUEST])[
            0
        ].values

    before, stat = measure(), file.stat()
    save_file(
        {name: 2 * weight for name, weight in load_file(file).items()}, file, {"format": "pt"}
    )
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert not np.allclose(measure(), before)


@pytest.mark.parametrize("name", ["arrays.safetensors", "record.json"])
@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-9] + b"7" + b[-8:-1] + b"x", None],
)
def test_a_damaged_entry_is_measured_again(checkpoint, lab, open_model, name, damage):
    model = open_model(checkpoint())
    (before,) = lab.measure(model, [REQUEST])
    file = next(entries(lab.store)).folder / name
    if damage:
        file.write_bytes(damage(file.read_bytes()))
    else:
        file.unlink()
    with pytest.warns(UserWarning, match="is damaged: .* It was set aside"):
        (after,) = Lab(lab.store).measure(model, [REQUEST])
    np.testing.assert_array_equal(after.values, before.values)
    (kept,) = lab.store.damaged.iterdir()
    assert len(list(kept.iterdir())) == (2 if damage else 1)


def test_a_full_disk_is_named_and_loses_nothing_finished(
    checkpoint, lab, open_model, monkeypatch, loads
):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    model = open_model(checkpoint())
    lab.measure(model, [REQUEST])
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(NotRun, match=r"is full\. Free some room"):
            lab.measure(model, [PATCHES])
    assert len(lab.store.keys()) == 1
    assert not list(lab.store.root.glob("tmp/*"))
    assert Lab(lab.store).missing(model, [REQUEST, PATCHES]) == [PATCHES]


def test_two_writers_of_one_entry_leave_one_whole_entry(lab):
    key = Key("what", "how")
    with lab.store.writing(key, {"by": "slow"}) as slow:
        (slow / "a.json").write_text("1")
        with lab.store.writing(key, {"by": "fast"}) as fast:
            (fast / "a.json").write_text("2")
    entry = lab.store.get(key)
    assert (entry.about["by"], (entry.folder / "a.json").read_text()) == ("fast", "2")


def store_command(*args):
    return main(["store", *map(str, args)])


def test_a_reviewer_replays_what_another_machine_measured(project, loads, monkeypatch):
    claim, archive = ("-k", "test_toy_moves"), project.folder / "all.zip"
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "version", lambda _: "0.1+elsewhere")
        theirs = project.pytest(*claim).result("toy_moves")
    assert store_command("export", archive, "--store", project.store.root) == 0
    shutil.rmtree(project.store.root)
    assert store_command("import", archive, "--store", project.store.root) == 0

    loads.clear()
    project.replace("[models.large]", 'device = "cuda:7"\n[models.large]')
    replayed = project.pytest(*claim, "--replay")
    ours = replayed.result("toy_moves")
    assert (ours.estimate, loads) == (theirs.estimate, [])
    provenance = replayed.run.sources_of(ours)[0].provenance
    assert (provenance["torch"], provenance["imported"]) == ("0.1+elsewhere", "True")
    project.replace('device = "cuda:7"', "")
    project.pytest(*claim)
    assert len(loads) == 2  # only on request


@pytest.mark.parametrize("member", ["../../escape.json", f"{'a' * 32}/{'b' * 32}/record.json"])
def test_a_foreign_or_damaged_archive_imports_nothing(lab, tmp_path, capfd, member):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr(member, "{}")
    assert store_command("import", tmp_path / "bad.zip", "--store", lab.store.root) == 4
    assert "not a whole export" in capfd.readouterr().err
    assert not list(tmp_path.rglob("*.json"))


def test_prune_removes_only_what_it_is_told_to_and_only_with_yes(
    checkpoint, lab, open_model, capfd
):
    for folder in (checkpoint(), checkpoint("gpt2")):
        lab.measure(open_model(folder), [REQUEST])
    where = "--store", lab.store.root
    for args in (["--all"], ["--yes"], ["--older-than", 1, "--yes"]):
        store_command("prune", *args, *where)
        assert len(lab.store.keys()) == 2
    store_command("prune", "--model", "gpt2", "--yes", *where)
    capfd.readouterr()
    store_command("list", *where)
    listed = capfd.readouterr().out
    assert "scores llama" in listed
    assert "1 entries" in listed


def test_a_jobs_entries_all_appear_though_it_dies_while_moving_them(
    checkpoint, lab, open_model, monkeypatch
):
    model = open_model(checkpoint())
    with monkeypatch.context() as patch:
        patch.setattr(type(lab.store), "_publish", lambda _: None)
        Measure(model, [REQUEST, PATCHES]).execute(lab.store, "cpu")
        assert not lab.store.keys()
    assert lab.missing(model, [REQUEST, PATCHES]) == []
