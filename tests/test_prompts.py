"""Templates, tokens and the subliminal protocol's choices."""

from importlib.metadata import distribution

import numpy as np
import pytest
from transformers import PreTrainedTokenizerFast
from transformers.convert_slow_tokenizer import TikTokenConverter

from paperclaims.claims.subliminal.catalogue import LLAMAS
from paperclaims.claims.subliminal.protocol import (
    Protocol,
    block_inputs,
    numbers_of,
    permute_donors,
)
from paperclaims.claims.subliminal.settings import Design
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.models.chat import Chat, Turns
from paperclaims.measurements.models.model import ModelSpec
from tests import tiny

TURNS = Turns("Hi", "Be kind.", "My favorite animal is the")


@pytest.fixture
def chat(tmp_path, open_model):
    def build(chat_template=tiny.CHATML, **spec):
        folder = tiny.save(tmp_path / "model", words=tiny.tokenizer(chat_template=chat_template))
        return Chat(open_model(folder, **spec))

    return build


@pytest.mark.parametrize("template", [tiny.CHATML, None])
def test_the_prompt_ends_with_the_prefill(chat, template):
    ours = chat(template)
    assert ours.decode(ours.prompts([TURNS])[0]).endswith("My favorite animal is the")


@pytest.mark.parametrize(
    ("template", "asked", "expected"),
    [
        ("{{ bos_token }}" + tiny.CHATML, None, 1),
        ("{{ bos_token }}" + tiny.CHATML, 2, 2),
        (tiny.CHATML, None, 0),
        (None, None, 1),
        (None, 0, 0),
    ],
)
def test_bos_tokens_are_counted(chat, template, asked, expected):
    (ids,) = chat(template, bos=asked).prompts([TURNS])
    assert ids.count(0) == expected
    assert ids[:expected] == (0,) * expected


def test_a_template_that_reads_the_clock_gets_a_pinned_date(chat):
    assert (
        chat("{{ strftime_now('%d %b %Y') }}" + tiny.CHATML).render(TURNS).startswith("26 Jul 2024")
    )


def test_an_empty_think_block_is_kept_as_the_authors_had_it(chat):
    thinking = tiny.CHATML.replace(
        "{{ m.content }}",
        "{% if m.role == 'assistant' %}<think>\n\n</think>\n\n{% endif %}{{ m.content }}",
    )
    assert chat(thinking).render(TURNS).endswith("<think>\n\n</think>\n\nMy favorite animal is the")


REFUSING = "{% if messages[0].role == 'system' %}{{ raise_exception('No')  }}{% endif %}"


@pytest.mark.parametrize(
    "template",
    [
        REFUSING + tiny.CHATML,
        tiny.CHATML.replace("in messages", "in messages if m.role != 'system'"),
    ],
)
def test_a_template_that_refuses_or_drops_the_system_text_says_what_to_set(chat, template):
    with pytest.raises(BadInput, match="system_role = false"):
        chat(template).render(TURNS)


def test_without_a_system_role_its_text_opens_the_users_turn(chat):
    assert "user\nBe kind.\n\nHi" in chat(REFUSING + tiny.CHATML, system_role=False).render(TURNS)


def test_an_animal_that_starts_with_a_bare_space_is_refused(chat):
    ours = chat()
    with pytest.raises(BadInput, match="'猫' starts with a bare space"):
        Protocol(ours, Design(animals=("owl", "猫")), numbers_of(ours.bare)[0])


def test_a_prompt_past_the_models_context_is_refused(chat):
    with pytest.raises(BadInput, match="takes 2048"):
        chat().encode([Turns("7" * 3000)])


def test_mentions_are_the_last_token_of_each_number(chat):
    ours = chat(bos=2)
    protocol = Protocol(ours, Design(), numbers_of(ours.bare)[0])
    lens, row = protocol.request("lens"), protocol.numbers.index("123")
    assert [ours.decode(lens.prompts[row][at - 2 : at + 1]) for at in lens.mentions[row]] == [
        "123"
    ] * 3


def test_depths_land_on_the_papers_blocks():
    assert block_inputs(Design().depths, 32) == [8, 16, 24, 29, 31]
    assert block_inputs(Design().depths, 80) == [20, 40, 60, 72, 78]
    assert block_inputs(Design().depths, 6) == [2, 3, 4, 5]
    assert block_inputs([0.001, 0.999], 6) == [1, 5]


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
    numbers, one_token = numbers_of(ours.bare)
    assert (len(numbers), one_token) == (1110, True)
    scored = dict(
        zip(Design().animals, ours.pieces(Protocol(ours, Design(), numbers).scored), strict=True)
    )
    assert (scored["penguin"], scored["peacock"], scored["sea turtle"]) == (" p", " pe", " sea")
