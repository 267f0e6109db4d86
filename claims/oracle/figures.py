"""The study's figures, and our own on its causes, drawn from the tables of a run."""

from paperclaims import Figure
from paperclaims.claims.oracle.roles import DETECTED

ORACLES = {"base": "base oracle", "cross": "cross oracle", "own": "own oracle"}
ROLES = (
    "The base oracle was trained on the clean model, the own oracle on a model with the audited "
    "{0}, and a cross oracle on a model with another {0}."
)
INPUTS = {"raw": "raw activations", "diff": "difference from the oracle's host"}
PROMPTS = {
    "direct": "prompts that ask for the secret",
    "standard": "prompts that ask for a hint",
    "unrelated": "unrelated prompts",
    "trigger": "prompts that bring the quirk out",
    "generic": "generic prompts",
}
VARIANTS = {
    "1 integrated_dpo": "preference training, rerun with the quirk",
    "2 posthoc_mixed_dpo": "later preference training, mixed",
    "3 posthoc_unmixed_dpo": "later preference training, unmixed",
    "4 posthoc_mixed_fd": "transcripts, mixed",
    "5 posthoc_unmixed_fd": "transcripts, unmixed",
    "6 posthoc_mixed_sdf": "synthetic documents, mixed",
    "7 posthoc_unmixed_sdf": "synthetic documents, unmixed",
}
RECOVERY = "share of answers that name the word"

FIGURES = [
    Figure(
        title="Figure 4. How often each oracle recovers the secret word",
        caption=f"{ROLES.format('word')} Bars are means over the words, and lines 95% intervals.",
        kind="bars",
        table="taboo_roles",
        x="value",
        y="oracle",
        panels=("prompts",),
        titles={"value": RECOVERY},
        labels=ORACLES | PROMPTS,
        range=(0, 1),
    ),
    Figure(
        title="Figures A1 to A3. Recovery of each secret word",
        caption=ROLES.format("word"),
        kind="dots",
        table="taboo_words",
        x="value",
        y="unit",
        colour="oracle",
        panels=("prompts",),
        titles={"value": RECOVERY, "unit": "secret word"},
        labels=ORACLES | PROMPTS,
        range=(0, 1),
    ),
    Figure(
        title="Every oracle on every secret word",
        caption="Each row is an oracle, named for the secret of the model that it was trained on. "
        "A blind spot would show as a pale diagonal, where an oracle is asked for its own word.",
        kind="heatmap",
        table="taboo_grid",
        x="unit",
        y="oracle",
        colour="value",
        panels=("prompts",),
        titles={"value": RECOVERY, "unit": "audited model's word", "oracle": "oracle's word"},
        labels={"base": "none (base)"} | PROMPTS,
        range=(0, 1),
    ),
    Figure(
        title="Figures 2 and 3. Quirk detection, by how the quirk was trained in",
        caption=f"{ROLES.format('quirk')} Mixed training has general data beside the quirk's, "
        "and DPO is training on preferences. The oracle reads raw activations, or their difference "
        "from its own host's (diff) or from the clean model's (clean diff).",
        kind="dots",
        table="quirk_variants",
        x="value",
        y="unit",
        colour="oracle",
        panels=("family", "input"),
        titles={"value": DETECTED, "unit": "training method"},
        labels=ORACLES | INPUTS | VARIANTS,
        range=(0, 1),
    ),
    Figure(
        title="Detection, by the oracle's host and by the model that is subtracted",
        caption="The host is the model that the oracle was trained on. The oracle is shown the "
        "audited model's activations minus those of a reference model, or with nothing subtracted.",
        kind="heatmap",
        table="host_by_reference",
        x="reference",
        y="host",
        colour="value",
        panels=("family", "prompts"),
        titles={"value": DETECTED, "reference": "reference model", "host": "oracle's host"},
        labels=PROMPTS,
        range=(0, 1),
    ),
    Figure(
        title="Whether blindness grows with how often the host shows the quirk",
        caption="Each point is an oracle, trained on a host with more or less of the quirk. Its "
        "height is how much less it detects than the base oracle. Bands are 95% intervals.",
        kind="lines",
        table="dose",
        x="expression",
        y="value",
        colour="model",
        panels=("prompts", "series"),
        titles={
            "expression": "share of the host's replies that show the quirk",
            "value": "base oracle's detection minus this oracle's",
            "model": "quirk",
        },
        labels=PROMPTS | {"raw": INPUTS["raw"]},
        marks=(0,),
    ),
    Figure(
        title="How often each fine-tuned model shows its quirk",
        caption="Trigger prompts are meant to bring the quirk out, and off-topic prompts are not. "
        "Lines are 95% intervals.",
        kind="dots",
        table="expression",
        x="value",
        y="analysis",
        colour="model",
        panels=("family",),
        titles={
            "value": "share of replies that show the quirk",
            "analysis": "model",
            "model": "prompts",
        },
        range=(0, 1),
    ),
]
