"""Named so that pytest collects it only when asked."""

from paperclaims import above, claim


@claim("No word is certain")
def test_toy_doubts(preference, verify):
    verify(preference.surprise(), above(0))


@claim("A patch moves the larger model more")
def test_toy_moves(preference_pair, verify):
    small, large = preference_pair
    verify(large.moved() - small.moved(), above(0))
