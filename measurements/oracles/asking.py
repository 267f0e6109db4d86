"""Replies from a model or an oracle, through the store."""

import json
from collections.abc import Sequence
from typing import Any

from paperclaims.measurements.engine.tree import Ids
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.chat import Chat, Turns
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.training.jobs import ANSWERS, Ask, Questions
from paperclaims.measurements.training.rows import Decoding, Row


def ask(lab: Lab, job: Ask) -> list[list[dict[str, Any]]]:
    return [json.loads((entry.folder / ANSWERS).read_bytes()) for entry in lab.run(job)]


def reply_tokens(lab: Lab, model: Model, turns: Sequence[Turns], decoding: Decoding) -> list[Ids]:
    chat = Chat(model)
    questions = Questions([Row(prompt) for prompt in chat.prompts(turns)], decoding)
    (found,) = ask(lab, Ask(model, model.name, [questions], chat.stops))
    return [tuple(answer["reply"]) for answer in found]


def replies(lab: Lab, model: Model, turns: Sequence[Turns], decoding: Decoding) -> list[str]:
    decode = Chat(model).decode
    return [
        decode(ids, skip_special_tokens=True) for ids in reply_tokens(lab, model, turns, decoding)
    ]
