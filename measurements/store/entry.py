"""One stored result: a folder of files, and a sealed record of their hashes."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from paperclaims.measurements.errors import NotRun

FORMAT = 1
RECORD = "record.json"


def digest(value: object) -> str:
    """Hash anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Key(NamedTuple):
    what: str
    how: str


class Damaged(ValueError):
    """An entry whose files were read, or are gone, and are not what was written."""


@dataclass(frozen=True)
class Entry:
    key: Key
    folder: Path
    about: dict[str, Any]
    made: datetime
    files: list[Path]  # those that we wrote, the record among them

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.files)


def write_record(folder: Path, key: Key, about: dict[str, Any]) -> None:
    record = {
        "format": FORMAT,
        "key": key,
        "files": {path.name: file_digest(path) for path in folder.iterdir()},
        "about": about | {"made": datetime.now(UTC).isoformat(timespec="seconds")},
    }
    (folder / RECORD).write_text(json.dumps(record | {"seal": digest(record)}, indent=1))


def read_entry(folder: Path, key: Key, *, check_files: bool = True) -> Entry:
    """Raises `Damaged` unless it is whole and was written for `key`, or OSError if unsure."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        if record.pop("seal") != digest(record):
            raise ValueError("its record does not match its seal")
        if Key(*record["key"]) != key:
            raise ValueError("it was written for another measurement")
        present = {path.name: path for path in folder.iterdir()}
        for name, expected in record["files"].items():
            if name not in present or (check_files and file_digest(present[name]) != expected):
                raise ValueError(f"{name} does not match its hash")
        made = datetime.fromisoformat(record["about"]["made"]).astimezone(UTC)
        files = [present[name] for name in (*record["files"], RECORD)]
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        raise Damaged("a file is missing") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Damaged(str(error)) from error
    return Entry(key, folder, record["about"], made, files)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """An error of the disk or the network says nothing about the entry, and may pass."""
    try:
        yield
    except OSError as error:
        raise NotRun(
            f"cannot read the stored entry {folder}: {error.strerror or error}. "
            "It was left as it is. Check the disk and its permissions, and run again"
        ) from None
