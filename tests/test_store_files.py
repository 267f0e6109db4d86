"""A store changes only what it wrote, and tells the truth when it cannot."""

import errno
import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from paperclaims.command import main
from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.model import ModelSpec
from paperclaims.measurements.paths import user_path, writable_file, writable_folder
from paperclaims.measurements.store import layout
from paperclaims.measurements.store.exchange import entries
from paperclaims.measurements.store.store import Key, Store, digest, open_store
from paperclaims.reports import drawing
from tests.first_store import REQUESTS, train_and_ask

FIRST = Path(__file__).parent / "data/first-store"
KEY = Key("a" * 32, "b" * 32)
THEIRS = [
    "finished/run1/weights.bin",
    f"finished/{'c' * 32}/weights.bin",
    "entries/2026/march/notes.txt",
    "imported/entries/old/scans/one.png",
    "partial/tmp/draft/one.tex",
    "tmp/draft/one.tex",
    "tmp/tmpab12cd34/one.tex",
    "damaged/car/photo.png",
    "notes.txt",
]


def command(store, *args):
    return main(["store", *map(str, args), "--store", str(store.root)])


def put(store, key=KEY):
    with store.writing(key, {"model": "m"}) as folder:
        (folder / "a.json").write_text("1")
    return store.get(key)


def plant(root, name):
    (file := root / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_text("mine")
    os.utime(file.parent, (0, 0))
    return file


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def redate(entry, made):
    file = entry.folder / "record.json"
    record = json.loads(file.read_text())
    del record["seal"]
    record["about"]["made"] = made
    file.write_text(json.dumps(record | {"seal": digest(record)}))


def refusing(number):
    def refuse(*_, **__):
        raise OSError(number, os.strerror(number))

    return refuse


@pytest.mark.parametrize("name", THEIRS)
def test_a_folder_that_is_no_store_is_refused_and_left_alone(lab, name, capfd):
    plant(lab.store.root, name)
    before = contents(lab.store.root)
    for args in (["list"], ["prune", "--all", "--damaged", "--yes"], ["import", "a.zip"]):
        assert command(lab.store, *args) == 4
        assert "is not a store: it holds" in capfd.readouterr().err
    with pytest.raises(BadInput, match="is not a store"):
        put(lab.store)
    assert contents(lab.store.root) == before


def test_the_default_store_opens_after_a_report_has_kept_its_chart_library(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("PAPERCLAIMS_STORE", raising=False)
    monkeypatch.setattr(drawing, "convert", lambda *_, **__: b"script")
    drawing.chart_library()
    (kept,) = tmp_path.glob("paperclaims/*.js")
    assert put(open_store()).folder.is_relative_to(kept.parent)


def test_other_files_in_a_store_outlast_pruning(lab):
    put(lab.store)
    files = [plant(lab.store.root, name) for name in THEIRS]
    abandoned = plant(lab.store.root, "tmp/tmp12345678/entry/a.json").parent.parent
    os.utime(abandoned, (0, 0))
    assert command(lab.store, "prune", "--all", "--damaged", "--yes") == 0
    assert (lab.store.keys(), abandoned.exists()) == ([], False)
    assert all(file.exists() for file in files)


def test_an_entry_that_holds_someones_file_is_not_pruned(lab, capfd):
    file = plant(put(lab.store).folder, "notes.json")
    assert command(lab.store, "prune", "--all", "--yes") == 4
    assert "notes.json is not part of its entry" in capfd.readouterr().err
    assert file.exists()
    assert lab.store.get(KEY)


@pytest.mark.parametrize("name", [".gitignore", "pytest/v/x", "hypothesis/x", "released/a.csv"])
def test_a_folder_with_only_caches_becomes_a_store(lab, name):
    plant(lab.store.root, name)
    assert put(open_store(lab.store.root))
    assert (lab.store.root / layout.MARK).exists()


@pytest.mark.parametrize("number", [errno.EIO, errno.EACCES, errno.EMFILE, errno.ESTALE])
def test_a_read_error_changes_nothing(lab, monkeypatch, number):
    put(lab.store)
    before = contents(lab.store.root)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", refusing(number))
        with pytest.raises(NotRun, match="It was left as it is"):
            lab.store.get(KEY)
    assert contents(lab.store.root) == before
    assert lab.store.get(KEY)


def test_a_damaged_entry_stays_until_it_is_pruned_by_name(lab, capfd):
    (put(lab.store).folder / "a.json").write_text("2")
    with pytest.warns(UserWarning, match="set aside"):
        command(lab.store, "list")
    assert "1 damaged entries are set aside" in capfd.readouterr().out
    command(lab.store, "prune", "--all", "--yes")
    assert [file.read_text() for file in lab.store.damaged.glob("*/a.json")] == ["2"]
    command(lab.store, "prune", "--damaged", "--yes")
    assert not list(lab.store.damaged.iterdir())


def test_a_read_only_store_can_be_exported_and_says_that_it_was_not_pruned(
    lab, monkeypatch, capfd, tmp_path
):
    put(lab.store)
    monkeypatch.setattr(Path, "rename", refusing(errno.EROFS))
    assert command(lab.store, "export", tmp_path / "a.zip") == 0
    assert command(lab.store, "prune", "--all", "--yes") == 4
    out, err = capfd.readouterr()
    assert "removed" not in out
    assert "1 of these 1 are still there" in err
    assert "Read-only file system" in err
    assert lab.store.get(KEY)


def test_a_full_store_stops_a_job_before_its_model_loads(
    lab, checkpoint, open_model, loads, monkeypatch
):
    model = open_model(checkpoint())
    monkeypatch.setattr(Path, "write_bytes", refusing(errno.ENOSPC))
    with pytest.raises(NotRun, match="is full"):
        lab.measure(model, REQUESTS[:1])
    assert not loads


def test_ages_that_are_negative_prune_nothing_and_hide_nothing(lab, capfd):
    redate(put(lab.store), "2999-01-01T00:00:00+00:00")
    assert command(lab.store, "prune", "--older-than=-1", "--yes") == 4
    command(lab.store, "list")
    assert "1 entries" in capfd.readouterr().out


def test_typed_paths_are_expanded_or_refused(lab, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert user_path("~/out") == user_path("out", tmp_path) == tmp_path / "out"
    put(lab.store)
    assert main(["store", "export", "~/a.zip", "--store", "~/store"]) == 0
    assert main(["store", "import", "~/a.zip", "--store", "~/new/store"]) == 0
    assert Store(tmp_path / "new/store").imported.get(KEY)
    (tmp_path / "loop").symlink_to("loop")
    for typed in ("~no-such-user/x", "", "a\0b", "x" * 5000, "~/loop/x", "~/a.zip"):
        assert main(["store", "list", "--store", typed]) == 4
    for typed in ("~/a.zip/b.zip", "~", "~/a.zip"):
        assert command(lab.store, "export", typed) == 4
    assert command(lab.store, "import", "~/absent.zip") == 4
    assert "Errno" not in capfd.readouterr().err
    (tmp_path / "broken").symlink_to("nowhere")
    for check, name in ((writable_folder, "a.zip"), (writable_file, "broken/b.json")):
        with pytest.raises(BadInput, match="not a folder that can be written"):
            check("--option", tmp_path / name)


@pytest.fixture
def replaying(lab, tmp_path):
    """A lab with what the first release stored, by way of an export, and its model."""
    old = Store(tmp_path / "old")
    with zipfile.ZipFile(FIRST / "store.zip") as archive:
        archive.extractall(old.root)
    plant(old.root, "README.md")
    assert command(old, "export", tmp_path / "all.zip") == 0
    assert command(lab.store, "import", tmp_path / "all.zip") == 0
    assert put(old)
    lab = Lab(lab.store, replay=True)
    return lab, lab.model("tiny", ModelSpec(id=str(FIRST / "tiny"), device="cpu"))


def test_the_first_releases_entries_export_and_replay(replaying, loads):
    lab, model = replaying
    old = lab.measure(model, REQUESTS)
    assert len({entry.key for entry in train_and_ask(lab, model)}) == 5
    assert (loads, lab.notes, lab.store.keys()) == ([], [], [])
    for theirs, ours in zip(old, Lab(lab.store).measure(model, REQUESTS), strict=True):
        np.testing.assert_allclose(ours.values, theirs.values, atol=1e-4)


@pytest.mark.parametrize("how", ["0" * 32, "f" * 32])
@pytest.mark.parametrize(("year", "is_newest"), [(2001, False), (2999, True)])
def test_replay_takes_the_newest_and_says_that_it_chose(replaying, how, year, is_newest):
    lab, model = replaying
    imported = lab.store.imported
    (old,) = (entry for entry in entries(imported) if entry.about["kind"] == "scores")
    key = Key(old.key.what, how)
    with imported.writing(key, old.about | {"other": True}) as folder:
        shutil.copy(old.folder / "arrays.safetensors", folder)
    redate(imported.get(key), f"{year}-01-01T00:00:00+00:00")
    assert ("other" in lab.measure(model, REQUESTS[:1])[0].about) == is_newest
    (note,) = lab.notes
    assert "several versions" in note


def test_replay_says_when_it_measured_here_after_all(replaying, loads):
    lab, model = replaying
    for each in (lab, Lab(lab.store, replay=True)):  # now, and found in the store later
        each.measure(model, [REQUESTS[0], type(REQUESTS[0])([(1, 9)], (7,))])
        (note,) = each.notes
        assert "measured here, not replayed" in note
    assert len(loads) == 1


def test_a_reply_that_no_job_made_is_replayed_or_noted(lab):
    lab, other = Lab(lab.store, replay=True), Key("c" * 32, "d" * 32)
    put(lab.store.imported)
    assert (bool(lab.stored(KEY, "judge")), lab.notes) == (True, [])
    assert lab.stored(other, "judge") is None
    assert "for judge were not among the imported" in lab.notes[0]
