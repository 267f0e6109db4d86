"""Where does GPT-2 decide that "When Mary and John went out, John gave a book to" ends in Mary?"""

from paperclaims import Patches, Sample, Scores, above, below, claim

PAPER = "Indirect-object identification"
NAMES = ["Mary", "John", "Anna", "Paul", "Kate", "Mark", "Sarah", "David"]
NAMES += ["Lisa", "Tom", "Emma", "James", "Laura", "Peter", "Alice", "Bob"]
PAIRS = [(a, NAMES[(i + 3) % len(NAMES)]) for i, a in enumerate(NAMES)]
SENTENCE = "When {a} and {b} went to the store, {giver} gave a drink to"


def share_flipped(model, block):
    """Patch in the last position of the sentence with the other giver, at the input of `block`.

    For each pair of names, 0 means that the answer stays and 1 that it flips all the way.
    """
    n = len(PAIRS)
    texts = [SENTENCE.format(a=a, b=b, giver=b) for a, b in PAIRS]
    texts += [SENTENCE.format(a=a, b=b, giver=a) for a, b in PAIRS]
    prompts = [encoded.ids for encoded in model.chat.encode_texts(texts)]
    tokens = tuple(model.chat.tokens(f" {name}")[0] for name in NAMES)

    scores, patched = model.measure(
        Scores(prompts, tokens),
        Patches(prompts, pairs=[(n + i, i) for i in range(n)], blocks=[block], tokens=tokens),
    )

    def lead(logits):
        """Name a's logit minus name b's."""
        a, b = ([NAMES.index(name) for name in names] for names in zip(*PAIRS, strict=True))
        return logits[range(n), a] - logits[range(n), b]

    clean, swapped = lead(scores[:n, 0]), lead(scores[n:, 0])
    flipped = (clean - lead(patched)) / (clean - swapped)
    return Sample([f"{a} and {b}" for a, b in PAIRS], flipped, over="name pairs")


@claim("At half depth, the last position does not yet hold the answer", paper=PAPER)
def test_ioi_is_undecided_at_half_depth(model, verify):
    verify(share_flipped(model, model.blocks // 2), below(0.5))


@claim("Before the last block, the last position holds the answer", paper=PAPER)
def test_ioi_is_decided_before_the_last_block(model, verify):
    verify(share_flipped(model, model.blocks - 1), above(0.5))
