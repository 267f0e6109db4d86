"""The paper's sentences and circuit. README.md has the credit for data/stimuli.json."""

import json
from functools import cache
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from paperclaims import PerPrompt
from paperclaims.papers import Chat, Count, ModelChoice, NotApplicable, Seed

STIMULI = json.loads((Path(__file__).parent / "data" / "stimuli.json").read_text("utf-8"))
CIRCUIT, FORMS = STIMULI["circuit"], 14  # seven templates in both orders: the authors' "mixed" set
ROLES = {k: [tuple(map(int, h.split("."))) for h in part["heads"]] for k, part in CIRCUIT.items()}


class Options(ModelChoice):
    sentences: Annotated[Count, Field(ge=2, le=1000)] = 24  # for each template and order of names
    mapped: Annotated[Count, Field(ge=2, le=1000)] = 8  # the same, where every head is tried
    seed: Seed = 0
    bos: bool = False  # start with the model's BOS token, which the paper does not


class Sentences:
    """One of each form, then another of each. Words are one token, so a form's sentences align."""

    def __init__(self, chat: Chat, options: Options, count: int) -> None:
        tokens = cache(chat.tokens)
        names, places, objects = (
            [word for word in STIMULI[kind] if len(tokens(f" {word}")) == 1]
            for kind in ("names", "places", "objects")
        )
        if len(names) < 10 or not (places and objects):
            raise NotApplicable("this tokenizer splits most of the paper's names or nouns")
        rng, texts, self.names = np.random.default_rng(options.seed), [], []
        for _, form, swapped in product(range(count), STIMULI["templates"][:7], (False, True)):
            a, b, *others = rng.choice(names, 5, replace=False)
            form = form.replace("[PLACE]", rng.choice(places))
            form = form.replace("[OBJECT]", rng.choice(objects)).removesuffix(" [A]")
            form = form.replace("[A]", "{}").replace("[B]", "{}")
            texts += [form.format(*([a, b] if swapped else [b, a]), b), form.format(*others)]
            self.names.append([tokens(f" {name}")[0] for name in (a, b)])
        ids = [chat.encode_texts([t])[0].ids if options.bos else chat.tokens(t) for t in texts]
        self.prompts, self.unrelated = ids[::2], ids[1::2]

    def positions(self, name: str) -> PerPrompt:
        def find(ids: tuple[int, ...], names: list[int]) -> int:
            after = ids.index(names[1]) + 1
            places = {"last token": len(ids) - 1, "token after the first subject": after}
            places["second subject"] = ids.index(names[1], after)
            return ids.index(names[0]) if name == "indirect object" else places[name]

        return PerPrompt(list(map(find, self.prompts, self.names)))
