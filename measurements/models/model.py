"""Which model to measure: its settings, its files and their identity. Loads no weights."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo

from paperclaims.measurements.errors import BadInput, NotRun, Unfit
from paperclaims.measurements.models import tokenizer
from paperclaims.measurements.models.adapters import CONFIG, WEIGHTS, Adapter
from paperclaims.measurements.models.hub import fetch
from paperclaims.measurements.models.tokens import Ids
from paperclaims.measurements.settings import Settings, Text, beside_suite
from paperclaims.measurements.store.store import Key, Store, digest, file_digest

SMALL_FILES = ["config.json", "model.safetensors.index.json", *tokenizer.FILES]
# In the order that transformers prefers. Each may be in shards, which an index lists.
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
# Smaller files are hashed on every run; larger ones again only when the file system says so.
REHASH_BELOW = 64 << 20


def _folder_or_hub_id(source: str, info: ValidationInfo) -> str:
    path = beside_suite(source, info)
    if path.is_dir():
        return str(path.resolve())
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", source):
        raise BadInput(f"{source!r} is neither a hub id nor a folder (looked for {path})")
    return source


Source = Annotated[Text, AfterValidator(_folder_or_hub_id)]


def _has_turns(template: str) -> str:
    for slot in ("{system}", "{user}"):
        if template.count(slot) != 1:
            raise BadInput(f"a template must hold {slot} once")
    if not template.endswith("{assistant}"):
        raise BadInput("a template must end with {assistant}")
    return template


class ModelSpec(Settings):
    id: Source
    revision: Text | None = None
    adapter: Source | None = None  # a PEFT adapter to apply
    made_for: Text | None = None  # another name for these weights, as an adapter may record it
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    template: Annotated[str, AfterValidator(_has_turns)] | None = None
    bos: Annotated[int, Field(strict=True, ge=0, le=2)] | None = None
    system_role: bool = True
    stream: bool | None = None
    engine: Literal["sweep", "plain"] = "sweep"


def _remembered_digest(path: Path, store: Store) -> str:
    stat = path.stat()
    if stat.st_size < REHASH_BELOW:
        return file_digest(path)
    stamp = [stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns]
    key, memo = Key(digest(str(path.resolve())), digest(stamp)), Store(store.root / "digests")
    if entry := memo.get(key):
        return str(entry.about["sha256"])
    value = file_digest(path)
    with memo.writing(key, {"sha256": value}):
        return value


def _read_json(path: Path, title: str) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise NotRun(f"{path.name} of {title} is damaged. Fetch it again") from None


@dataclass(frozen=True)
class Checkpoint:
    source: str
    revision: str  # the hub commit, or a digest of a folder's config and weights
    folder: Path

    @classmethod
    def find(cls, source: str, revision: str | None, store: Store) -> "Checkpoint":
        folder = fetch(source, revision, SMALL_FILES)
        if not (folder / "config.json").is_file():
            raise NotRun(f"{source} has no config.json. Give a whole `transformers` checkpoint")
        found = cls(source, folder.name, folder)
        if (folder / CONFIG).is_file():
            # transformers would apply it unasked, though the weights may hold it already.
            raise NotRun(
                f"{found.title} has an adapter beside its weights. Move its {CONFIG} and "
                f"{WEIGHTS} to another folder, and name that as `adapter` if it should apply"
            )
        if not Path(source).is_absolute():
            return found
        names = {"config.json", *found.weight_names()}
        names |= {path.name for path in folder.glob("model*.safetensors*")}
        hashes = {n: _remembered_digest(folder / n, store) for n in names if (folder / n).is_file()}
        return replace(found, revision=digest(hashes))

    @property
    def title(self) -> str:
        """The hub id, or a folder's name alone, since reports get shared."""
        return self.folder.name if Path(self.source).is_absolute() else self.source

    @cached_property
    def config(self) -> Any:
        from transformers import AutoConfig

        try:
            config = AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
        except Exception as error:  # its checks of the fields raise several unrelated classes
            cause = " ".join(str(error).replace(str(self.folder), self.title).split())[:200]
            raise NotRun(
                f"transformers cannot open {self.title} without remote code ({cause}). "
                "Check its files, or upgrade transformers"
            ) from error
        if config.is_encoder_decoder or not hasattr(config, "num_hidden_layers"):
            raise NotRun(
                f"{self.title} is a {config.model_type} model, which is more than a text decoder. "
                "Use a decoder-only checkpoint for text alone"
            )
        return config

    @cached_property
    def tokenizer(self) -> Any:
        return tokenizer.open_tokenizer(self.folder, self.title)

    def _formats(self) -> tuple[str, ...]:
        named = _read_json(self.folder / "config.json", self.title).get("transformers_weights")
        return (named.removesuffix(".index.json"),) if named else WEIGHT_FILES

    def _shards(self, name: str) -> list[str]:
        index = self.folder / f"{name}.index.json"
        if (self.folder / name).is_file() or not index.is_file():
            return [name]
        if not (places := _read_json(index, self.title).get("weight_map")):
            raise NotRun(f"{index.name} of {self.title} is damaged. Fetch it again")
        return sorted(set(places.values()))

    def _has(self, name: str) -> bool:
        return (self.folder / name).is_file() or (self.folder / f"{name}.index.json").is_file()

    def weight_names(self) -> list[str]:
        formats = self._formats()
        return self._shards(next(filter(self._has, formats), formats[0]))

    def weight_files(self) -> list[Path]:
        """Downloads them if need be."""
        for name in self._formats():
            if not self._has(name):
                fetch(self.source, self.revision, [name, f"{name}.index.json"])
            if self._has(name):
                break
        files = [self.folder / name for name in self.weight_names()]
        if not all(path.is_file() for path in files):
            fetch(self.source, self.revision, self.weight_names())
        if missing := [path.name for path in files if not path.is_file()]:
            raise NotRun(f"{self.title} has no {missing[0]}. Give a whole checkpoint")
        return files


@dataclass(frozen=True)
class Model:
    name: str
    spec: ModelSpec
    checkpoint: Checkpoint
    adapter: Adapter | None = None

    @property
    def identity(self) -> list[str | None]:
        return [
            self.checkpoint.revision,
            self.spec.dtype,
            self.adapter.identity if self.adapter else None,
        ]

    @property
    def blocks(self) -> int:
        return int(self.checkpoint.config.num_hidden_layers)

    @property
    def vocab_size(self) -> int:
        return int((self.adapter and self.adapter.vocab_size) or self.checkpoint.config.vocab_size)

    @property
    def context(self) -> int | None:
        """The most tokens that a prompt may have."""
        config = self.checkpoint.config
        limit: int | None = getattr(config, "max_position_embeddings", None)
        rope = getattr(config, "rope_parameters", None) or {}
        # Dynamic rotary scaling starts only past the stated length, and stretches it by its factor.
        factor = rope["factor"] if rope.get("rope_type") == "dynamic" else 1
        return limit and int(limit * factor)

    @property
    def tokenizer(self) -> Any:
        """The one saved with the adapter, which is what it was trained on, or else the base's."""
        if not (self.adapter and self.adapter.tokenizer_folder):
            return self.checkpoint.tokenizer
        folders = self.checkpoint.folder, self.adapter.tokenizer_folder
        return tokenizer.open_overlaid(*folders, self.adapter.name)

    @property
    def ends(self) -> Ids:
        """The tokens at which `generate` would stop."""
        folders = [self.adapter.tokenizer_folder if self.adapter else None, self.checkpoint.folder]
        files = [folder / "generation_config.json" for folder in folders if folder]
        file = next(filter(Path.is_file, files), self.checkpoint.folder / "config.json")
        ends = _read_json(file, self.name).get("eos_token_id")
        return (ends,) if isinstance(ends, int) else tuple(ends or ())

    def accept(self, adapter: Adapter, made_for: str | None = None) -> Adapter:
        """The adapter, unless it was made for another model."""
        checkpoint, others = self.checkpoint, list(filter(None, [made_for, self.spec.made_for]))
        base, revision = (adapter.config.get(k) for k in ("base_model_name_or_path", "revision"))
        # A folder has no revision to compare.
        is_other_revision = not Path(checkpoint.source).is_absolute() and not (
            revision in (None, self.spec.revision or "main")
            or checkpoint.revision.startswith(str(revision))
        )
        if not adapter.was_made_for([checkpoint.title, *others], self.adapter):
            made = f"{base}, not {checkpoint.title}"
        elif is_other_revision and not others:
            made = f"revision {revision!r} of {base}"
        else:
            adapter.check_fits(checkpoint.title, checkpoint.config)
            return adapter
        raise Unfit(
            f"the adapter {adapter.name} was made for {made}. "
            f"If these are the same weights, set made_for = {json.dumps(base)}"
        )

    def check_takes_adapter(self) -> None:
        if self.adapter:
            raise BadInput(
                f"{self.name} already has an adapter. Save it merged, and use that folder"
            )

    def merged_with(self, name: str, adapter: Adapter) -> "Model":
        self.check_takes_adapter()
        return replace(self, name=name, adapter=self.accept(adapter))
