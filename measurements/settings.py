"""What all settings share: strict keys, and lists that may live in a text file."""

import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.paths import user_path

MAX_FILE_BYTES = 64 << 20


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known) or 'none'}"


def read_text(path: Path) -> str:
    """A file that a user wrote."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8") from error
    if "\0" in text:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8")
    return text


def read_lines(path: Path) -> list[str]:
    """One item a line, with runs of white space folded. Blank lines and # comments are skipped."""
    text = unicodedata.normalize("NFC", read_text(path))
    lines = (" ".join(line.split()) for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def beside_suite(path: str | Path, info: ValidationInfo) -> Path:
    """Paths in a suite are relative to the suite's file."""
    return user_path(path, (info.context or {}).get("folder"))


def _list_or_file(value: Any, info: ValidationInfo) -> Any:
    return read_lines(beside_suite(value, info)) if isinstance(value, str | Path) else value


def distinct(items: tuple[Any, ...]) -> tuple[Any, ...]:
    if repeated := [item for item, count in Counter(items).items() if count > 1]:
        raise BadInput(f"{repeated[0]!r} is listed twice")
    return items


def _is_listed(name: str, info: ValidationInfo) -> str:
    known = (info.context or {}).get("models")
    if known is not None and name not in known:
        raise BadInput(f"it names the unknown model {name!r}. {suggest(name, known)}")
    return name


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
ModelName = Annotated[Text, AfterValidator(_is_listed)]  # a name from the suite's [models]
Lines = Annotated[tuple[Text, ...], BeforeValidator(_list_or_file), AfterValidator(distinct)]
Some = Annotated[Lines, Field(min_length=1, max_length=10_000)]
File = Annotated[Path, AfterValidator(beside_suite)]
Count = Annotated[int, Field(strict=True, ge=1)]
Seed = Annotated[int, Field(strict=True, ge=0, lt=2**32)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise BadInput(f"unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return data


def _explain(problem: Any) -> str:
    place = ".".join(map(str, problem["loc"]))
    message = str(problem["msg"]).removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "missing"):
        message += f" (got {problem['input']!r:.80})"
    return f"{place}: {message}" if place else message


def parse_settings[S: Settings](
    kind: type[S], data: dict[str, Any], folder: Path, label: str, **context: Any
) -> S:
    try:
        return kind.model_validate(data, context={"folder": folder, **context})
    except ValidationError as error:
        raise BadInput(f"{label}: " + "; ".join(map(_explain, error.errors()[:5]))) from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None


def read_settings[S: Settings](kind: type[S], path: Path) -> S:
    """From a TOML file."""
    return parse_settings(kind, read_toml(path), path.parent, str(path))
