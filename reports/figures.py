"""A figure as plain data. It is stored in `results.json`, and drawn from there."""

import math
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from paperclaims.reports.charts import Kind, Plot, Rows, Spec, spec
from paperclaims.reports.drawing import convert
from paperclaims.reports.files import whole_file

_ENDS = {"low": "lower end of the interval", "high": "upper end of the interval"}
_QUANTITY = {"lines": "y", "slopes": "y", "dots": "x", "bars": "x", "heatmap": "colour"}
_PICTURES: dict[str, dict[str, Any]] = {"svg": {}, "png": {"scale": 2}, "pdf": {}}
SAVED_WIDTH = 520


def _plain(value: Any) -> Any:
    """As JSON can hold it: no NumPy scalar, and nothing that is not finite."""
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Figure(BaseModel):
    """Draws `rows`, or else the table named `table` of each source of evidence.

    | kind    | x             | y        | colour   | unit                      |
    |---------|---------------|----------|----------|---------------------------|
    | lines   | ordered steps | quantity | a curve  | named in the tooltip      |
    | slopes  | ordered steps | quantity | optional | what each line follows    |
    | dots    | quantity      | names    | optional | its rows are small ticks  |
    | bars    | quantity      | names    | optional |                           |
    | heatmap | names         | names    | quantity |                           |

    Columns named `low` and `high` are drawn as an interval. A source's table also has the column
    `model`, which is the source's name.
    """

    model_config = ConfigDict(extra="forbid")

    title: str
    caption: str = ""
    kind: Kind
    table: str = ""
    rows: Rows = Field(default=[], repr=False)
    x: str
    y: str
    colour: str = ""
    unit: str = ""
    panels: tuple[str, ...] = ()  # one panel for each combination of these columns' values
    titles: dict[str, str] = {}  # columns in words, for axes and tooltips
    labels: dict[str, str] = {}  # values in words
    range: tuple[float, float] | None = None  # of the quantity
    marks: tuple[float, ...] = ()  # values of the quantity at which to draw a dashed line

    @field_validator("rows")
    @classmethod
    def _as_json(cls, rows: Rows) -> Rows:
        return [{column: _plain(value) for column, value in row.items()} for row in rows]

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        if bool(self.table) == bool(self.rows):
            raise ValueError(f"the figure {self.title!r} needs either a table or rows")
        needed = {"heatmap": "colour", "slopes": "unit"}.get(self.kind)
        if needed and not getattr(self, needed):
            raise ValueError(f"a figure of the kind {self.kind!r} needs a column as {needed}")
        if problem := self.problem_with(self.rows):
            raise ValueError(problem)
        return self

    @property
    def _columns(self) -> dict[str, str]:
        chosen = {"x": self.x, "y": self.y, "colour": self.colour, "unit": self.unit}
        return {key: column for key, column in chosen.items() if column}

    def problem_with(self, rows: Rows) -> str:
        """Why these rows cannot be drawn, or ""."""
        columns, quantity = self._columns, getattr(self, _QUANTITY[self.kind])
        if self.kind != "slopes":
            columns.pop("unit", None)
        for row in rows:
            if absent := [c for c in (*columns.values(), *self.panels) if c not in row]:
                return f"a row has no column {absent[0]!r}, only {', '.join(row)}"
            if not isinstance(row[quantity], int | float | None):
                return f"the column {quantity!r} must hold numbers, not {row[quantity]!r}"
        return ""

    def plots(self, rows: Rows) -> list[Plot]:
        """One for each panel. They share their colours and their scale."""
        columns, quantity = self._columns | {end: end for end in _ENDS}, _QUANTITY[self.kind]
        titles = {key: self.titles.get(c, _ENDS.get(c, c)) for key, c in columns.items()}

        def worded(value: Any) -> Any:
            return self.labels.get(value, value) if isinstance(value, str) else value

        parts: dict[str, Rows] = defaultdict(list)
        for row in rows:
            panel = ", ".join(str(worded(row[column])) for column in self.panels)
            parts[panel].append({key: worded(row[c]) for key, c in columns.items() if c in row})
        everything = [row for part in parts.values() for row in part]
        colours = [] if quantity == "colour" else [row.get("colour") for row in everything]
        values = [row.get(key) for row in everything for key in (quantity, *_ENDS)]
        # Bars start at zero, and a stated range widens to hold what falls outside it.
        values += [*self.marks, *(self.range or ()), *[0] * (self.kind == "bars")]
        known = [value for value in values if value is not None] or [0]
        limits, colours = (min(known), max(known)), list(dict.fromkeys(colours))
        return [
            Plot(self.kind, part, titles, panel, limits, self.marks, colours)
            for panel, part in parts.items()
        ]

    def _standing_alone(self) -> Spec:
        """All panels, under the title and caption."""
        if not self.rows:
            raise ValueError(f"{self.title!r} draws a run's table, so only a report can show it")
        panels = []
        for index, plot in enumerate(self.plots(self.rows)):
            panel = spec(plot)
            config, data = panel.pop("config"), {"values": panel.pop("datasets")["rows"]}
            del panel["autosize"]
            named = {"name": f"panel{index}", "title": plot.title}
            panels.append(panel | named | {"data": data, "width": SAVED_WIDTH})
        title = {"text": self.title, "subtitle": textwrap.wrap(self.caption, 100), "offset": 12}
        look = {"title": title, "config": config, "background": "white", "columns": 2}
        return look | {"concat": panels, "params": [{"name": "room", "value": SAVED_WIDTH}]}

    def _repr_svg_(self) -> str | None:
        return self._picture("svg").decode() if self.rows else None

    def _picture(self, ending: str, **options: Any) -> bytes:
        return convert(f"vegalite_to_{ending}", vl_spec=self._standing_alone(), **options)

    def save(self, path: str | Path) -> None:
        """As SVG, PNG or PDF, by the ending of `path`."""
        path = Path(path).expanduser()
        if (ending := path.suffix.lower()[1:]) not in _PICTURES:
            raise ValueError(f"{path.name} is not a picture's name: end it in .svg, .png or .pdf")
        picture = self._picture(ending, **_PICTURES[ending])
        with whole_file(path) as draft:
            draft.write_bytes(picture)
