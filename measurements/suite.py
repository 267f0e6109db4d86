"""A suite: the models, studies and settings of one run, read from TOML."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from measurements.errors import BadInput
from measurements.models import ModelSpec
from measurements.settings import Settings, Text, read_text, suggest
from measurements.subliminal.settings import Subliminal


class Suite(Settings):
    reanalyse: tuple[Literal["subliminal", "oracle"], ...] = ()
    claims: tuple[Text, ...] | None = None
    notes: tuple[Text, ...] = ()  # shown at the top of the report
    models: Annotated[dict[Text, ModelSpec], Field(max_length=64)] = {}
    subliminal: Subliminal | None = None

    @model_validator(mode="after")
    def _models_are_known(self) -> Self:
        for section in ("subliminal",):
            study = getattr(self, section)
            for name in study.named_models() if study else ():
                if name not in self.models:
                    raise BadInput(
                        f"[{section}] names the unknown model {name!r}. {suggest(name, self.models)}"
                    )
        if not (self.models or self.reanalyse):
            raise BadInput("it lists no [models] and nothing to `reanalyse`")
        return self


def _explain(problem: Any) -> str:
    place = ".".join(map(str, problem["loc"]))
    message = str(problem["msg"]).removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "missing"):
        message += f" (got {problem['input']!r:.80})"
    return f"{place}: {message}" if place else message


def parse_suite(data: dict[str, Any], folder: Path, label: str) -> Suite:
    try:
        return Suite.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        raise BadInput(f"{label}: " + "; ".join(map(_explain, error.errors()[:5]))) from None


def load_suite(path: Path) -> Suite:
    try:
        data = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None
    return parse_suite(data, path.parent, str(path))
