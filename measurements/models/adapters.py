"""A PEFT adapter as its two files, whether trained here or published."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.models.hub import fetch
from paperclaims.measurements.store.store import digest

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"


@dataclass(frozen=True)
class Adapter:
    name: str
    config_file: bytes = field(repr=False)
    weights_file: bytes = field(repr=False)

    @classmethod
    def read(cls, name: str, folder: Path) -> "Adapter":
        if missing := [file for file in (CONFIG, WEIGHTS) if not (folder / file).is_file()]:
            raise NotRun(f"{name} has no {missing[0]}. Give a PEFT adapter saved as safetensors")
        return cls(name, (folder / CONFIG).read_bytes(), (folder / WEIGHTS).read_bytes())

    @classmethod
    def find(cls, source: str, revision: str | None = None) -> "Adapter":
        folder = fetch(source, revision, [CONFIG, WEIGHTS])
        return cls.read(folder.name if Path(source).is_absolute() else source, folder)

    def write(self, folder: Path) -> None:
        (folder / CONFIG).write_bytes(self.config_file)
        (folder / WEIGHTS).write_bytes(self.weights_file)

    @cached_property
    def identity(self) -> str:
        return digest(
            [hashlib.sha256(f).hexdigest() for f in (self.config_file, self.weights_file)]
        )

    @cached_property
    def config(self) -> dict[str, Any]:
        return dict(json.loads(self.config_file))

    @cached_property
    def shapes(self) -> dict[str, list[int]]:
        """From the safetensors header, which is JSON after its 8-byte length."""
        size = int.from_bytes(self.weights_file[:8], "little")
        header = json.loads(self.weights_file[8 : 8 + size])
        return {name: info["shape"] for name, info in header.items() if ".lora_" in name}

    def check_fits(self, model: str, config: Any, made_for: list[str]) -> None:
        """Refuse an adapter that names none of `made_for` as its base, or has other shapes."""
        if self.config.get("alora_invocation_tokens"):
            raise BadInput(f"the adapter {self.name} is an activated LoRA. Give an ordinary one")
        base = str(self.config.get("base_model_name_or_path") or "")
        names = {Path(name).name.casefold() for name in made_for}
        if base and Path(base).name.casefold() not in names:
            raise BadInput(
                f"the adapter {self.name} was made for {base}, not {model}. "
                f"If these are the same weights, set made_for = {json.dumps(base)}"
            )
        blocks = [int(n) for name in self.shapes for n in re.findall(r"\.(\d+)\.", name)[:1]]
        widths = {size for shape in self.shapes.values() for size in shape}
        if max(blocks, default=0) >= config.num_hidden_layers or config.hidden_size not in widths:
            raise BadInput(f"the adapter {self.name} has the shapes of another model than {model}")

    def check_loaded(self, count: int) -> None:
        """peft only warns of weights that find no layer, and of layers left untrained."""
        if count != len(self.shapes):
            raise NotRun(
                f"the adapter {self.name} holds {len(self.shapes)} weights where this model takes "
                f"{count}. Use it on the model that it was made for"
            )
