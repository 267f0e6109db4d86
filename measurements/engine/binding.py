"""Fits a request's fields to one model: text becomes ids, and bad input is named. No weights."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from paperclaims.measurements.engine.closed import as_tuple
from paperclaims.measurements.engine.edits import Ablate, Edit, PathPatch
from paperclaims.measurements.engine.places import PARTS, At, Each, Mention, PerPrompt
from paperclaims.measurements.engine.tree import Ids
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.models.chat import Chat, Turns
from paperclaims.measurements.models.model import Model


@lru_cache(8)
def _inner_parts(folder: Path) -> list[dict[str, tuple[int, int]]]:
    """For each block, each part's units and their width."""
    from paperclaims.measurements.engine.anatomy import taps_of
    from paperclaims.measurements.engine.loading import skeleton
    from paperclaims.measurements.engine.network import find_blocks

    empty = skeleton(folder)
    return [
        {part: (tap.units, tap.width) for part, tap in taps_of(block, empty.config).items()}
        for block in find_blocks(empty)[1]
    ]


def check_below(values: Sequence[int], limit: int, name: str) -> None:
    for value in (max(values), min(values)):
        if not 0 <= value < limit:
            raise BadInput(f"{name} holds {value}: use 0 to {limit - 1}")


def check_count(values: Sequence[Any], count: int, name: str) -> None:
    if len(values) != count:
        raise BadInput(f"{name} has {len(values)} items for {count} prompts. Give one for each")


def check_length(model: Model, length: int, name: str) -> None:
    if model.context and length > model.context:
        raise BadInput(
            f"{name} needs {length} tokens, and {model.name} takes {model.context}. Shorten it"
        )


def _listed(index: Any) -> tuple[Any, ...]:
    return as_tuple(index.values if isinstance(index, Each) else index)


class Binder:
    def __init__(self, model: Model, chat: Chat | None = None) -> None:
        self.model, self._chat = model, chat
        self._spelt = cache(self._spell)

    @cached_property
    def chat(self) -> Chat:
        return self._chat or Chat(self.model)

    def prompts(self, prompts: Any, name: str, more: int = 0) -> tuple[Ids, ...]:
        """`more` tokens must fit after each."""
        if words := [p for p in dict.fromkeys(prompts) if type(p) is not tuple]:
            texts = [self.chat.render(p) if isinstance(p, Turns) else p for p in words]
            ids = {p: e.ids for p, e in zip(words, self.chat.encode_texts(texts), strict=True)}
            prompts = [ids.get(prompt, prompt) for prompt in prompts]
        check_length(self.model, max(map(len, prompts)) + more, name)
        return self.phrases(prompts, name)

    def phrases(self, phrases: Any, name: str) -> tuple[Ids, ...]:
        found = tuple(self.chat.tokens(p) if isinstance(p, str) else p for p in phrases)
        if not all(found):
            raise BadInput(f"{name} holds text that has no tokens")
        check_below(list(map(max, found)), self.model.vocab_size, name)
        return found

    def tokens(self, tokens: Any, name: str, prompts: int | None = None) -> Any:
        if isinstance(tokens, PerPrompt):
            check_count(tokens.values, prompts or 0, name)
            if len(set(map(len, tokens.values))) > 1:
                raise BadInput(f"{name} needs as many tokens for each prompt")
            return PerPrompt([self.tokens(own, name) for own in tokens.values])
        found = tuple(self._token(t, name) if isinstance(t, str) else t for t in tokens)
        check_below(found, self.model.vocab_size, name)
        return found

    def _token(self, text: str, name: str) -> int:
        if len(ids := self.chat.tokens(text)) != 1:
            raise BadInput(
                f"{name} holds {text!r}, which is {len(ids)} tokens in {self.model.name}: "
                f"{self.chat.pieces(ids)}. Choose one, or score them all with Continuations"
            )
        return ids[0]

    def _spell(self, ids: Ids) -> tuple[str, list[int], list[int]]:
        """The text, and after each token how many characters are begun and how many are whole."""
        text, pieces = self.chat.decode(ids), self.chat.pieces(ids)
        if "".join(pieces) == text:
            return text, (ends := list(accumulate(map(len, pieces)))), ends
        # A character spans tokens, or a token decodes differently alone.
        prefixes = [self.chat.decode(ids[: end + 1]) for end in range(len(ids))]
        whole = list(accumulate((len(p.rstrip("\ufffd")) for p in prefixes), max))
        return text, [n + p.endswith("\ufffd") for n, p in zip(whole, prefixes, strict=True)], whole

    def _find(self, mention: Mention, ids: Ids, name: str) -> int | Ids:
        text, begun, ends = self._spelt(ids)
        edge = r"(?:(?<![A-Za-z0-9])|(?![A-Za-z0-9]))"  # not within a word or a number
        found, wanted = (
            list(re.finditer(edge + re.escape(mention.text) + edge, text)),
            mention.occurrence,
        )
        if not -len(found) <= (wanted or 0) < len(found):
            raise BadInput(
                f"{name} asks for occurrence {wanted or 0} of {mention.text!r}, counting from 0, "
                f"but there are {len(found)} in {text[-200:]!r}"
            )
        tokens: list[int] = []
        for match in found if wanted is None else [found[wanted]]:
            last = bisect_right(ends, match.end() - 1)
            first = bisect_right(begun, match.start()) if mention.whole else last
            tokens += range(first, last + 1)
        return tuple(tokens) if mention.whole or wanted is None else tokens[0]

    def _in_prompt(self, position: Any, ids: Ids, name: str) -> int | Ids:
        if isinstance(position, Mention):
            return self._find(position, ids, name)
        if isinstance(position, tuple):
            return tuple(at for p in position for at in as_tuple(self._in_prompt(p, ids, name)))
        if not -len(ids) <= position < len(ids):
            raise BadInput(
                f"{name} holds position {position}, in a prompt of {len(ids)} tokens: "
                f"use {-len(ids)} to {len(ids) - 1}"
            )
        return int(position)

    def position(self, position: Any, name: str, prompts: Sequence[Ids], donors: Any = None) -> Any:
        """Without mentions, and in range in every prompt and donor."""
        everyone = [*prompts, *(donors or ())]
        if position == Each():
            if len(lengths := sorted(set(map(len, everyone)))) > 1:
                raise BadInput(
                    f"{name} has position=each, and prompts or donors of {lengths[0]} to "
                    f"{lengths[-1]} tokens. Give them one length, or use each([-2, -1]) or the like"
                )
            return Each(range(lengths[0]))
        if position is None:
            return None
        if not isinstance(position, PerPrompt):
            if not any(isinstance(p, Mention) for p in as_tuple(position)):
                self._in_prompt(_listed(position), min(everyone, key=len), name)
                return position
            position = PerPrompt([position] * len(prompts), donors and [position] * len(donors))

        def found(given: Any, among: Sequence[Ids], name: str) -> list[Any]:
            check_count(given, len(among), f"the PerPrompt of {name}")
            return [self._in_prompt(p, ids, name) for p, ids in zip(given, among, strict=True)]

        theirs = donors and found(position.donors or position.values, donors, f"{name}'s donors")
        return PerPrompt(found(position.values, prompts, name), theirs)

    def size(self, at: At) -> tuple[int, int]:
        """The units of a place whose layers are bound, and the channels in each."""
        if at.part == "resid":
            return 1, self.model.checkpoint.config.hidden_size
        blocks = [_inner_parts(self.model.checkpoint.folder)[i] for i in _listed(at.layer)]
        if lacking := [parts for parts in blocks if at.part not in parts]:
            raise BadInput(
                f"{self.model.name} has no {at.part!r} that can be reached in those layers. "
                f"Choose from: {', '.join(['resid', *lacking[0]])}"
            )
        if len(sizes := {parts[at.part] for parts in blocks}) > 1:
            raise BadInput(f"the size of {at.part!r} differs between those layers. Take them apart")
        size: tuple[int, int] = sizes.pop()
        return size

    def width(self, at: At) -> int:
        """The channels that one run has at a bound place."""
        units, channels = self.size(at)
        return channels * (units if at.units is None else len(as_tuple(at.units)))

    def place(self, at: At, name: str, prompts: Sequence[Ids], donors: Any = None) -> At:
        blocks, name = self.model.blocks, f"{name}'s At({at.part!r})"
        layers = blocks + (at.part == "resid")
        if at.layer in (None, Each()):
            at = replace(at, layer=Each(range(blocks)) if at.layer else range(layers))
        check_below(_listed(at.layer), layers, f"the layer of {name}")
        units, unit = self.size(at)[0], PARTS[at.part]
        if unit and at.units is not None:
            at = at.with_units(Each(range(units))) if at.units == Each() else at
            check_below(_listed(at.units), units, f"the {unit} of {name}")
        return replace(at, position=self.position(at.position, name, prompts, donors))

    def edits(self, edits: Sequence[Edit], prompts: Sequence[Ids], continues: bool) -> list[Edit]:
        """With `continues`, tokens follow the prompts."""
        if any(isinstance(edit, PathPatch) for edit in edits[:-1]):
            raise BadInput(
                "a PathPatch holds heads still, which would hide the edits after it. Put it last, "
                "and give several senders or receivers as a list"
            )
        return [self._edit(edit, prompts, continues) for edit in edits]

    def _edit(self, edit: Any, prompts: Sequence[Ids], continues: bool) -> Edit:
        kind, fields = type(edit).__name__, edit.fields
        donors = edit.donors and self.prompts(edit.donors, f"{kind}'s donors")
        at = [self.place(place, kind, prompts, donors) for place in edit.at]
        others = [self.place(place, kind, prompts) for place in edit.others]
        if fields.get("groups"):
            check_count(edit.groups, len(prompts), "Ablate.groups")
            check_count(donors or (), len(prompts), "with groups, Ablate.mean_over")
        if donors:
            if not isinstance(edit, Ablate):
                check_count(donors, len(prompts), f"{kind}.donor")
            if continues and (isinstance(edit, PathPatch) or None in [p.position for p in at]):
                raise BadInput(
                    f"{kind} has no values for the tokens that follow the prompt. Use Patch or "
                    "Ablate with the prompt's positions, or Add, ProjectOut or a zero Ablate"
                )
            groups = edit.groups if isinstance(edit, Ablate) else range(len(prompts))
            for place in at:
                _check_matched(place.position, prompts, donors, groups, kind)
        for name in fields.keys() & {"vector", "direction"}:
            self._check_vectors(fields[name], f"{kind}.{name}", at, len(prompts))
        if isinstance(edit, Ablate):
            at = [self._spared(place, others, [p.part for p in at]) for place in at]
        new = {"at": at, "donor": donors, "mean_over": donors, "keep": others, "to": others or None}
        bound: Edit = replace(edit, **{name: new[name] for name in new.keys() & fields.keys()})
        return bound

    def _check_vectors(self, given: Any, name: str, at: list[At], prompts: int) -> None:
        if own := isinstance(given, PerPrompt):
            check_count(given.values, prompts, name)
        for place in at:
            width = self.width(place)
            if wrong := set(map(len, given.values if own else [given])) - {width}:
                raise BadInput(
                    f"{name} has {min(wrong)} numbers, and that {place.part!r} has {width}"
                )

    def _spared(self, at: At, keep: list[At], parts: list[str]) -> At:
        """With its units listed, if only some of them are kept."""
        if stray := [other.part for other in keep if other.part not in parts]:
            raise BadInput(f"Ablate.keep names {stray[0]!r}, which is not ablated. Drop it")
        if at.units is None and any(o.part == at.part and o.units is not None for o in keep):
            return at.with_units(range(self.size(at)[0]))
        return at


def _check_matched(
    position: Any, prompts: Sequence[Ids], donors: Sequence[Ids], groups: Any, kind: str
) -> None:
    """A prompt and all its donors must have as many positions."""
    count: Callable[[Any], int] = len
    sides: Any = prompts, donors
    if isinstance(position, PerPrompt):
        sides, count = (position.values, position.donors), lambda p: len(as_tuple(p))
    elif position is not None:
        return
    first: dict[int, int] = {}
    for side in sides:
        for number, size in enumerate(map(count, side)):
            if (other := first.setdefault(groups[number] if groups else 0, size)) != size:
                raise BadInput(
                    f"{kind} cannot match {other} positions with {size}, in prompt or donor "
                    f"{number}. Give them one length, or name a position that each has, such as -1"
                )
