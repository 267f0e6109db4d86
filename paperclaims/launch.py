"""A plugin for the `paperclaims` command: with no path, run the shipped claims."""

from pathlib import Path

import pytest

from paperclaims import ROOT


def _shipped(arg: str) -> str:
    """`claims/...` means the shipped claims, unless the current folder has its own."""
    path = Path(arg.partition("::")[0])
    return f"{ROOT}/{arg}" if path.parts[:1] == ("claims",) and not path.exists() else arg


def pytest_configure(config: pytest.Config) -> None:
    config.args = [_shipped(arg) for arg in config.option.file_or_dir] or [str(ROOT / "claims")]
