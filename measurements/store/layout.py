"""The names that we give to things in a store, and so how we tell a store from another folder."""

import re
from contextlib import suppress
from pathlib import Path

from paperclaims.measurements.store.entry import Damaged, Key, read_entry

MARK = ".paperclaims-store"
HASH = "[0-9a-f]{32}"
HOW = "[0-9a-f]{9,32}"  # a snapshot's is its step
PARTS = ("imported", "partial", "digests")  # stores within the store
CACHES = ("released", "pytest", "hypothesis")  # filled by libraries
CHARTS = r"vega-.*\.js"  # a report keeps its chart library in the default store's folder


def children(folder: Path, pattern: str = r"(?s)[^.].*") -> list[Path]:
    """By default all but hidden files, which file managers and version control leave about."""
    try:
        return sorted(path for path in folder.iterdir() if re.fullmatch(pattern, path.name))
    except (FileNotFoundError, NotADirectoryError):
        return []


def keys_in(root: Path, what: str | None = None) -> list[Key]:
    questions = [root / "entries" / what] if what else children(root / "entries", HASH)
    return [Key(q.name, how.name) for q in questions for how in children(q, HOW) if how.is_dir()]


def _holds_only(folder: Path, *names: str) -> bool:
    is_folder = folder.is_dir() and not folder.is_symlink()
    return is_folder and all(path.name in names for path in children(folder, ".*"))


def batches_in(root: Path) -> list[Path]:
    """Jobs' entries that are whole, and wait to be moved into place."""
    return [f for f in children(root / "finished", HASH) if _holds_only(f, "entries", "tmp")]


def scratch_in(root: Path) -> list[Path]:
    return [f for f in children(root / "tmp", r"tmp\w{8}") if _holds_only(f, "entry")]


def set_aside_in(folder: Path) -> list[Path]:
    return children(folder, f"{HASH}-{HOW}-[0-9a-f]{{8}}")


def _has_a_sealed_entry(root: Path) -> bool:
    for key in keys_in(root):
        with suppress(Damaged):
            return bool(read_entry(root.joinpath("entries", *key), key, check_files=False))
    return False


def foreign_file(root: Path) -> Path | None:
    """Something that shows `root` to be no store. Early stores have no mark, but have entries."""
    stores = [root, *(root / part for part in PARTS)]
    if (root / MARK).is_file() or any(map(_has_a_sealed_entry, stores)):
        return None
    for store in stores:
        ours = {
            "entries": children(store / "entries", HASH),
            "finished": batches_in(store),
            "tmp": scratch_in(store),
            "locks": children(store / "locks", rf"{HASH}\.lock"),
        }
        for path in sorted(set(children(store)) - set(children(store, CHARTS))):
            if not path.is_dir() or path.name not in (*ours, *PARTS, *CACHES, "lost+found"):
                return path
            if path.name in ours and (others := set(children(path)) - set(ours[path.name])):
                return min(others)
    return None
