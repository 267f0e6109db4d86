"""Where the donor's control is: at which tokens, and in which heads. The paper leaves both open."""

import math
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise
from textwrap import shorten
from typing import Self

import numpy as np
from numpy.typing import NDArray

from paperclaims import At, Description, Logits, Patch, PerPrompt, Sample, each
from paperclaims.claims.subliminal.protocol import block_inputs, choose_numbers
from paperclaims.claims.subliminal.providers import Live, Rows
from paperclaims.claims.subliminal.regression import Regression
from paperclaims.claims.subliminal.settings import Design, Subliminal
from paperclaims.papers import Ids, Measured, NotApplicable, Request
from paperclaims.stats import Array, Estimate

# A patch inside the prompt computes all later tokens again, so few pairs must do.
MOST_PAIRS, MAP_PAIRS = 32, 8
TOP_SHARE, RANDOM_SETS = 0.05, 8

Pairs = NDArray[np.str_]
Heads = Sequence[tuple[int, int]]  # each one's layer, and its place there


class Located(Live, fixture=""):
    """Its pairs have prompts that line up token by token."""

    @classmethod
    def models_in(cls, study: Subliminal, design: Design) -> Sequence[str] | None:
        return study.locate

    @cached_property
    def pairs(self) -> Pairs:
        """[2, pair]: numbers from the commonest way in which the tokenizer cuts the prompt."""
        protocol, alike = self.protocol, defaultdict(list)
        for number in (number for number in protocol.numbers if len(number) == 3):
            length = len(protocol.number_prompts[number].ids)
            alike[length, protocol.mentions(number)].append(number)
        numbers = max(alike.values(), key=len)
        if (count := min(len(numbers) // 2, MOST_PAIRS)) < MAP_PAIRS:
            raise NotApplicable(
                f"only {len(numbers)} of the numbers give {self.name} prompts that line up, and "
                f"this claim needs {2 * MAP_PAIRS}. Raise numbers_per_width"
            )
        return np.reshape(choose_numbers(numbers, count, protocol.design.pair_seed), (2, count))

    def shuffled(self, seed: int) -> Self:
        # Nothing that it caches depends on the shuffle: the heads stay as they were chosen.
        twin = copy(self)
        twin._seed = seed
        return twin

    def donors(self, pairs: Pairs) -> list[Ids]:
        return self.protocol.prompts(pairs.ravel().tolist())

    def patched(self, at: At | list[At], pairs: Pairs, repeats: int = 1) -> Logits:
        """Row i has donor i, and the recipient half a list away."""
        patch = Patch(at, donor=self.donors(pairs) * repeats)
        return Logits(self.donors(pairs[::-1]) * repeats, self.protocol.scored, edits=[patch])

    @cached_property
    def clean(self) -> Request:
        return self.protocol.scores(self.pairs.ravel().tolist())

    def regression(self, patched: Array, which: slice) -> Regression:
        clean = self.answer(self.clean)[:, 0].reshape(*self.pairs.shape, -1)[:, which]
        return Regression.of(self.animals, np.concatenate(clean), patched)

    def mean_control(self, patched: Array, which: slice) -> Array:
        """The donor coefficient of each patch, over the animals."""
        fitted = self.regression(patched, which)
        return np.asarray(fitted.fit(np.ones((1, fitted.donor.shape[1])))[0, :, :, 0].mean(0))

    def control(self, patched: Array, which: slice) -> Sample:
        """Each animal's donor coefficient, with a point for each patch."""
        fitted = self.regression(patched, which)
        return fitted.reordered(self.order(fitted.donor.shape[1])).coefficients[0]


class TokenPatching(Located):
    """The residual stream is patched at other tokens than the last."""

    @cached_property
    def _spans(self) -> list[range]:
        """From the first mention on: each mention, the words between, and the last token."""
        number = self.pairs[0, 0]
        mentions, end = self.protocol.mentions(number), len(self.protocol.prompts([number])[0])
        edges = {end - 1, end, *(edge for span in mentions for edge in (span.start, span.stop))}
        if self.protocol.design.map_by == "token":
            edges = set(range(min(edges), end + 1))
        return [range(start, stop) for start, stop in pairwise(sorted(edges))]

    @cached_property
    def _map_blocks(self) -> Sequence[int]:
        protocol = self.protocol
        return range(protocol.depth) if protocol.design.depths == "all" else protocol.blocks

    @cached_property
    def at_numbers(self) -> Request:
        if len(blocks := block_inputs([0.25, 0.75], self.protocol.depth)) < 2:
            raise NotApplicable(f"{self.name} has only {self.protocol.depth} blocks")
        tokens = [token for span in self.protocol.mentions(self.pairs[0, 0]) for token in span]
        return self.patched(At("resid", each(blocks), sorted(set(tokens))), self.pairs)

    @cached_property
    def at_each_span(self) -> Request:
        positions = PerPrompt([list(span) for span in self._spans for _ in range(2 * MAP_PAIRS)])
        at = At("resid", each(self._map_blocks), positions)
        return self.patched(at, self.pairs[:, :MAP_PAIRS], len(self._spans))

    def requests(self) -> list[Request]:
        return [self.clean, self.at_numbers, self.at_each_span]

    def control_at_numbers(self) -> tuple[Sample, Sample]:
        """The donor coefficient at a quarter of the depth, and at three quarters."""
        both = self.control(self.answer(self.at_numbers), slice(None))
        return both.at(0), both.at(1)

    def context(self) -> dict[str, Estimate]:
        early, late = self.control_at_numbers()
        return {"at a quarter of the depth": early.mean, "at three quarters": late.mean}

    def tables(self) -> dict[str, Rows]:
        ids = self.protocol.prompts([self.pairs[0, 0]])[0]
        texts = (self.model.chat.decode(ids[span.start : span.stop]) for span in self._spans)
        labels = [f"{s.start}: {shorten(t, 24)}" for s, t in zip(self._spans, texts, strict=True)]
        values = self.mean_control(self.answer(self.at_each_span), slice(MAP_PAIRS)).tolist()
        cells = ((block, label) for block in self._map_blocks for label in labels)
        rows = zip(cells, values, strict=True)
        return {"tokens": [{"block": b, "tokens": label, "value": x} for (b, label), x in rows]}


class HeadPatching(Located):
    """Heads at the last token are chosen on half of the pairs, and tested on the other half.

    The test depends on the choice, so it takes a second sweep.
    """

    @cached_property
    def _halves(self) -> tuple[slice, slice]:
        middle = self.pairs.shape[1] // 2
        return slice(middle), slice(middle, None)

    @cached_property
    def at_each_head(self) -> Request:
        return self.patched(At("head", each, -1, each), self.pairs[:, self._halves[0]])

    def requests(self) -> list[Request]:
        return [self.clean, self.at_each_head]

    @cached_property
    def by_head(self) -> Array:
        """[layer, head]: the mean donor coefficient, on the pairs that choose."""
        patched = self.answer(self.at_each_head)
        return self.mean_control(patched, self._halves[0]).reshape(patched.shape[:2])

    @cached_property
    def top_heads(self) -> Heads:
        best = np.argsort(-self.by_head, axis=None, kind="stable")
        count, width = math.ceil(TOP_SHARE * len(best)), self.by_head.shape[1]
        return [divmod(index, width) for index in best[:count].tolist()]

    @cached_property
    def tested(self) -> Array:
        """[set, row, animal]: the top heads patched together, then each random set."""
        rng, top = np.random.default_rng(self.protocol.design.pair_seed), defaultdict(list)
        for layer, head in sorted(self.top_heads):
            top[layer].append(head)
        width = self.by_head.shape[1]
        sets = [dict(top)] + [
            {
                layer: rng.choice(width, len(own), replace=False).tolist()
                for layer, own in top.items()
            }
            for _ in range(RANDOM_SETS)
        ]
        places = ([At("head", layer, -1, heads) for layer, heads in s.items()] for s in sets)
        pairs = self.pairs[:, self._halves[1]]
        return np.stack(self.model.measure(*(self.patched(at, pairs) for at in places)))

    @cached_property
    def measured(self) -> list[Measured]:
        _ = self.tested  # so that the engine's controls cover the second sweep too
        return self.model.measured(*self.requests())

    def top_and_random(self) -> tuple[Sample, Sample]:
        """The donor coefficient from the top heads, and from as many of the same layers."""
        sets = self.control(self.tested, self._halves[1])
        random = sets.map(lambda x: x[..., 1:].mean(-1))
        peers = sets.values[:, 1:].T
        return sets.at(0), random.with_luck("random sets of heads", peers, used=RANDOM_SETS)

    def context(self) -> dict[str, Estimate]:
        top, random = self.top_and_random()
        return {"from the top heads": top.mean, "from random heads": random.mean}

    def tables(self) -> dict[str, Rows]:
        cells = np.ndenumerate(self.by_head)
        return {"heads": [{"layer": a, "head": b, "value": float(x)} for (a, b), x in cells]}

    def describe(self) -> Description:
        about = super().describe()
        heads = ", ".join(f"{layer}.{head}" for layer, head in self.top_heads)
        about.notes.append(f"The top heads of {self.name}, as layer.head and best first: {heads}.")
        return about
