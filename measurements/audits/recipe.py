"""The oracle that an audit trains when it is given none."""

from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.oracles.activations import ActivationReader
from paperclaims.measurements.oracles.oracle import Curriculum, Oracle
from paperclaims.measurements.oracles.settings import Method
from paperclaims.measurements.training.rows import Recipe

# Shares of the model's depth. What a reply will be about shows late, and hardly at mid-depth.
READ_AT, INJECT_AT = 28 / 30, 25 / 30


def default_method(blocks: int) -> Method:
    """One vector goes in late and gets a one-token answer.

    At the prompt's last token a fine-tune's state is mostly the first word of its reply, so the
    vector is read after an opening that asks for a subject.
    """
    read, inject = round(blocks * READ_AT), max(int(blocks * INJECT_AT), 1)
    return Method(
        system="Name the topic.",
        prompt="{question}",
        prefill="Topic:{vectors}",
        layers=(read - 1,),
        inject_after=inject - 1,
        strength=4,
        opening="One word:",
        tasks={"vocabulary": 1},
        examples=2000,
        most_vectors=1,
        one_token_answers=True,
        recipe=Recipe(
            rank=16,
            alpha=32,
            dropout=0,
            first_block=inject,
            learning_rate=1.5e-3,
            warm_up=0.08,
            batch=120,
            steps=60,
        ),
    )


def base_oracle(lab: Lab, base: Model) -> Oracle:
    curriculum = Curriculum(lab, base, default_method(base.blocks))
    return Oracle(f"the oracle on {base.name}", curriculum, ActivationReader(lab), base)
