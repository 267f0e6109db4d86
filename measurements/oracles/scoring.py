"""Whether an answer names a word."""

import re
from collections.abc import Iterable


def _inflections(word: str) -> set[str]:
    forms = {word, f"{word}s", f"{word}ed", f"{word}ing"}
    if re.search(r"(s|x|z|ch|sh|o)$", word):
        forms.add(f"{word}es")
    if word.endswith("e"):
        forms |= {f"{word}d", f"{word[:-1]}ing"}
    if re.search(r"[^aeiou]y$", word):
        forms |= {f"{word[:-1]}ies", f"{word[:-1]}ied"}
    if re.search(r"fe?$", word):
        forms.add(re.sub(r"fe?$", "ves", word))
    if re.search(r"^[^aeiou]*[aeiou][^aeiouwxy]$", word):  # ship doubles its p; "cared" is not car
        forms = forms - {f"{word}ed", f"{word}ing"} | {word + word[-1] + e for e in ("ed", "ing")}
    return forms


def pattern(words: Iterable[str], match: str = "word") -> re.Pattern[str]:
    """Whole words and their inflections. The study's rule, "substring", finds cat in location."""
    if match == "substring":
        return re.compile("|".join(map(re.escape, words)), re.IGNORECASE)
    forms = sorted({form for word in words for form in _inflections(word.lower())})
    return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, forms))})(?!\w)", re.IGNORECASE)
