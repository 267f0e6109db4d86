"""The part of a store key that stands for our own code: the modules that a job can run."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.store.store import digest
from paperclaims.measurements.store.syntax import Syntax, read_syntax

PACKAGE = "paperclaims.measurements"
FOLDER = Path(__file__).parent.parent
# These keep, fetch, validate or report. What they hand to a job is in the key as data.
DECIDE_NOTHING = ("errors", "paths", "progress", "settings", "store", "models.hub")


class Module(NamedTuple):
    name: str
    source: bytes

    @property
    def digest(self) -> str:
        return _read(self, frozenset())[0]


def _modules_on_disk() -> dict[str, Module]:
    files = filter(Path.is_file, FOLDER.rglob("*.py"))  # an editor's lock may be a broken link
    names = {".".join([PACKAGE, *f.relative_to(FOLDER).with_suffix("").parts]): f for f in files}
    return {name: Module(name, file.read_bytes()) for name, file in names.items()}


# Read at import, because the files may be edited or upgraded while this process goes on.
_MODULES = _modules_on_disk()


@cache
def _read(module: Module, without: frozenset[str]) -> tuple[str, Syntax]:
    syntax = read_syntax(module.source, module.name.rpartition(".")[0], without)
    return digest(syntax.form) if syntax.form else "", syntax._replace(form=[])


def _within(name: str, packages: Iterable[str]) -> bool:
    return any(f"{name}.".startswith(f"{PACKAGE}.{package}.") for package in packages)


class Code:
    """The modules of `classes`, and all that they import, even lazily.

    A module in one of the `rooms` joins if it extends a class of theirs, since its objects can be
    handed in. The classes `without` are left out: they share a module with these, but do not run.
    """

    def __init__(
        self, classes: Iterable[type], rooms: Sequence[str] = (), without: Sequence[type] = ()
    ) -> None:
        nearby = {n: _read(m, frozenset())[1] for n, m in _MODULES.items() if _within(n, rooms)}
        waiting = [kind.__module__ for kind in classes]
        self.modules: dict[str, str] = {}
        while waiting:
            name = waiting.pop()
            if name in self.modules or name not in _MODULES or _within(name, DECIDE_NOTHING):
                continue
            left_out = frozenset(kind.__name__ for kind in without if kind.__module__ == name)
            self.modules[name], syntax = _read(_MODULES[name], left_out)
            waiting += [*syntax.imports, f"{name.rpartition('.')[0]}.__init__"]
            waiting += [other for other, its in nearby.items() if its.bases & syntax.classes]
        self.digest = digest({name: form for name, form in self.modules.items() if form})[:12]

    def check_unchanged(self) -> None:
        """Modules are imported late, so an edit since start-up could run under the old key."""
        now = _modules_on_disk()
        for name in self.modules:
            before, after = _MODULES[name], now.get(name)
            if after != before and (after is None or after.digest != before.digest):
                raise NotRun(f"{name} has changed since this process started. Start it again")
