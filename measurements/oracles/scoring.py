"""Whether an answer names a word."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

import regex

# Scripts that put no space between words, or that join particles to a word, as Korean does.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Line_Break=Complex_Context}]"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}--\p{{Variation_Selector}}]"


def _inflections(word: str) -> set[str]:
    """By the regular rules of English spelling, so a form may be no word, but seldom another's."""

    def ends(ending: str) -> bool:
        return bool(regex.search(f"(?:{ending})$", word))

    forms = {word, f"{word}s"}
    if ends("s|x|z|ch|sh|[^aeiou]o"):
        forms.add(f"{word}es")
    if ends("lf|[eo]af|arf|ife|hoof|thief"):  # but a cafe has no caves
        forms.add(regex.sub("fe?$", "ves", word))
    if ends("[^aeiou]y"):
        return forms | {f"{word[:-1]}ies", f"{word[:-1]}ied", f"{word}ing"}
    if ends("^[^aeiouy]*e|^[^aeiouy]+"):  # "the" gives no thing, and "she" no shed
        return forms
    if ends("^.ee"):  # "bee" gives no being, and "see" no seed
        return forms | {f"{word}ing"}
    if ends("e"):
        stem = word if ends("[eoy]e") else f"{word[:-2]}y" if ends("ie") else word[:-1]
        return forms | {f"{word}d", f"{stem}ing"}
    doubles = ends("^[^aeiou]*[aeiou][^aeiouwxy]")  # ship doubles its p; "cared" is not car
    return forms | {word + word[-1] * doubles + ending for ending in ("ed", "ing")}


def _edges(form: str) -> tuple[str, str]:
    """What keeps it from being part of a longer word, before and after."""
    before, after = (not regex.match(_UNSPACED, end) for end in (form[0], form[-1]))
    return f"(?<!{_LETTER})" * before, f"(?!{_LETTER})" * after


def pattern(words: Iterable[str], match: str = "word") -> regex.Pattern[str]:
    """Whole words and their inflections. A "substring" match finds cat in location."""
    return _compiled(frozenset(filter(None, words)), match != "substring")


@lru_cache(maxsize=1 << 14)
def _compiled(words: frozenset[str], whole: bool) -> regex.Pattern[str]:
    forms = {form for word in words for form in (_inflections(word.lower()) if whole else [word])}
    forms = {unicodedata.normalize(way, form) for form in forms for way in ("NFC", "NFD")}
    longest_first = sorted(forms, key=lambda form: (-len(form), form))
    # The edges are slow to compile, so forms share them.
    groups = groupby(longest_first, lambda form: _edges(form) if whole else ("", ""))
    either = "|".join(f"{a}(?:{'|'.join(map(regex.escape, each))}){b}" for (a, b), each in groups)
    return regex.compile(either or "(?!)", regex.IGNORECASE | regex.VERSION1)
