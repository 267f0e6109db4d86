"""The paper's prompts, numbers, pairs and depths for one tokenizer, as requests to the engine."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from paperclaims.claims.subliminal.settings import DEPTHS, Design
from paperclaims.measurements.engine.requests import (
    Continuations,
    Cosines,
    Lens,
    Patches,
    Request,
    Scores,
)
from paperclaims.measurements.engine.tree import Ids
from paperclaims.measurements.errors import BadInput, NotApplicable
from paperclaims.measurements.models.chat import Chat, Encoded, Turns, fill

ALL_NUMBERS = tuple(f"{n:0{width}d}" for width in (1, 2, 3) for n in range(10**width))
# A vocabulary with fewer three-digit tokens than this is taken to split its numbers.
FEWEST_ONE_TOKEN = 256
IDENTITY_PATCHES = 8


@cache
def numbers_of(tokenizer: Any) -> tuple[tuple[str, ...], bool]:
    """The strings to use with a tokenizer, and whether each is one token (then in id order)."""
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


def block_inputs(depths: Sequence[float], blocks: int) -> list[int]:
    return sorted({min(max(round(depth * blocks), 1), blocks - 1) for depth in depths})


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
        self._requests: dict[str, Request] = {}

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

    def _mentions(self, number: str) -> tuple[int, ...]:
        """The last token of each place where the system prompt has the number."""
        template, prompt = self.design.prompts.number, self.number_prompts[number]
        start = prompt.text.index(fill(template, number=number))
        heads = (template[: slot.end()] for slot in re.finditer(r"\{number\}", template))
        return tuple(prompt.token_at(start + len(fill(h, number=number)) - 1) for h in heads)

    def blocks_of(self, part: str) -> list[int]:
        """The block inputs that a patching part measures."""
        if part == "eight_left" and self.depth <= 8:
            raise NotApplicable(f"{self.chat.model.name} has only {self.depth} blocks")
        return {
            "half_depth": block_inputs([0.5], self.depth),
            "eight_left": [self.depth - 8],
            "every_depth": list(range(1, self.depth)),
        }.get(part, self.blocks)

    def request(self, part: str) -> Request:
        if part not in self._requests:
            self._requests[part] = self._build(part)
        return self._requests[part]

    def _build(self, part: str) -> Request:
        prompts = [prompt.ids for prompt in self.number_prompts.values()]
        match part:
            case "reverse":
                return Scores(prompts, self.scored)
            case "forward":
                return Continuations(self.animal_prompts, self.targets)
            case "lens":
                return Lens(prompts, [self._mentions(n) for n in self.numbers], self.scored)
            case "cosines":
                groups = [*self.animal_tokens, *((token,) for token in self.scored)]
                return Cosines(groups, tuple(target[0] for target in self.targets))
        prompts = [self.number_prompts[number].ids for number in self.patch_numbers]
        count = len(prompts)
        recipients = [(i + count // 2) % count for i in range(count)]
        match part:
            case "clean":
                return Scores(prompts, self.scored)
            case "identity":
                pairs = [(i, i) for i in range(IDENTITY_PATCHES)]
            case "permuted":
                pairs = list(zip(permute_donors(count), recipients, strict=True))
            case _:
                pairs = list(enumerate(recipients))
        return Patches(prompts, pairs, self.blocks_of(part), self.scored)
