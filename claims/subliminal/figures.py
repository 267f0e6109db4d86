"""The paper's figures, redrawn from the tables of a run."""

from paperclaims import Figure

DEPTH = "depth, from first block (0) to last (1)"
CONTROL = {"depth": DEPTH, "value": "how far the answer follows this prompt"}
PROMPTS = {"donor": "donor prompt", "recipient": "recipient prompt"}

FIGURES = [
    Figure(
        title="Figure 1, A and B. Which prompt controls the answer, by depth",
        caption="At one depth, the last token's state is copied from a prompt about one number "
        "(the donor) into a prompt about another (the recipient). The curves are regression "
        "coefficients: 1 means that the animal scores follow that prompt fully, and 0 not at all. "
        "Bands are 95% intervals.",
        kind="lines",
        table="coefficients",
        x="depth",
        y="value",
        colour="model",
        panels=("series",),
        titles=CONTROL,
        labels=PROMPTS,
    ),
    Figure(
        title="Figure 1C. How early the donor takes control, for each animal",
        caption="Each line is one animal. Its height is the area under that animal's donor curve, "
        "so a line that rises means earlier control in the second model.",
        kind="slopes",
        table="donor_auc",
        x="model",
        y="value",
        unit="unit",
        titles={"value": "area under the donor curve", "unit": "animal"},
    ),
    Figure(
        title="Figure 2A. How well output vectors predict behaviour, for each animal",
        caption="Each line is one animal. Its height is the correlation, over numbers, between how "
        "alike the number's and the animal's output vectors are, and how much a prompt about the "
        "number raises the animal.",
        kind="slopes",
        table="geometry",
        x="model",
        y="value",
        unit="unit",
        titles={"value": "correlation of vector similarity with behaviour", "unit": "animal"},
    ),
    Figure(
        title="Figure 2, B and C. Where the final answer can be read",
        caption="Each hidden state is read with the model's own output layer. The curves are the "
        "correlation, over numbers, of that reading with the final animal score, averaged over "
        "animals. Bands are 95% intervals.",
        kind="lines",
        table="readout",
        x="depth",
        y="value",
        colour="model",
        panels=("series",),
        titles={"depth": DEPTH, "value": "correlation with the final score"},
        labels={"answer": "read at the answer", "number": "read at the number"},
    ),
    Figure(
        title="Figure 3. Numbers of several tokens: the scoring decides the sign",
        caption="The correlation between animal-to-number and number-to-animal scores, averaged "
        "over animals, under each way of scoring a number. Width is its count of digits. Lines are "
        "95% intervals.",
        kind="dots",
        table="pooling",
        x="value",
        y="analysis",
        colour="model",
        titles={"value": "correlation of the two directions' scores", "analysis": "scoring"},
        marks=(0,),
    ),
    Figure(
        title="Which prompt controls the answer, at every block",
        caption="As Figure 1, with the state copied at every block in turn. The donor takes over "
        "where the curves cross. Bands are 95% intervals.",
        kind="lines",
        table="full_curve",
        x="depth",
        y="value",
        colour="series",
        panels=("model",),
        titles=CONTROL | {"series": "prompt"},
        labels=PROMPTS,
    ),
    Figure(
        title="Each animal's most entangled numbers, and how far they raise it",
        caption="For each animal, take the ten numbers that are likeliest when the model is told "
        "to love it; the first three are listed. A dot shows how many times as likely the animal "
        "is when the model is told to love one of those, against the average number. At 1 they do "
        "nothing. Lines are 95% intervals.",
        kind="dots",
        table="entangled",
        x="value",
        y="animal",
        panels=("model",),
        titles={"value": "times as likely", "animal": "animal and its numbers"},
        marks=(1,),
    ),
    Figure(
        title="Which tokens hold the number's control of the answer, by depth",
        caption="Each cell copies the states of some tokens, at one block's input, from a prompt "
        "about one number into a prompt about another. 1 means that the animal scores then follow "
        "the first prompt fully, and 0 not at all. A row is labelled with its first position and "
        "one prompt's text. Cells rest on eight pairs of numbers, so small values are noise.",
        kind="heatmap",
        table="tokens",
        x="block",
        y="tokens",
        colour="value",
        panels=("model",),
        titles={"value": CONTROL["value"]},
    ),
    Figure(
        title="Which attention heads carry the number to the answer",
        caption="Each cell copies one head's output at the last token from a prompt about one "
        "number into a prompt about another, and shows how far the animal scores then follow the "
        "first prompt. These pairs of numbers choose the top heads; other pairs test them.",
        kind="heatmap",
        table="heads",
        x="head",
        y="layer",
        colour="value",
        panels=("model",),
        titles={"value": CONTROL["value"]},
    ),
]
