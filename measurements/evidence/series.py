"""An ordered series of models: sizes, revisions, or the checkpoints of one training run."""

import glob
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.models.adapters import CONFIG
from paperclaims.measurements.models.model import ModelSpec
from paperclaims.measurements.settings import Settings, Text, distinct

Members = Annotated[tuple[Text, ...], Field(min_length=2, max_length=64), AfterValidator(distinct)]


def _numbers_in_order(name: str) -> list[Any]:
    """So that step-20 comes before step-100."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


class Series(Settings):
    models: Members | None = None  # names from [models]
    revisions: Members | None = None  # of `id`
    checkpoints: Text | None = None  # a glob of folders: whole weights, or adapters for `id`
    at: tuple[float, ...] | None = None  # each one's place on the axis. None: 0, 1, 2 and so on

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if [self.models, self.revisions, self.checkpoints].count(None) != 2:
            raise BadInput("give one of `models`, `revisions` and `checkpoints`")
        return self

    @classmethod
    def split(cls, table: Any) -> tuple[Any, dict[str, Any]]:
        """A [series.NAME] table's own keys, and the keys of [models.NAME] that its models share."""
        if not isinstance(table, dict):
            return table, {}
        shared = {key: value for key, value in table.items() if key in ModelSpec.model_fields}
        return {key: value for key, value in table.items() if key not in shared}, shared

    def new_models(self, name: str, shared: dict[str, Any], folder: Path) -> dict[str, Any]:
        """The [models] tables that this series adds, in order."""
        if self.models:
            if shared:
                raise BadInput(f"[series.{name}] lists `models`, so set {min(shared)!r} on those")
            return {}
        if self.revisions:
            return {f"{name} {r}": shared | {"revision": r} for r in self.revisions}
        assert self.checkpoints
        found = glob.glob(self.checkpoints, root_dir=folder)  # noqa: PTH207, as it may be absolute
        paths = [folder / p for p in sorted(found, key=_numbers_in_order) if (folder / p).is_dir()]
        if len(paths) < 2:
            raise BadInput(
                f"[series.{name}] needs two folders or more, and {self.checkpoints!r} matches "
                f"{len(paths)} from {folder}"
            )
        # The parts of each path that differ from the others' tell the members apart.
        parts = zip(*(path.parts for path in paths), strict=True)
        differing = zip(*(column for column in parts if len(set(column)) > 1), strict=True)
        return {
            f"{name} {'/'.join(label)}": shared
            | {"adapter" if (path / CONFIG).is_file() else "id": str(path)}
            for label, path in zip(differing, paths, strict=True)
        }

    def positions(self, name: str, members: list[str]) -> dict[str, float]:
        at = self.at or range(len(members))
        if len(at) != len(members) or list(at) != sorted(set(at)):
            raise BadInput(
                f"[series.{name}] has {len(members)} models, so `at` needs as many rising numbers"
            )
        return dict(zip(members, at, strict=True))
