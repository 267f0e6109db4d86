"""Random edits on ragged prompts, against hooks on each prompt alone."""

import os
import random
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
import torch

from paperclaims import (
    Ablate,
    Activations,
    Add,
    At,
    Continuations,
    Generate,
    Lens,
    Logits,
    Patch,
    Patches,
    PathPatch,
    PerPrompt,
    ProjectOut,
    Scores,
    States,
    each,
)
from paperclaims.measurements.engine import sweep, waves
from paperclaims.measurements.evidence.checks import plain_pass_agreement
from paperclaims.measurements.models.chat import Chat
from tests.by_hand import ByHand
from tests.tiny import ARCHITECTURES, GROUPED

BLOCKS, SHORTEST, TOKENS = 3, 6, [10, 20, 30]
ROUNDS = int(os.environ.get("PAPERCLAIMS_EDIT_ROUNDS", 1))
LONG = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [2.0, 3.0, 5.0, 8.0]}
MODELS = {name: (name, {}) for name in ARCHITECTURES} | {
    "granite": ("granite", {"residual_multiplier": 0.5}),
    "gemma3": ("gemma3_text", GROUPED | {"head_dim": 8, "sliding_window": 4}),
    "longrope": (
        "phi3",
        GROUPED
        | {"rope_parameters": LONG, "original_max_position_embeddings": 8}
        | {"max_position_embeddings": 64},
    ),
    "dynamic": (
        "llama",
        {"rope_parameters": {"rope_type": "dynamic", "factor": 4.0}, "max_position_embeddings": 8},
    ),
}
CASES = [(name, "float32") for name in MODELS] + [("qwen3", "bfloat16"), ("gpt2", "bfloat16")]
ALLOWED = {"float32": 3e-4, "bfloat16": 3e-2}
SENDERS, RECEIVERS = ["resid", "head", "attn", "neuron", "mlp"], ["query", "key", "value"]


class Dealer:
    """Deals random requests. Prompts and donors share prefixes, and differ in length."""

    def __init__(self, seed, sizes):
        self.rng, self.sizes = random.Random(seed), sizes
        self.prompts = [self.prompt(n) for n in (SHORTEST, 8, 11)]

    def prompt(self, length):
        return (5, 6, *self.rng.choices([3, 4], k=length - 2))

    def index(self, values, *, may_vary):
        rng = self.rng
        kinds = [None, rng.choice(values), rng.choice(values), rng.sample(values, 2)]
        return each(kinds[-1]) if may_vary and rng.random() < 0.2 else rng.choice(kinds)

    def at(self, parts, *, named=False, may_vary=True):
        part, rng = self.rng.choice(parts), self.rng
        index = partial(self.index, may_vary=may_vary)
        own = PerPrompt([rng.randrange(SHORTEST) for _ in self.prompts])
        position = rng.choice([index([0, 1, 2, 3, -2, -1])] * 3 + [own])
        units, unit = {}, "neuron" if part == "neuron" else "head"
        if part not in ("resid", "attn", "mlp"):
            units = {unit: index(range(self.sizes[part][0]))}
        layer = index(range(BLOCKS + (part == "resid")))
        return At(part, layer, -1 if named and position is None else position, **units)

    def edit(self, kind, *, continues, may_vary):
        rng = self.rng
        named = kind == "mean" or (continues and kind is Patch)
        at = self.at(SENDERS + RECEIVERS * (kind is not PathPatch), named=named, may_vary=may_vary)
        extra = 0 if at.position is None else rng.randrange(2)
        donors = [rng.choice([p, self.prompt(len(p) + extra)]) for p in self.prompts]
        if kind in (Add, ProjectOut):
            units, channels = self.sizes[at.part]
            count = len(at.units) if isinstance(at.units, tuple) else 1
            width = channels * (units if at.units is None else count)
            vectors = [[rng.gauss(0, 1) for _ in range(width)] for _ in self.prompts]
            return kind(at, rng.choice([vectors[0], PerPrompt(vectors)]))
        if kind is Patch:
            return Patch(at, donors)
        if kind is PathPatch:
            return PathPatch(at, donors, rng.choice([None, self.at(RECEIVERS, may_vary=False)]))
        keep = [self.at([at.part], may_vary=False) for _ in range(rng.randrange(3))]
        mean = {"mean_over": donors, "groups": rng.choice([None, ["a", "b", "a"]])}
        return Ablate(at, keep=keep, **(mean if kind == "mean" else {}))

    def edits(self, last, *, continues=False):
        kinds = [Patch, Ablate, "mean", Add, ProjectOut]
        kinds = [*self.rng.choices(kinds, k=self.rng.randrange(3)), last]
        return [self.edit(k, continues=continues, may_vary=not i) for i, k in enumerate(kinds)]

    def requests(self):
        prompts, edits, read = self.prompts, self.edits, partial(self.at, may_vary=False)
        return [
            Logits(prompts, PerPrompt([[7, 8], [9, 7], [8, 8]]), edits(PathPatch)),
            Scores(prompts, TOKENS, edits(Patch)),
            Activations(prompts, read(SENDERS + RECEIVERS), edits(PathPatch)),
            Activations(prompts, read(["pattern"]), edits("mean")),
            States(prompts, 1, edits(Ablate)),
            Lens(prompts, [(0,), (1, 4, 2), (3, 9)], TOKENS, edits(ProjectOut)),
            Patches(prompts, [(0, 2), (2, 1)], [1], TOKENS, edits(Add)),
            Continuations(prompts, [(4,), (4, 5, 9)], edits(Add, continues=True)),
            Generate(prompts, 4, edits(Add, continues=True), stops=[]),
        ]


def cells(edits):
    """The edits of each run. Only the first has `each`."""
    first, (at,) = edits[0], edits[0].at
    axes = {k: v.values for k, v in at.fields.items() if isinstance(v, type(each))}
    for values in product(*axes.values()):
        yield [replace(first, at=replace(at, **dict(zip(axes, values, strict=True)))), *edits[1:]]


def listed(index, size):
    return list(range(size) if index is None else np.atleast_1d(index))


def positions(at, number, length, total=None):
    position = at.position.values[number] if isinstance(at.position, PerPrompt) else at.position
    return (
        listed(None, total or length)
        if position is None
        else [p % length for p in listed(position, 0)]
    )


def layers(at):
    return listed(at.layer, BLOCKS + (at.part == "resid"))


def write(edit, at, layer, number, length, new, values):
    """`new(old, i)` gives the values at the i-th position."""
    units, before = listed(at.units, values.shape[1]), values.clone()
    for i, position in enumerate(positions(at, number, length, len(values))):
        values[position, units] = new(before[position, units], i, units)
    for kept in getattr(edit, "keep", ()):
        if layer in layers(kept):
            rows = np.array(positions(kept, number, length, len(values)))[:, None]
            spared = rows, listed(kept.units, values.shape[1])
            values[spared] = before[spared]


def changes_of(hand, edits, number, ids):
    changes, length = [], len(ids)

    def copying(edit, at, sources):
        """`sources` are (prompt number, what its run saw)."""

        def new(layer, old, i, units):
            found = [(seen[at.part, layer], n) for n, seen in sources]
            return torch.stack([x[positions(at, n, len(x))[i], units] for x, n in found]).mean(0)

        return writing(edit, at, new)

    def writing(edit, at, new):
        return [
            (at.part, layer, partial(write, edit, at, layer, number, length, partial(new, layer)))
            for layer in layers(at)
        ]

    def computed(edit, layer, old, i, units):
        if isinstance(edit, Ablate):
            return 0
        v = edit.vector if isinstance(edit, Add) else edit.direction
        v = torch.tensor(v.values[number] if isinstance(v, PerPrompt) else v).view(old.shape)
        return old + v if isinstance(edit, Add) else old - (old * v).sum() / (v * v).sum() * v

    for edit in edits:
        (at,) = edit.at
        if not edit.donors:
            changes += writing(edit, at, partial(computed, edit))
            continue
        members = [number]
        if isinstance(edit, Ablate):
            members = [
                n for n in range(3) if not edit.groups or edit.groups[n] == edit.groups[number]
            ]
        new = copying(edit, at, [(n, hand.run(edit.donors[n])[1]) for n in members])
        if isinstance(edit, PathPatch):
            above = range(min(layers(at)) + (at.part != "resid"), BLOCKS)
            base = [(number, hand.run(ids, changes)[1])]
            new = (copying(edit, At("head", above), base) if above else []) + new
            if edit.to:
                new = copying(edit, edit.to[0], [(number, hand.run(ids, changes + new)[1])])
        changes += new
    return changes


def pad(x, axis, size):
    return torch.nn.functional.pad(x, [0, 0] * (x.ndim - 1 - axis) + [0, size - x.shape[axis]])


@torch.no_grad()
def rows_by_hand(hand, request, edits):
    prompts = request.inputs
    cases = request.pairs if isinstance(request, Patches) else [(0, n) for n in range(3)]
    for donor, number in cases:
        ids = prompts[number]
        changes = changes_of(hand, edits, number, ids)
        if isinstance(request, Patches):
            state = hand.run(prompts[donor])[1]["resid", 1][-1]
            changes.append(("resid", 1, lambda x, state=state: x[-1].copy_(state)))
        logits, seen = hand.run(ids, changes)
        match request:
            case Logits():
                yield logits[-1, request.tokens.values[number]]
            case Patches():
                yield logits[-1, TOKENS]
            case Scores():
                yield torch.stack([logits[-1], logits[-1].log_softmax(-1)])[:, TOKENS]
            case States():
                yield seen["resid", 2][-1, 0]
            case Activations(at=at):
                x = torch.stack([seen[at.part, layer] for layer in layers(at)])
                x = x[:, positions(at, number, len(ids))][:, :, listed(at.units, x.shape[2])]
                x = pad(x, 1, 11) if at.position is None else x
                yield (pad(x, 3, 11) if at.part == "pattern" else x).flatten()
            case Lens():
                x = torch.stack([seen["resid", layer][:, 0] for layer in range(BLOCKS + 1)])
                mentioned = x[:, request.mentions[number]]
                both = hand.norm(torch.stack([x[:, -1], mentioned.mean(1)], 1))
                both[-1, 1] = hand.norm(mentioned[-1]).mean(0)
                with hand.norm.register_forward_hook(lambda *_, x=both: x.flatten(0, 1)[None]):
                    yield hand.model(torch.tensor([[3] * 8])).logits[0][:, TOKENS]
            case Continuations():
                for target in request.targets:
                    logp = hand.run(ids + target[:-1], changes)[0][len(ids) - 1 :].log_softmax(-1)
                    yield pad(logp[range(len(target)), target], 0, 3)
            case Generate():
                for _ in range(4):
                    ids += (int(hand.run(ids, changes)[0][-1].argmax()),)
                yield torch.tensor(ids[-4:])


@pytest.mark.parametrize("round_", range(ROUNDS))
@pytest.mark.parametrize(("name", "dtype"), CASES)
@pytest.mark.usefixtures("rounding")
def test_random_edits_equal_hooks_on_each_prompt_alone(
    name, dtype, round_, checkpoint, lab, open_model, tmp_path, monkeypatch
):
    from tests import tiny

    folder = tiny.save(tmp_path / "model", MODELS[name][0], blocks=BLOCKS, **MODELS[name][1])
    hand = ByHand(folder)
    sizes = {part: x.shape[1:] for (part, _), x in hand.run([3, 4])[1].items()}
    requests = Dealer(f"{name} {round_}", sizes).requests()
    expected = [
        np.concatenate([x.flatten() for c in cells(r.edits) for x in rows_by_hand(hand, r, c)])
        for r in requests
    ]
    for stream in (False, True):
        model = open_model(folder, stream=stream, dtype=dtype)
        bound = [request.bound(Chat(model)) for request in requests[: -1 if stream else None]]
        # Prompts straddle chunks when streamed, and a grid takes several waves when resident.
        monkeypatch.setattr(sweep, "CPU_CHUNK", 23 if stream else 2048)
        monkeypatch.setattr(waves, "WAVE_BYTES", 200_000)
        measured = type(lab)(type(lab.store)(tmp_path / f"{stream}")).measure(model, bound)
        assert measured[0].about["engine"] == ("streamed sweep" if stream else "sweep")
        for request, found, right in zip(bound, measured, expected, strict=False):
            values = request.shaped(found.values).flatten()
            np.testing.assert_allclose(
                values, right, atol=ALLOWED[dtype], rtol=1e-3, err_msg=repr(request)
            )
        assert plain_pass_agreement(measured).met
