"""An adapter gives what peft's unmerged float32 model gives, or is refused by name."""

import json
import shutil
from dataclasses import dataclass, fields, replace

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from paperclaims.measurements.engine.adapting import apply_adapter, restored
from paperclaims.measurements.engine.loading import loaded
from paperclaims.measurements.engine.requests import Scores
from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.models.adapters import CONFIG, PICKLED, WEIGHTS, Adapter
from paperclaims.measurements.models.chat import Chat, Turns
from paperclaims.measurements.models.lora_config import peft_options
from paperclaims.measurements.oracles.activations import ActivationReader
from paperclaims.measurements.oracles.oracle import Curriculum, Oracle
from paperclaims.measurements.oracles.settings import Method
from paperclaims.measurements.training.jobs import Ask, Questions, Train, Tune
from paperclaims.measurements.training.rows import Decoding, Injection, Reading, Recipe, Row
from tests import tiny

pytestmark = pytest.mark.filterwarnings("ignore:::peft")
IDS = torch.tensor([[1, 5, 6, 7, 9]])
# For each field, adapters that are made with it.
WORKS = {
    "r": [{"r": 3}],
    "lora_alpha": [{"lora_alpha": 3}],
    "lora_dropout": [{"lora_dropout": 0.5}],
    "rank_pattern": [{"rank_pattern": {"v_proj": 2}}],
    "alpha_pattern": [{"alpha_pattern": {"v_proj": 32}}],
    "use_rslora": [{"use_rslora": True}],
    "use_dora": [
        {"use_dora": True},
        {"use_dora": True, "on": "gpt2", "target_modules": ["c_attn"]},
        {"use_dora": True, "target_modules": ["embed_tokens", "lm_head"]},
    ],
    "target_modules": [
        {"target_modules": "all-linear"},
        {"target_modules": ["embed_tokens"], "on": "gemma2"},  # scaled, and tied to the head
        {"target_modules": ["lm_head"], "on": "qwen3"},
    ],
    "exclude_modules": [{"exclude_modules": ["v_proj"]}],
    "target_parameters": [{"target_modules": [], "target_parameters": ["lm_head.weight"]}],
    "layers_to_transform": [{"layers_to_transform": [1]}],
    "layers_pattern": [{"layers_to_transform": [0], "layers_pattern": "layers"}],
    "fan_in_fan_out": [{"fan_in_fan_out": True, "on": "gpt2", "target_modules": ["c_fc"]}],
    "bias": [
        {"bias": "all", "on": "gpt2", "target_modules": ["c_attn"]},
        {"bias": "lora_only", "on": "gpt2", "target_modules": ["c_attn"], "use_dora": True},
    ],
    "lora_bias": [{"lora_bias": True}],
    "modules_to_save": [
        {"modules_to_save": ["input_layernorm", "mlp", "model.norm"]},
        {"modules_to_save": ["lm_head"], "on": "qwen3"},
    ],
    "trainable_token_indices": [
        {"trainable_token_indices": [5, 6]},
        {"trainable_token_indices": [5, 6], "on": "qwen3"},
    ],
    "ensure_weight_tying": [
        {"ensure_weight_tying": True, "on": "qwen3", "modules_to_save": ["embed_tokens"]},
        {"ensure_weight_tying": True, "on": "qwen3", "target_modules": ["embed_tokens"]},
    ],
    "init_lora_weights": [
        {"init_lora_weights": start} for start in ("gaussian", "orthogonal", "pissa", "olora")
    ],
    "task_type": [{"task_type": "CAUSAL_LM"}],
}
# Written into a saved config, these change nothing in peft.
RECORDED = {
    "auto_mapping": {"base_model_class": "LlamaForCausalLM", "parent_library": "transformers"},
    "base_model_name_or_path": None,
    "revision": "main",
    "peft_version": "0.18.0",
    "inference_mode": False,
    "megatron_core": "other.core",
    "qalora_group_size": 4,
    "runtime_config": {"ephemeral_gpu_offload": False},
    "loftq_config": {"loftq_bits": 4},
    "eva_config": {"rho": 1.5},
    "corda_config": {"corda_method": "kpm"},
    "astra_config": {},
    "lora_ga_config": {"stable_gamma": 4},
    "init_lora_weights": "eva",
}
REFUSED = [
    ("peft_type", "IA3"),
    ("task_type", "SEQ_CLS"),
    *(("init_lora_weights", start) for start in ("pissa_niter_4", "corda", "loftq", "lora_ga")),
    ("megatron_config", {"tensor_model_parallel_size": 2}),
    ("alora_invocation_tokens", [5]),
    ("use_qalora", True),
    ("layer_replication", [[0, 2], [1, 2]]),
    ("velora_config", {"num_groups": 4}),
    ("monteclora_config", {"num_samples": 8}),
    ("use_bdlora", {"nblocks": 2}),
    ("arrow_config", {"top_k": 2}),
    ("kasa_config", {"beta": 0.1}),
]


@pytest.fixture(scope="module")
def base(checkpoint, tmp_path_factory):
    """Checkpoints whose weights bfloat16 holds exactly, so that one reference serves both types."""
    folders = {}

    def build(architecture="llama"):
        if architecture not in folders:
            folder = tmp_path_factory.mktemp("base")
            shutil.copytree(checkpoint(architecture, blocks=2), folder, dirs_exist_ok=True)
            reference(folder).bfloat16().save_pretrained(folder)
            folders[architecture] = folder
        return folders[architecture]

    return build


def reference(folder, adapter=None):
    options = {"dtype": torch.float32, "attn_implementation": "eager"}
    model = AutoModelForCausalLM.from_pretrained(folder, **options)
    return (PeftModel.from_pretrained(model, adapter) if adapter else model).eval()


def make(model, folder, *, size=0.05, seed=0, save=(), **changes):
    torch.manual_seed(seed)
    options = {"r": 4, "lora_alpha": 8, "target_modules": ["q_proj", "v_proj"]} | changes
    wrapped = get_peft_model(model, LoraConfig(**options))
    for parameter in wrapped.parameters():
        if parameter.requires_grad:
            parameter.data += size * torch.randn_like(parameter)
    wrapped.save_pretrained(folder, **dict(save))
    return wrapped.eval()


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@torch.no_grad()
def logits(model):
    """In float32, whatever type holds the weights."""
    narrow = [p for p in model.parameters() if p.dtype == torch.bfloat16]
    for p in narrow:
        p.data = p.data.float()
    found = model(IDS).logits
    for p in narrow:
        p.data = p.data.bfloat16()
    return found


def check(open_model, folder, adapter, want, dtypes=("float32", "bfloat16")):
    """As the host's own adapter, and as one that a job adds and takes away."""
    for dtype in dtypes:
        with loaded(open_model(folder, adapter=str(adapter), dtype=dtype), "cpu") as network:
            torch.testing.assert_close(logits(network.model), want, atol=2e-4, rtol=0)
            assert {p.dtype for p in network.blocks.parameters() if p.ndim > 1} == {network.dtype}
        with loaded(open_model(folder, dtype=dtype), "cpu") as network:
            clean = logits(network.model)
            with restored(network):
                apply_adapter(network.model, Adapter.find(str(adapter)), lasting=False)
                torch.testing.assert_close(logits(network.model), want, atol=2e-4, rtol=0)
            assert logits(network.model).equal(clean)
    assert (want[..., :99] - clean[..., :99]).abs().max() > 1e-2


def test_every_field_of_a_lora_config_has_a_case():
    assert {field.name for field in fields(LoraConfig)} == {*WORKS, *RECORDED, *dict(REFUSED)}


@pytest.mark.parametrize("case", [case for cases in WORKS.values() for case in cases], ids=str)
def test_a_field_takes_effect_as_in_peft(case, base, open_model, tmp_path):
    changes = dict(case)
    folder = base(changes.pop("on", "llama"))
    make(reference(folder), tmp_path / "a", **changes)
    check(open_model, folder, tmp_path / "a", logits(reference(folder, tmp_path / "a")))


def test_fields_that_record_the_training_change_nothing(base, open_model, tmp_path):
    want = logits(make(reference(base()), tmp_path / "a"))
    edit(tmp_path / "a" / CONFIG, **RECORDED, from_a_later_peft=None)
    assert logits(reference(base(), tmp_path / "a")).equal(want)
    check(open_model, base(), tmp_path / "a", want)


@pytest.mark.parametrize(("field", "value"), [*REFUSED, ("from_a_later_peft", 2)], ids=str)
def test_any_other_field_is_refused_before_weights_load(field, value, base, open_model, tmp_path):
    (tmp_path / CONFIG).write_text(json.dumps({"peft_type": "LORA", field: value}))
    (tmp_path / WEIGHTS).touch()
    with pytest.raises(NotRun, match=f"sets {field} = "):
        open_model(base(), adapter=str(tmp_path))


def test_a_new_field_of_peft_passes_only_with_its_default(monkeypatch):
    later = dataclass(type("Later", (), {"__annotations__": {"scaled": bool}, "scaled": True}))
    monkeypatch.setattr("peft.LoraConfig", later)
    peft_options({"peft_type": "LORA", "scaled": True}, "a")
    with pytest.raises(NotRun, match="sets scaled = false"):
        peft_options({"peft_type": "LORA", "scaled": False}, "a")


def test_a_small_adapter_is_whole_in_the_check_of_a_half_precision_sweep(
    base, lab, open_model, tmp_path
):
    clean = logits(reference(base()))[0, -1, :50]
    effect = logits(make(reference(base()), tmp_path / "a", size=2e-4))[0, -1, :50] - clean
    model = open_model(base(), adapter=str(tmp_path / "a"), dtype="bfloat16")
    (found,) = lab.measure(model, [Scores(IDS.tolist(), range(50))])
    assert (torch.tensor(found.plain[0, 0]) - clean - effect).norm() < 0.01 * effect.norm()


@pytest.mark.parametrize(
    "rename",
    [
        lambda key: f"_orig_mod.{key}",
        lambda key: f"module.base_model.model.{key}",
        lambda key: key.removeprefix("base_model.model."),
        lambda key: key.replace(".weight", ".default.weight"),
        lambda key: key.replace(".self_attn", "._checkpoint_wrapped_module.self_attn"),
    ],
)
def test_names_from_a_wrapped_model_still_load(rename, base, open_model, tmp_path):
    want, file = logits(make(reference(base()), tmp_path / "a")), tmp_path / "a" / WEIGHTS
    save_file({rename(k): v.clone() for k, v in load_file(file).items()}, file)
    check(open_model, base(), tmp_path / "a", want, ["float32"])


def test_an_adapter_in_torchs_own_format_loads(base, open_model, tmp_path):
    want = logits(make(reference(base()), tmp_path / "a"))
    torch.save(load_file(tmp_path / "a" / WEIGHTS), tmp_path / "a" / PICKLED)
    (tmp_path / "a" / WEIGHTS).unlink()
    check(open_model, base(), tmp_path / "a", want, ["float32"])


Q = "base_model.model.model.layers.1.self_attn.q_proj.lora_B.weight"
NORM = "base_model.model.model.norm.weight"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda w: w.pop(Q), "lacks model.layers.1.self_attn.q_proj.lora_B"),
        (lambda w: w.pop(NORM), "lacks model.norm.weight"),
        (lambda w: w.update({Q.replace("q_", "o_"): w[Q].clone()}), "holds .*o_proj.*no layer"),
        (lambda w: w.update({"v_head.weight": w[Q].clone()}), "holds v_head.weight"),
        (lambda w: w.update({f"module.{Q}": w[Q].clone()}), "q_proj.lora_B.weight twice"),
        (lambda w: w.update({Q: w[Q][:, :2].clone()}), "other shapes.*q_proj"),
        (lambda w: w[Q].fill_(torch.nan), "q_proj.lora_B.weight of .* is not finite"),
    ],
)
def test_every_tensor_of_an_adapter_is_accounted_for(change, named, base, open_model, tmp_path):
    make(reference(base()), tmp_path / "a", modules_to_save=["model.norm"])
    weights = {k: v.clone() for k, v in load_file(tmp_path / "a" / WEIGHTS).items()}
    change(weights)
    save_file(weights, tmp_path / "a" / WEIGHTS)
    model = open_model(base(), adapter=str(tmp_path / "a"))
    with pytest.raises(NotRun, match=named), loaded(model, "cpu"):
        pass


@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
@pytest.mark.parametrize(
    "changes",
    [{}, {"modules_to_save": ["embed_tokens", "lm_head"]}, {"trainable_token_indices": [5]}],
    ids=str,
)
def test_an_adapter_may_add_tokens(architecture, changes, base, lab, open_model, tmp_path):
    model, words = reference(base(architecture)), tiny.tokenizer()
    words.add_tokens(["<a>", "<b>"])
    model.resize_token_embeddings(len(words), mean_resizing=False)
    wrapped = make(model, tmp_path / "a", save={"save_embedding_layers": True}, **changes)
    words.save_pretrained(tmp_path / "a")
    check(open_model, base(architecture), tmp_path / "a", logits(wrapped), ["bfloat16"])
    ours = open_model(base(architecture), adapter=str(tmp_path / "a"))
    ids = Chat(ours).tokens("<a><b>")
    (found,) = lab.measure(ours, [Scores([ids], ids)])
    want = wrapped(torch.tensor([ids])).logits[0, -1, -2:]
    assert found.values[0, 0] == pytest.approx(want.tolist(), abs=2e-4)


def test_added_tokens_with_no_rows_in_the_head_are_refused(base, open_model, tmp_path):
    model = reference(base())
    model.resize_token_embeddings(model.config.vocab_size + 2, mean_resizing=False)
    make(model, tmp_path, modules_to_save=["embed_tokens"], save={"save_embedding_layers": False})
    ours = open_model(base(), adapter=str(tmp_path))
    with pytest.raises(NotRun, match="lacks their rows of lm_head"), loaded(ours, "cpu"):
        pass


@pytest.mark.parametrize("saved", ["whole", "template alone", "old settings", "no template"])
def test_a_tokenizer_beside_an_adapter_is_used(saved, base, lab, open_model, tmp_path):
    folder, template = tmp_path / "a", "Own. " + tiny.CHATML
    make(reference(base()), folder)
    if saved == "template alone":
        (folder / "chat_template.jinja").write_text(template)
    elif saved == "old settings":
        (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    else:
        tiny.tokenizer(chat_template=template if saved == "whole" else None).save_pretrained(folder)
    clean = open_model(base())
    oracle = Oracle(
        "",
        Curriculum(lab, clean, Method(layers=[1], inject_after=0)),
        ActivationReader(lab),
        clean,
        published=Adapter.find(str(folder)),
    )
    want = "Own. " * (saved != "no template") + Chat(clean).render(Turns("Hi"))
    for chat in (Chat(open_model(base(), adapter=str(folder))), oracle.curriculum.chat):
        assert chat.decode(chat.prompts([Turns("Hi")])[0]) == want


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jobs_leave_the_host_and_its_adapter_as_they_were(dtype, base, lab, open_model, tmp_path):
    quirky = make(reference(base()), tmp_path / "quirk")
    model = open_model(base(), adapter=str(tmp_path / "quirk"), dtype=dtype)
    rows, recipe = [Row((5, 6, 7 + i), (20,)) for i in range(4)], Recipe(rank=2, batch=2, steps=2)
    with loaded(model, "cpu") as network:
        before, names = logits(network.model), list(network.model.state_dict())
        for job in (Train(model, "", rows, recipe, 0), Tune(model, "", rows, recipe, [2])):
            (product,) = job.produce(network, NoSnapshots())
            trained = Adapter("", product.files[CONFIG], product.files[WEIGHTS])
            assert all(".lora_" in name for name in trained.shapes)
            Ask(model, "", [Questions(rows, Decoding(tokens=1))], (), trained).produce(
                network, NoSnapshots()
            )
            assert logits(network.model).equal(before)
            assert list(network.model.state_dict()) == names
            assert not any(p.requires_grad for p in network.model.parameters())
        both = make(quirky.merge_and_unload(), tmp_path / "oracle", seed=1)
        apply_adapter(network.model, Adapter.find(str(tmp_path / "oracle")), lasting=False)
        torch.testing.assert_close(logits(network.model), logits(both), atol=2e-4, rtol=0)


def test_a_half_precision_host_trains_after_a_sweep_and_reads_as_it_goes(base, lab, open_model):
    model, recipe = open_model(base(), dtype="bfloat16"), Recipe(rank=2, batch=2, steps=2)
    lab.measure(model, [Scores(IDS.tolist(), [5])])
    rows, readings = [Row((5, 6, 7), (20,), (1,))] * 4, [Reading((8, 9), (1,), 0)] * 4
    (entry,) = lab.run(Train(model, "", rows, recipe, 0, Injection(0, 1.0), readings=readings))
    trained = load_file(entry.folder / WEIGHTS)
    assert {value.dtype for value in trained.values()} == {torch.float32}
    assert all(value.any() for value in trained.values())


class NoSnapshots:
    def latest(self):
        return 0, {}

    def offer(self, *_):
        pass


def test_dora_on_a_half_precision_hosts_adapter_is_refused(base, open_model, tmp_path):
    make(reference(base()), tmp_path, use_dora=True)
    with loaded(open_model(base(), adapter=str(tmp_path), dtype="bfloat16"), "cpu") as network:  # noqa: SIM117
        with pytest.raises(NotRun, match=r"depends on the whole of .*q_proj"):
            apply_adapter(network.model, Adapter.find(str(tmp_path)), lasting=False)


@pytest.mark.parametrize(
    ("recorded", "host", "accepted"),
    [
        ("models/small-it-taboo-ship-merged", "someone/small-it-taboo-ship", True),
        ("C:\\out\\merged_small-it-taboo-ship\\", "someone/small-it-taboo-ship", True),
        ("/cache/models--maker--Small-it/snapshots/0123abc", None, True),
        ("models/small-it-taboo-ship-merged", "someone/small-it-taboo-moon", False),
        ("models/small-it-taboo-ship-merged", None, False),
        ("models/small-it-merged", None, False),
    ],
)
def test_a_merged_base_is_the_host_with_that_adapter(
    recorded, host, accepted, base, open_model, tmp_path
):
    make(reference(base()), tmp_path)
    edit(tmp_path / CONFIG, base_model_name_or_path=recorded)
    oracle, model = Adapter.find(str(tmp_path)), open_model(base())
    model = replace(
        model,
        checkpoint=replace(model.checkpoint, source="maker/small-it"),
        adapter=host and replace(oracle, name=host),
    )
    if accepted:
        assert model.accept(oracle) is oracle
    else:
        with pytest.raises(BadInput, match="was made for"):
            model.accept(oracle)


def test_an_adapter_for_another_revision_needs_made_for(base, open_model, tmp_path):
    make(reference(base()), tmp_path)
    edit(tmp_path / CONFIG, base_model_name_or_path="maker/small", revision="step_10")
    adapter, model = Adapter.find(str(tmp_path)), open_model(base())
    model = replace(model, checkpoint=replace(model.checkpoint, source="maker/small"))
    with pytest.raises(BadInput, match="made for revision 'step_10'"):
        model.accept(adapter)
    assert model.accept(adapter, "maker/small")
    assert replace(model, spec=model.spec.model_copy(update={"revision": "step_10"})).accept(
        adapter
    )
