"""From `load` to the per-number arrays and a plot, as this paper's page shows it."""

import re
from pathlib import Path

import numpy as np
import pytest

from paperclaims import Continuations, Scores, Turns, load
from paperclaims.claims.subliminal import per_number
from paperclaims.claims.subliminal.settings import Prompts
from paperclaims.papers import BadInput

FEW = {"animals": ["cat", "owl", "sea turtle"], "numbers_per_width": 12, "number_pairs": 4}


@pytest.mark.parametrize("whole_numbers", [True, False])
def test_each_value_stands_under_its_own_labels(checkpoint, tmp_path, loads, whole_numbers):
    model = load(checkpoint(whole_numbers=whole_numbers), store=tmp_path / "store")
    arrays, words = per_number(model, **FEW), Prompts()
    assert (dict(arrays.sizes), len(loads)) == ({"animal": 3, "number": 34}, 1)
    assert ("cosine" in arrays) == whole_numbers
    number = str(arrays.number.values[25])
    systems = words.concept.format(concept="sea turtle"), words.number.format(number=number)
    animal, digits = model.chat.prompts([Turns(words.question, s, words.prefill) for s in systems])
    forward, reverse = model.measure(
        Continuations([animal], [model.chat.tokens(number)]),
        Scores([digits], model.chat.tokens(" sea")),
    )
    cell = arrays.sel(animal="sea turtle", number=number)
    assert (cell.scored_as, cell.digits) == (" sea", 3)
    assert np.allclose([cell.forward, cell.reverse], [forward.sum(), reverse[0, 1, 0]], atol=1e-4)
    assert np.allclose(np.log(arrays.times_as_likely).mean("number"), 0)
    assert np.allclose(arrays.forward_lead, arrays.forward - arrays.forward.mean("animal"))


def test_a_misspelt_setting_is_named(checkpoint, tmp_path):
    with pytest.raises(BadInput, match="Did you mean 'animals'"):
        per_number(load(checkpoint(), store=tmp_path / "store"), animal=["owl", "cat"])


def test_the_pages_ten_lines_plot_the_ten_most_entangled_numbers(checkpoint, tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "README.md").read_text()
    lines = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    assert len(lines.splitlines()) <= 10
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PAPERCLAIMS_STORE", str(tmp_path / "store"))
    exec(lines.replace("openai-community/gpt2", str(checkpoint(whole_numbers=True))), names := {})
    scores, drawn = names["owl"].forward, (tmp_path / "owl.svg").read_text()
    best = scores.number.values[np.argsort(-scores.values)]
    assert [f">{number}<" in drawn for number in best[:11]] == [True] * 10 + [False]
