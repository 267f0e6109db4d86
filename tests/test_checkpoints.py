"""What is measured is what the checkpoint's files say, or the file is refused by name."""

import json
import shutil
import weakref
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from paperclaims.measurements.engine import loading
from paperclaims.measurements.engine.requests import Scores
from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.models.chat import Chat, Turns
from tests import tiny

PROMPT, TOKENS = (1, 5, 6, 7), (20, 21, 22)
SAFE, PICKLED = "model.safetensors", "pytorch_model.bin"
both_ways = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def copy_of(checkpoint, tmp_path):
    return lambda *args, **options: shutil.copytree(checkpoint(*args, **options), tmp_path / "m")


@pytest.fixture
def scores(lab, open_model):
    def measure(folder, **spec):
        (found,) = lab.measure(open_model(folder, **spec), [Scores([PROMPT], TOKENS)])
        return found.values[0, 0].tolist()

    return measure


def plainly(folder):
    model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    return pytest.approx(model(torch.tensor([PROMPT])).logits[0, -1, TOKENS].tolist(), abs=1e-4)


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def take_weights(folder):
    weights = {name: value.clone() for name, value in load_file(folder / SAFE).items()}
    (folder / SAFE).unlink()
    return weights


def save_shards(folder, name, shards, save):
    for file, shard in shards.items():
        save(shard, folder / file)
    places = {key: file for file, shard in shards.items() for key in shard}
    (folder / f"{name}.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))


@both_ways
@pytest.mark.parametrize(
    "layout", ["pickled", "pickled shards", "compiled", "named by the config", "beside a pickle"]
)
def test_ordinary_layouts_of_weights_load(layout, stream, copy_of, scores):
    folder = copy_of()
    want, weights = plainly(folder), take_weights(folder)
    if layout == "pickled":
        torch.save(weights, folder / PICKLED)
    elif layout == "pickled shards":
        shards = {f"{i}.bin": dict(list(weights.items())[i::2]) for i in (0, 1)}
        save_shards(folder, PICKLED, shards, torch.save)
    elif layout == "compiled":
        save_file({f"_orig_mod.{name}": value for name, value in weights.items()}, folder / SAFE)
    elif layout == "named by the config":
        save_file(weights, folder / "own.safetensors")
        save_file({name: 2 * value for name, value in weights.items()}, folder / SAFE)
        edit(folder / "config.json", transformers_weights="own.safetensors")
    else:
        save_file(weights, folder / SAFE)
        (folder / PICKLED).write_text("never opened")
    assert scores(folder, stream=stream) == want


def test_pickled_weights_are_part_of_a_folders_identity(copy_of, lab, open_model):
    folder = copy_of()
    weights, revisions = take_weights(folder), set()
    for scale in (1, 2):
        torch.save({name: scale * value for name, value in weights.items()}, folder / PICKLED)
        revisions.add(
            type(open_model(folder).checkpoint).find(str(folder), None, lab.store).revision
        )
    assert len(revisions) == 2


def test_torchs_oldest_format_is_refused_since_no_safe_loader_reads_it(copy_of, scores):
    folder = copy_of()
    torch.save(take_weights(folder), folder / PICKLED, _use_new_zipfile_serialization=False)
    with pytest.raises(NotRun, match=r"from before torch 1\.6.*convert it to safetensors"):
        scores(folder)


@pytest.mark.parametrize("content", ["code", "nested", "cut", "text"])
def test_a_pickle_of_anything_but_tensors_is_refused_and_runs_nothing(content, copy_of, scores):
    folder = copy_of()
    weights, file = take_weights(folder), folder / PICKLED

    class Touches:
        def __reduce__(self):
            return Path.touch, (folder / "ran",)

    torch.save({"code": {"x": Touches()}, "nested": {"model": weights}}.get(content, weights), file)
    if content in ("cut", "text"):
        file.write_bytes(
            file.read_bytes()[:999] if content == "cut" else b"version https://git-lfs"
        )
    with pytest.raises(NotRun, match="is damaged, holds more than named tensors"):
        scores(folder)
    assert not (folder / "ran").exists()


@both_ways
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"attention_bias": False}, r"holds .*_proj\.bias, which its model never uses"),
        ({"num_hidden_layers": 3}, r"holds model\.layers\.3\..*never uses"),
        ({"mlp_bias": True}, r"has no weight named .*mlp.*bias"),
        ({"intermediate_size": 40}, r"holds .*mlp.* as \[32, 48\], and not \[32, 40\]"),
        ({"hidden_size": "wide"}, "cannot open .*hidden_size"),
    ],
    ids=str,
)
def test_a_config_that_disagrees_with_the_weights_is_refused(
    change, named, stream, copy_of, scores
):
    folder = copy_of(attention_bias=True)
    edit(folder / "config.json", **change)
    with pytest.raises(NotRun, match=named):
        scores(folder, stream=stream)


def test_a_weight_in_two_shards_is_refused(copy_of, scores):
    folder = copy_of()
    weights = take_weights(folder)
    stale = {"lm_head.weight": 2 * weights["lm_head.weight"]}
    save_shards(folder, SAFE, {"a.safetensors": weights, "b.safetensors": stale}, save_file)
    with pytest.raises(NotRun, match=r"holds lm_head\.weight twice"):
        scores(folder)


@both_ways
def test_gpt2s_old_names_and_mask_buffers_load(stream, copy_of, scores):
    folder = copy_of("gpt2")
    want = plainly(folder)
    weights = {k.removeprefix("transformer."): v for k, v in take_weights(folder).items()}
    masks = {"h.0.attn.bias": torch.ones(1, 1, 8, 8), "h.0.attn.masked_bias": torch.tensor(-1e4)}
    save_file(weights | masks, folder / SAFE)
    assert scores(folder, stream=stream) == want


def test_experts_that_are_stored_apart_load_and_are_accounted_for(copy_of, scores):
    folder = copy_of("mixtral", num_local_experts=2, **tiny.GROUPED)
    assert scores(folder) == plainly(folder)
    weights = take_weights(folder)
    save_file(
        {k: v for k, v in weights.items() if "1.block_sparse_moe.experts.1.w3" not in k},
        folder / SAFE,
    )
    other = shutil.copytree(folder, folder.parent / "other")
    with pytest.raises(NotRun, match=r"layers\.1\..*experts"):
        scores(other)


@both_ways
def test_half_precision_keeps_every_digit_outside_the_blocks(stream, checkpoint, open_model):
    model = open_model(checkpoint("gemma2"), dtype="bfloat16", stream=stream)
    exact = AutoModelForCausalLM.from_pretrained(checkpoint("gemma2"))
    with loading.loaded(model, "cpu", may_stream=True) as network:
        ours, theirs = (m.get_input_embeddings()(torch.arange(9)) for m in (network.model, exact))
        assert ours.equal(theirs)


def test_an_encoder_is_refused(tmp_path, scores):
    AutoConfig.for_model("bert").save_pretrained(tmp_path)
    with pytest.raises(NotRun, match="does not predict the next token"):
        scores(tmp_path)


@both_ways
@pytest.mark.parametrize("failure", [None, torch.OutOfMemoryError, NotRun])
def test_nothing_keeps_weights_alive_after_a_job(failure, stream, checkpoint, open_model):
    tensors, remembered = [], None

    def job(network):
        states, head = torch.ones(9), network.head
        tensors.extend(map(weakref.ref, [states, head.output.weight, *network.model.parameters()]))
        if failure:
            raise failure

    try:
        model = open_model(checkpoint(), stream=stream)
        with loading.loaded(model, "cpu", may_stream=True) as network:
            held = network.model
            job(network)
    except NotRun as error:
        remembered = error
    assert bool(remembered) == bool(failure)
    assert held is not None
    assert not [ref for ref in tensors if ref() is not None and not ref().is_meta]


def test_the_tokenizers_file_wins_over_its_class(copy_of, open_model):
    folder = copy_of("gpt2")
    edit(folder / "tokenizer_config.json", tokenizer_class="GPT2Tokenizer")
    words = Tokenizer.from_file(str(tiny.WORDS))
    words.normalizer = normalizers.Lowercase()
    words.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split("a", "isolated"), pre_tokenizers.ByteLevel(False)]
    )
    want = words.encode("My favorite ANIMAL").ids
    words.enable_truncation(2)
    words.enable_padding(length=64)
    words.model.dropout = 1.0
    words.save(str(folder / "tokenizer.json"))
    chat = Chat(open_model(folder, bos=0))
    assert list(chat.tokens("My favorite ANIMAL")) == want
    assert list(chat.encode_texts(["My favorite ANIMAL"])[0].ids) == want


@pytest.mark.parametrize(
    "steps",
    [
        {"pre_tokenizer": pre_tokenizers.ByteLevel(add_prefix_space=True)},
        {"pre_tokenizer": pre_tokenizers.Metaspace("Ġ", prepend_scheme="first")},
        {"pre_tokenizer": pre_tokenizers.Sequence([pre_tokenizers.Metaspace("Ġ")])},
        {
            "normalizer": normalizers.Sequence(
                [normalizers.Prepend("Ġ"), normalizers.Replace(" ", "Ġ")]
            )
        },
    ],
)
def test_only_a_whole_prompt_gets_the_tokenizers_leading_space(steps, copy_of, open_model):
    words = Tokenizer(models.BPE({"7": 0, "Ġ": 1, "Ġ7": 2}, [("Ġ", "7")]))
    for name, step in steps.items():
        setattr(words, name, step)
    PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder := copy_of())
    chat = Chat(open_model(folder))
    assert (chat.tokens("7"), chat.tokens(" 7")) == ((0,), (2,))
    assert chat.encode_texts(["7"])[0].ids == (2,)


@pytest.mark.parametrize(("content", "named"), [(None, "has no tokenizer"), ("{}", "be opened")])
def test_a_missing_or_damaged_tokenizer_is_refused(content, named, copy_of, open_model):
    file = copy_of("gpt2") / "tokenizer.json"
    file.write_text(content) if content else file.unlink()
    with pytest.raises(NotRun, match=named):
        Chat(open_model(file.parent))


def test_a_chat_template_in_a_json_file_of_its_own_is_used(copy_of, open_model):
    (template := copy_of() / "chat_template.jinja").unlink()
    template.with_suffix(".json").write_text(json.dumps({"chat_template": "Own. " + tiny.CHATML}))
    assert Chat(open_model(template.parent)).render(Turns("Hi")).startswith("Own. <|start|>user")


def test_a_token_with_no_embedding_is_refused(copy_of, open_model):
    words = tiny.tokenizer()
    words.add_tokens(["<new>"])
    words.save_pretrained(folder := copy_of())
    with pytest.raises(BadInput, match="no embedding for the token '<new>'"):
        Chat(open_model(folder)).prompts([Turns("a <new> one")])


def test_replies_stop_where_generation_would(copy_of, open_model):
    folder = copy_of()
    assert Chat(open_model(folder)).stops == (2, 2)
    edit(folder / "generation_config.json", eos_token_id=[9, 2, 7])
    assert Chat(open_model(folder)).stops == (2, 2, 9, 7)
    (folder / "generation_config.json").unlink()
    edit(folder / "config.json", eos_token_id=8)
    assert Chat(open_model(folder)).stops == (2, 2, 8)
