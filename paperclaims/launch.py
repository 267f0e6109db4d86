"""A plugin for the `paperclaims` command: with no path, run the shipped claims."""

import pytest

from paperclaims import ROOT


def pytest_configure(config: pytest.Config) -> None:
    if not config.option.file_or_dir:
        config.args = [str(ROOT / "claims")]
