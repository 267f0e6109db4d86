"""A content-addressed folder of finished measurements and adapters.

An entry is `entries/<what>/<how>/`: its files, and `record.json` with their hashes. `what` digests
the question (weights, dtype, token ids, intervention) and `how` the means (device kind, code and
library versions). An entry appears by one rename, so it is whole or absent.
"""

import errno
import hashlib
import json
import os
import shutil
import tempfile
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
from filelock import FileLock, Timeout

from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.progress import say

FORMAT = 1
RECORD = "record.json"


def default_store() -> str:
    return os.environ.get("PAPERCLAIMS_STORE") or platformdirs.user_cache_dir("paperclaims")


def digest(value: object) -> str:
    """Hash anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Key(NamedTuple):
    what: str
    how: str


@dataclass(frozen=True)
class Entry:
    key: Key
    folder: Path
    about: dict[str, Any]

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.iterdir())


def read_entry(folder: Path, key: Key) -> Entry:
    """Open an entry, raising ValueError unless it is whole and was written for `key`."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        seal = record.pop("seal")
        files = {p.name: file_digest(p) for p in folder.iterdir() if p.name in record["files"]}
        if seal != digest(record) or files != record["files"]:
            raise ValueError("its contents do not match their hashes")
        if Key(*record["key"]) != key:
            raise ValueError("it was written for another measurement")
        return Entry(key, folder, record["about"])
    except (OSError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it cannot be read ({error!r})") from error


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    @property
    def imported(self) -> "Store":
        """Entries made elsewhere. Kept apart so that they are replayed only on request."""
        return Store(self.root / "imported")

    @property
    def partial(self) -> "Store":
        """Snapshots of unfinished jobs."""
        return Store(self.root / "partial")

    def folder(self, key: Key) -> Path:
        return self.root / "entries" / key.what / key.how

    def keys(self, what: str = "*") -> list[Key]:
        self._publish()
        folders = (self.root / "entries").glob(f"{what}/*/")
        return sorted(Key(folder.parent.name, folder.name) for folder in folders)

    def get(self, key: Key) -> Entry | None:
        """The entry, or None. A damaged one is dropped so that it gets measured again."""
        folder = self.folder(key)
        if not folder.exists():
            self._publish()
        if not folder.exists():
            return None
        try:
            return read_entry(folder, key)
        except ValueError as error:
            warnings.warn(f"dropped the stored entry {folder}: {error}", stacklevel=2)
            self.remove(key)
            return None

    def remove(self, key: Key) -> None:
        shutil.rmtree(self.folder(key), ignore_errors=True)

    @contextmanager
    def _staging(self, target: Path) -> Iterator[Path]:
        """A folder that becomes `target` when the block ends without an error."""
        try:
            (self.root / "tmp").mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.root / "tmp") as scratch:
                folder = Path(scratch) / "entry"
                folder.mkdir()
                yield folder
                for path in filter(Path.is_file, folder.rglob("*")):
                    with path.open("rb+") as file:
                        os.fsync(file.fileno())
                target.parent.mkdir(parents=True, exist_ok=True)
                folder.rename(target)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise NotRun(
                    f"the disk that holds the store {self.root} is full. "
                    "Free some room, run `paperclaims store prune`, or choose another --store"
                ) from error
            # Another run finished the same entry first, which is as good.
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise

    @contextmanager
    def writing(self, key: Key, about: dict[str, Any]) -> Iterator[Path]:
        """A folder to fill. Its files are hashed and published together, or not at all."""
        with self._staging(self.folder(key)) as folder:
            yield folder
            record = {
                "format": FORMAT,
                "key": key,
                "files": {path.name: file_digest(path) for path in folder.iterdir()},
                "about": about | {"made": datetime.now(UTC).isoformat(timespec="seconds")},
            }
            (folder / RECORD).write_text(json.dumps(record | {"seal": digest(record)}, indent=1))

    @contextmanager
    def together(self) -> Iterator["Store"]:
        """A scratch store whose entries all join this one, or none does, even if the run is killed.

        Half of a sweep's entries would leave the rest to a smaller tree, which rounds differently.
        """
        with self._staging(self.root / "finished" / uuid.uuid4().hex) as folder:
            yield Store(folder)
        self._publish()

    def _publish(self) -> None:
        for batch in map(Store, self.root.glob("finished/*")):
            keys = batch.keys()
            for key in keys:
                with suppress(OSError):  # another run moved it, or has made the same entry
                    self.folder(key).parent.mkdir(parents=True, exist_ok=True)
                    batch.folder(key).rename(self.folder(key))
            if all(self.folder(key).exists() for key in keys):
                shutil.rmtree(batch.root, ignore_errors=True)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Saves work between processes. Nothing depends on it for being right."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / "locks" / f"{digest(name)}.lock")
        try:
            held = lock.acquire(timeout=5)
        except Timeout:
            say(f"waiting for another job that uses the store {self.root}")
            held = lock.acquire()
        with held:
            yield
