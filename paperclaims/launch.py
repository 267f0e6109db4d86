"""The plugin that lets the `paperclaims` command start pytest from any folder."""

import pytest

from paperclaims import ROOT

pytest_plugins = ["fixtures.options", "fixtures.evidence", "fixtures.outcomes", "fixtures.plugin"]


def pytest_configure(config: pytest.Config) -> None:
    if not config.option.file_or_dir:
        config.args = [str(ROOT / "claims")]
