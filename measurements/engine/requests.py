"""What can be asked of a model. A request is plain data, and its answer is one array.

Each kind is defined twice on purpose: `read` is the fast way that the sweep takes, and `plain` is
the textbook way from an ordinary forward pass, which checks it. Importing this loads no torch.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from paperclaims.measurements.engine.tree import Ids, Index
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.store.store import digest

if TYPE_CHECKING:
    from torch import Tensor

    from paperclaims.measurements.engine.network import Head
    from paperclaims.measurements.models.chat import Chat

# Eq. 5 of the subliminal paper adds this to each probability before the logarithm.
FLOOR = 1e-12
# States unembedded at once, which bounds the memory that whole-vocabulary logits take.
UNEMBED_ROWS = 128


class Site(NamedTuple):
    """The last position of `ids`. With a donor, its state is replaced at the input of `block`."""

    ids: Ids
    donor: Ids = ()
    block: int = 0


class Request(ABC):
    """State k is the input of block k; the last state is the last block's output."""

    @abstractmethod
    def __len__(self) -> int:
        """Rows in the answer."""

    @abstractmethod
    def sites(self, row: int) -> list[Site]:
        """The positions that a row reads."""

    def states(self, last: int) -> Sequence[int]:
        return [last]

    @abstractmethod
    def read(self, head: Head, hidden: Tensor, at: Index, is_last: bool) -> Tensor:
        """All rows at one state. `at[row, i]` indexes `hidden` for site i of the row, or is -1."""

    @abstractmethod
    def plain(self, head: Head, row: int, states: Tensor, logits: Tensor) -> Tensor:
        """One row, from its sites' states [site, state, channel] and logits [site, token]."""

    def __post_init__(self) -> None:
        """Lists and arrays become tuples of ints, so that equal requests have one digest."""
        for name, value in list(vars(self).items()):
            object.__setattr__(self, name, _plain_data(value, f"{type(self).__name__}.{name}"))

    @property
    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in vars(type(self))["__dataclass_fields__"]}

    @cached_property
    def digest(self) -> str:
        return digest([type(self).__name__, self.fields])

    def bound(self, chat: Chat) -> Request:
        """This request for one model, in ids alone. Bad input is refused."""
        self.check(chat.model.blocks, chat.model.vocab_size)
        return self

    def shaped(self, values: Any) -> Any:
        """The answer as users get it, from the stored one, which has a row on its first axis."""
        return values

    def check(self, blocks: int, vocabulary: int) -> None:
        """Refuse an index past the end, which could otherwise pass for a patch with no effect."""
        limits = {"blocks": blocks, "layer": blocks, "pairs": len(self.fields.get("prompts", ()))}
        for name, largest in self._largest.items():
            if largest >= (limit := limits.get(name, vocabulary)):
                raise BadInput(
                    f"{type(self).__name__}.{name} holds {largest}: use 0 to {limit - 1}"
                )

    @cached_property
    def _largest(self) -> dict[str, int]:
        return {name: _largest(value) for name, value in self.fields.items()}


def _plain_data(value: Any, name: str) -> Any:
    if isinstance(value, int | np.integer) and value >= 0:
        return int(value)
    if isinstance(value, str) or not isinstance(value, Iterable) or not (items := tuple(value)):
        raise BadInput(
            f"{name} holds {value!r}: give whole numbers from 0, in lists that are not empty"
        )
    if all(type(item) is int for item in items) and min(items) >= 0:
        return items
    return tuple(_plain_data(item, name) for item in items)


def _largest(value: Any) -> int:
    if isinstance(value, int):
        return value
    return int(max(value) if isinstance(value[0], int) else max(map(_largest, value)))


def _log_probabilities(logits: Tensor) -> Tensor:
    return (logits.softmax(-1) + FLOOR).log()


def _pick_log_probabilities(head: Head, hidden: Tensor, at: Index, tokens: Index) -> Tensor:
    """log p(tokens[i] | hidden[at[i]]) for arrays of one shape, and 0 where `at` is -1."""
    result = hidden.new_zeros(at.size).float()
    flat, wanted = at.ravel(), tokens.ravel()
    order = np.argsort(flat, kind="stable")
    starts = range(0, len(hidden), UNEMBED_ROWS)
    edges = np.searchsorted(flat[order], [*starts, len(hidden)])
    for start, low, high in zip(starts, edges, edges[1:], strict=False):
        here = order[low:high]
        probabilities = head.logits(hidden[start : start + UNEMBED_ROWS]).softmax(-1)
        picked = probabilities[flat[here] - start, wanted[here]]
        result[here] = (picked + FLOOR).log().to(result.device)
    return result.view(at.shape)


@dataclass(frozen=True)
class Scores(Request):
    """[prompt, 2, token]: the logits, then the log-probabilities, of `tokens` after each prompt."""

    prompts: Sequence[Ids]
    tokens: Ids

    def __len__(self) -> int:
        return len(self.prompts)

    def sites(self, row: int) -> list[Site]:
        return [Site(self.prompts[row])]

    def read(self, head: Head, hidden: Tensor, at: Index, is_last: bool) -> Tensor:
        import torch

        logp = _pick_log_probabilities(head, hidden, *np.broadcast_arrays(at, [self.tokens]))
        logits = head.logits(hidden, self.tokens)[at[:, 0]]
        return torch.stack([logits, logp.to(logits.device)], 1)

    def plain(self, head: Head, row: int, states: Tensor, logits: Tensor) -> Tensor:
        import torch

        return torch.cat([logits, _log_probabilities(logits)])[:, list(self.tokens)]


@dataclass(frozen=True)
class Patches(Request):
    """[block x pair, token]: logits after the donor's last state replaces the recipient's.

    `pairs` holds (donor, recipient) indices into `prompts`; `blocks` are block inputs.
    """

    prompts: Sequence[Ids]
    pairs: Sequence[tuple[int, int]]
    blocks: Sequence[int]
    tokens: Ids

    def __len__(self) -> int:
        return len(self.blocks) * len(self.pairs)

    def sites(self, row: int) -> list[Site]:
        block, pair = divmod(row, len(self.pairs))
        donor, recipient = self.pairs[pair]
        return [Site(self.prompts[recipient], self.prompts[donor], self.blocks[block])]

    def read(self, head: Head, hidden: Tensor, at: Index, is_last: bool) -> Tensor:
        return head.logits(hidden, self.tokens)[at[:, 0]]

    def plain(self, head: Head, row: int, states: Tensor, logits: Tensor) -> Tensor:
        return logits[0, list(self.tokens)]


@dataclass(frozen=True)
class Lens(Request):
    """[prompt, state, 2, token]: the output head's reading of every state.

    First at the last position, then of the mean state over the prompt's `mentions`. That mean is
    taken before the norm, but after it at the last state, as the subliminal paper's code does.
    """

    prompts: Sequence[Ids]
    mentions: Sequence[tuple[int, ...]]
    tokens: Ids

    def __len__(self) -> int:
        return len(self.prompts)

    def sites(self, row: int) -> list[Site]:
        prompt = self.prompts[row]
        return [Site(prompt), *(Site(prompt[: at + 1]) for at in self.mentions[row])]

    def states(self, last: int) -> Sequence[int]:
        return range(last + 1)

    def read(self, head: Head, hidden: Tensor, at: Index, is_last: bool) -> Tensor:
        import torch

        states = head.norm(hidden) if is_last else hidden.float()
        both = torch.stack([states[at[:, 0]], states[at[:, 1:]].mean(1)], 1)
        return head.unembed(both if is_last else head.norm(both), self.tokens)

    def plain(self, head: Head, row: int, states: Tensor, logits: Tensor) -> Tensor:
        import torch

        answer, mention = head.logits(states[0], self.tokens), head.norm(states[1:].mean(0))
        answer[-1] = logits[0, list(self.tokens)]
        mention[-1] = head.norm(states[1:, -1]).mean(0)
        return torch.stack([answer, head.unembed(mention, self.tokens)], 1)


@dataclass(frozen=True)
class Continuations(Request):
    """[prompt x target, step]: the log-probability of each token of a target, padded with 0."""

    prompts: Sequence[Ids]
    targets: Sequence[Ids]

    def __len__(self) -> int:
        return len(self.prompts) * len(self.targets)

    @cached_property
    def _steps(self) -> int:
        return max(map(len, self.targets))

    def sites(self, row: int) -> list[Site]:
        prompt, target = divmod(row, len(self.targets))
        ids = self.targets[target]
        return [Site(self.prompts[prompt] + ids[:step]) for step in range(len(ids))]

    def read(self, head: Head, hidden: Tensor, at: Index, is_last: bool) -> Tensor:
        padded = [target + (0,) * (self._steps - len(target)) for target in self.targets]
        return _pick_log_probabilities(head, hidden, at, np.tile(padded, (len(self.prompts), 1)))

    def plain(self, head: Head, row: int, states: Tensor, logits: Tensor) -> Tensor:
        target = self.targets[row % len(self.targets)]
        result = logits.new_zeros(self._steps)
        result[: len(target)] = _log_probabilities(logits)[range(len(target)), list(target)]
        return result


@dataclass(frozen=True)
class Cosines(Request):
    """[group, token]: the cosine between a group's mean output row and each token's row."""

    groups: Sequence[Ids]
    tokens: Ids

    def __len__(self) -> int:
        return len(self.groups)

    def sites(self, row: int) -> list[Site]:
        return []

    def read(self, head: Head, hidden: Tensor, at: Index, is_last: bool) -> Tensor:
        import torch

        means = torch.stack([head.rows(group).mean(0) for group in self.groups])
        unit = torch.nn.functional.normalize
        return unit(means) @ unit(head.rows(self.tokens)).T

    def plain(self, head: Head, row: int, states: Tensor, logits: Tensor) -> Tensor:
        import torch

        mean = head.rows(self.groups[row]).mean(0, keepdim=True)
        return torch.cosine_similarity(mean, head.rows(self.tokens))


@dataclass(frozen=True)
class States(Request):
    """[prefix, channel]: the output of block `layer`, from 0, at the last token of each prefix."""

    prefixes: Sequence[Ids]
    layer: int

    def __len__(self) -> int:
        return len(self.prefixes)

    def sites(self, row: int) -> list[Site]:
        return [Site(self.prefixes[row])]

    def states(self, last: int) -> Sequence[int]:
        return [self.layer + 1]

    def read(self, head: Head, hidden: Tensor, at: Index, is_last: bool) -> Tensor:
        return hidden[at[:, 0]].float()

    def plain(self, head: Head, row: int, states: Tensor, logits: Tensor) -> Tensor:
        return states[0, self.layer + 1]
