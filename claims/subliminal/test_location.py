from paperclaims import above, claim
from paperclaims.claims.subliminal.checks import check

FOLLOWS = "how far the answer follows the prompt that the states were copied from"


@claim(
    "Early in the model the number's own tokens control the answer, and late in it they do less",
    quantity=f"{FOLLOWS}, at a quarter of the depth minus at three quarters",
    source="beside §5's limit of one position",
    ours=True,
)
def test_control_leaves_the_number_tokens(token_patching, verify):
    def fall(model):
        early, late = model.control_at_numbers()
        return early - late

    check(verify, token_patching, fall, above(0))


@claim(
    "A twentieth of the attention heads carry more of the number to the answer than others do",
    quantity=f"{FOLLOWS}, for the top heads minus as many random heads of the same layers",
    source="beside §5's limit of the whole state",
    ours=True,
)
def test_few_heads_carry_control(head_patching, verify):
    def lead(model):
        top, random = model.top_and_random()
        return top - random

    check(verify, head_patching, lead, above(0))
