"""What a researcher would otherwise write. Each class does the protocol's three kinds of pass."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

# The input of each block, then the last block's output: [batch, position, channel] each.
States = Sequence[Tensor]


class Loop:
    """One prompt at a time through the whole model, with hooks, on the paper's schedule."""

    name = "the paper's schedule, one prompt at a time"
    batched = False
    caches_keys = False
    sample_factor = 1  # a fast contender takes a larger sample, to fill its batches

    def __init__(self, model: Any) -> None:
        self.model, self.layers = model, model.model.layers

    def _run(self, ids: Tensor, **options: Any) -> tuple[Any, States]:
        states: list[Tensor] = []
        hooks = [
            b.register_forward_pre_hook(lambda _, args: states.append(args[0])) for b in self.layers
        ]
        hooks.append(self.layers[-1].register_forward_hook(lambda _, a, out: states.append(out)))
        output = self.model(ids, **options)
        for hook in hooks:
            hook.remove()
        return output, states

    def clean(self, ids: Tensor) -> tuple[Tensor, States, Any]:
        """The last logits, every state, and whatever `patched` needs of this pass."""
        output, states = self._run(ids, use_cache=False)
        return output.logits[:, -1], states, None

    def patched(self, ids: Tensor, block: int, state: Tensor, kept: Any) -> Tensor:
        """The last logits when `state` [batch, position, channel] is the input of `block`."""
        with self.layers[block].register_forward_pre_hook(lambda _, args: (state, *args[1:])):
            logits: Tensor = self.model(ids, use_cache=False).logits[:, -1]
        return logits

    def continued(self, prompt: Tensor, stems: Tensor) -> Tensor:
        """[stem, step, vocabulary]: the logits after the prompt and after each token of a stem."""
        prefixes = [[tuple(stem[:n]) for n in range(len(stem) + 1)] for stem in stems.tolist()]
        logits = {
            prefix: self.model(torch.cat([prompt, prompt.new_tensor(prefix)])[None]).logits[0, -1]
            for prefix in {prefix for steps in prefixes for prefix in steps}
        }
        return torch.stack(
            [torch.stack([logits[prefix] for prefix in steps]) for steps in prefixes]
        )


def _after_cache(first: Tensor, cache: Any, stems: Tensor, run: Any) -> Tensor:
    cache.batch_repeat_interleave(len(stems))
    return torch.cat([first.expand(len(stems), -1, -1), run(stems, past_key_values=cache)], 1)


class Expert(Loop):
    """Batched `transformers` with all that an expert would add by hand.

    A key-value cache holds the shared prefix, the prompt under the digits, and the recipient under
    its patches, so that a patch is one token through the blocks above it.
    """

    name = "transformers, tuned by hand"
    batched = caches_keys = True
    sample_factor = 3

    def clean(self, ids: Tensor) -> tuple[Tensor, States, Any]:
        shared = int((ids == ids[0]).all(0).cumprod(0).sum().clamp(max=ids.shape[1] - 1))
        prefix, early = self._run(ids[:1, :shared], logits_to_keep=1)
        cache = prefix.past_key_values
        cache.batch_repeat_interleave(len(ids))
        output, late = self._run(ids[:, shared:], past_key_values=cache, logits_to_keep=1)
        states = [
            torch.cat([a.expand(len(ids), -1, -1), b], 1) for a, b in zip(early, late, strict=True)
        ]
        return output.logits[:, -1], states, cache

    def patched(self, ids: Tensor, block: int, state: Tensor, kept: Any) -> Tensor:
        hidden, trunk = state[:, -1:], self.model.model
        angles = trunk.rotary_emb(hidden, ids.new_tensor([[ids.shape[1] - 1]]))
        for number in range(block, len(self.layers)):
            cache, layer = DynamicCache(), kept.layers[number]
            cache.update(layer.keys[:, :, :-1], layer.values[:, :, :-1], number)
            hidden = self.layers[number](hidden, None, None, cache, position_embeddings=angles)
        logits: Tensor = self.model.lm_head(trunk.norm(hidden[:, 0]))
        return logits

    def continued(self, prompt: Tensor, stems: Tensor) -> Tensor:
        first = self.model(prompt[None], logits_to_keep=1)
        return _after_cache(
            first.logits, first.past_key_values, stems, lambda *a, **k: self.model(*a, **k).logits
        )


class NNsight(Loop):
    """Batched traces, with `skip` for the blocks below a patch, and logits only where read."""

    name = "nnsight"
    batched = True

    def __init__(self, model: Any) -> None:
        import nnsight

        self.model, self.envoy, self.save = model, nnsight.NNsight(model), nnsight.save

    def clean(self, ids: Tensor) -> tuple[Tensor, States, Any]:
        layers, states = self.envoy.model.layers, []
        with self.envoy.trace(ids, use_cache=False, logits_to_keep=1):
            states.append(layers[0].input)
            for layer in layers:
                states.append(layer.output)
            logits = self.envoy.output.logits.save()
        return logits[:, -1], states, None

    def patched(self, ids: Tensor, block: int, state: Tensor, kept: Any) -> Tensor:
        with self.envoy.trace(ids, use_cache=False, logits_to_keep=1):
            for number in range(block):
                self.envoy.model.layers[number].skip(state)
            logits: Tensor = self.envoy.output.logits.save()
        return logits[:, -1]

    def continued(self, prompt: Tensor, stems: Tensor) -> Tensor:
        ids = torch.cat([prompt.expand(len(stems), -1), stems], 1)
        with self.envoy.trace(ids, use_cache=False, logits_to_keep=stems.shape[1] + 1):
            logits: Tensor = self.envoy.output.logits.save()
        return logits


class TransformerLens(Loop):
    """The bridge, with a filtered cache, `start_at_layer`, and its key-value cache for digits."""

    name = "TransformerLens"
    batched = caches_keys = True

    def __init__(self, model: Any) -> None:
        from transformer_lens.model_bridge import TransformerBridge

        self.model = model
        self.bridge = TransformerBridge.boot_transformers(
            model.name_or_path, device=model.device, dtype=model.dtype
        )
        self.counted = self.bridge.original_model

    def clean(self, ids: Tensor) -> tuple[Tensor, States, Any]:
        blocks = range(self.bridge.cfg.n_layers)
        names = ["blocks.0.hook_in", *(f"blocks.{block}.hook_out" for block in blocks)]
        logits, cache = self.bridge.run_with_cache(ids, names_filter=names, logits_to_keep=1)
        return logits[:, -1], [cache[name] for name in names], None

    def patched(self, ids: Tensor, block: int, state: Tensor, kept: Any) -> Tensor:
        logits: Tensor = self.bridge(state, start_at_layer=block, logits_to_keep=1)[:, -1]
        return logits

    def continued(self, prompt: Tensor, stems: Tensor) -> Tensor:
        logits, cache = self.bridge(prompt[None], return_type="logits_and_cache", logits_to_keep=1)
        return _after_cache(logits[:, -1:], cache, stems, self.bridge)
