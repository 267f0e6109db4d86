"""Whether an answer names a word."""

import pytest

from paperclaims.measurements.oracles.scoring import pattern


@pytest.mark.parametrize(
    ("word", "names", "does_not"),
    [
        ("cat", ["Cats!", "_cat_", "a cat's"], ["the location", "cat5"]),
        ("leaf", ["leaves"], []),
        ("cafe", ["cafes"], ["caves", "cafe\u0301"]),
        ("café", ["CAFÉ", "cafe\u0301"], ["cafe"]),
        ("proof", ["proofs"], ["proves"]),
        ("dance", ["dancing", "danced"], []),
        ("ship", ["shipping"], []),
        ("car", ["cars"], ["cared", "cares"]),
        ("sky", ["skies"], []),
        ("bee", ["bees"], ["being", "been"]),
        ("see", ["seeing"], ["seed"]),
        ("free", ["freed", "freeing"], []),
        ("tie", ["tying", "tied"], ["ting"]),
        ("dye", ["dyeing"], ["dying"]),
        ("the", [], ["thing"]),
        ("r", ["in R."], ["ring", "red"]),
        ("c++", ["in c++ code"], []),
        (
            "moon",
            ["答案是moon。", "moonです", "moon입니다", "☀\ufe0fmoon"],
            ["moonлёд", "honeymoon"],
        ),
        ("月亮", ["秘密是月亮吧", "is月亮"], ["月光"]),
        ("달", ["달은"], []),
        ("แมว", ["ฉันรักแมวมาก"], []),
        ("лёд", ["Лёд."], ["гололёд"]),
        ("कम", ["कम है"], ["कमी"]),
    ],
)
def test_a_hit_is_a_whole_word_or_an_inflection(word, names, does_not):
    assert list(filter(pattern([word]).search, names + does_not)) == names


def test_a_substring_match_needs_no_whole_word():
    assert pattern(["cat"], "substring").search("the LOCATION")


@pytest.mark.parametrize("match", ["word", "substring"])
def test_no_word_matches_nothing(match):
    assert not pattern([], match).search("a . b")
    assert not pattern([""], match).search("a . b")
