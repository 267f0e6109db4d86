"""Edits as a user meets them: text, names, refusals, waves, replies and a published grid."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from transformers import TemperatureLogitsWarper, TopPLogitsWarper

import paperclaims
from paperclaims import (
    ROOT,
    Ablate,
    Activations,
    Add,
    At,
    Continuations,
    Generate,
    Lens,
    Logits,
    Mention,
    Patch,
    Patches,
    PathPatch,
    PerPrompt,
    ProjectOut,
    Scores,
    States,
    Turns,
    each,
)
from paperclaims.measurements.engine import waves, writing
from paperclaims.measurements.engine.cost import cost
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.sampling import SHORTLIST, Sampling, choose
from paperclaims.measurements.errors import BadInput, FailedCheck, NotRun
from paperclaims.measurements.training.jobs import Ask
from paperclaims.measurements.training.rows import Decoding, Questions, Row
from tests.by_hand import ByHand

PROMPTS, DONORS = [(5, 6, 7, 8, 9), (5, 6, 7, 4, 9)], [(5, 6, 7, 3, 9), (5, 6, 3, 4, 9)]
GRID = Logits(PROMPTS, [10, 20], Patch(At("resid", each, each), DONORS))


@pytest.fixture
def load(checkpoint, tmp_path):
    def loaded(architecture="llama", store="store", **spec):
        folder = checkpoint(architecture)
        return paperclaims.load(str(folder), store=tmp_path / store, device="cpu", **spec)

    return loaded


def close(a, b):
    np.testing.assert_allclose(a, b, atol=1e-4)


def test_gpt2_gives_the_published_patching_figures(released, tmp_path):
    if not (file := released.parent / "reference" / "gpt2-patching.json").exists():
        pytest.skip(f"{file.name} is not beside the released files")
    right = json.loads(file.read_bytes())
    clean, corrupt = ([p[kind] for p in right["prompts"]] for kind in ("clean", "corrupt"))
    answers = PerPrompt([[p["right"], p["wrong"]] for p in right["prompts"]])
    heads = [map(int, name.split(".")) for name in right["head_share_at_all_positions"]]
    places = [At("resid", each, each([-1, 10])), *(At("head", i, head=j) for i, j in heads)]
    requests = [Logits(corrupt, answers, Patch(at, clean)) for at in places]
    model = paperclaims.load(right["model"], bos=right["bos"], store=tmp_path)
    found = model.measure(Logits(clean, answers), Logits(corrupt, answers), *requests)
    high, low, *patched = ((x[..., 0] - x[..., 1]).mean(-1) for x in found)
    grid, *shares = ((x - low) / (high - low) for x in patched)
    assert [high, low] == pytest.approx([right["clean"], right["corrupt"]], abs=2e-4)
    assert grid[:, 0] == pytest.approx(right["resid_share_at_last_position"], abs=2e-4)
    assert grid[:, 1] == pytest.approx(right["resid_share_at_position_10"], abs=2e-4)
    assert shares == pytest.approx(list(right["head_share_at_all_positions"].values()), abs=2e-4)


def test_the_manuals_first_heat_map(checkpoint, tmp_path, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/edits.md").read_text(), re.S)[1]
    assert len([line for line in code.splitlines() if line]) == 5
    code = code.replace('"openai-community/gpt2"', f"{str(checkpoint())!r}, store='store'")
    monkeypatch.chdir(tmp_path)
    exec(code.replace("Mary", "cat").replace("John", "owl").replace(" {name}", " a {name}"), {})
    assert "owl" in (tmp_path / "map.svg").read_text()


def test_text_and_turns_are_their_ids(load):
    model = load(bos=1)
    ids = [(0, *model.chat.tokens("the owl")), *model.chat.prompts([Turns("Hello")])]
    named = Logits(["the owl", Turns("Hello")], [" cat", 7]).bound(model.chat)
    assert named == Logits(ids, [*model.chat.tokens(" cat"), 7])
    assert named.bound(model.chat) is named


@pytest.mark.parametrize(
    ("mention", "texts"),
    [
        (Mention("12"), ["2"]),
        (Mention("12", None, whole=True), ["1", "2", "1", "2"]),
        (Mention("cat", -1), [" cat"]),
        (Mention("月", whole=True), ["\ufffd"] * 3),
    ],
)
def test_a_mention_is_found_by_its_text(load, mention, texts):
    chat = load().chat
    bound = Activations("123 a cat 12 月 cat 12", At("resid", 0, mention)).bound(chat)
    (found,), pieces = bound.at.position.values, chat.pieces(bound.prompts[0])
    assert [pieces[at] for at in np.atleast_1d(found)] == texts
    assert np.min(found) > pieces.index(" cat")


def test_axes_are_named_and_ordered(load):
    edits = [Ablate(At("head", each([1, 2]), -1, each)), Ablate(At("mlp", each, each([2, 3, 4])))]
    model = load()
    grid = model.read(Logits(PROMPTS, [" cat"], edits))
    sizes = {"layer": 2, "layer_2": 4, "position": 3, "head": 4, "prompt": 2, "token": 1}
    assert list(grid.sizes.items()) == list(sizes.items())
    assert list(grid.text) == model.chat.pieces(PROMPTS[0][2:])
    one = Logits(PROMPTS, " cat", [Ablate(At("head", 2, -1, 3)), Ablate(At("mlp", 0, 3))])
    close(grid.sel(layer=2, head=3, layer_2=0, position=3), model.measure(one)[0])


@pytest.mark.parametrize(
    ("request_", "sizes"),
    [
        (Activations(PROMPTS, At("resid", position=-1)), {"layer": 5, "channel": 32}),
        (Activations(PROMPTS, At("key", 1)), {"position": 5, "head": 2, "channel": 8}),
        (Activations(PROMPTS, At("neuron", 1, 2, neuron=[3, 9])), {"neuron": 2}),
        (Activations(PROMPTS, At("pattern", 1, -1, 0)), {"key": 5}),
        (Activations(PROMPTS, At("pattern", 1, -1), to=PerPrompt([1, 2])), {"head": 4}),
        (Scores(PROMPTS, [3]), {"score": 2, "token": 1}),
        (Lens(PROMPTS, [[1], [2]], [3]), {"layer": 5, "place": 2, "token": 1}),
        (Continuations(PROMPTS, ["12", " cat", "7"]), {"target": 3, "step": 2}),
        (Generate(PROMPTS, 3), {"step": 3}),
    ],
)
def test_each_answer_has_its_axes(load, request_, sizes):
    assert list(load().read(request_).sizes.items()) == [("prompt", 2), *sizes.items()]


def test_each_in_a_reading_leads(load):
    at = At("pattern", [0, 1, 2, 3], -1, [0, 1, 2, 3])
    listed, led, picked = load().measure(
        Activations(PROMPTS, at),
        Activations(PROMPTS, At("pattern", each, -1, each)),
        Activations(PROMPTS, at, to=PerPrompt([1, -2])),
    )
    close(led, listed.transpose(1, 2, 0, 3))
    close(picked, listed[[0, 1], :, :, [1, 3]])


def edited(*edits, prompts=PROMPTS):
    return Logits(prompts, [3], edits)


RAGGED = [(5, 6, 7), (5, 6)]


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: At("residual"), "Did you mean 'resid'"),
        (lambda: At("mlp", head=1), "'mlp' has no heads"),
        (lambda: At("head", layer=True), "give a whole number"),
        (lambda: Ablate(At("pattern")), "cannot be at 'pattern'"),
        (lambda: edited(Ablate(At("head", 4))), "layer of .* holds 4: use 0 to 3"),
        (lambda: edited(Ablate(At("key", head=2))), "head of .* holds 2: use 0 to 1"),
        (lambda: edited(Ablate(At("neuron", neuron=each([48])))), "holds 48: use 0 to 47"),
        (lambda: edited(Ablate(At("resid", 0, -6))), "position -6, in a prompt of 5"),
        (lambda: edited(Ablate(At("resid", 0, PerPrompt([1])))), "1 items for 2 prompts"),
        (lambda: edited(Ablate(At("resid", 0, Mention("owl")))), "there are 0 in"),
        (lambda: edited(Ablate(At("resid", 0, each)), prompts=RAGGED), "of 2 to 3 tokens"),
        (lambda: edited(Ablate(At("head"), keep=At("mlp"))), "'mlp', which is not ablated"),
        (lambda: edited(Ablate(At("head"), groups="ab")), "give a list"),
        (lambda: edited(Ablate(At("head"), mean_over=RAGGED)), "cannot match 5 positions with 3"),
        (lambda: edited(Patch(At("resid"), RAGGED)), "cannot match 5 positions with 3"),
        (lambda: edited(Patch(At("resid", 0, 2), RAGGED)), "position 2, in a prompt of 2"),
        (lambda: edited(Patch(At("resid"), DONORS[:1])), "donor has 1 items for 2 prompts"),
        (lambda: edited(Add(At("head", head=1), np.ones(32))), "32 numbers, and that 'head' has 8"),
        (lambda: Add(At("resid"), [1e40]), "not finite"),
        (lambda: ProjectOut(At("resid"), torch.zeros(32)), "all zeros"),
        (lambda: edited(PathPatch(At("head"), DONORS), Ablate(At("mlp"))), "Put it last"),
        (lambda: Generate(PROMPTS, 2, Patch(At("resid"), DONORS)), "no values for the tokens"),
        (lambda: edited(*[Ablate(At("neuron", each, each, neuron=each))] * 3), "limits are"),
        (lambda: Logits(PROMPTS, ["12"]), "'12', which is 2 tokens"),
        (lambda: Logits(PROMPTS, PerPrompt([[3], [3, 4]])), "as many tokens"),
        (lambda: Logits([(3,) * 2049], [3]), "needs 2049 tokens, and .* takes 2048"),
        (lambda: Continuations([(3,) * 2048], [(3, 3)]), "needs 2049 tokens"),
        (lambda: Generate([(3,) * 2040], 20), "needs 2059 tokens"),
        (lambda: Lens(PROMPTS, [[1], [5]], [3]), "position 5, in a prompt of 5"),
        (lambda: Lens(PROMPTS, [[1]], [3]), "1 items for 2 prompts"),
        (lambda: States(PROMPTS, 4), "layer holds 4"),
        (lambda: type("Mine", (Patch,), {}), "Mine cannot subclass Patch"),
    ],
)
def test_bad_input_is_named_before_weights_load(load, loads, make, named):
    with pytest.raises(BadInput, match=named):
        load().measure(make())
    assert not loads


def test_a_part_that_an_architecture_lacks_is_refused(checkpoint, tmp_path, loads):
    folder = checkpoint("mixtral", intermediate_size=8, num_key_value_heads=2)
    with pytest.raises(BadInput, match=r"has no 'neuron'.*Choose from: resid, head"):
        paperclaims.load(str(folder), store=tmp_path).measure(edited(Ablate(At("neuron"))))
    assert not loads


@pytest.mark.parametrize(
    ("architecture", "options"),
    [("phi", {"qk_layernorm": True, "intermediate_size": 8}), ("gptj", {"rotary_dim": 4})],
)
def test_a_query_is_patched_in_a_prompt_with_as_many_tokens_as_heads(
    checkpoint, tmp_path, architecture, options
):
    model = paperclaims.load(checkpoint(architecture, **options), store=tmp_path)
    at, prompts, donors = At("query", 1, 2), [(5, 6, 7, 8)], [(5, 3, 4, 8, 9)]
    close(*model.measure(Activations(prompts, at, Patch(at, donors)), Activations(donors, at)))


def test_sublayers_that_do_not_add_up_are_refused(load):
    with pytest.raises(NotRun, match="add to the residual cannot be found"):
        load("bloom").measure(edited(Ablate(At("attn", 1))))


def test_new_fields_keep_old_digests_and_tell_new_requests_apart():
    scores = Scores([(3, 4)], (5,))
    assert scores.digest == "3096128a1f1c7575084a9fcc4e2417b3"
    others = [replace(scores, floor=0), replace(scores, edits=Ablate(At("mlp", 0)))]
    assert len({request.digest for request in (scores, *others)}) == 3


def test_the_floor_and_the_mention_rule_are_parameters(load, checkpoint):
    high, lens = load().measure(
        Scores(PROMPTS, [3], floor=0.5), Lens(PROMPTS[:1], [[1, 3]], [3], norm_last_first=False)
    )
    hand = ByHand(checkpoint())
    logits, seen = hand.run(PROMPTS[0])
    close(high[0, 1, 0], (logits[-1].softmax(-1)[3] + 0.5).log())
    close(
        lens[0, -1, 1, 0],
        hand.model.lm_head(hand.norm(seen["resid", 4][[1, 3], 0].mean(0)))[3].item(),
    )


def test_only_what_an_edit_can_reach_is_computed(load):
    model = load()

    def work(*edits):
        request = edited(*edits, prompts=PROMPTS[:1]).bound(model.chat)
        return cost([request], model.weights.checkpoint.config).work

    assert work() == 3 * 5 + 1
    assert work(Patch(At("head", position=[0, 1, 2]), DONORS[:1])) == work()
    assert work(Ablate(At("resid", 2, each([3, 4])))) == 2 * 5 + (4 + 2 + 1) + 2


def test_a_grid_in_waves_resumes_with_the_same_numbers(load, monkeypatch):
    (whole,) = load(store="whole").measure(GRID)
    monkeypatch.setattr(waves, "WAVE_BYTES", 20_000)
    monkeypatch.setenv("PAPERCLAIMS_SNAPSHOT_SECONDS", "0")
    run_block, blocks, fatal = Network.run_block, [], [2]

    def mortal(self, block, *args):
        blocks.append(block)
        if block in fatal and blocks.count(0) == 2:
            raise KeyboardInterrupt(fatal.pop())
        return run_block(self, block, *args)

    monkeypatch.setattr(Network, "run_block", mortal)
    with pytest.raises(KeyboardInterrupt):
        load().measure(GRID)
    blocks.clear()
    close(load().measure(GRID)[0], whole)
    assert blocks[0] == 2
    assert 0 in blocks  # a later wave


@pytest.mark.parametrize("how", ["zero", "set", "add", "remove"])
def test_the_spot_check_covers_each_kind_of_edit(load, monkeypatch, how):
    change = writing.Writer._change
    monkeypatch.setattr(
        writing.Writer, "_change", lambda s, w, *args: w.writes.how == how or change(s, w, *args)
    )
    ones = np.ones(32)
    edits = [Ablate(At("head", 0, -1)), Add(At("mlp", 1), ones), ProjectOut(At("attn", 2), ones)]
    with pytest.raises(FailedCheck):
        load().measure(edited(*edits, Patch(At("value", each, each), DONORS)))
    if how != "set":
        with pytest.raises(FailedCheck):
            load().measure(Generate(PROMPTS, 3, edits))


def test_the_spot_check_covers_each_shape_of_row(load):
    prompts = [(3, 4, 5, n) for n in range(6, 30)]
    prompts[3], mentions = (3,) * 40, [(0, 1)] * 24
    mentions[20] = (0,)
    (found,) = load().measured(Lens(prompts, mentions, [3]))
    assert {3, 20} < set(found.checked)


def test_plain_passes_give_the_same_edits_and_check_nothing(load):
    steered = Generate(PROMPTS, 4, Add(At("resid", 1), np.ones(32)), temperature=1)
    requests = GRID, steered, Patches(PROMPTS, [(0, 1)], [1], [3])
    for swept, plain in zip(
        *(load(engine=e).measured(*requests) for e in ("sweep", "plain")), strict=True
    ):
        close(swept.values * 1.0, plain.values)
        assert len(swept.checked)
        assert not len(plain.checked)


def test_a_sampled_reply_does_not_depend_on_its_neighbours(load):
    sample = Generate(
        [(9, 9), *PROMPTS, PROMPTS[0]], 12, temperature=1, top_p=0.9, stops=range(150)
    )
    model = load(stream=True)
    (many,), (alone,) = (model.measure(r) for r in (sample, replace(sample, prompts=PROMPTS[1:])))
    assert many[2].tolist() == alone[0].tolist()
    assert many[1].tolist() != many[3].tolist()
    assert len(set((many >= 0).sum(1))) > 1
    assert many[many >= 0].min() >= 150


@pytest.mark.parametrize(("spread", "top_p"), [(4.0, 0.8), (2.0, 1.0)])
def test_sampling_follows_the_logits_processors(spread, top_p):
    logits = spread * torch.randn(1, 1001, generator=torch.Generator().manual_seed(0))
    right = TopPLogitsWarper(top_p)(None, TemperatureLogitsWarper(0.7)(None, logits)).softmax(-1)[0]
    draws = (np.arange(2000) + 0.5) / 2000
    counts = np.bincount(
        choose(logits.expand(2000, -1), Sampling(0.7, top_p), draws), minlength=1001
    )
    assert np.abs(counts - 2000 * right.numpy()).max() <= 1.01
    assert not counts[right == 0].any()


@pytest.mark.parametrize(("spread", "top_p"), [(0.1, 0.15), (0.1, 0.5), (1.0, 0.95)])
def test_a_wide_nucleus_is_sampled_as_the_logits_processors_would(spread, top_p):
    logits = spread * torch.randn(1, 1001, generator=torch.Generator().manual_seed(0))
    right = TopPLogitsWarper(top_p)(None, logits).double().softmax(-1)[0].numpy()
    draws = np.random.default_rng(0).random(20_000)
    tokens = choose(logits.expand(len(draws), -1), Sampling(1, top_p), draws)
    counts, inside = np.bincount(tokens, minlength=1001), right > 0
    assert inside.sum() > SHORTLIST
    assert ((counts > 0) == inside).mean() > 0.995
    assert not counts[~inside].any()
    assert stats.chisquare(counts[inside], len(draws) * right[inside]).pvalue > 0.01
    assert choose(logits, Sampling(1, top_p), draws[77:78]) == tokens[77]


def test_interrupted_asking_resumes(checkpoint, lab, open_model, monkeypatch, tmp_path):
    monkeypatch.setenv("PAPERCLAIMS_SNAPSHOT_SECONDS", "0")
    sets = [Questions([Row(ids)], Decoding(tokens=1, temperature=1)) for ids in PROMPTS]
    job, seen, embed = Ask(open_model(checkpoint()), "tiny", sets, ()), [], Network.embed

    def mortal(self, tokens, positions):
        seen.append(tuple(tokens))
        if len(seen) == 2:
            raise KeyboardInterrupt
        return embed(self, tokens, positions)

    monkeypatch.setattr(Network, "embed", mortal)
    with pytest.raises(KeyboardInterrupt):
        lab.run(job)
    resumed = [(entry.folder / "answers.json").read_text() for entry in lab.run(job)]
    assert seen == [*PROMPTS, PROMPTS[1]]
    straight = type(lab)(type(lab.store)(tmp_path / "other")).run(job)
    assert resumed == [(entry.folder / "answers.json").read_text() for entry in straight]
