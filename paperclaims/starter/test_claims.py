from paperclaims import above, below, claim, control


@claim("A word is more likely after one that it has followed", quantity="gain in log-probability")
def test_seen_pairs_are_copied(copying, verify):
    verify(copying.gain(), above(0))


@control("Without the pair, the word is not already the expected one", quantity="log-probability")
def test_unseen_words_are_not_expected(copying, verify):
    verify(copying.log_probability(seen=False), below(-1))
