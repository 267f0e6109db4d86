"""What can be asked of a model. A request is plain data, and its answer is one array.

Each kind is defined twice on purpose: `read` is the fast way that the sweep takes, and `plain` is
the textbook way from an ordinary forward pass, which checks it. Importing this loads no torch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from paperclaims.measurements.engine import closed, places
from paperclaims.measurements.engine.binding import Binder, check_below, check_count
from paperclaims.measurements.engine.closed import Closed, Prompts, as_tuple, list_of, several
from paperclaims.measurements.engine.edits import Edit, PathPatch
from paperclaims.measurements.engine.grid import Grid, Runs, places_of, resolve
from paperclaims.measurements.engine.places import At, Each, Mention, PerPrompt
from paperclaims.measurements.engine.runs import Change, Row, Run, Source
from paperclaims.measurements.engine.tree import Ids
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.store.store import digest

if TYPE_CHECKING:
    from torch import Tensor

    from paperclaims.measurements.engine.head import Head
    from paperclaims.measurements.engine.schedule import Reading
    from paperclaims.measurements.models.chat import Chat
    from paperclaims.measurements.models.model import Model

# Limits on a grid's rows, and on the numbers in an answer with a grid or activations.
MOST_ROWS, MOST_NUMBERS = 1 << 22, 1 << 28
# Generated ids are stored over this, exactly, so that they do not widen the spot check's limit.
ID_SCALE = 1 << 24

Tokens = str | Sequence[int | str] | PerPrompt
Edits = Edit | Sequence[Edit]


def _pair(value: Any, name: str) -> Any:
    if len(pair := closed.indices(value, name)) != 2:
        raise BadInput(f"{name} holds {pair}: give pairs of (donor, recipient)")
    return pair


def _mentions(value: Any, name: str) -> Any:
    if isinstance(value, Mention | PerPrompt):
        return places.positions(value, name)
    return tuple(map(as_tuple, places.positions(PerPrompt(value), name).values))


class Request(Closed):
    """The stored answer has a row for each cell of the grid and each of `count` cases."""

    edits: Any = ()
    has_layers: ClassVar[bool] = False  # whether a row's first axis is over the layers read
    readers = {
        "prompts": several(closed.prompt),
        "tokens": several(closed.token),
        "edits": several(closed.instance(Edit), may_be_empty=True),
        "floor": closed.between(closed.real, 0, 1),
    }

    @property
    def inputs(self) -> Sequence[Ids]:
        prompts: Sequence[Ids] = self.fields.get("prompts") or self.fields.get("prefixes", ())
        return prompts

    @cached_property
    def count(self) -> int:
        return len(self.inputs)

    def prompt_of(self, case: int) -> int:
        return case

    @cached_property
    def grid(self) -> Grid:
        return Grid(places_of(self.edits))

    @cached_property
    def digest(self) -> str:
        return digest(self.as_json())

    def __len__(self) -> int:
        return self.grid.cells * self.count

    def bound(self, chat: Chat) -> Self:
        """This request for one model, in ids and explicit indices. Bad input is refused."""
        return self._bound(Binder(chat.model, chat))

    def check(self, model: Model) -> None:
        if self._bound(Binder(model)) is not self:
            raise BadInput(f"{type(self).__name__} is not bound to {model.name}. Call its bound()")

    @cached_property
    def _fits(self) -> set[str]:
        """The models that it is known to be bound to. Every control asks again."""
        return set()

    def _bound(self, binder: Binder) -> Self:
        if (model := repr(binder.model.identity)) in self._fits:
            return self
        kind, new = type(self).__name__, dict[str, Any]()
        for name in self.fields.keys() & {"prompts", "prefixes"}:
            prompts = new[name] = binder.prompts(self.inputs, f"{kind}.{name}", self._more(binder))
            edits = binder.edits(self.edits, prompts, isinstance(self, Continuations | Generate))
            new |= {"edits": tuple(edits)} | self._bind(binder, prompts)
        if "tokens" in self.fields and not isinstance(self, Generate):
            new["tokens"] = binder.tokens(self.fields["tokens"], f"{kind}.tokens", self.count)
        if isinstance(self, Cosines):
            new["groups"] = binder.phrases(self.groups, "Cosines.groups")
        changed = {name: value for name, value in new.items() if value != getattr(self, name)}
        bound: Any = replace(self, **changed) if changed else self  # type: ignore[type-var]
        numbers = len(bound) * bound.row_size(binder)
        is_limited = bound.grid.axes or isinstance(self, Activations)
        if is_limited and (len(bound) > MOST_ROWS or numbers > MOST_NUMBERS):
            raise BadInput(
                f"{kind} asks for {len(bound):,} runs and {numbers:,} numbers, and the limits are "
                f"{MOST_ROWS:,} and {MOST_NUMBERS:,}. Split it, as with each(range(6))"
            )
        bound._fits.add(model)
        return bound  # type: ignore[no-any-return]

    def _more(self, binder: Binder) -> int:
        """The most tokens that follow a prompt."""
        return 0

    def _bind(self, binder: Binder, prompts: Sequence[Ids]) -> dict[str, Any]:
        """The fields that only this kind has."""
        return {}

    def row_size(self, binder: Binder) -> int:
        tokens = self.fields["tokens"]
        return len(tokens.values[0] if isinstance(tokens, PerPrompt) else tokens)

    def shaped(self, values: Any) -> Any:
        """The answer as users get it, from the stored one, which has a row on its first axis."""
        return values.reshape(*self.grid.shape, self.count, *values.shape[1:])

    def runs(self, blocks: int) -> Runs:
        return Runs(self.inputs, self.edits, self.grid, blocks, isinstance(self, Logits | Scores))

    def rows(self, blocks: int) -> Callable[[int], Row]:
        """From a row's number to what it reads."""
        runs = self.runs(blocks)
        return lambda number: self._row(runs, *divmod(number, self.count))

    def _row(self, runs: Runs, cell: int, case: int) -> Row:
        run = runs.run(cell, self.prompt_of(case))
        return Row(run, (len(run.ids) - 1,), (runs.blocks,), scored=1)

    def _tokens_of(self, numbers: Any) -> Any:
        """[token] for all rows alike, or else [row, token]."""
        if isinstance(tokens := self.fields["tokens"], PerPrompt):
            return np.array(tokens.values)[numbers % self.count]
        return np.array(tokens)

    def read(self, head: Head, values: Tensor, reading: Reading) -> Tensor:
        """Many rows at one layer, from `values` [node, unit, channel]."""
        return head.pick(values[:, 0], reading.at[:, 0], self._tokens_of(reading.numbers))

    def plain(self, head: Head, number: int, row: Row, values: Tensor, logits: Tensor) -> Tensor:
        """One row, from values [position, layer, unit, channel] and logits [position, token]."""
        return logits[0, self._tokens_of(number)]


_OWN_TOKENS = {"tokens": places.per_prompt(several(closed.token))}


@dataclass(frozen=True)
class Logits(Request):
    """[prompt, token]: the logits of `tokens` after each prompt."""

    prompts: Prompts
    tokens: Tokens
    edits: Edits = ()
    readers = Request.readers | _OWN_TOKENS


@dataclass(frozen=True)
class Scores(Request):
    """[prompt, 2, token]: the logits of `tokens` after each prompt, then log(p + `floor`)."""

    prompts: Prompts
    tokens: Tokens
    edits: Edits = ()
    floor: float = field(default=1e-12, kw_only=True)
    readers = Request.readers | _OWN_TOKENS

    def row_size(self, binder: Binder) -> int:
        return 2 * super().row_size(binder)

    def read(self, head: Head, values: Tensor, reading: Reading) -> Tensor:
        import torch

        at, tokens = np.broadcast_arrays(reading.at, self._tokens_of(reading.numbers))
        logp = head.log_probabilities(values[:, 0], at, tokens, self.floor)
        return torch.stack([super().read(head, values, reading), logp], 1)

    def plain(self, head: Head, number: int, row: Row, values: Tensor, logits: Tensor) -> Tensor:
        import torch

        return torch.cat([logits, _logarithms(logits, self.floor)])[:, self._tokens_of(number)]


def _logarithms(logits: Tensor, floor: float) -> Tensor:
    return (logits.softmax(-1) + floor).log() if floor else logits.log_softmax(-1)


@dataclass(frozen=True)
class Patches(Request):
    """[block x pair, token]: logits after the donor's last state replaces the recipient's.

    `pairs` holds (donor, recipient) indices into `prompts`; `blocks` are block inputs.
    """

    prompts: Prompts
    pairs: Sequence[tuple[int, int]]
    blocks: Sequence[int]
    tokens: Tokens
    edits: Edits = ()
    readers = Request.readers | {"pairs": list_of(_pair), "blocks": several(closed.index)}

    @cached_property
    def count(self) -> int:
        return len(self.blocks) * len(self.pairs)

    def prompt_of(self, case: int) -> int:
        return self.pairs[case % len(self.pairs)][1]

    def _bind(self, binder: Binder, prompts: Sequence[Ids]) -> dict[str, Any]:
        if any(isinstance(edit, PathPatch) for edit in as_tuple(self.edits)):
            raise BadInput("Patches cannot follow a PathPatch. Use Logits, with a Patch before it")
        check_below(self.blocks, binder.model.blocks, "Patches.blocks")
        check_below(list(map(max, self.pairs)), len(prompts), "Patches.pairs")
        return {}

    def _row(self, runs: Runs, cell: int, case: int) -> Row:
        row, (block, pair) = super()._row(runs, cell, case), divmod(case, len(self.pairs))
        donor = runs.prompts[self.pairs[pair][0]]
        last = Source((Run(donor),), ((len(donor) - 1,),))
        patch = Change(self.blocks[block], "resid", row.positions, None, "set", last, (0,))
        return row._replace(run=Run(row.run.ids, (*row.run.changes, patch)))


@dataclass(frozen=True)
class Lens(Request):
    """[prompt, state, 2, token]: the output head's reading of the residual at every layer.

    First at the last position, then of the mean state over the prompt's `mentions`. That mean is
    taken before the norm, except at the last state if `norm_last_first`.
    """

    prompts: Prompts
    mentions: Any
    tokens: Tokens
    edits: Edits = ()
    norm_last_first: bool = field(default=True, kw_only=True)
    has_layers = True
    readers = Request.readers | {"mentions": _mentions, "norm_last_first": closed.flag}

    def _bind(self, binder: Binder, prompts: Sequence[Ids]) -> dict[str, Any]:
        if isinstance(given := self.mentions, tuple):
            check_count(given, len(prompts), "Lens.mentions")
            given = PerPrompt(given)
        found = binder.position(given, "Lens.mentions", prompts)
        return {"mentions": tuple(resolve(found, i, len(ids)) for i, ids in enumerate(prompts))}

    def row_size(self, binder: Binder) -> int:
        return 2 * (binder.model.blocks + 1) * super().row_size(binder)

    def _row(self, runs: Runs, cell: int, case: int) -> Row:
        run, layers = runs.run(cell, case), tuple(range(runs.blocks + 1))
        return Row(run, (len(run.ids) - 1, *self.mentions[case]), layers, scored=1)

    def read(self, head: Head, values: Tensor, reading: Reading) -> Tensor:
        import torch

        at, first = reading.at, self.norm_last_first and reading.layer == reading.rows[0].layers[-1]
        states = head.norm(values[:, 0]) if first else values[:, 0].float()
        real = torch.from_numpy(at[:, 1:, None] >= 0).to(states.device)
        mean = states[at[:, 1:]].where(real, 0).sum(1) / real.sum(1)
        both = torch.stack([states[at[:, 0]], mean], 1)
        return head.unembed(both if first else head.norm(both), self._tokens_of(0))

    def plain(self, head: Head, number: int, row: Row, values: Tensor, logits: Tensor) -> Tensor:
        import torch

        states, tokens = values[:, :, 0], self._tokens_of(0)
        answer, mention = head.logits(states[0], tokens), head.norm(states[1:].mean(0))
        answer[-1] = logits[0, tokens]
        if self.norm_last_first:
            mention[-1] = head.norm(states[1:, -1]).mean(0)
        return torch.stack([answer, head.unembed(mention, tokens)], 1)


@dataclass(frozen=True)
class Continuations(Request):
    """[prompt x target, step]: log(p + `floor`) of each token of a target, padded with 0."""

    prompts: Prompts
    targets: Any
    edits: Edits = ()
    floor: float = field(default=1e-12, kw_only=True)
    readers = Request.readers | {"targets": several(closed.phrase)}

    @cached_property
    def count(self) -> int:
        return len(self.inputs) * len(self.targets)

    def prompt_of(self, case: int) -> int:
        return case // len(self.targets)

    @cached_property
    def _padded(self) -> Any:
        steps = max(map(len, self.targets))
        return np.array([target + (0,) * (steps - len(target)) for target in self.targets])

    def _more(self, binder: Binder) -> int:
        return max(map(len, binder.phrases(self.targets, "Continuations.targets"))) - 1

    def _bind(self, binder: Binder, prompts: Sequence[Ids]) -> dict[str, Any]:
        return {"targets": binder.phrases(self.targets, "Continuations.targets")}

    def row_size(self, binder: Binder) -> int:
        return int(self._padded.shape[1])

    def _row(self, runs: Runs, cell: int, case: int) -> Row:
        prompt, target = divmod(case, len(self.targets))
        run, steps = runs.run(cell, prompt, self.targets[target][:-1]), len(self.targets[target])
        return Row(run, tuple(range(len(run.ids))[-steps:]), (runs.blocks,), scored=steps)

    def read(self, head: Head, values: Tensor, reading: Reading) -> Tensor:
        tokens = self._padded[reading.numbers % len(self.targets), : reading.at.shape[1]]
        found = head.log_probabilities(values[:, 0], reading.at, tokens, self.floor)
        return _padded(found, len(found), self._padded.shape[1])

    def plain(self, head: Head, number: int, row: Row, values: Tensor, logits: Tensor) -> Tensor:
        target = self.targets[number % len(self.targets)]
        found = _logarithms(logits, self.floor)[range(len(target)), list(target)]
        return _padded(found, self._padded.shape[1])


def _padded(values: Tensor, *sizes: int) -> Tensor:
    """With zeros after it, so that its first axes have these sizes."""
    result = values.new_zeros((*sizes, *values.shape[len(sizes) :]))
    result[tuple(map(slice, values.shape))] = values
    return result


@dataclass(frozen=True)
class Cosines(Request):
    """[group, token]: the cosine between a group's mean output row and each token's row."""

    groups: Any
    tokens: Tokens
    readers = Request.readers | {"groups": several(closed.phrase)}

    @cached_property
    def count(self) -> int:
        return len(self.groups)

    def of(self, head: Head) -> Tensor:
        import torch

        means = torch.stack([head.rows(np.array(group)).mean(0) for group in self.groups])
        unit = torch.nn.functional.normalize
        return unit(means) @ unit(head.rows(self._tokens_of(0))).T

    def plainly(self, head: Head, number: int) -> Tensor:
        import torch

        mean = head.rows(np.array(self.groups[number])).mean(0, keepdim=True)
        return torch.cosine_similarity(mean, head.rows(self._tokens_of(0)))


@dataclass(frozen=True)
class States(Request):
    """[prefix, channel]: the output of block `layer`, from 0, at the last token of each prefix."""

    prefixes: Prompts
    layer: int
    edits: Edits = ()
    readers = Request.readers | {"prefixes": several(closed.prompt), "layer": closed.index}

    def _bind(self, binder: Binder, prompts: Sequence[Ids]) -> dict[str, Any]:
        check_below([self.layer], binder.model.blocks, "States.layer")
        return {}

    def row_size(self, binder: Binder) -> int:
        return binder.width(At("resid"))

    def _row(self, runs: Runs, cell: int, case: int) -> Row:
        run = runs.run(cell, case)
        return Row(run, (len(run.ids) - 1,), (self.layer + 1,))

    def read(self, head: Head, values: Tensor, reading: Reading) -> Tensor:
        return values[reading.at[:, 0], 0]

    def plain(self, head: Head, number: int, row: Row, values: Tensor, logits: Tensor) -> Tensor:
        return values[0, 0, 0]


def _is_one(index: Any) -> bool:
    """Whether an index picks one value for a run, and so makes no axis."""
    if isinstance(index, PerPrompt):
        return all(map(_is_one, index.values))
    return isinstance(index, int | Each)


@dataclass(frozen=True)
class Activations(Request):
    """[prompt, layer, position, head, channel]: the values at `at`, after any edits there.

    An index that is one number has no axis. Neurons are the channels of "neuron". The channels of
    "pattern" are the positions attended to: all, or those in `to`. Shorter rows end in zeros.
    """

    prompts: Prompts
    at: At
    edits: Edits = ()
    to: Any = field(default=None, kw_only=True)
    has_layers = True
    readers = Request.readers | {"at": closed.instance(At), "to": closed.optional(places.positions)}

    @cached_property
    def grid(self) -> Grid:
        return Grid([*places_of(as_tuple(self.edits)), self.at])

    def _bind(self, binder: Binder, prompts: Sequence[Ids]) -> dict[str, Any]:
        if self.to is not None and self.at.part != "pattern":
            raise BadInput('Activations.to names the positions attended to, so it needs "pattern"')
        at = binder.place(self.at, "Activations", prompts)
        return {"at": at, "to": binder.position(self.to, "Activations.to", prompts)}

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        """The most positions that a row reads, and that it attends to."""
        prompts = list(enumerate(map(len, self.inputs)))
        reads, keys = (
            1 if _is_one(position) else max(len(resolve(position, *prompt)) for prompt in prompts)
            for position in (self.at.position, self.to)
        )
        return reads, keys

    @property
    def has_axis(self) -> dict[str, bool]:
        """For each axis of a stored row, whether the answer keeps it."""
        at, unit = self.at, places.PARTS[self.at.part]
        last = (
            {"key": not _is_one(self.to)} if at.part == "pattern" else {"channel": unit != "neuron"}
        )
        return {
            "layer": not _is_one(at.layer),
            "position": not _is_one(at.position),
            unit or "unit": bool(unit) and not _is_one(at.units),
        } | last

    def row_size(self, binder: Binder) -> int:
        at, (reads, keys) = self.at, self._sizes
        units = binder.size(at)[0] if at.units is None else len(as_tuple(at.units))
        width = units * keys if at.part == "pattern" else binder.width(at)
        return len(as_tuple(at.layer)) * reads * width

    def shaped(self, values: Any) -> Any:
        kept = (slice(None) if has else 0 for has in self.has_axis.values())
        return super().shaped(values[:, *kept])

    def _row(self, runs: Runs, cell: int, case: int) -> Row:
        run, spot = runs.run(cell, case), runs.spots(cell)[-1]
        keys = resolve(self.to, case, len(run.ids)) if spot.part == "pattern" else None
        positions = resolve(spot.position, case, len(run.ids))
        return Row(run, positions, spot.layers, spot.part, units=spot.units, keys=keys)

    def read(self, head: Head, values: Tensor, reading: Reading) -> Tensor:
        import torch

        rows, (reads, keys) = reading.rows, self._sizes
        at = np.pad(reading.at, ((0, 0), (0, reads - reading.at.shape[1])), constant_values=-1)
        units = np.array([row.units for row in rows] if rows[0].units else [range(values.shape[1])])
        index, real = [at[:, :, None], units[:, None]], at[:, :, None, None] >= 0
        if self.at.part == "pattern":
            seen = np.array([(*(k := row.keys or ()), *[-1] * (keys - len(k))) for row in rows])
            index = [*(x[..., None] for x in index), seen[:, None, None]]
            real = real & (index[-1] >= 0)
        return values[*index].where(torch.from_numpy(real).to(values.device), 0)

    def plain(self, head: Head, number: int, row: Row, values: Tensor, logits: Tensor) -> Tensor:
        found = values.transpose(0, 1)[:, :, list(row.units or range(values.shape[2]))]
        if row.keys:
            found = _padded(found[..., list(row.keys)], *found.shape[:3], self._sizes[1])
        return _padded(found, len(found), self._sizes[0])


@dataclass(frozen=True)
class Generate(Request):
    """[prompt, step]: the ids of up to `tokens` new tokens, and -1 from the one that stops a reply.

    `stops` are the model's own unless given. A prompt's draws depend on `seed`, on its ids and on
    how many copies of it come before, so all cells of a grid share them.
    """

    prompts: Prompts
    tokens: int = 20
    edits: Edits = ()
    temperature: float = field(default=0, kw_only=True)
    top_p: float = field(default=1, kw_only=True)
    seed: int = field(default=0, kw_only=True)
    stops: Any = field(default=None, kw_only=True)
    readers = Request.readers | {
        "tokens": closed.between(closed.integer, 1, 4096),
        "temperature": closed.between(closed.real, 0, 100),
        "top_p": closed.between(closed.real, 1e-6, 1),
        "seed": closed.index,
        "stops": closed.optional(several(closed.token, may_be_empty=True)),
    }

    def _more(self, binder: Binder) -> int:
        return self.tokens - 1

    def _bind(self, binder: Binder, prompts: Sequence[Ids]) -> dict[str, Any]:
        if self.stops is None:
            return {"stops": tuple(t for t in binder.chat.stops if t is not None)}
        return {"stops": self.stops and binder.tokens(self.stops, "Generate.stops")}

    def row_size(self, binder: Binder) -> int:
        return 2 * self.tokens

    def shaped(self, values: Any) -> Any:
        """A stored row holds the ids, and then the logit of each choice, for the spot check."""
        return super().shaped((values[:, 0] * ID_SCALE).astype(np.int64))
