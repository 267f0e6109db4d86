"""Moving entries between stores as a zip file, and clearing out a store."""

import re
import shutil
import time
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.store.store import Entry, Key, Store, read_entry

MOST_IMPORTED_BYTES = 64 << 30
_MEMBER = re.compile(r"([0-9a-f]{32})/([0-9a-f]{32})/(\w+\.(?:json|safetensors))")
# A scratch folder this old belongs to no living write.
ABANDONED_SECONDS = 3600


def entries(store: Store) -> Iterator[Entry]:
    return filter(None, map(store.get, store.keys()))


def export_entries(found: Iterable[Entry], target: IO[bytes]) -> int:
    unique = {entry.key: entry for entry in found}
    with zipfile.ZipFile(target, "w") as archive:
        for key, entry in unique.items():
            for path in entry.folder.iterdir():
                if _MEMBER.fullmatch(name := f"{key.what}/{key.how}/{path.name}"):
                    archive.write(path, name)
    return len(unique)


def import_entries(source: Path | IO[bytes], store: Store) -> int:
    """All the entries, each checked against its hashes, or none."""
    try:
        with zipfile.ZipFile(source) as archive:
            members: dict[Key, list[tuple[str, zipfile.ZipInfo]]] = {}
            for info in archive.infolist():
                if not (parts := _MEMBER.fullmatch(info.filename)):
                    raise ValueError(f"it holds the foreign file {info.filename!r}")
                members.setdefault(Key(parts[1], parts[2]), []).append((parts[3], info))
            if sum(info.file_size for info in archive.infolist()) > MOST_IMPORTED_BYTES:
                raise ValueError(f"it unpacks to over {MOST_IMPORTED_BYTES >> 30} GB")
            with store.together() as batch:
                for key, files in members.items():
                    store.get(key)  # drops a damaged copy, which would stand in the way
                    (folder := batch.folder(key)).mkdir(parents=True)
                    for name, info in files:
                        with archive.open(info) as stored, (folder / name).open("wb") as copy:
                            shutil.copyfileobj(stored, copy)
                    read_entry(folder, key)
    except (zipfile.BadZipFile, ValueError) as error:
        raise BadInput(f"{source} is not a whole export of a store: {error}") from error
    return len(members)


def leftovers(store: Store) -> list[Path]:
    """Scratch folders of runs that were killed while writing."""
    scratch = [
        path for s in (store, store.partial, store.imported) for path in s.root.glob("tmp/*")
    ]
    return [path for path in scratch if time.time() - path.stat().st_mtime > ABANDONED_SECONDS]
