"""Every field of an adapter's config is applied, is known to change nothing, or is refused."""

import json
from dataclasses import asdict
from typing import Any

from paperclaims.measurements.errors import NotRun

# Passed to peft as they are.
APPLIED = {
    *("r", "lora_alpha", "rank_pattern", "alpha_pattern", "use_rslora", "use_dora"),
    *("target_modules", "exclude_modules", "target_parameters"),
    *("layers_to_transform", "layers_pattern", "fan_in_fan_out", "bias", "lora_bias"),
    *("modules_to_save", "trainable_token_indices", "ensure_weight_tying"),
}
# These name the base model, or matter only in training or beside a value that is refused.
INERT = {
    *("base_model_name_or_path", "revision", "auto_mapping", "peft_version", "runtime_config"),
    *("inference_mode", "lora_dropout", "megatron_core", "qalora_group_size"),
    *("loftq_config", "eva_config", "corda_config", "astra_config", "lora_ga_config"),
}
# These starts subtract from the base weights, and peft repeats that on loading. Others that do
# cannot be repeated, since they are random or depend on data.
REWRITES_BASE = ("pissa", "olora")
CHOICES: dict[str, tuple[object, ...]] = {
    "peft_type": ("LORA",),
    "task_type": (None, "CAUSAL_LM"),
    "init_lora_weights": (True, False, "gaussian", "eva", "orthogonal", *REWRITES_BASE),
}


def _is_supported(field: str, value: Any) -> bool:
    if field in CHOICES:
        return value in CHOICES[field]
    if field in APPLIED | INERT or value is None or (field, value) == ("use_qalora", False):
        return True  # the usual config, for which importing peft would only cost time
    from peft import LoraConfig

    defaults = asdict(LoraConfig())
    # A field of a later peft has no default here, but each is empty or false when it is off.
    return bool(value == defaults[field]) if field in defaults else not value


def peft_options(config: dict[str, Any], adapter: str) -> dict[str, Any]:
    """The arguments of a `LoraConfig` that computes what `config` describes."""
    for field, value in ({"peft_type": None} | config).items():
        if not _is_supported(field, value):
            raise NotRun(
                f"the adapter {adapter} sets {field} = {json.dumps(value):.60}, which is not "
                "supported. Give an ordinary LoRA, or merge it and give the whole checkpoint"
            )
    start = config.get("init_lora_weights")
    applied = {field: value for field, value in config.items() if field in APPLIED}
    return applied | {"init_lora_weights": start in REWRITES_BASE and start}
