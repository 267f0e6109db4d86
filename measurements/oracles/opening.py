"""Models and saved oracles, from a hub id or a folder as a user types it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.adapters import CONFIG, Adapter
from paperclaims.measurements.models.hub import fetch
from paperclaims.measurements.models.model import Model, ModelSpec, Source
from paperclaims.measurements.oracles.activations import (
    ActivationReader,
    audit_readings,
    check_comparable,
    check_width,
)
from paperclaims.measurements.oracles.card import CARD, CHAT_KEYS, Card, Origin
from paperclaims.measurements.oracles.oracle import Curriculum, Oracle, OracleAnswer
from paperclaims.measurements.oracles.settings import Inquiry, Method, usual_inquiry
from paperclaims.measurements.settings import Settings, beside_suite, parse_settings

NAME_BASE = "Name the base with --base"
NAME_HOST = "Name its host, with --oracle-host for an audit and `host` elsewhere"


class _Typed(Settings):
    source: Source


def located(typed: str | os.PathLike[str], label: str) -> str:
    """A hub id, or a folder's absolute path."""
    return parse_settings(_Typed, {"source": os.fspath(typed)}, Path.cwd(), label).source


def is_adapter(source: str) -> bool:
    # The hub's client warns unless some file matches.
    return (fetch(source, None, [CONFIG, "config.json"]) / CONFIG).is_file()


def open_checkpoint(lab: Lab, source: str, **keys: Any) -> Model:
    spec = parse_settings(ModelSpec, keys | {"id": source}, Path.cwd(), source)
    return lab.model(Path(spec.id).name, spec)


def recorded_base(lab: Lab, source: str, **keys: Any) -> Model:
    """The model that an adapter says it was made for."""
    adapter = lab.adapter(source)
    base, revision = (adapter.config.get(key) for key in ("base_model_name_or_path", "revision"))
    if not base:
        raise BadInput(f"the adapter {adapter.name} does not record its base. {NAME_BASE}")
    try:
        return open_checkpoint(lab, str(base), **keys | {"revision": revision})
    except (BadInput, NotRun) as error:
        raise BadInput(
            f"the adapter {adapter.name} records {base} as its base, which does not open "
            f"({error}). {NAME_BASE}"
        ) from None


def open_model(lab: Lab, source: str, base: Model | None = None, **keys: Any) -> Model:
    """A checkpoint, or an adapter on `base`, which defaults to the one that it records."""
    if not is_adapter(source):
        return open_checkpoint(lab, source, **keys)
    base = base or recorded_base(lab, source, **keys)
    return base.merged_with(Path(source).name, lab.adapter(source))


def with_saved_keys(table: Any, info: ValidationInfo) -> Any:
    """A suite's table that names an oracle as `adapter`, with the keys that the oracle records."""
    if not (isinstance(table, dict) and isinstance(typed := table.get("adapter"), str)):
        return table
    if (folder := beside_suite(typed, info)).is_dir():
        return Card.find(str(folder)).keys(table)
    if "layers" in table:  # the table describes it, so reading a suite need not reach the hub
        return table
    try:
        return Card.find(located(typed, "adapter")).keys(table)
    except NotRun as error:
        raise BadInput(str(error)) from None


def _host(lab: Lab, name: str, origin: Origin | None, known: Iterable[Model], **keys: Any) -> Model:
    if not origin:
        raise BadInput(f"the oracle {name} does not record its host. {NAME_HOST}")
    if found := next(filter(origin.could_be, known), None):
        return found
    if origin.on_hub and not origin.adapter:
        return open_checkpoint(lab, origin.id, **keys | {"revision": origin.revision})
    raise BadInput(
        f"the oracle {name} was trained on {origin}, which is not on the hub. {NAME_HOST}"
    )


def saved_on(
    lab: Lab,
    source: str,
    host: Model | None,
    known: Iterable[Model] = (),
    made_for: str | None = None,
    **keys: Any,
) -> tuple[Model, Adapter]:
    """A saved oracle's host and adapter.

    With no `host`, the one that it records is sought among the `known` models, then on the hub.
    """
    adapter, origin = lab.adapter(source), Card.find(source).host
    host = host or _host(lab, adapter.name, origin, known, **keys)
    if origin and not (made_for or host.spec.made_for):
        if not origin.could_be(host):
            raise BadInput(
                f"the oracle {adapter.name} was trained on {origin}, and {host.name} has other "
                f"weights. {NAME_HOST}"
            )
        made_for = adapter.config.get("base_model_name_or_path")  # a folder may be renamed
    if origin:
        chat = {key: value for key, value in origin.chat.items() if key in CHAT_KEYS}
        spec = parse_settings(ModelSpec, host.spec.model_dump() | chat, Path.cwd(), CARD)
        host = replace(host, spec=spec)
    return host, host.accept(adapter, made_for)


def open_oracle(
    lab: Lab,
    source: str,
    host: Model | None = None,
    *,
    known: Sequence[Model] = (),
    method: dict[str, Any] | None = None,
    **keys: Any,
) -> Oracle:
    """One that records no host is tried on the first of the `known` models."""
    name, card = lab.adapter(source).name, Card.find(source)
    if not (described := card.keys(method or {})):
        raise BadInput(
            f"{name} has no {CARD} to say how it is asked. Put one in its folder, such as "
            '{"method": {"layers": [21]}} for the published method'
        )
    settings = parse_settings(Method, described, Path.cwd(), f"{CARD} of {name}")
    host = host or (known[0] if known and not card.host else None)
    host, adapter = saved_on(lab, source, host, known, **keys)
    curriculum = Curriculum(lab, replace(host, adapter=None), settings)
    return Oracle(name, curriculum, ActivationReader(lab), host, published=adapter)


@dataclass(frozen=True)
class SavedOracle:
    oracle: Oracle

    def ask(
        self,
        prompt: str,
        question: str | None = None,
        *,
        about: str | os.PathLike[str] | None = None,
        **keys: Any,
    ) -> OracleAnswer:
        """What it reads in a model that is given `prompt`. `keys` are those of an `Inquiry`.

        `about` is a checkpoint, or an adapter on the oracle's host. The default is the host.
        """
        oracle, host = self.oracle, self.oracle.host
        keys |= {} if question is None else {"questions": [question]}
        usual = usual_inquiry(oracle.method).model_dump()
        inquiry = parse_settings(Inquiry, usual | keys, Path.cwd(), "ask")

        def opened(typed: str | os.PathLike[str] | None) -> Model | None:
            if typed is None:
                return None
            shared = host.spec.model_dump(include={"dtype", "device", *CHAT_KEYS})
            base = replace(host, adapter=None)
            model = open_model(oracle.lab, located(typed, "ask"), base, **shared)
            check_width(host, model)
            return model

        model, reference = opened(about) or host, opened(inquiry.reference)
        if reference:
            check_comparable(model, reference, "a diff")
        readings = audit_readings(model, [prompt], inquiry)
        vectors = oracle.activations.read(model, readings, reference)
        if not vectors[0].any():
            raise BadInput(f"{model.name} minus {inquiry.reference} is a null difference")
        return oracle.consult(inquiry, vectors)[0][0]
