"""`oracle.json`: what an adapter's folder must say for anyone to use it as an oracle."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.models.adapters import CONFIG
from paperclaims.measurements.models.hub import fetch
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.oracles.settings import CONCEPTS, Method
from paperclaims.measurements.settings import Settings, parse_settings, read_text

CARD, OWN_CONCEPTS = "oracle.json", "concepts.txt"
CHAT_KEYS = {"template", "bos", "system_role"}
# With other values of these, the oracle is asked in a way that it never learnt.
BINDING = ("prompt", "prefill", "system", "placeholder", "inject_after", "strength")


class Origin(Settings):
    """A model, with no path, since oracles get shared."""

    id: str
    revision: str  # the hub commit, or a digest of a folder's config and weights
    on_hub: bool
    adapter: str | None = None
    adapter_digest: str | None = None
    chat: dict[str, Any] = {}  # the keys of [models.NAME] that shape a prompt

    @classmethod
    def of(cls, model: Model) -> Self:
        checkpoint, adapter = model.checkpoint, model.adapter
        return cls(
            id=checkpoint.title,
            revision=checkpoint.revision,
            on_hub=not Path(checkpoint.source).is_absolute(),
            adapter=adapter.name if adapter else None,
            adapter_digest=adapter.identity if adapter else None,
            chat=model.spec.model_dump(include=CHAT_KEYS, exclude_defaults=True),
        )

    def __str__(self) -> str:
        return self.id + f" with the adapter {self.adapter}" * bool(self.adapter)

    def could_be(self, model: Model) -> bool:
        """A hub commit cannot be compared with a folder's digest, so there the name decides."""
        other = Origin.of(model)
        if self.on_hub == other.on_hub:
            is_same = self.revision == other.revision
        else:
            is_same = Path(self.id).name.casefold() == Path(other.id).name.casefold()
        return is_same and self.adapter_digest == other.adapter_digest


class Card(Settings):
    format: Literal[1] = 1
    host: Origin | None = None
    activations: Origin | None = None  # the model whose activations it trained on
    method: dict[str, Any] = {}  # the keys of a `Method`, less `text`

    @classmethod
    def find(cls, source: str) -> "Card":
        """Of a hub id or an absolute folder. An adapter with no card gets an empty one."""
        file = fetch(source, None, [CARD, OWN_CONCEPTS, CONFIG]) / CARD
        if not file.is_file():
            return cls()
        try:
            data = dict(json.loads(read_text(file)))
        except (ValueError, TypeError):
            raise BadInput(f"{file} is not a JSON object. Fetch it again, or mend it") from None
        if data.get("format", 1) != 1:
            raise BadInput(f"{file} has format {data['format']}. Upgrade paperclaims to open it")
        card = parse_settings(cls, data, file.parent, str(file))
        # A card may come from anyone, so it gets to name no file but the one beside it.
        method = {key: v for key, v in card.method.items() if key not in ("text", "concepts")}
        if (concepts := file.with_name(OWN_CONCEPTS)).is_file():
            method["concepts"] = str(concepts)
        return card.model_copy(update={"method": method})

    def keys(self, given: dict[str, Any]) -> dict[str, Any]:
        """Those of its method, with the user's own."""
        for key in BINDING:
            if key in given and given[key] != (own := self.method.get(key, given[key])):
                raise BadInput(
                    f"the oracle was trained with {key} = {own!r}, not {given[key]!r}. "
                    f"Leave out {key}"
                )
        return self.method | given


def card_files(method: Method, host: Model, activations: Model) -> dict[str, bytes]:
    """What is saved beside a trained oracle's adapter."""
    keys = method.model_dump(mode="json", include=set(Method.model_fields) - {"text", "concepts"})
    card = Card(host=Origin.of(host), activations=Origin.of(activations), method=keys)
    files = {CARD: card.model_dump_json(indent=1).encode()}
    if method.uses_concepts and method.concepts != CONCEPTS:
        files[OWN_CONCEPTS] = method.concepts.read_bytes()
    return files
