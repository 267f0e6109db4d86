"""A content-addressed folder of finished measurements and adapters.

An entry is `entries/<what>/<how>/`. `what` digests the question (weights, dtype, token ids,
intervention) and `how` the means (device kind, code and library versions). An entry appears and
goes by one rename, so it is whole or absent. Nothing is changed in a folder that is not a store,
and in a store nothing that we did not write.
"""

import errno
import os
import shutil
import tempfile
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs
from filelock import BaseFileLock, FileLock, Timeout

from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.paths import user_path, writable_folder
from paperclaims.measurements.progress import say
from paperclaims.measurements.store import layout
from paperclaims.measurements.store.entry import (
    Damaged,
    Entry,
    Key,
    digest,
    file_digest,
    read_entry,
    reading,
    write_record,
)

__all__ = ["Entry", "Key", "Store", "default_store", "digest", "file_digest", "open_store"]


def default_store() -> str:
    return os.environ.get("PAPERCLAIMS_STORE") or platformdirs.user_cache_dir("paperclaims")


class Store:
    """`within` is the store that this one is a part of."""

    def __init__(self, root: Path, within: "Store | None" = None) -> None:
        self.root = root
        self.top: Store = within.top if within else self

    def part(self, name: str) -> "Store":
        assert name in layout.PARTS
        return Store(self.root / name, self)

    @property
    def imported(self) -> "Store":
        """Entries made elsewhere. Kept apart so that they are replayed only on request."""
        return self.part("imported")

    @property
    def partial(self) -> "Store":
        """Snapshots of unfinished jobs."""
        return self.part("partial")

    @property
    def damaged(self) -> Path:
        """Where damaged entries are set aside."""
        return self.top.root / "damaged"

    def check(self) -> None:
        root = self.top.root
        if root.exists() and not root.is_dir():
            raise BadInput(f"{root} is a file, not a store. Give --store a new or empty folder")
        try:
            foreign = layout.foreign_file(root)
        except OSError as error:
            raise BadInput(
                f"cannot read the store {root}: {error.strerror}. Check its disk and permissions"
            ) from None
        if foreign and not (root / layout.MARK).exists():  # another run may just have begun
            raise BadInput(
                f"{root} is not a store: it holds {foreign.relative_to(root)}. "
                "Give --store a new or empty folder"
            )

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Every change goes through here: it marks the store, and explains a refusing disk."""
        root = self.top.root
        try:
            if not (root / layout.MARK).exists():
                self.check()
                root.mkdir(parents=True, exist_ok=True)
                (root / layout.MARK).touch()
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise NotRun(
                    f"the disk that holds the store {root} is full. "
                    "Free some room, run `paperclaims store prune`, or choose another --store"
                ) from error
            raise NotRun(
                f"cannot change the store {root}: {error.strerror or error}. "
                "Make it writable, or choose another --store"
            ) from error

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """A path to fill. What is still there at the end is deleted."""
        with self._changing():
            (self.root / "tmp").mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.root / "tmp") as scratch:
                yield Path(scratch) / "entry"

    def check_writable(self) -> None:
        with self._scratch() as trial:
            trial.write_bytes(bytes(4096))

    def folder(self, key: Key) -> Path:
        return self.root / "entries" / key.what / key.how

    def keys(self, what: str | None = None) -> list[Key]:
        with reading(self.root):
            self._publish()
            return layout.keys_in(self.root, what)

    def get(self, key: Key) -> Entry | None:
        """The entry, or None. A damaged one is set aside, so that it gets measured again."""
        folder = self.folder(key)
        with suppress(Damaged, OSError):  # only a second look is believed
            return read_entry(folder, key)
        with reading(folder):
            self._publish()
            try:
                return read_entry(folder, key) if folder.exists() else None
            except Damaged as error:
                if folder.exists():
                    self._set_aside(key, str(error))
                return None

    def _set_aside(self, key: Key, cause: str) -> None:
        folder = self.folder(key)
        target = self.damaged / f"{key.what}-{key.how}-{uuid.uuid4().hex[:8]}"
        try:
            with self._changing():
                self.damaged.mkdir(exist_ok=True)
                folder.rename(target)
            outcome = f"It was set aside as {target}"
        except NotRun as error:
            outcome = f"It stays where it is: {error}"
        warnings.warn(f"the stored entry {folder} is damaged: {cause}. {outcome}", stacklevel=3)

    def remove(self, key: Key) -> None:
        """Raises NotRun if it cannot, or if someone has put a file of their own in the entry."""
        folder = self.folder(key)
        with self._scratch() as doomed:
            try:
                ours = read_entry(folder, key, check_files=False).files
            except Damaged:
                self.get(key)
                return
            if others := set(layout.children(folder)) - set(ours):
                raise NotRun(f"{min(others)} is not part of its entry. Move it, and prune again")
            with suppress(FileNotFoundError):  # another run was first
                folder.rename(doomed)

    @contextmanager
    def _staging(self, target: Path) -> Iterator[Path]:
        """A folder that becomes `target` when the block ends without an error."""
        with self._scratch() as folder:
            folder.mkdir()
            yield folder
            for path in filter(Path.is_file, folder.rglob("*")):
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
            _move_unless_there(folder, target)

    @contextmanager
    def writing(self, key: Key, about: dict[str, Any]) -> Iterator[Path]:
        """A folder to fill. Its files are hashed and published together, or not at all."""
        with self._staging(self.folder(key)) as folder:
            yield folder
            write_record(folder, key, about)

    @contextmanager
    def together(self) -> Iterator["Store"]:
        """A scratch store whose entries all join this one, or none does, even if the run is killed.

        Half of a sweep's entries would leave the rest to a smaller tree, which rounds differently.
        """
        with self._staging(self.root / "finished" / uuid.uuid4().hex) as folder:
            yield Store(folder, self)
        self._publish()

    def _publish(self) -> None:
        for batch in layout.batches_in(self.root):
            # Another run may be moving them too. If not, they wait for the next try.
            with suppress(NotRun), self._changing():
                for key in layout.keys_in(batch):
                    folder, target = Store(batch).folder(key), self.folder(key)
                    with suppress(FileNotFoundError, Damaged):
                        if not _move_unless_there(folder, target):
                            read_entry(target, key)  # a spare copy goes only if that one is whole
                            shutil.rmtree(folder, ignore_errors=True)
                for emptied, _, _ in os.walk(batch, topdown=False):
                    with suppress(OSError):
                        Path(emptied).rmdir()

    def _lock(self, name: str) -> BaseFileLock:
        return FileLock(self.root / "locks" / f"{digest(name)}.lock", thread_local=False)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Saves work between processes. Nothing depends on it for being right."""
        with self._changing():
            (self.root / "locks").mkdir(parents=True, exist_ok=True)
            lock = self._lock(name)
            try:
                held = lock.acquire(timeout=5)
            except Timeout:
                say(f"waiting for another job that uses the store {self.root}")
                held = lock.acquire()
        with held:
            yield

    def is_locked(self, name: str) -> bool:
        """Also true if there is no telling, as when the store has been deleted."""
        try:
            (self.root / "locks").stat()
            with self._lock(name).acquire(blocking=False):
                return False
        except OSError:  # Timeout is one
            return True


def _move_unless_there(folder: Path, target: Path) -> bool:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        folder.rename(target)
    except OSError as error:
        # Another run finished the same entry first, which is as good.
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    return True


def open_store(
    typed: str | os.PathLike[str] | None = None, here: Path | None = None, *, write: bool = True
) -> Store:
    """The store at a path that a user gave, or the default one. Changes nothing."""
    store = Store(user_path(default_store() if typed is None else typed, here))
    if write:
        writable_folder("--store", store.root)
    store.check()
    return store
