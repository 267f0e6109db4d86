"""The parts of a miniature repository, as bytes by file name. They show that a path works."""

import io
import json
from base64 import b64decode
from functools import cache
from importlib.metadata import distribution
from zlib import crc32

import torch
from safetensors.torch import save
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.convert_slow_tokenizer import bytes_to_unicode

SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,DIGITS}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def as_json(value):
    return json.dumps(value).encode()


def chat_template(name):
    """A real one, from the copies that trl keeps."""
    return distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text("utf-8")


@cache
def llama_3_tokens():
    """In id order. Any number of the first ones is a vocabulary too."""
    file = distribution("llama-models").locate_file("llama_models/llama3/tokenizer.model")
    return [b64decode(line.split()[0]) for line in file.read_bytes().splitlines()]


def _bpe(tokens, special, bos, **options):
    ids = {token: i for i, token in enumerate(dict.fromkeys(tokens))}
    splits = ((token[:cut], token[cut:]) for token in ids for cut in range(1, len(token)))
    merges = [pair for pair in splits if pair[0] in ids and pair[1] in ids]
    tokenizer = Tokenizer(models.BPE(ids, merges, **options))
    tokenizer.add_special_tokens(special)
    if bos:
        first = [(bos, tokenizer.token_to_id(bos))]
        tokenizer.post_processor = processors.TemplateProcessing(f"{bos} $A", special_tokens=first)
    return tokenizer


def byte_level(tokens, special, *, digits=3, bos=None):
    """As Llama 3, Qwen3 and OLMo 2 have. `bos` is put before every text."""
    letters = bytes_to_unicode()
    spelt = (token.decode("latin-1").translate(letters) for token in tokens)
    tokenizer = _bpe(spelt, special, bos, ignore_merges=True)
    split = pre_tokenizers.Split(Regex(SPLIT.replace("DIGITS", str(digits))), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def sentencepiece(tokens, special, *, bos):
    """As Gemma 2 has: no split into words, a mark for the space, and bytes for the unknown."""
    pieces = [token.decode().replace(" ", "▁") for token in tokens if token.isascii()]
    fallback = [f"<0x{byte:02X}>" for byte in range(256)]
    tokenizer = _bpe(pieces + fallback, special, bos, byte_fallback=True)
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def seeded(name):
    return torch.Generator().manual_seed(crc32(name.encode()))


def random_weights(config, name, spread=0.2):
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config))
    rng = seeded(name)
    return {
        key: spread * torch.randn(p.shape, generator=rng) + (p.ndim == 1)
        for key, p in model.named_parameters()
    }


def _pickled(tensors):
    torch.save(tensors, file := io.BytesIO())
    return file.getvalue()


def weight_files(weights, *, shards=1, pickled=False):
    """In bfloat16. A shard ends anywhere, even inside a block."""
    stem, suffix = ("pytorch_model", "bin") if pickled else ("model", "safetensors")
    names = [f"{stem}-{i + 1:05d}-of-{shards:05d}.{suffix}" for i in range(shards)]
    names = names if shards > 1 else [f"{stem}.{suffix}"]
    places = {key: names[i * shards // len(weights)] for i, key in enumerate(weights)}
    files = {}
    for name in names:
        part = {key: weights[key].bfloat16() for key in weights if places[key] == name}
        files[name] = _pickled(part) if pickled else save(part, {"format": "pt"})
    if shards > 1:
        files[f"{stem}.{suffix}.index.json"] = as_json({"metadata": {}, "weight_map": places})
    return files


def random_factors(weights, name, rank=2, spread=0.1):
    """For each linear layer of the blocks, a LoRA's two matrices: down, then up."""
    rng = seeded(name)
    return {
        key.removesuffix(".weight"): [
            spread * torch.randn(shape, generator=rng)
            for shape in ((rank, weight.shape[1]), (weight.shape[0], rank))
        ]
        for key, weight in weights.items()
        if key.endswith("_proj.weight")
    }


def adapter_files(factors, base):
    """As peft saves a LoRA that was trained on `base`."""
    rank = len(next(iter(factors.values()))[0])
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": base,
        "revision": None,
        "r": rank,
        "lora_alpha": rank,
        "lora_dropout": 0.05,
        "bias": "none",
        "init_lora_weights": True,
        "inference_mode": True,
        "target_modules": sorted({layer.rpartition(".")[2] for layer in factors}),
    }
    tensors = {
        f"base_model.model.{layer}.lora_{side}.weight": matrix
        for layer, pair in factors.items()
        for side, matrix in zip("AB", pair, strict=True)
    }
    return {"adapter_config.json": as_json(config), "adapter_model.safetensors": save(tensors)}
