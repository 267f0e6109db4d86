"""Hands this paper's sources to claims as evidence."""

from typing import Any

from paperclaims.papers import Description, Evidence, ReleasedEvidence


class Bridged(Evidence, fixture=""):
    def __init__(
        self, fixture: str, source: Any, gates: Any = (), rows: Any = (), **standing: Any
    ) -> None:
        self.source, self.name, self._gates, self._rows = source, source.name, gates, rows
        vars(self).update(standing, fixture=fixture)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    def prepare(self) -> None:
        self.source.prepare()

    def describe(self) -> Description:
        about = Description(**self.source.describe())
        about.modified_files = [n for n, s in about.provenance.items() if s.startswith("MODIFIED")]
        return about

    def gates(self) -> Any:
        return self._gates() if callable(self._gates) else self._gates

    def row_gates(self) -> Any:
        return self._rows


def classes(names: Any) -> list[type[Evidence]]:
    return [type(name, (Evidence,), {}, fixture=name) for name in names]


def described(file: Any, lab: Any) -> dict[str, str]:
    released = ReleasedEvidence(lab)
    released.files = [file]
    return released.describe().provenance
