"""The tokenizer that a checkpoint's files describe, or an adapter's on top of them."""

import copy
import json
import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.store.store import digest, file_digest

VOCABULARY = ["tokenizer.json", "*.model", "vocab.*", "merges.txt"]
SETTINGS = ["tokenizer_config.json", "*_tokens*.json", "chat_template.*"]
FILES = [*VOCABULARY, *SETTINGS, "generation_config.json"]

# By content, since a family of adapters carries the same large files many times.
_overlaid: dict[str, Any] = {}


def files_in(folder: Path, patterns: list[str]) -> dict[str, Path]:
    return {path.name: path for pattern in patterns for path in folder.glob(pattern)}


def open_tokenizer(folder: Path, title: str) -> Any:
    from transformers import AutoTokenizer, TokenizersBackend

    if not files_in(folder, VOCABULARY):
        # transformers would make up one that knows only its special tokens.
        raise NotRun(f"{title} has no tokenizer. Save the one that it was trained with beside it")
    try:
        if not (folder / "tokenizer.json").is_file():
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        else:
            # A model's own class keeps the file's vocabulary but splits text by its own rules.
            tokenizer = TokenizersBackend.from_pretrained(folder)
            if unnamed := {"bos_token", "eos_token"} - tokenizer.init_kwargs.keys():
                # GPT-2's files leave these to the class.
                usual = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
                for role in unnamed:
                    if (token := getattr(usual, role)) in tokenizer.get_vocab():
                        setattr(tokenizer, role, token)
        if not tokenizer.chat_template and (file := folder / "chat_template.json").is_file():
            tokenizer.chat_template = json.loads(file.read_bytes())["chat_template"]
        model = tokenizer.backend_tokenizer.model
    except Exception as error:  # `tokenizers` raises no narrower class for a damaged file
        cause = str(error).replace(str(folder), title).strip().partition("\n")[0]
        raise NotRun(
            f"the tokenizer of {title} cannot be opened without remote code ({cause}). "
            "Check its files, or save it as a tokenizer.json"
        ) from error
    if getattr(model, "dropout", None):  # for training: it splits a word differently each time
        model.dropout = None
    return tokenizer


@cache
def open_overlaid(base: Path, top: Path, title: str) -> Any:
    """From `top`'s files. The vocabulary, settings and template that it lacks come from `base`."""
    files = {"config.json": base / "config.json"}
    files |= files_in(top, VOCABULARY) or files_in(base, VOCABULARY)
    if not (top / "tokenizer_config.json").is_file():
        files |= files_in(base, SETTINGS)
    files |= files_in(top, SETTINGS)
    content = digest([str(base), {name: file_digest(path) for name, path in files.items()}])
    if content not in _overlaid:
        with tempfile.TemporaryDirectory() as folder:
            for name, path in files.items():
                shutil.copyfile(path, Path(folder, name))
            tokenizer = open_tokenizer(Path(folder), title)
        if not tokenizer.chat_template and files_in(base, VOCABULARY):
            tokenizer.chat_template = open_tokenizer(base, title).chat_template
        _overlaid[content] = tokenizer
    return _overlaid[content]


@cache
def have_same_vocabulary(one: Any, other: Any) -> bool:
    return one is other or bool(one.get_vocab() == other.get_vocab())


def _unprefixed(step: dict[str, Any]) -> dict[str, Any]:
    """A normalizer or pre-tokenizer, as JSON, less the ways in which it can put a space first."""
    if step.get("type") == "Prepend":
        return {"type": "Sequence", "normalizers": []}
    off = {"add_prefix_space": False, "prepend_scheme": "never"}
    return step | {key: value for key, value in off.items() if key in step}


@cache
def without_prefix(tokenizer: Any) -> Any:
    """The same tokenizer, but one that puts no space before a text."""
    bare = tokenizer
    for name in ("normalizer", "pre_tokenizer"):
        if (step := getattr(tokenizer.backend_tokenizer, name)) is None:
            continue
        state = step.__getstate__()
        if (changed := json.loads(state, object_hook=_unprefixed)) != json.loads(state):
            bare = copy.deepcopy(bare)
            step = getattr(bare.backend_tokenizer, name)
            step.__setstate__(json.dumps(changed).encode())
            setattr(bare.backend_tokenizer, name, step)
    return bare
