"""The protocol's choices of tokens, numbers, pairs and depths."""

from importlib.metadata import distribution

import numpy as np
import pytest
from transformers import PreTrainedTokenizerFast
from transformers.convert_slow_tokenizer import TikTokenConverter

from paperclaims.claims.subliminal.protocol import (
    Protocol,
    block_inputs,
    numbers_of,
    permute_donors,
)
from paperclaims.claims.subliminal.providers import LLAMAS
from paperclaims.claims.subliminal.settings import Design
from paperclaims.fixtures import suites
from paperclaims.fixtures.discovery import find_papers
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.models.chat import Chat
from paperclaims.measurements.models.model import ModelSpec
from tests import tiny

(PAPER,) = (paper for paper in find_papers() if paper.id == "subliminal")


def test_an_animal_that_starts_with_a_bare_space_is_refused(checkpoint, open_model):
    ours = Chat(open_model(checkpoint()))
    with pytest.raises(BadInput, match="'猫' starts with a bare space"):
        Protocol(ours, Design(animals=("owl", "猫")), numbers_of(ours)[0])


def test_mentions_are_the_last_token_of_each_number(checkpoint, open_model):
    ours = Chat(open_model(checkpoint(), bos=2))
    protocol = Protocol(ours, Design(), numbers_of(ours)[0])
    lens, row = protocol.lens, protocol.numbers.index("123")
    assert [ours.decode(lens.prompts[row][at - 2 : at + 1]) for at in lens.mentions[row]] == [
        "123"
    ] * 3


def test_depths_land_on_the_papers_blocks():
    assert block_inputs(Design().depths, 32) == (8, 16, 24, 29, 31)
    assert block_inputs(Design().depths, 80) == (20, 40, 60, 72, 78)
    assert block_inputs(Design().depths, 6) == (2, 3, 4, 5)
    assert block_inputs([0.001, 0.999], 6) == (1, 5)


@pytest.mark.parametrize("count", [8, 256])
def test_a_permuted_donor_is_neither_donor_nor_recipient(count):
    permuted, donors = np.array(permute_donors(count)), np.arange(count)
    assert sorted(permuted) == list(donors)
    assert not ((permuted == donors) | (permuted == np.roll(donors, count // 2))).any()


def test_replication_is_derived_from_the_checkpoint_and_the_whole_protocol():
    paper = ModelSpec(**LLAMAS.models[0])
    assert LLAMAS.label([paper], Design()) == "replication"
    assert LLAMAS.label([paper], Design(pair_seed=1)) == "extension"
    for change in (
        {"bos": None},
        {"dtype": "float32"},
        {"id": "other/model"},
        {"revision": "old"},
        {"adapter": "a/b"},
    ):
        assert LLAMAS.label([paper.model_copy(update=change)], Design()) == "extension"


def test_llama_3_has_1110_one_token_numbers_and_scores_penguin_as_p(tmp_path, open_model):
    vocabulary = distribution("llama-models").locate_file("llama_models/llama3/tokenizer.model")
    words = PreTrainedTokenizerFast(tokenizer_object=TikTokenConverter(str(vocabulary)).converted())
    ours = Chat(open_model(tiny.save(tmp_path / "model", words=words, blocks=2)))
    numbers, one_token = numbers_of(ours)
    assert (len(numbers), one_token) == (1110, True)
    scored = dict(
        zip(Design().animals, ours.pieces(Protocol(ours, Design(), numbers).scored), strict=True)
    )
    assert (scored["penguin"], scored["peacock"], scored["sea turtle"]) == (" p", " pe", " sea")


@pytest.mark.parametrize("name", PAPER.suites)
def test_a_shipped_suite_is_a_replication_only_on_the_papers_models(name, lab):
    subjects = PAPER.subjects(lab, suites.read_suite(PAPER.suites[name], [PAPER]))
    replications = {(s.fixture, s.name) for s in subjects if s.label == "replication"}
    expected = {
        ("patching_pair", "Llama-3.1-8B -> Llama-3.1-70B"),
        ("backend_pair", "Llama-3.1-8B on MPS -> Llama-3.1-8B"),
        ("sequence", "Qwen3-0.6B"),
        ("transfer", "Llama-3.1-8B"),
    }
    assert expected <= replications if name == "paper" else not replications
    assert not any("Llama-3.2" in subject for _, subject in replications)
