"""A PEFT adapter as its two files, whether trained here or published."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from paperclaims.measurements.errors import NotRun, Unfit
from paperclaims.measurements.models import tokenizer
from paperclaims.measurements.models.hub import fetch
from paperclaims.measurements.models.lora_config import peft_options
from paperclaims.measurements.models.pickled import read_pickled
from paperclaims.measurements.store.store import digest

CONFIG, WEIGHTS, PICKLED = "adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"
# What torch.compile, FSDP, checkpointing, DDP and peft itself add to a weight's name.
_WRAPPERS = re.compile(
    r"^(module\.|base_model\.model\.|_orig_mod\.)+"
    r"|\b(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\."
    r"|\.default(?=$|\.weight$|\.bias$)"
)
_TOKEN_ROWS = re.compile(r"\b(embed_(tokens|in|out)|wte|word_embeddings|lm_head)\.(\w+\.)*weight$")


def unwrapped(name: str) -> str:
    return _WRAPPERS.sub("", name)


def _short(name: str) -> str:
    """A model's name without its owner or folder, which differ between copies of it."""
    name = re.sub(r"/snapshots/\w+$", "", name.replace("\\", "/").rstrip("/"))  # the hub's cache
    return re.sub(r"^models--.+?--", "", name.rpartition("/")[2]).casefold().replace("_", "-")


@dataclass(frozen=True)
class Adapter:
    name: str
    config_file: bytes = field(repr=False)
    weights_file: bytes = field(repr=False)
    tokenizer_folder: Path | None = None  # where it was saved with files of a tokenizer

    @classmethod
    def read(cls, name: str, folder: Path) -> "Adapter":
        if not (folder / CONFIG).is_file():
            raise NotRun(f"{name} has no {CONFIG}. Give an adapter as PEFT saves it")
        if (folder / WEIGHTS).is_file():
            weights = (folder / WEIGHTS).read_bytes()
        elif (folder / PICKLED).is_file():
            from safetensors.torch import save

            tensors = read_pickled(folder / PICKLED, name)
            weights = save({key: value.contiguous().clone() for key, value in tensors.items()})
        else:
            raise NotRun(f"{name} has no {WEIGHTS}. Give an adapter as PEFT saves it")
        beside = folder if tokenizer.files_in(folder, tokenizer.FILES) else None
        return cls(name, (folder / CONFIG).read_bytes(), weights, beside)

    @classmethod
    def find(cls, source: str, revision: str | None = None) -> "Adapter":
        folder = fetch(source, revision, [CONFIG, WEIGHTS, *tokenizer.FILES])
        if not (folder / WEIGHTS).is_file():
            fetch(source, folder.name, [PICKLED])
        return cls.read(folder.name if Path(source).is_absolute() else source, folder)

    def write(self, folder: Path) -> None:
        (folder / CONFIG).write_bytes(self.config_file)
        (folder / WEIGHTS).write_bytes(self.weights_file)

    @cached_property
    def identity(self) -> str:
        return digest(
            [hashlib.sha256(f).hexdigest() for f in (self.config_file, self.weights_file)]
        )

    def _parse(self, file: str, text: bytes) -> dict[str, Any]:
        try:
            return dict(json.loads(text))
        except (ValueError, TypeError):
            raise NotRun(f"{file} of {self.name} is damaged. Fetch it again") from None

    @cached_property
    def config(self) -> dict[str, Any]:
        return self._parse(CONFIG, self.config_file)

    @cached_property
    def shapes(self) -> dict[str, list[int]]:
        """From the safetensors header, which is JSON after its 8-byte length."""
        size = int.from_bytes(self.weights_file[:8], "little")
        header = self._parse(WEIGHTS, self.weights_file[8 : 8 + size])
        return {name: info["shape"] for name, info in header.items() if name != "__metadata__"}

    @cached_property
    def vocab_size(self) -> int | None:
        """The rows of the embedding or head that it holds whole, if it holds one."""
        whole = {name: shape for name, shape in self.shapes.items() if ".lora_" not in name}
        return next((shape[0] for name, shape in whole.items() if _TOKEN_ROWS.search(name)), None)

    def was_made_for(self, names: list[str], host_adapter: "Adapter | None") -> bool:
        """Whether the base that it records is one of `names`, or is the host's adapter merged."""
        base = _short(str(self.config.get("base_model_name_or_path") or ""))
        if not base or base in map(_short, names):
            return True
        unmerged = re.sub(r"^merged[-.]|[-.]merged$", "", base)
        return host_adapter is not None and _short(host_adapter.name) in (base, unmerged)

    def check_fits(self, model: str, config: Any) -> None:
        peft_options(self.config, self.name)
        shapes = {name: shape for name, shape in self.shapes.items() if ".lora_" in name}
        blocks = [int(n) for name in shapes for n in re.findall(r"\.(\d+)\.", name)[:1]]
        widths = {size for shape in shapes.values() for size in shape}
        if max(blocks, default=0) >= config.num_hidden_layers or config.hidden_size not in widths:
            raise Unfit(f"the adapter {self.name} has the shapes of another model than {model}")
