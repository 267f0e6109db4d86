"""Edits made on one prompt alone, with hooks written out here and none of the engine's code."""

import sys
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import torch
from transformers import AutoModelForCausalLM

# The modules whose outputs a block adds to the residual, where they are not the sublayers.
NORMED = {"attn": "post_attention_layernorm", "mlp": "post_feedforward_layernorm"}
ADDED = {
    "gemma2": NORMED,
    "gemma3_text": NORMED,
    "olmo2": NORMED,
    "gpt2": {"attn": "attn", "mlp": "mlp"},
    "gpt_neox": {"attn": "attention", "mlp": "mlp"},
}


class ByHand:
    def __init__(self, folder):
        model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
        self.model, self.config = model.eval(), model.config
        self.blocks = getattr(model.base_model, "layers", None) or model.base_model.h
        self.source = sys.modules[type(model).__module__]

    @torch.no_grad()
    def run(self, ids, changes=()):
        """Logits [position, token], and each (part, layer)'s values [position, unit, channel].

        A change is (part, layer, function), and the function writes to such values.
        """
        seen, layer, source = {}, [0], self.source

        def visit(part, values):
            values = values.clone()
            for change in changes:
                if change[:2] == (part, layer[0]):
                    change[2](values)
            seen[part, layer[0]] = values.clone()
            return values

        def by_head(part, x):
            return visit(part, x[0].transpose(0, 1)).transpose(0, 1)[None]

        def rotate(q, k, *args, **options):
            return rotary(by_head("query", q), by_head("key", k), *args, **options)

        def attend(module, q, k, v, *args, **options):
            if not rotary:
                q, k = by_head("query", q), by_head("key", k)
            heads, pattern = eager(module, q, k, by_head("value", v), *args, **options)
            by_head("pattern", pattern)
            return visit("head", heads[0])[None], pattern

        def enter(number, _, args):
            layer[0] = number
            return visit("resid", args[0][0, :, None])[None, :, 0], *args[1:]

        def add(part, _, args, output):
            scale = getattr(self.config, "residual_multiplier", 1)
            x = output[0] if isinstance(output, tuple) else output
            x = visit(part, scale * x[0, :, None])[None, :, 0] / scale
            return (x, *output[1:]) if isinstance(output, tuple) else x

        def fire(_, args):
            return visit("neuron", args[0][0, :, :, None])[None, :, :, 0]

        eager, rotary = source.eager_attention_forward, vars(source).get("apply_rotary_pos_emb")
        added = ADDED.get(self.config.model_type, {"attn": "self_attn", "mlp": "mlp"})
        with ExitStack() as stack:
            use = stack.enter_context
            use(patch.object(source, "eager_attention_forward", attend))
            use(patch.object(source, "apply_rotary_pos_emb", rotate, create=True))
            for number, block in enumerate(self.blocks):
                use(block.register_forward_pre_hook(partial(enter, number)))
                for part, name in added.items():
                    use(getattr(block, name).register_forward_hook(partial(add, part)))
                down = [m for m in block.mlp.children() if hasattr(m, "weight")][-1]
                use(down.register_forward_pre_hook(fire))
            use(self.norm.register_forward_pre_hook(partial(enter, len(self.blocks))))
            if self.config.model_type == "llama":  # dynamic scaling remembers earlier prompts
                trunk = self.model.base_model
                trunk.rotary_emb = type(trunk.rotary_emb)(self.config)
            return self.model(torch.tensor([ids])).logits[0], seen

    @property
    def norm(self):
        return next(m for m in self.model.base_model.children() if "Norm" in type(m).__name__)
