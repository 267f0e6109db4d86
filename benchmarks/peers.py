"""How a researcher would otherwise edit a forward pass, in GPT-2 or a Llama."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, DynamicCache


class Site(NamedTuple):
    """Sorts into the order of a pass."""

    layer: int
    part: int


RESID, HEAD, NEURON = range(3)
# Each is given a site's values [row, position, channel], and reads them or changes them in place.
Visits = Mapping[Site, Callable[[Tensor], Any]]
# The list of blocks, then for each part the module of a block that takes it as input.
MODULES = {
    "gpt2": ("h", "", ".attn.c_proj", ".mlp.c_proj"),
    "llama": ("layers", "", ".self_attn.o_proj", ".mlp.down_proj"),
}


class Hooks:
    """Batched `transformers` with hooks. It skips lower blocks, and unembeds only the answers."""

    name = "plain hooks"
    is_tuned = True

    def __init__(self, source: str) -> None:
        self.model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)

    def _path(self, site: Site) -> str:
        blocks, *parts = MODULES[self.model.config.model_type]
        return f"{blocks}.{site.layer}{parts[site.part]}"

    def _last(self, ids: Tensor, visits: Visits, start: int = 0, **options: Any) -> Any:
        """The last position's normed state. The blocks below `start` need not run."""
        trunk, name = self.model.base_model, MODULES[self.model.config.model_type][0]

        def hook(site: Site, module: Any, args: tuple[Tensor, ...]) -> None:
            visits[site](args[0])

        with ExitStack() as stack:
            for site in visits:
                module = trunk.get_submodule(self._path(site))
                stack.enter_context(module.register_forward_pre_hook(partial(hook, site)))
            stack.callback(setattr, trunk, name, blocks := getattr(trunk, name))
            setattr(trunk, name, blocks[start:])
            return trunk(ids, **options).last_hidden_state[:, -1]

    def read(self, ids: Tensor, sites: Sequence[Site]) -> dict[Site, Tensor]:
        found: dict[Site, Tensor] = {}
        self._last(ids, {site: partial(found.__setitem__, site) for site in sites}, use_cache=False)
        return found

    def logits(self, ids: Tensor, visits: Visits, answers: Tensor) -> Tensor:
        """[row, answer]. The lowest visit sets all of a block's input."""
        last = self._last(ids, visits, min(visits).layer, use_cache=False)
        return torch.einsum("rc,rac->ra", last, self.model.lm_head.weight[answers])

    def replies(self, ids: Tensor, visits: Visits, steps: int) -> Tensor:
        """[row, step]: greedy, with a key-value cache."""
        cache, tokens = DynamicCache(), [ids]
        for _ in range(steps):
            last = self._last(tokens[-1], visits, past_key_values=cache)
            tokens.append(self.model.lm_head(last).argmax(-1, keepdim=True))
        return torch.cat(tokens[1:], 1)


class NNsight(Hooks):
    """The same with traces, and `skip` for the lower blocks."""

    name = "nnsight"

    def __init__(self, source: str) -> None:
        import nnsight

        super().__init__(source)
        self.envoy = nnsight.NNsight(self.model.base_model)

    def _last(self, ids: Tensor, visits: Visits, start: int = 0, **options: Any) -> Any:
        skipped = [self.envoy.get(self._path(Site(layer, RESID))) for layer in range(start)]
        visited = [(self.envoy.get(self._path(site)), visits[site]) for site in sorted(visits)]
        with self.envoy.trace(ids, **options):
            for block in skipped:
                block.skip(block.input)
            for module, visit in visited:
                visit(module.input)
            last = self.envoy.output.last_hidden_state[:, -1].save()
        return last  # noqa: RET504, since nnsight runs a trace's body apart


class InterpEngine(Hooks):
    """Its eager backend's points and write hooks, batched. It has no way to skip blocks."""

    name = "interp-engine"
    is_tuned = False

    def __init__(self, source: str) -> None:
        from interp_engine import EagerModel

        self.engine = EagerModel(source, device="cpu", trust_remote_code=False)
        self.model = self.engine.hf_model

    def _last(self, ids: Tensor, visits: Visits, start: int = 0, **options: Any) -> Any:
        from interp_engine import HookManager

        def write(site: Site, values: Tensor) -> Tensor:
            visits[site](values)
            return values

        with HookManager() as hooks:
            for site in visits:
                name = ("resid_pre", "z", "mlp_act")[site.part]
                module, side = self.engine.resolve_point(name, site.layer)
                hooks.write(module, partial(write, site), point=side)
            return self.model.base_model(ids, **options).last_hidden_state[:, -1]


class TransformerLens(Hooks):
    """The bridge: its patching helpers where a grid has one, and else its hooks and `generate`."""

    name = "TransformerLens"
    is_tuned = False

    def __init__(self, source: str) -> None:
        from transformer_lens.model_bridge import TransformerBridge

        self.bridge = TransformerBridge.boot_transformers(source, device="cpu", dtype=torch.float32)
        self.model = self.bridge.original_model

    def _path(self, site: Site) -> str:
        return (
            f"blocks.{site.layer}.{('hook_resid_pre', 'attn.hook_z', 'mlp.hook_post')[site.part]}"
        )

    def _hooks(self, visits: Visits) -> list[tuple[str, Any]]:
        def call(site: Site, values: Tensor, hook: Any) -> Tensor:
            values = values.contiguous()
            visits[site](values.flatten(2))
            return values

        return [(self._path(site), partial(call, site)) for site in visits]

    def _last(self, ids: Tensor, visits: Visits, start: int = 0, **options: Any) -> Any:
        """Here the last position's logits."""
        return self.bridge.run_with_hooks(ids, self._hooks(visits), logits_to_keep=1)[:, -1]

    def logits(self, ids: Tensor, visits: Visits, answers: Tensor) -> Tensor:
        found: Tensor = self._last(ids, visits).gather(1, answers)
        return found

    def replies(self, ids: Tensor, visits: Visits, steps: int) -> Tensor:
        with self.bridge.hooks(self._hooks(visits)):
            whole: Tensor = self.bridge.generate(
                ids, steps, stop_at_eos=False, do_sample=False, verbose=False
            )
        return whole[:, ids.shape[1] :]

    def cached(self, ids: Tensor, sites: Sequence[Site]) -> Any:
        names = list(map(self._path, sites))
        return self.bridge.run_with_cache(ids, names_filter=names, logits_to_keep=1)[1]

    def with_helper(
        self, part: int, ids: Tensor, cache: Any, cells: Sequence[tuple[int, int]], answers: Tensor
    ) -> Tensor:
        """[cell, row, answer]"""
        from pandas import DataFrame
        from transformer_lens import patching

        def metric(column: int, logits: Tensor) -> Tensor:
            return logits[range(len(ids)), -1, answers[:, column]]

        helper = {
            RESID: patching.get_act_patch_resid_pre,
            HEAD: patching.get_act_patch_attn_head_out_all_pos,
        }[part]
        metrics = {str(column): partial(metric, column) for column in range(answers.shape[1])}
        options = {"index_df": DataFrame(cells), "index_axis_names": None, "reduce": "none"}
        found: Tensor = helper(self.bridge, ids, cache, metrics, **options).values
        return found.permute(1, 2, 0)
