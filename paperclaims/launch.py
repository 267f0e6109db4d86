"""A plugin for the `paperclaims` command, which reaches the installed claims from any folder."""

from pathlib import Path

import pytest

from paperclaims.fixtures.discovery import find_papers, shipped_folder


def _found(arg: str) -> str:
    """`claims/...` means the shipped claims, unless the current folder has its own."""
    path = Path(arg.partition("::")[0])
    is_shipped = path.parts[:1] == ("claims",) and not path.exists()
    return f"{shipped_folder().parent}/{arg}" if is_shipped else arg


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if config.option.file_or_dir:
        config.args = list(map(_found, config.option.file_or_dir))
    else:
        others = (p.folder for p in find_papers() if p.folder.parent != shipped_folder())
        config.args = [str(folder) for folder in (shipped_folder(), *others)]
