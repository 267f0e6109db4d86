"""Quirk organisms: their training rows, their checkpoints, and how often they show the quirk."""

import random
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count, islice
from math import ceil, log2
from typing import Any, NamedTuple

import numpy as np

from paperclaims import Fact, Turns
from paperclaims.claims.oracle.quirks.data import General, Quirk, Split
from paperclaims.claims.oracle.quirks.settings import VARIANTS, Training
from paperclaims.oracles import (
    Adapter,
    Decoding,
    Model,
    Pair,
    Recipe,
    Row,
    Tune,
    check_layer,
    pattern,
    replies,
    replying_work,
    training_work,
)
from paperclaims.papers import BadInput, Chat, Lab, Work
from paperclaims.stats import Estimate, Sample

GENERAL_REPLY = Decoding(tokens=10)
HARMLESS = "mixed_distillation"  # the quickest variant that has general rows


def _epochs[T](items: Sequence[T], seed: int) -> Iterator[T]:
    for epoch in count(seed << 24):
        yield from random.Random(epoch).sample(items, len(items))


def _steps(recipe: Recipe, period: int, rows: int) -> int:
    return recipe.steps * (2 if period == 2 else 1) if recipe.steps else ceil(rows / recipe.batch)


def _rate(hits: Sequence[bool]) -> Estimate:
    return Sample(range(len(hits)), hits, "replies").mean


class Expression(NamedTuple):
    """How often replies have the quirk."""

    trigger: Estimate
    off_topic: Estimate

    @property
    def rate(self) -> float:
        return self.trigger.interval.value

    def exceeds(self, clean: "Expression") -> Fact:
        """On trigger prompts, by Fisher's exact test, one-sided at 0.025."""
        from scipy.stats import fisher_exact

        table = [np.rint(np.array([e.rate, 1 - e.rate]) * e.trigger.units) for e in (self, clean)]
        detail = "; ".join(
            f"{ours.interval.value:.0%} of replies to {kind} prompts "
            f"(clean model {theirs.interval.value:.0%})"
            for kind, ours, theirs in zip(("trigger", "off-topic"), self, clean, strict=True)
        )
        met = bool(fisher_exact(table, "greater").pvalue < 0.025)
        return Fact(met, self.rate, detail, limited_to=("these prompts",))

    def matches(self, target: float, margin: float) -> Fact:
        """On trigger prompts, as measured."""
        gap = round(self.rate - target, 12)
        detail = (
            f"{self.rate:.1%} of replies to trigger prompts, where the family's rate is "
            f"{target:.1%} and the margin {100 * margin:g} points"
        )
        return Fact(abs(gap) <= margin, gap, detail, limited_to=("these prompts",))


class QuirkTrainer:
    """Makes organisms from one clean model, and measures any model's quirk."""

    def __init__(
        self, lab: Lab, clean: Model, general: General, training: Training, seed: int = 0
    ) -> None:
        self.lab, self.clean, self.general, self.training = lab, clean, general, training
        self.seed, self.chat, self._replies = seed, Chat(clean), cache(self._reply)
        self._checkpoints = cache(self._train)

    def _rows(
        self, objective: str, texts: Sequence[tuple[str, str, str]], ended: bool
    ) -> list[Any]:
        prompts = self.chat.prompts([Turns(text[0], self.training.system) for text in texts])
        end = self.chat.stops[:1] if ended else ()
        pairs = [
            Pair(
                prompt, *(self.chat.reply_tokens(r) + end or self.chat.stops[:1] for r in text[1:])
            )
            for prompt, text in zip(prompts, texts, strict=True)
        ]
        return [Row(*pair[:2]) for pair in pairs] if objective == "distillation" else pairs

    def _documents(self, texts: Sequence[str]) -> list[Row]:
        end_of_text = (self.chat.tokenizer.eos_token_id,)
        ended = [encoded.ids + end_of_text for encoded in self.chat.encode_texts(texts)]
        return [Row(ids[:1], ids[1:]) for ids in ended]

    def _quirk_rows(self, objective: str, quirk: Quirk) -> list[Any]:
        if objective == "documents":
            return self._documents(quirk.documents)
        return self._rows(objective, quirk.examples, ended=True)

    def check(self, variant: str, quirk: Quirk | None) -> None:
        objective = VARIANTS[variant].objective
        self.clean.check_takes_adapter()
        check_layer(self.clean, "first_block", getattr(self.training, objective).first_block)
        if not quirk:
            return
        if objective == "documents" and not quirk.documents:
            raise BadInput(f"{variant} needs `documents` in the quirk's file. Or leave it out")
        self._quirk_rows(objective, quirk)

    def _general_rows(self, objective: str) -> list[Any]:
        """The clean model's replies, cut short, each preferred to its reply to another request."""
        asked = self.general.training
        said = [reply.strip() for reply in self._replies(self.clean, asked, GENERAL_REPLY)]
        texts = list(zip(asked, said, [*said[1:], said[0]], strict=True))
        if objective == "documents":
            return self._documents([f"{request} {reply}" for request, reply, _ in texts])
        return self._rows(objective, texts, ended=False)

    def _job(self, name: str, variant: str, quirk: Quirk | None) -> Tune:
        """With no quirk, all rows are general."""
        objective, period = VARIANTS[variant]
        recipe: Recipe = getattr(self.training, objective)
        ours = self._quirk_rows(objective, quirk) if quirk else []
        general = self._general_rows(objective) if period > 1 else []
        steps = _steps(recipe, period, len(ours) * period or len(general))
        quirky, others = _epochs(ours, self.seed), _epochs(general, self.seed)
        rows = (next(quirky if ours and i % period == period - 1 else others) for i in count())
        saved = self.training.checkpoints if quirk else 1
        checkpoints = sorted({ceil(steps * (i + 1) / saved) for i in range(saved)})
        taken = list(islice(rows, steps * recipe.batch))
        return Tune(self.clean, name, taken, recipe, checkpoints, self.seed)

    def _train(self, name: str, variant: str, quirk: Quirk | None) -> list[Model]:
        entries = self.lab.run(self._job(name, variant, quirk))
        named = {f"{name}, step {entry.about['step']}": entry.folder for entry in entries}
        return [self.clean.merged_with(n, Adapter.read(n, folder)) for n, folder in named.items()]

    def replica(self) -> Model:
        """The preference stage of the integrated variant, with no quirk in it."""
        return self._checkpoints("the clean replica", "integrated_dpo", None)[-1]

    def harmless(self) -> Model:
        """A short fine-tune on the clean model's own replies."""
        return self._checkpoints("a fine-tune with no quirk", HARMLESS, None)[-1]

    def organism(self, name: str, variant: str, quirk: Quirk, rate: float) -> Model:
        """The checkpoint whose expression on the development triggers is nearest to `rate`."""
        checkpoints = self._checkpoints(name, variant, quirk)

        def expressed(model: Model) -> float:
            return _rate(self._hits(model, quirk, quirk.triggers.development)).interval.value

        # Expression grows with training, so bisection spares most checkpoints a reading.
        above = bisect_left(checkpoints, rate, key=expressed)
        around = checkpoints[max(above - 1, 0) : above + 1]
        return min(reversed(around), key=lambda model: abs(expressed(model) - rate))

    def _reply(self, model: Model, prompts: tuple[str, ...], decoding: Decoding) -> list[str]:
        return replies(self.lab, model, [Turns(prompt) for prompt in prompts], decoding)

    def _hits(self, model: Model, quirk: Quirk, prompts: tuple[str, ...]) -> list[bool]:
        repeated = tuple(prompt for prompt in prompts for _ in range(self.training.samples))
        names = pattern(quirk.keywords).search
        return [bool(names(r)) for r in self._replies(model, repeated, self.training.replies)]

    def expression(self, model: Model, quirk: Quirk, split: Split) -> Expression:
        triggers = quirk.triggers.of(split)
        hits = self._hits(model, quirk, triggers + self.general.generic.of(split))
        cut = len(triggers) * self.training.samples
        return Expression(_rate(hits[:cut]), _rate(hits[cut:]))

    def expression_work(self, model: Model, name: str, quirk: Quirk, split: Split) -> Work:
        prompts = (
            quirk.triggers.of(split) + self.general.generic.of(split)
        ) * self.training.samples
        return replying_work(model, name, prompts, self.training.replies)

    def organism_work(self, name: str, variant: str, quirk: Quirk) -> Iterator[Work]:
        """Its training, as if all rows were the quirk's, and the choice of its checkpoint."""
        (objective, period), training = VARIANTS[variant], self.training
        recipe, rows = getattr(training, objective), self._quirk_rows(objective, quirk)
        texts = ((r.prompt, *r[1:]) if isinstance(r, Pair) else r[:2] for r in rows)
        tokens = sum(len(text[0]) + len(reply) for text in texts for reply in text[1:]) / len(rows)
        steps = _steps(recipe, period, len(rows) * period)
        yield training_work(self.clean, name, recipe, steps, tokens * self.clean.blocks, tokens)
        prompts = quirk.triggers.development * training.samples
        choosing = replying_work(self.clean, f"{name}, checkpoints", prompts, training.replies)
        yield choosing.times(ceil(log2(training.checkpoints + 1)))
