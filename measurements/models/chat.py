"""From turns of a conversation to the exact tokens that a model sees."""

import re
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

from jinja2 import TemplateError

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.models.tokenizer import without_prefix
from paperclaims.measurements.models.tokens import Ids

# For models with no chat template of their own.
PLAIN_TEMPLATE = "{system}\nQ: {user}\nA: {assistant}"
# Some templates read the clock. This is the date that Llama 3.1's template holds fixed.
PINNED_DATE = date(2024, 7, 26)


class Turns(NamedTuple):
    """`assistant` is the start of the reply, which the model continues."""

    user: str
    system: str = ""
    assistant: str = ""


class Encoded(NamedTuple):
    text: str
    ids: Ids
    starts: Sequence[int]  # where in `text` each token starts; -1 for an added BOS

    def token_at(self, character: int) -> int:
        """The position of the last token that holds this character."""
        return sum(start <= character for start in self.starts) - 1


def fill(template: str, **values: str) -> str:
    """In one pass, so that braces in a value stay text."""
    return re.sub(r"\{(\w+)\}", lambda slot: values.get(slot[1], slot[0]), template)


class Chat:
    def __init__(self, model: Model) -> None:
        self.model, self.tokenizer = model, model.tokenizer
        self.template = model.spec.template or (
            None if self.tokenizer.chat_template else PLAIN_TEMPLATE
        )

    @cached_property
    def _own_template(self) -> str:
        """The model's chat template, with each reading of the clock replaced by a fixed date."""
        clock = r"""strftime_now\(\s*(["'])(.*?)\1\s*\)"""
        template = self.tokenizer.get_chat_template()
        return re.sub(clock, lambda call: repr(PINNED_DATE.strftime(call[2])), template)

    def _apply(self, messages: list[dict[str, str]], **options: bool) -> str:
        try:
            text: str = self.tokenizer.apply_chat_template(
                messages, tokenize=False, chat_template=self._own_template, **options
            )
        except (TemplateError, ValueError) as error:
            raise BadInput(
                f"the chat template of {self.model.name} refuses the prompt ({error}). Set "
                "system_role = false to put the system text in the user's turn, or set a template"
            ) from error
        return text

    def render(self, turns: Turns) -> str:
        if self.template:
            return fill(self.template, **turns._asdict()).strip()
        user, system, assistant = turns
        if system and not self.model.spec.system_role:
            user, system = f"{system}\n\n{user}", ""
        roles = {"system": system, "user": user, "assistant": assistant}
        options = {"continue_final_message": True} if assistant else {"enable_thinking": False}
        messages = [{"role": role, "content": text} for role, text in roles.items() if text]
        text = self._apply(messages, add_generation_prompt=not assistant, **options)
        if not text.endswith(assistant) or system not in text:
            raise BadInput(
                f"the chat template of {self.model.name} drops the system text or does not end "
                f"with {assistant!r}. Set system_role = false, or set a template"
            )
        return text

    @cached_property
    def _bos(self) -> int | None:
        """How many BOS tokens start a prompt; None leaves the template's alone."""
        token, asked = self.tokenizer.bos_token_id, self.model.spec.bos
        if token is None and asked:
            raise BadInput(f"{self.model.name} has no BOS token, so bos = {asked} cannot be met")
        if token is None or asked is not None:
            return asked
        return 1 if self.template or self.tokenizer("").input_ids[:1] == [token] else None

    def encode_texts(self, texts: Sequence[str]) -> list[Encoded]:
        """Tokenise rendered text, with the right number of BOS tokens."""
        batch = self.tokenizer(list(texts), add_special_tokens=False, return_offsets_mapping=True)
        limit, rows = self.model.context, self.model.vocab_size
        encoded = []
        for text, ids, offsets in zip(texts, batch.input_ids, batch.offset_mapping, strict=True):
            starts = [start for start, _ in offsets]
            if self._bos is not None:
                own = int(ids[:1] == [self.tokenizer.bos_token_id])
                ids = [self.tokenizer.bos_token_id] * self._bos + ids[own:]
                starts = [-1] * self._bos + starts[own:]
            if limit and len(ids) > limit:
                raise BadInput(
                    f"a prompt has {len(ids)} tokens, and {self.model.name} takes {limit}: "
                    f"{text[:60]!r}..."
                )
            if (last := max(ids, default=0)) >= rows:
                raise BadInput(
                    f"{self.model.name} has no embedding for the token {self.decode((last,))!r}. "
                    "Check that its tokenizer belongs with its weights"
                )
            encoded.append(Encoded(text, tuple(ids), starts))
        return encoded

    def encode(self, conversations: Sequence[Turns]) -> list[Encoded]:
        return self.encode_texts([self.render(turns) for turns in conversations])

    def prompts(self, conversations: Sequence[Turns]) -> list[Ids]:
        return [encoded.ids for encoded in self.encode(conversations)]

    @property
    def bare(self) -> Any:
        """The tokenizer for a text that continues another: it puts no space first."""
        return without_prefix(self.tokenizer)

    def tokens(self, text: str) -> Ids:
        """Of `text` alone, with no special token and no added space."""
        return tuple(self.bare(text, add_special_tokens=False).input_ids)

    @cached_property
    def stops(self) -> Ids:
        """The template's end of turn, the end of text, then the generation config's others."""
        after = ""
        if not self.template:
            turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "@@"}]
            after = self._apply(turns).rpartition("@@")[2]
        named = (*self.tokens(after.lstrip())[:1], self.tokenizer.eos_token_id)
        others = (token for token in self.model.ends if token not in named)
        return tuple(token for token in (*named, *others) if token is not None)

    def reply_tokens(self, text: str, *, continues: bool = False) -> Ids:
        """A reply as it follows the prompt. A plain template or a prefill ends before a space."""
        return self.tokens(f" {text}" if continues or self.template else text)

    def pieces(self, ids: Ids) -> list[str]:
        return [self.decode((token,)) for token in ids]

    def decode(self, ids: Ids, **options: Any) -> str:
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False, **options))
