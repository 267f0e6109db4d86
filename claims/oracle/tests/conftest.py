import pytest

from tests.conftest import Project, checkpoint, lab, loads, open_model  # noqa: F401

from . import judges


@pytest.fixture
def project(tmp_path, capfd):
    project = Project(tmp_path, capfd, paths=["claims/oracle"])
    project.suite.write_text('reanalyse = ["oracle"]')
    return project


@pytest.fixture
def mock(monkeypatch):
    """A judge's server, and its key as people paste it."""
    monkeypatch.setenv("JUDGE_KEY", f"{judges.KEY}\n")
    with judges.serving() as server:
        yield server
