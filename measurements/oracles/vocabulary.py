"""Concepts from a model's own vocabulary, for an oracle that is not tied to a list."""

import zlib
from itertools import pairwise

from paperclaims.measurements.models.chat import Chat

# A tokenizer numbers its commoner tokens first, and the model knows little of the rest.
COMMONEST = 8000
HELD_OUT_ONE_IN = 8
_ENDINGS = ("s", "es", "d", "ed", "ing", "ly")


def vocabulary_words(chat: Chat) -> list[str]:
    """Tokens that look like whole words, with no second form of any."""
    ids = sorted(chat.tokenizer.get_vocab().values())
    # After another token, since some tokenizers drop the space that starts a text.
    lead = chat.tokens("a")
    texts = chat.tokenizer.batch_decode([[*lead, i] for i in ids if i < chat.model.vocab_size])
    spaced = [text[2:] for text in texts if text.startswith("a ")]
    words = [w for w in spaced if len(w) >= 3 and w.isalpha() and w[1:] == w[1:].lower()]
    known = set(words)
    starts_another = {a for a, b in pairwise(sorted(known)) if b.startswith(a)}

    def is_concept(word: str) -> bool:
        is_fragment = word in starts_another and f"{word}s" not in known
        stems = {word.lower(), *(word.removesuffix(ending) for ending in _ENDINGS)} - {word}
        return not is_fragment and not stems & known

    concepts = filter(is_concept, words)
    return [word for word in concepts if len(chat.tokens(f" {word}")) == 1][:COMMONEST]


def is_held_out(word: str) -> bool:
    """By its first letters, so that "music" and "musical" fall on one side."""
    return zlib.crc32(word.lower()[:4].encode()) % HELD_OUT_ONE_IN == 0
