"""Small random-weight checkpoints with working tokenizers. They show agreement, never a finding."""

from pathlib import Path

import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

WORDS = Path(__file__).parent / "data" / "tiny-tokenizer.json"
CHATML = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
GROUPED = {"num_key_value_heads": 2, "intermediate_size": 48}
# Windows are shorter than the prompts and caps are low, so that dropping either shows.
ARCHITECTURES = {
    "llama": GROUPED
    | {
        "rope_parameters": {
            "rope_type": "llama3",
            "rope_theta": 5e5,
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 32,
        }
    },
    "qwen3": GROUPED | {"head_dim": 16, "tie_word_embeddings": True},
    "olmo2": GROUPED,
    "gemma2": GROUPED
    | {
        "head_dim": 8,
        "query_pre_attn_scalar": 4,
        "sliding_window": 5,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    },
    "mistral": GROUPED | {"sliding_window": 5},
    "gpt2": {},
    "gpt_neox": {"intermediate_size": 48},
    "granite": GROUPED | {"logits_scaling": 4.0, "embedding_multiplier": 3.0},
    "cohere": GROUPED | {"logit_scale": 0.5},
}
# Each block of this one takes an embedding of the token too.
UNSWEPT = {
    "gemma4_text": GROUPED
    | {
        "head_dim": 8,
        "global_head_dim": 8,
        "hidden_size_per_layer_input": 8,
        "vocab_size_per_layer_input": 64,
    }
}


def tokenizer(*, whole_numbers=False, chat_template=CHATML):
    backend = Tokenizer.from_file(str(WORDS))
    if whole_numbers:
        backend.add_tokens([f"{n:0{width}d}" for width in (2, 3) for n in range(10**width)])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<|bos|>",
        eos_token="<|end|>",
        chat_template=chat_template,
    )


def save(folder, architecture="llama", *, blocks=4, seed=0, words=None, shard="1GB", **changes):
    words = words or tokenizer()
    shape = {
        "hidden_size": 32,
        "num_attention_heads": 4,
        "num_hidden_layers": blocks,
        "initializer_range": 0.2,
    }
    special = {"bos_token_id": 0, "eos_token_id": 2, "pad_token_id": None}
    options = shape | special | (ARCHITECTURES | UNSWEPT).get(architecture, {}) | changes
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(architecture, vocab_size=len(words), **options)
    )
    for parameter in model.parameters():
        if parameter.ndim == 1:  # norms start at identity, which would hide a skipped one
            parameter.data += 0.3 * torch.randn_like(parameter)
    model.save_pretrained(folder, max_shard_size=shard)
    words.save_pretrained(folder)
    return folder
