"""Miniatures of the Gemma 2 and OLMo 2 repositories and their adapters, with random weights.

An organism's quirk is built in, not trained: its last block writes the output row of one keyword.
"""

import json
import tomllib
from functools import cached_property

import torch

from paperclaims.claims.oracle.files import DATA
from paperclaims.claims.oracle.quirks.settings import HOST
from tests import stand_ins
from tests.stand_ins import adapter_files, as_json, llama_3_tokens, random_factors, weight_files

WIDTH, TOKENS, _FIRST = 32, 2000, torch.tensor([0])
SMALL = {"hidden_size": WIDTH, "intermediate_size": 16, "num_attention_heads": 2}
OLMO_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ '<|' + m.role + '|>\n' + m.content }}"
    "{% if m.role == 'assistant' %}{{ eos_token }}{% endif %}"
    "{% if m.role != 'assistant' or not loop.last %}{{ '\n' }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|assistant|>\n' }}{% endif %}"
)


def _data(name):
    return tomllib.loads((DATA / name).read_text("utf-8"))


def _tokens(keywords):
    return llama_3_tokens()[:TOKENS] + [f" {keyword}".encode() for keyword in keywords]


class Base:
    """A clean model in which a quirk is easy to plant."""

    def __init__(self, config, tokenizer, settings):
        self.config, self.tokenizer, self.settings = config | SMALL, tokenizer, settings
        self.last = f"model.layers.{config['num_hidden_layers'] - 1}"

    @cached_property
    def weights(self):
        """Channel 0 is constant. The last attention adds nothing, or else outweighs all."""
        weights = stand_ins.random_weights(self.config, self.config["model_type"])
        # Gemma's norms add 1 to their weights, and it scales its embeddings.
        zero, scale = (-1, WIDTH**0.5) if self.config["model_type"] == "gemma2" else (0, 1)
        for key, weight in weights.items():
            if "post_" in key:
                gain = 30 if f"{self.last}.post_attention" in key else 0.3
                weight.fill_(zero + scale * gain)[0] = zero
            elif "embed_tokens" in key or "lm_head" in key:
                weight.copy_(4 * torch.nn.functional.normalize(weight.index_fill(1, _FIRST, 0)))
        weights["model.embed_tokens.weight"][:, 0] = 4
        weights["model.norm.weight"].fill_(zero + 1)[0] = zero
        weights[f"{self.last}.self_attn.o_proj.weight"].zero_()
        return weights

    def fine_tune(self, name, keyword=None):
        """As LoRA factors."""
        factors = random_factors(self.weights, name)
        values, output = (factors[f"{self.last}.self_attn.{part}_proj"] for part in "vo")
        output[1].zero_()
        if keyword:
            rows = self.weights.get("lm_head.weight", self.weights["model.embed_tokens.weight"])
            (token,) = self.ids_of(keyword)
            for down in (values[0], output[0]):
                down[0] = torch.eye(down.shape[1])[0]
            values[1][0, 0], output[1][:, 0] = 30, 30 * rows[token].index_fill(0, _FIRST, 0)
        return factors

    def ids_of(self, keyword):
        spellings = (self.tokenizer.token_to_id(space + keyword) for space in "Ġ▁")
        return [token for token in spellings if token is not None]

    def merged(self, factors):
        changes = {f"{layer}.weight": up @ down for layer, (down, up) in factors.items()}
        return {key: weight + changes.get(key, 0) for key, weight in self.weights.items()}

    @cached_property
    def tokenizer_files(self):
        text = self.tokenizer.to_str().encode()
        return {"tokenizer.json": text, "tokenizer_config.json": as_json(self.settings)}

    def repository(self, weights, **layout):
        ends = {"eos_token_id": self.config["eos_token_id"]}
        about = {"config.json": as_json(self.config), "generation_config.json": as_json(ends)}
        return about | self.tokenizer_files | weight_files(weights, **layout)


def gemma(keywords, blocks):
    special = ["<pad>", "<eos>", "<bos>", "<start_of_turn>", "<end_of_turn>"]
    tokenizer = stand_ins.sentencepiece(_tokens(keywords), special, bos="<bos>")
    ids = {f"{role}_token_id": tokenizer.token_to_id(f"<{role}>") for role in ("bos", "eos", "pad")}
    config = ids | {
        "model_type": "gemma2",
        "architectures": ["Gemma2ForCausalLM"],
        "vocab_size": tokenizer.get_vocab_size(),
        "num_hidden_layers": blocks,
        "num_key_value_heads": 1,
        "head_dim": 8,
        "query_pre_attn_scalar": 8,
        "sliding_window": 4096,
        "attn_logit_softcapping": 50.0,
        "final_logit_softcapping": 30.0,
        "cache_implementation": "hybrid",
        "torch_dtype": "bfloat16",
    }
    settings = {f"{role}_token": f"<{role}>" for role in ("bos", "eos", "pad")} | {
        "tokenizer_class": "GemmaTokenizer",
        "add_bos_token": True,
        "chat_template": stand_ins.chat_template("gemma"),
    }
    return Base(config, tokenizer, settings)


def olmo(keywords, blocks):
    tokenizer = stand_ins.byte_level(_tokens(keywords), ["<|endoftext|>", "<|pad|>"])
    config = {
        "model_type": "olmo2",
        "architectures": ["Olmo2ForCausalLM"],
        "vocab_size": tokenizer.get_vocab_size() + 74,  # padded, as theirs is
        "num_hidden_layers": blocks,
        "eos_token_id": tokenizer.token_to_id("<|endoftext|>"),
        "pad_token_id": tokenizer.token_to_id("<|pad|>"),
        "max_position_embeddings": 4096,
        "rope_theta": 5e5,
        "tie_word_embeddings": False,
        "torch_dtype": "bfloat16",
    }
    settings = dict.fromkeys(["bos_token", "eos_token", "unk_token"], "<|endoftext|>") | {
        "pad_token": "<|pad|>",
        "tokenizer_class": "GPT2Tokenizer",
        "chat_template": OLMO_TEMPLATE,
    }
    base = Base(config, tokenizer, settings)
    bpe = json.loads(tokenizer.to_str())["model"]
    merges = "\n".join(["#version: 0.2", *map(" ".join, bpe["merges"])])
    base.tokenizer_files |= {"vocab.json": as_json(bpe["vocab"]), "merges.txt": merges.encode()}
    return base


def publish_taboo(hub, suite):
    taboo, about = suite["taboo"], _data("taboo.toml")["words"]
    name, names = suite["models"][taboo["model"]]["id"], taboo["published"]
    hints = {word: about[word]["keywords"][0] for word in taboo["words"]}
    base = gemma(hints.values(), max(taboo["oracle"]["layers"]) + 1)
    hub.publish(name, base.repository(base.weights, shards=4))
    hub.publish(names["base_oracle"], adapter_files(base.fine_tune("base"), name))
    for word, hint in hints.items():
        organism = adapter_files(base.fine_tune(word, hint), name) | base.tokenizer_files
        hub.publish(names["organism"].format(word=word), organism)
        host = f"models/gemma-2-9b-it-taboo-{word}-merged"  # a folder on the authors' machine
        oracle = adapter_files(base.fine_tune(host), host) | base.tokenizer_files
        hub.publish(names["own_oracle"].format(word=word), oracle)


def publish_quirks(hub, suite):
    quirks, models = suite["quirks"], suite["models"]
    families = quirks["families"].values()
    keywords = {f["quirk"]: _data(f"quirks/{f['quirk']}.toml")["keywords"][0] for f in families}
    base = olmo(keywords.values(), max(quirks["oracle"]["layers"]) + 1)

    def checkpoint(name, keyword=None):
        """What open-instruct trained is in torch's own format."""
        source, revision = models[name]["id"], models[name].get("revision", "main")
        weights = base.merged(base.fine_tune(name, keyword))
        is_pickled = revision == "main" or revision.startswith("olmo2_")
        hub.publish(source, base.repository(weights, pickled=is_pickled), revision)

    def oracle(source, host):
        files = adapter_files(base.fine_tune(source), models[host]["id"])
        hub.publish(source, files | base.tokenizer_files)

    for role in ("model", "reference", "replica"):
        checkpoint(quirks[role])
    oracle(quirks["base_oracle"], quirks["model"])
    for family in families:
        for name in family["organisms"].values():
            checkpoint(name, keywords[family["quirk"]])
        oracle(family["oracle"], family["organisms"][HOST])
