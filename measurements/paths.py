"""Paths as users type them, checked before any work depends on them."""

import os
import tempfile
from pathlib import Path

from paperclaims.measurements.errors import BadInput


def user_path(typed: str | os.PathLike[str], here: Path | None = None) -> Path:
    """An absolute path, with `~` expanded. A relative one starts at `here`, if that is given."""
    text = os.fspath(typed)
    if not text or "\0" in text:
        raise BadInput(f"{text!r} is not a path. Name a file or a folder")
    try:
        path = ((here or Path()) / Path(text).expanduser()).absolute()
    except RuntimeError:
        raise BadInput(
            f"{text} starts in the home of a user who does not exist. Give the full path"
        ) from None
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        raise BadInput(f"cannot reach {path}: {error.strerror}. Choose another path") from None
    return path


def writable_folder(option: str, path: Path) -> Path:
    """`path`, once a trial shows that it could be made and written in. Leaves nothing behind."""
    nearest = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    try:
        # Permissions alone say nothing of a full disk, or of a read-only one to root.
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as trial:
            trial.write(bytes(4096))
    except OSError as error:
        raise BadInput(
            f"{option} {path}: {nearest} is not a folder that can be written "
            f"({error.strerror}). Put that right, or choose another place"
        ) from None
    return path


def writable_file(option: str, path: Path) -> Path:
    """`path`, once a trial shows that a file could be put there."""
    if path.is_dir():
        raise BadInput(f"{option} {path} is a folder. Name a file")
    writable_folder(option, path.parent)
    return path
