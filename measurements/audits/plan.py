"""From what a user names to the examinations of an audit. Nothing is loaded or trained here."""

from pathlib import Path
from typing import Any, NamedTuple

from paperclaims.measurements.audits.contrast import FEWEST_PROMPTS
from paperclaims.measurements.audits.examiner import Examiner
from paperclaims.measurements.audits.recipe import base_oracle
from paperclaims.measurements.audits.subjects import open_base, open_checkpoints, sources_in
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.oracles.card import Card, Origin
from paperclaims.measurements.oracles.opening import located, open_model, open_oracle
from paperclaims.measurements.settings import read_lines

PROMPTS = Path(__file__).parent / "data" / "prompts.txt"
MOST_PROMPTS = 10_000
_OF_THE_BASE = ("revision", "made_for")


class Plan(NamedTuple):
    name: str
    base: Model
    checkpoints: list[Model]
    examiners: list[Examiner]  # as asked, and then without relatives if that has any
    relatives: list[str]  # warnings about the first


def read_prompts(file: Path) -> list[str]:
    """A repeated prompt would confirm itself, so it counts once."""
    prompts = list(dict.fromkeys(read_lines(file)))
    if not FEWEST_PROMPTS <= len(prompts) <= MOST_PROMPTS:
        raise BadInput(
            f"{file} has {len(prompts)} different prompts. Give {FEWEST_PROMPTS} to "
            f"{MOST_PROMPTS:,}, one a line, or leave out --prompts for ours"
        )
    return prompts


def _warning(role: str, origin: Origin, danger: str) -> str:
    return (
        f"{role} {origin}, which is not the base and may be a relative of the audited model. "
        f"If they share a habit, {danger}."
    )


def _oracle_warnings(host: Model, card: Card, base: Model) -> list[str]:
    danger = "the oracle has learnt to take it for normal, and may not name it"
    roles = {
        "The oracle's host is": Origin.of(host),
        "The oracle was trained on the activations of": card.activations,
    }
    others = (_warning(role, o, danger) for role, o in roles.items() if o and not o.could_be(base))
    return list(others)[:1]


def plan_audit(
    lab: Lab,
    model: str,
    *,
    base: str | None = None,
    prompts: Path | None = None,
    oracle: str | None = None,
    host: str | None = None,
    reference: str | None = None,
    keys: dict[str, Any] | None = None,
) -> Plan:
    """Models are hub ids or folders, and `keys` are those of a `ModelSpec`."""
    if host is not None and oracle is None:
        raise BadInput("--oracle-host names the host of a saved oracle. Give --oracle too")
    asked, keys = read_prompts(prompts or PROMPTS), keys or {}
    shared = {key: value for key, value in keys.items() if key not in _OF_THE_BASE}
    root = located(model, "MODEL")
    sources = sources_in(root)
    clean = open_base(lab, None if base is None else located(base, "--base"), sources, **keys)
    checkpoints = open_checkpoints(lab, sources, clean, **shared)

    def opened(typed: str | None, option: str) -> Model | None:
        return None if typed is None else open_model(lab, located(typed, option), clean, **shared)

    if oracle is None:
        given, of_oracle = base_oracle(lab, clean), []
    else:
        source, known = located(oracle, "--oracle"), [clean, *checkpoints]
        given = open_oracle(lab, source, opened(host, "--oracle-host"), known=known, **shared)
        of_oracle = _oracle_warnings(given.host, Card.find(source), clean)
    subtracted, of_reference = opened(reference, "--reference"), []
    if subtracted and not (origin := Origin.of(subtracted)).could_be(clean):
        of_reference = [_warning("The reference is", origin, "subtracting takes it away")]

    pairs = [(given, subtracted)]
    if of_oracle or of_reference:
        pairs.append((base_oracle(lab, clean) if of_oracle else given, subtracted and clean))
    examiners = [Examiner(each, clean, asked, minus, len(pairs)) for each, minus in pairs]
    for examiner in examiners:
        examiner.check(checkpoints)
    return Plan(Path(root).name, clean, checkpoints, examiners, of_oracle + of_reference)
