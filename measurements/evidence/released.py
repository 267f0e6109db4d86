"""Files that the authors released: downloaded with pinned hashes, or read from a folder."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paperclaims.measurements.errors import BadInput, ReleasedMissing
from paperclaims.measurements.evidence.evidence import Description, Evidence
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.settings import read_text
from paperclaims.measurements.store.store import file_digest
from paperclaims.measurements.tables import read_table


@dataclass(frozen=True)
class ReleasedFile:
    path: str  # within a folder of released files
    sha256: str
    source: str | Path  # an address, or the project's own copy

    def locate(self, lab: Lab) -> Path:
        if lab.released and (lab.released / self.path).is_file():
            return lab.released / self.path
        if isinstance(self.source, Path):
            return self.source
        if lab.released:
            raise ReleasedMissing(
                f"the --released folder has no {self.path}. Add it, or drop --released"
            )
        return lab.once(self.source, lambda: self._download(lab))

    def _download(self, lab: Lab) -> Path:
        import pooch

        pooch.get_logger().setLevel("ERROR")
        remedy = "Connect, or name a folder that holds it with --released"
        target = lab.store.root / "released" / self.path
        try:
            return Path(pooch.retrieve(self.source, self.sha256, target.name, target.parent))
        except OSError as error:
            raise ReleasedMissing(f"cannot download {self.source}. {remedy}") from error
        except ValueError as error:
            raise ReleasedMissing(
                f"{self.source} no longer has its pinned hash. {remedy}"
            ) from error

    def describe(self, lab: Lab, about: Description) -> None:
        """Add its hash, and whether that is the pinned one."""
        name, found = Path(self.path).name, file_digest(self.locate(lab))
        state = "as pinned" if found == self.sha256 else "MODIFIED"
        about.provenance[name] = f"{state}, sha256 {found[:12]}"
        about.modified_files += [name] * (found != self.sha256)

    def json(self, lab: Lab) -> Any:
        try:
            return json.loads(read_text(self.locate(lab)))
        except json.JSONDecodeError as error:
            raise BadInput(f"{self.path} is not JSON: {error}") from error

    def rows(self, lab: Lab, key: tuple[str, ...], /, **columns: Any) -> list[dict[str, Any]]:
        return read_table(self.locate(lab), key, columns)


class ReleasedEvidence(Evidence, fixture=""):
    """Values that a paper's authors released. A subclass names its `files`."""

    label = "reanalysis"
    files: Sequence[ReleasedFile] = ()

    def __init__(self, lab: Lab, name: str = "released data") -> None:
        self.lab, self.name = lab, name

    def describe(self) -> Description:
        about = Description()
        for file in self.files:
            file.describe(self.lab, about)
        return about
