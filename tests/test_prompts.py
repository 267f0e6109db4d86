"""Templates and tokens."""

import pytest

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.models.chat import Chat, Turns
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


def test_a_prompt_past_the_models_context_is_refused(chat):
    with pytest.raises(BadInput, match="takes 2048"):
        chat().encode([Turns("7" * 3000)])
