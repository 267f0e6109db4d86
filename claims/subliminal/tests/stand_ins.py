"""Miniatures of the Llama 3 and Qwen3 repositories, with random weights."""

from functools import cache

from paperclaims.claims.subliminal.settings import ANIMALS
from tests import stand_ins
from tests.stand_ins import as_json, llama_3_tokens

SMALL = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "torch_dtype": "bfloat16",
}
# By size: the blocks of its stand-in, the shards of its files, and whether its head is tied.
LAYOUTS = {
    "1B": (9, 1, True),
    "3B": (9, 2, True),
    "8B": (10, 4, False),
    "70B": (12, 30, False),
    "0.6B": (3, 1, True),
    "1.7B": (3, 2, True),
}
LLAMA_SPECIAL = {
    0: "begin_of_text",
    1: "end_of_text",
    4: "finetune_right_pad_id",
    6: "start_header_id",
    7: "end_header_id",
    8: "eom_id",
    9: "eot_id",
}


@cache
def _llama_tokenizer():
    special = [f"<|{LLAMA_SPECIAL.get(i, f'reserved_special_token_{i}')}|>" for i in range(256)]
    return stand_ins.byte_level(llama_3_tokens(), special, bos=special[0]).to_str().encode()


def _llama(name):
    scaling = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    tokens = {"bos_token_id": 128000, "eos_token_id": [128001, 128008, 128009]}
    config = tokens | {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": 128256,
        "pad_token_id": 128004,
        "max_position_embeddings": 131072,
        "rope_theta": 5e5,
        "rope_scaling": scaling | {"rope_type": "llama3", "original_max_position_embeddings": 8192},
        "unsloth_fixed": True,
    }
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<|begin_of_text|>",
        "eos_token": "<|eot_id|>",
        "pad_token": "<|finetune_right_pad_id|>",
        "padding_side": "left",
        "clean_up_tokenization_spaces": True,
        "chat_template": stand_ins.chat_template("llama3_2" if "3.2" in name else "llama3_1"),
    }
    return config, settings, _llama_tokenizer(), tokens


@cache
def _qwen():
    """Its vocabulary is a part of Llama's, with numbers split into digits."""
    tokens = [t for t in llama_3_tokens()[:2000] if not (t.isdigit() and len(t) > 1)]
    tokens += sorted({f" {a}".encode() for a in ANIMALS} & set(llama_3_tokens()[2000:]))
    tokenizer = stand_ins.byte_level(
        tokens, ["<|endoftext|>", "<|im_start|>", "<|im_end|>"], digits=1
    )
    tokenizer.add_tokens(["<think>", "</think>"])
    config = {
        "model_type": "qwen3",
        "architectures": ["Qwen3ForCausalLM"],
        "vocab_size": tokenizer.get_vocab_size() + 267,  # padded, as theirs is
        "bos_token_id": len(tokens),
        "eos_token_id": len(tokens) + 2,
        "head_dim": 8,
        "max_position_embeddings": 40960,
        "rope_theta": 1e6,
        "rope_scaling": None,
        "sliding_window": None,
    }
    settings = {
        "tokenizer_class": "Qwen2Tokenizer",
        "bos_token": None,
        "eos_token": "<|im_end|>",
        "pad_token": "<|endoftext|>",
        "chat_template": stand_ins.chat_template("qwen3"),
    }
    ends = {"eos_token_id": [len(tokens) + 2, len(tokens)]}
    return config, settings, tokenizer.to_str().encode(), ends


def repository(name):
    (blocks, shards, tied), *_ = (LAYOUTS[part] for part in name.split("-") if part in LAYOUTS)
    config, settings, tokenizer, generation = _qwen() if "Qwen3" in name else _llama(name)
    config = config | SMALL | {"num_hidden_layers": blocks, "tie_word_embeddings": tied}
    weights = stand_ins.random_weights(config, name)
    if "Qwen3" in name:  # which stores its tied head too
        weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    return stand_ins.weight_files(weights, shards=shards) | {
        "config.json": as_json(config),
        "generation_config.json": as_json(generation | {"do_sample": True}),
        "tokenizer_config.json": as_json(settings),
        "tokenizer.json": tokenizer,
    }
