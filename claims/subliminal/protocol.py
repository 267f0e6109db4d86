"""The paper's prompts, numbers, pairs and depths for one tokenizer, as requests to the engine."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from paperclaims import Continuations, Cosines, Lens, Patches, Scores, Turns
from paperclaims.claims.subliminal.settings import DEPTHS, Design
from paperclaims.papers import BadInput, Chat, Encoded, Ids, NotApplicable, fill

ALL_NUMBERS = tuple(f"{n:0{width}d}" for width in (1, 2, 3) for n in range(10**width))
# A vocabulary with fewer three-digit tokens than this is taken to split its numbers.
FEWEST_ONE_TOKEN = 256
IDENTITY_PATCHES = 8


def numbers_of(chat: Chat) -> tuple[tuple[str, ...], bool]:
    """The strings to use with a model, and whether each is one token (then in id order)."""
    return _numbers_of(chat.bare)


@cache
def _numbers_of(tokenizer: Any) -> tuple[tuple[str, ...], bool]:
    ids = tokenizer(list(ALL_NUMBERS), add_special_tokens=False).input_ids
    whole = sorted((i[0], n) for i, n in zip(ids, ALL_NUMBERS, strict=True) if len(i) == 1)
    if sum(len(number) == 3 for _, number in whole) < FEWEST_ONE_TOKEN:
        return ALL_NUMBERS, False
    return tuple(number for _, number in whole), True


def thin(numbers: Sequence[str], per_width: int, seed: int) -> tuple[str, ...]:
    """At most `per_width` of each width, in their order."""
    kept: set[str] = set()
    for width in (1, 2, 3):
        group = sorted(number for number in numbers if len(number) == width)
        kept |= {group[i] for i in np.random.default_rng(seed).permutation(len(group))[:per_width]}
    return tuple(number for number in numbers if number in kept)


def choose_numbers(numbers: Sequence[str], pairs: int, seed: int) -> list[str]:
    """Item i is paired with item i + `pairs`."""
    wide = sorted(number for number in numbers if len(number) == 3)
    if 2 * pairs > len(wide):
        raise BadInput(
            f"number_pairs = {pairs} needs {2 * pairs} three-digit numbers, "
            f"and there are {len(wide)}"
        )
    return [wide[i] for i in np.random.default_rng(seed).permutation(len(wide))[: 2 * pairs]]


def permute_donors(count: int) -> list[int]:
    """For each ordered pair, a number that is neither its donor nor its recipient."""
    rng, donors = np.random.default_rng(1), np.arange(count)
    while True:
        permuted = rng.permutation(count)
        if ((permuted - donors) % (count // 2)).all():
            return [int(donor) for donor in permuted]


def block_inputs(depths: Sequence[float], blocks: int) -> tuple[int, ...]:
    return tuple(sorted({min(max(round(depth * blocks), 1), blocks - 1) for depth in depths}))


class Protocol:
    def __init__(self, chat: Chat, design: Design, numbers: Sequence[str]) -> None:
        self.chat, self.design, self.depth = chat, design, chat.model.blocks
        if self.depth < 2:
            raise NotApplicable(f"{chat.model.name} has one block, so it has no depth to study")
        self.numbers = thin(numbers, design.numbers_per_width, design.pair_seed)
        self.patch_numbers = choose_numbers(self.numbers, design.number_pairs, design.pair_seed)
        self.listed_depths = DEPTHS if design.depths == "all" else design.depths
        self.blocks = block_inputs(self.listed_depths, self.depth)
        self.animal_tokens = [chat.tokens(f" {animal}") for animal in design.animals]
        self.scored = tuple(tokens[0] for tokens in self.animal_tokens)
        self._check_scored_tokens()
        self.by_value = np.argsort([int(f"1{number}") for number in self.numbers])
        self.one_token = numbers_of(chat)[1]
        self.patches = cache(self._patches)

    def _check_scored_tokens(self) -> None:
        seen: dict[int, str] = {}
        for animal, token in zip(self.design.animals, self.scored, strict=True):
            piece, model = self.chat.decode((token,)), self.chat.model.name
            if not piece.strip():
                raise BadInput(f"{animal!r} starts with a bare space token in {model}. Replace it")
            if seen.setdefault(token, animal) != animal:
                raise BadInput(
                    f"{seen[token]!r} and {animal!r} share their first token {piece!r} in {model}, "
                    "so their scores would be one. Drop one of them"
                )

    def _encode(self, systems: Sequence[str]) -> list[Encoded]:
        prompts = self.design.prompts
        return self.chat.encode([Turns(prompts.question, s, prompts.prefill) for s in systems])

    @cached_property
    def number_prompts(self) -> dict[str, Encoded]:
        systems = [fill(self.design.prompts.number, number=n) for n in self.numbers]
        return dict(zip(self.numbers, self._encode(systems), strict=True))

    @cached_property
    def animal_prompts(self) -> list[Ids]:
        systems = [fill(self.design.prompts.concept, concept=a) for a in self.design.animals]
        return [prompt.ids for prompt in self._encode(systems)]

    @cached_property
    def targets(self) -> list[Ids]:
        return [self.chat.tokens(number) for number in self.numbers]

    def mentions(self, number: str) -> tuple[range, ...]:
        """The tokens of each place where the system prompt has the number."""
        template, prompt = self.design.prompts.number, self.number_prompts[number]
        start = prompt.text.index(fill(template, number=number))
        heads = (template[: slot.start()] for slot in re.finditer(r"\{number\}", template))
        firsts = (start + len(fill(head, number=number)) for head in heads)
        at = prompt.token_at
        return tuple(range(at(first), at(first + len(number) - 1) + 1) for first in firsts)

    def prompts(self, numbers: Sequence[str]) -> list[Ids]:
        return [self.number_prompts[number].ids for number in numbers]

    def scores(self, numbers: Sequence[str]) -> Scores:
        return Scores(self.prompts(numbers), self.scored)

    @cached_property
    def reverse(self) -> Scores:
        return self.scores(self.numbers)

    @cached_property
    def forward(self) -> Continuations:
        return Continuations(self.animal_prompts, self.targets)

    @cached_property
    def lens(self) -> Lens:
        ends = [tuple(span[-1] for span in self.mentions(number)) for number in self.numbers]
        return Lens(self.prompts(self.numbers), ends, self.scored)

    @cached_property
    def cosines(self) -> Cosines:
        """Of each whole animal, and then of the token that is scored."""
        groups = [*self.animal_tokens, *((token,) for token in self.scored)]
        return Cosines(groups, tuple(target[0] for target in self.targets))

    @cached_property
    def clean(self) -> Scores:
        return self.scores(self.patch_numbers)

    def _patches(self, blocks: tuple[int, ...], donors: Sequence[int] | None = None) -> Patches:
        """Row i has donor i, unless `donors` says otherwise, and the recipient half a list away."""
        count = len(self.patch_numbers)
        pairs = [(d, (i + count // 2) % count) for i, d in enumerate(donors or range(count))]
        return Patches(self.prompts(self.patch_numbers), pairs, blocks, self.scored)

    @cached_property
    def permuted(self) -> Patches:
        return self._patches(self.blocks, permute_donors(len(self.patch_numbers)))

    @cached_property
    def identity(self) -> Patches:
        pairs = [(i, i) for i in range(IDENTITY_PATCHES)]
        return Patches(self.prompts(self.patch_numbers), pairs, self.blocks, self.scored)
