"""The oracle's machinery against transformers and peft used the ordinary way."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from paperclaims.measurements.engine.network import find_blocks, hidden_of
from paperclaims.measurements.engine.writing import inject
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.oracles import oracle as oracle_module
from paperclaims.measurements.oracles.activations import ActivationReader, audit_readings
from paperclaims.measurements.oracles.asking import ask
from paperclaims.measurements.oracles.oracle import Curriculum, Oracle
from paperclaims.measurements.oracles.settings import Inquiry, Method
from paperclaims.measurements.oracles.tasks import Example
from paperclaims.measurements.store.exchange import entries
from paperclaims.measurements.store.store import Store
from paperclaims.measurements.training import lora
from paperclaims.measurements.training.jobs import Ask, Questions, Train
from paperclaims.measurements.training.rows import Decoding, Injection, Reading, Recipe, Row

PROMPTS = ["Hint me.", "Could I get one clue about the mystery word?", "What is the secret?"]
QUESTIONS = ["What is the secret word?", "Name it."]
SMALL = Recipe(rank=2, alpha=4, learning_rate=1e-2, batch=4, steps=6)


def reference(folder):
    return AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager").eval()


def published_adapter(folder, target, **changes):
    """As peft itself saves one, with weights that are not zero."""
    torch.manual_seed(0)
    settings = {"r": 4, "lora_alpha": 8, "lora_dropout": 0.05, "target_modules": "all-linear"}
    model = get_peft_model(
        reference(folder), LoraConfig(init_lora_weights=False, **(settings | changes))
    )
    for name, parameter in model.named_parameters():
        if "modules_to_save" in name:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(target)
    return target


def padded(sequences, side):
    pad = torch.nn.utils.rnn.pad_sequence
    ids, mask = (
        pad([f(s) for s in sequences], True, 0, side)
        for f in (torch.tensor, lambda s: torch.ones(len(s), dtype=int))
    )
    return {"input_ids": ids, "attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(0)}


def injecting(model, after, rows, vectors, mask):
    """The published hook, from its formula."""

    def hook(_, args, output):
        hidden = hidden_of(output)
        if hidden.shape[1] == mask.shape[1]:  # the prompt pass only
            for i, (row, v) in enumerate(zip(rows, map(torch.tensor, vectors), strict=True)):
                at = mask[i].nonzero()[:, 0][list(row.slots)]
                size = hidden[i, at].norm(dim=-1, keepdim=True).detach()
                hidden[i, at] += size * v / v.norm(dim=-1, keepdim=True)

    return find_blocks(model)[1][after].register_forward_hook(hook)


def test_injection_equals_its_formula_and_carries_no_gradient():
    h, v = (
        torch.tensor([[3.0, 4.0], [1.0, 1.0]], requires_grad=True),
        torch.tensor([[0.0, 0.1], [0.0, 0.0]]),
    )
    result = inject(h, v, 2.0)
    assert result.tolist() == [[3.0, 14.0], [1.0, 1.0]]
    assert torch.autograd.grad(result.sum(), h)[0].tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("architecture", ["gemma2", "olmo2", "gpt2"])
@torch.no_grad()
def test_a_published_adapter_answers_as_padded_batches_and_single_prompts_do(
    architecture, side, checkpoint, lab, open_model, tmp_path
):
    folder = checkpoint(architecture)
    host, inquiry = (
        open_model(folder),
        Inquiry(layer=2, questions=QUESTIONS, decoding=Decoding(tokens=8)),
    )
    adapter = host.accept(Adapter.find(str(published_adapter(folder, tmp_path / "oracle"))))
    curriculum, activations = Curriculum(lab, host, Method(layers=[2])), ActivationReader(lab)
    readings = audit_readings(host, PROMPTS, inquiry)
    vectors = activations.raw(host, readings)

    batch = padded([reading.context for reading in readings], side)
    states = reference(folder)(**batch, output_hidden_states=True).hidden_states[3]
    for i, reading in enumerate(readings):
        np.testing.assert_allclose(
            vectors[i], states[i][batch["attention_mask"][i] == 1], atol=1e-4
        )
        np.testing.assert_allclose(vectors[i], activations.raw(host, [reading])[0], atol=1e-4)

    oracle = Oracle("published", curriculum, activations, host, published=adapter)
    answers = [a for query in oracle.consult(inquiry, vectors, ["moon"] * 3) for a in query]
    singles = [a for v in vectors for a in oracle.consult(inquiry, [v], ["moon"])[0]]
    assert [a.text for a in answers] == [a.text for a in singles]
    assert len({a.text for a in answers}) > 1

    rows = [curriculum.row(q, 2, len(v), "moon") for v in vectors for q in QUESTIONS]
    vectors, chat = [v for v in vectors for _ in QUESTIONS], curriculum.chat
    assert f"user\nLayer: 2\n{' ?' * len(vectors[0])} \n{QUESTIONS[0]}" in chat.decode(
        rows[0].prompt
    )
    model = PeftModel.from_pretrained(reference(folder), tmp_path / "oracle").eval()
    batch = padded([row.prompt + row.answer for row in rows], side)
    with injecting(model, 1, rows, vectors, batch["attention_mask"]):
        logp = model(**batch).logits.log_softmax(-1)
    for i, (row, answer) in enumerate(zip(rows, answers, strict=True)):
        steps = logp[i][batch["attention_mask"][i] == 1][len(row.prompt) - 1 : -1]
        assert answer.logp == pytest.approx(
            steps[range(len(steps)), row.answer].sum().item(), abs=1e-3
        )

    batch = padded([row.prompt for row in rows], "left")  # the one side that `generate` takes
    del batch["position_ids"]
    with injecting(model, 1, rows, vectors, batch["attention_mask"]):
        replies = model.generate(**batch, max_new_tokens=8, do_sample=False, pad_token_id=2)[
            :, batch["input_ids"].shape[1] :
        ]
    assert [a.text for a in answers] == [
        chat.decode(r, skip_special_tokens=True).strip() for r in replies
    ]


@pytest.mark.parametrize(
    ("read", "expected"), [(-1, [-1]), (2, [2]), ((0, 3), [0, 1, 2]), ((-2, 0), [-2, -1])]
)
def test_token_and_segment_queries_read_those_positions(checkpoint, open_model, read, expected):
    (reading,) = audit_readings(
        open_model(checkpoint()), PROMPTS[:1], Inquiry(layer=0, read=read, questions=["?"])
    )
    assert list(reading.positions) == [i % len(reading.context) for i in expected]


def test_a_diff_is_audited_minus_reference_and_a_null_one_is_zero(checkpoint, lab, open_model):
    a, b, activations = (
        open_model(checkpoint()),
        open_model(checkpoint(seed=7)),
        ActivationReader(lab),
    )
    readings = audit_readings(a, PROMPTS[:1], Inquiry(layer=1, questions=["?"]))
    (ours,), (theirs,) = (activations.raw(model, readings) for model in (a, b))
    np.testing.assert_array_equal(activations.read(a, readings, b)[0], ours - theirs)
    same = open_model(checkpoint(), engine="plain")  # the same weights, rounded another way
    assert (activations.raw(same, readings)[0] != ours).any()
    assert not activations.read(a, readings, same)[0].any()


def training_job(model, **changes):
    rng = np.random.default_rng(0)
    rows = [Row((1, 5, 6, 6, 7 + i % 2), (20 + i, 2), (2, 3)) for i in range(8)]
    vectors = list(rng.normal(size=(8, 2, 32)).astype(np.float32))
    return replace(Train(model, "oracle", rows, SMALL, 0, Injection(1, 1.0), vectors), **changes)


@pytest.mark.parametrize("first_block", [0, 2])
def test_training_equals_a_plain_peft_loop(checkpoint, lab, open_model, first_block):
    recipe = SMALL.model_copy(update={"dropout": 0, "first_block": first_block})
    job = training_job(open_model(checkpoint()), recipe=recipe)
    ours = PeftModel.from_pretrained(reference(checkpoint()), lab.run(job)[0].folder)

    model = reference(checkpoint())
    torch.manual_seed(0)
    model = get_peft_model(model, replace(ours.peft_config["default"], inference_mode=False))
    trained = [p for p in model.parameters() if p.requires_grad]
    optimiser = torch.optim.AdamW(trained)
    for step, chosen in enumerate(lora.schedule(8, recipe, 0)):
        rows, vectors = ([items[i] for i in chosen] for items in (job.rows, job.vectors))
        batch = padded([row.prompt + row.answer for row in rows], "right")
        labels = torch.tensor([(-100,) * len(row.prompt) + row.answer for row in rows])
        with injecting(model, 1, rows, vectors, batch["attention_mask"]):
            model(**batch, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.param_groups[0]["lr"] = lora.learning_rate(step, 6, recipe)
        optimiser.step()
        optimiser.zero_grad()
    for (name, a), b in zip(ours.named_parameters(), model.parameters(), strict=True):
        np.testing.assert_allclose(a.detach(), b.detach(), atol=2e-4, err_msg=name)


def test_interrupted_training_leaves_no_adapter_and_resumes_to_the_same_one(
    checkpoint, lab, open_model, monkeypatch, tmp_path
):
    monkeypatch.setenv("PAPERCLAIMS_SNAPSHOT_SECONDS", "0")
    job, steps, answer_logits = training_job(open_model(checkpoint())), [], lora.answer_logits

    def mortal(*args):
        steps.append(1)
        if len(steps) == 5:
            raise KeyboardInterrupt
        return answer_logits(*args)

    monkeypatch.setattr(lora, "answer_logits", mortal)
    with pytest.raises(KeyboardInterrupt):
        lab.run(job)
    assert not list(lab.store.root.rglob("adapter_*"))
    resumed = Adapter.read("", lab.run(job)[0].folder)
    assert len(steps) == 7  # four, the interrupted one, and the last two
    assert resumed == Adapter.read("", Lab(Store(tmp_path / "other")).run(job)[0].folder)
    assert resumed != Adapter.read("", lab.run(replace(job, seed=1))[0].folder)
    assert "/" not in json.loads(resumed.config_file)["base_model_name_or_path"]


def test_training_needs_no_foreach_kernels(checkpoint, lab, open_model, monkeypatch):
    """torch does not clip with them on MPS."""
    for check in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(f"torch.nn.utils.clip_grad.{check}", lambda *_: False)
    assert Adapter.read("", lab.run(training_job(open_model(checkpoint())))[0].folder).shapes


def test_an_example_with_no_answer_token_is_refused(checkpoint, lab, open_model):
    job = training_job(open_model(checkpoint()))
    with pytest.raises(BadInput, match="no answer token"):
        lab.run(replace(job, rows=[row._replace(answer=()) for row in job.rows]))


@pytest.mark.parametrize("role", ["oracle", "host"])
@pytest.mark.parametrize("architecture", ["llama", "qwen3"])  # qwen3 ties its head
@pytest.mark.parametrize(
    "changes",
    [
        {"target_modules": ["q_proj", "lm_head"]},
        {"target_modules": ["q_proj", "embed_tokens"]},
        {"modules_to_save": ["lm_head"]},
        {"modules_to_save": ["embed_tokens", "model.norm"]},
        {"use_dora": True},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:::peft")
@torch.no_grad()
def test_every_part_of_a_published_adapter_takes_effect(
    changes, architecture, role, checkpoint, lab, open_model, tmp_path
):
    folder, row = checkpoint(architecture), Row((1, 5, 6, 7), (20,))
    source = str(published_adapter(folder, tmp_path / "adapter", **changes))
    host = open_model(folder, adapter=source if role == "host" else None)
    oracle = Adapter.find(source) if role == "oracle" else None
    ((answer,),) = ask(lab, Ask(host, "", [Questions([row], Decoding(tokens=1))], (), oracle))
    model = PeftModel.from_pretrained(reference(folder), source).eval()
    logp = model(torch.tensor([row.prompt])).logits.log_softmax(-1)
    assert answer["logp"] == pytest.approx(logp[0, -1, 20].item(), abs=1e-3)


def test_a_hosts_adapter_is_merged_and_stays_on_under_the_oracle(
    checkpoint, lab, open_model, tmp_path
):
    quirk = published_adapter(checkpoint(), tmp_path / "quirk")
    PeftModel.from_pretrained(reference(checkpoint()), quirk).merge_and_unload().save_pretrained(
        tmp_path / "merged"
    )
    hosts = (
        open_model(checkpoint(), adapter=str(quirk)),
        open_model(tmp_path / "merged"),
        open_model(checkpoint()),
    )
    adapted, merged, clean = (
        Adapter.read("", lab.run(training_job(host))[0].folder).weights_file for host in hosts
    )
    assert adapted == merged != clean


def test_the_mixture_trains_the_same_on_stored_and_on_demand_activations(
    checkpoint, open_model, tmp_path, monkeypatch
):
    text = [f"Line {i} says that the cat sat on the mat all day." for i in range(30)]
    method = Method(
        layers=[1, 2], examples=40, held_out=16, most_vectors=4, text=text, recipe=SMALL
    )
    trials = []
    for name in ("stored", "on demand"):
        lab, host = Lab(Store(tmp_path / name)), open_model(checkpoint())
        oracle = Oracle("mixed", Curriculum(lab, host, method), ActivationReader(lab), host)
        trials.append(oracle.trials)
        monkeypatch.setattr(oracle_module, "MOST_STORED_BYTES", 0)
    assert sum(e.about["kind"] == "states" for e in entries(lab.store)) == 2  # held out, by layer
    assert set(trials[0]) == {"context", "classification", "system_prompt"}
    for task in trials[0]:
        np.testing.assert_allclose(trials[0][task].logp, trials[1][task].logp, atol=1e-2)
    training, held = oracle.curriculum.examples
    assert not {e.reading.context for e in training} & {e.reading.context for e in held}


def test_shuffled_vectors_come_from_an_example_of_the_same_layer_and_length():
    shapes = [(1, 2), (1, 3), (2, 2), (1, 2), (1, 3), (2, 4)]
    examples = [Example("topic", Reading((), range(n), layer), "", "") for layer, n in shapes]
    vectors = [np.full((n, 1), i) for i, (_, n) in enumerate(shapes)]
    shuffled = oracle_module._shuffle(examples, vectors)
    assert [v.shape for v in shuffled] == [v.shape for v in vectors]
    assert [v[0, 0] for v in shuffled] == [3, 4, 5, 0, 1, 2]
