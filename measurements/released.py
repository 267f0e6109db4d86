"""Files that the authors released: downloaded with pinned hashes, or read from a folder."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measurements.errors import BadInput, ReleasedMissing
from measurements.lab import Lab
from measurements.settings import read_text
from measurements.store import file_digest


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

    def json(self, lab: Lab) -> Any:
        try:
            return json.loads(read_text(self.locate(lab)))
        except json.JSONDecodeError as error:
            raise BadInput(f"{self.path} is not JSON: {error}") from error

    def rows(self, lab: Lab, key: tuple[str, ...], /, **columns: type) -> list[dict[str, Any]]:
        """A CSV table's rows, with these columns as these types. No two may share their `key`."""
        lines = io.StringIO(read_text(self.locate(lab)))
        table = [[cell.strip() for cell in row] for row in csv.reader(lines)]
        numbered = [(number, row) for number, row in enumerate(table, 1) if any(row)]
        header = [name.lower() for name in numbered[0][1]] if numbered else []
        if absent := [name for name in columns if header.count(name) != 1]:
            raise BadInput(
                f"{self.path} needs one column {absent[0]!r}: its first line must name the "
                "columns, with commas between them"
            )
        rows: dict[tuple[Any, ...], dict[str, Any]] = {}
        for number, row in numbered[1:]:
            if any(row[len(header) :]) or len(row) < len(header):
                raise BadInput(
                    f"{self.path}, line {number}: {len(row)} cells for {len(header)} columns"
                )
            cells = dict(zip(header, row, strict=False))
            try:
                values = {name: kind(cells[name]) for name, kind in columns.items()}
            except ValueError as error:
                raise BadInput(f"{self.path}, line {number}: {error}") from error
            if rows.setdefault(tuple(values[name] for name in key), values) is not values:
                raise BadInput(f"{self.path}, line {number}: repeats an earlier {', '.join(key)}")
        return list(rows.values())

    def describe(self, lab: Lab) -> dict[str, str]:
        found = file_digest(self.locate(lab))
        state = "as pinned" if found == self.sha256 else "MODIFIED"
        return {Path(self.path).name: f"{state}, sha256 {found[:12]}"}
