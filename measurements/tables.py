"""Reading a CSV table as a spreadsheet may have saved it."""

import csv
import io
import unicodedata
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.settings import read_text

Whole = Annotated[int, BeforeValidator(float), Field(ge=0)]  # also as 67.0 or 6.7E+01


def read_table(path: Path, key: tuple[str, ...], columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Rows with these columns as these types, in lower case. No two may share their `key`."""
    text = unicodedata.normalize("NFKC", read_text(path)).lower()
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    table = csv.reader(io.StringIO(text), delimiter=delimiter)
    lines = [(table.line_num, cells) for row in table if any(cells := [c.strip() for c in row])]
    header = lines[0][1] if lines else []
    if absent := [name for name in columns if header.count(name) != 1]:
        raise BadInput(f"{path} needs one column {absent[0]!r}, named on its first line")
    parsers = {name: TypeAdapter(kind).validate_python for name, kind in columns.items()}
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for number, cells in lines[1:]:
        place, values = f"{path}, line {number}", {}
        if any(cells[len(header) :]) or len(cells) < len(header):
            raise BadInput(f"{place}: {len(cells)} cells for {len(header)} columns")
        for name, parse in parsers.items():
            cell = cells[header.index(name)]
            try:
                values[name] = parse(cell)
            except ValidationError as error:
                raise BadInput(f"{place}: {name} is {cell!r}. {error.errors()[0]['msg']}") from None
        if rows.setdefault(tuple(values[name] for name in key), values) is not values:
            raise BadInput(f"{place}: repeats an earlier {', '.join(key)}")
    if not rows:
        raise BadInput(f"{path} has no rows under its header")
    return list(rows.values())
