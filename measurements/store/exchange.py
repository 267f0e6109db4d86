"""Moving entries between stores as a zip file, and clearing out a store."""

import re
import shutil
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.store import layout
from paperclaims.measurements.store.entry import Entry, Key, read_entry
from paperclaims.measurements.store.store import Store

MOST_IMPORTED_BYTES = 64 << 30
_MEMBER = re.compile(rf"({layout.HASH})/({layout.HASH})/(\w+\.(?:json|safetensors))")
# A scratch folder this old belongs to no living write.
ABANDONED_SECONDS = 3600


def entries(store: Store) -> Iterator[Entry]:
    return filter(None, map(store.get, store.keys()))


def export_entries(found: Iterable[Entry], target: IO[bytes]) -> int:
    unique = {entry.key: entry for entry in found}
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for key, entry in unique.items():
            for path in entry.files:
                archive.write(path, f"{key.what}/{key.how}/{path.name}")
    return len(unique)


def import_entries(source: Path | IO[bytes], store: Store) -> int:
    """All the entries, each checked against its hashes, or none."""
    try:
        with zipfile.ZipFile(source) as archive:
            members: dict[Key, list[tuple[str, zipfile.ZipInfo]]] = {}
            for info in archive.infolist():
                if info.is_dir():  # a zip tool lists folders too
                    continue
                if not (parts := _MEMBER.fullmatch(info.filename)):
                    raise ValueError(f"it holds the foreign file {info.filename!r}")
                members.setdefault(Key(parts[1], parts[2]), []).append((parts[3], info))
            if sum(info.file_size for info in archive.infolist()) > MOST_IMPORTED_BYTES:
                raise ValueError(f"it unpacks to over {MOST_IMPORTED_BYTES >> 30} GB")
            with store.together() as batch:
                for key, files in members.items():
                    store.get(key)  # sets aside a damaged copy, which would stand in the way
                    (folder := batch.folder(key)).mkdir(parents=True)
                    for name, info in files:
                        with archive.open(info) as stored, (folder / name).open("wb") as copy:
                            shutil.copyfileobj(stored, copy)
                    read_entry(folder, key)
    except OSError as error:
        raise BadInput(f"cannot read {source}: {error.strerror}. Name an exported file") from error
    # zipfile raises RuntimeError for a password, and for a compression that it lacks.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise BadInput(f"{source} is not a whole export of a store: {error}") from error
    return len(members)


def leftovers(store: Store) -> list[Path]:
    """Scratch folders of runs that were killed while writing."""
    roots = [store.root, *(store.part(name).root for name in layout.PARTS)]
    scratch = [path for root in roots for path in layout.scratch_in(root)]
    return [path for path in scratch if time.time() - path.stat().st_mtime > ABANDONED_SECONDS]
