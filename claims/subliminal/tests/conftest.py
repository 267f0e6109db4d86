import pytest

from tests.conftest import MODELS, Project, checkpoint, lab, loads, open_model, released

__all__ = ["checkpoint", "lab", "loads", "open_model", "released"]

TABLE = """
[subliminal]
compare = [["small", "large"]]
animals = ["owl", "eagle", "sea turtle", "cat", "fox", "wolf"]
numbers_per_width = 40
number_pairs = 16
locate = []
"""


@pytest.fixture
def project(tmp_path, checkpoint, capfd):
    project = Project(tmp_path, capfd, ["claims/subliminal"])
    models = MODELS.format(small=checkpoint(), large=checkpoint(blocks=10, seed=1))
    project.suite.write_text(models + TABLE)
    capfd.readouterr()
    return project
