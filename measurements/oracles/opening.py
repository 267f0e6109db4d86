"""Models and saved oracles, from a hub id or a folder as a user types it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.adapters import CONFIG
from paperclaims.measurements.models.hub import fetch
from paperclaims.measurements.models.model import Model, ModelSpec, Source
from paperclaims.measurements.oracles.activations import (
    ActivationReader,
    audit_readings,
    check_comparable,
    check_width,
)
from paperclaims.measurements.oracles.card import CARD, CHAT_KEYS, Card
from paperclaims.measurements.oracles.oracle import Curriculum, Oracle, OracleAnswer
from paperclaims.measurements.oracles.settings import Inquiry, Method, usual_inquiry
from paperclaims.measurements.settings import Settings, parse_settings

NAME_BASE = "Name the base with --base"
NAME_HOST = "Name its host: --oracle-host for an audit, or host= in Python"


class _Typed(Settings):
    source: Source


def located(typed: str | os.PathLike[str], label: str) -> str:
    """A hub id, or a folder's absolute path."""
    return parse_settings(_Typed, {"source": os.fspath(typed)}, Path.cwd(), label).source


def is_adapter(source: str) -> bool:
    return (fetch(source, None, [CONFIG]) / CONFIG).is_file()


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


def _host(lab: Lab, name: str, card: Card, known: list[Model], **keys: Any) -> Model:
    if not (origin := card.host):
        if known:
            return known[0]
        raise BadInput(f"the oracle {name} does not record its host. {NAME_HOST}")
    if found := next(filter(origin.could_be, known), None):
        return found
    if origin.on_hub and not origin.adapter:
        return open_checkpoint(lab, origin.id, **keys | {"revision": origin.revision})
    raise BadInput(
        f"the oracle {name} was trained on {origin}, which is not on the hub. {NAME_HOST}"
    )


def open_oracle(
    lab: Lab,
    source: str,
    host: Model | None = None,
    *,
    known: list[Model] | None = None,
    method: dict[str, Any] | None = None,
    **keys: Any,
) -> Oracle:
    """With no `host`, the one that its card names: among the `known` models, or on the hub."""
    adapter, card = lab.adapter(source), Card.find(source)
    if not (described := card.keys(method or {})):
        raise BadInput(
            f"{adapter.name} has no {CARD} to say how it is asked. Put one in its folder, such as "
            '{"method": {"layers": [21]}} for the published method'
        )
    settings = parse_settings(Method, described, Path.cwd(), f"{CARD} of {adapter.name}")
    host = host or _host(lab, adapter.name, card, known or [], **keys)
    card.check_host(host, adapter.name)
    made_for = None
    if card.host:
        made_for = adapter.config.get("base_model_name_or_path")  # the card has vouched for it
        chat = {key: value for key, value in card.host.chat.items() if key in CHAT_KEYS}
        spec = parse_settings(ModelSpec, host.spec.model_dump() | chat, Path.cwd(), CARD)
        host = replace(host, spec=spec)
    curriculum = Curriculum(lab, replace(host, adapter=None), settings)
    published = host.accept(adapter, made_for)
    return Oracle(adapter.name, curriculum, ActivationReader(lab), host, published=published)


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
