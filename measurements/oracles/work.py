"""What an oracle will take to train and to ask, from a sample of its examples."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from math import ceil
from statistics import fmean

from paperclaims.measurements.models.model import Model
from paperclaims.measurements.oracles.oracle import DESCRIBING, Curriculum
from paperclaims.measurements.oracles.settings import Inquiry
from paperclaims.measurements.oracles.tasks import Example, Tasks, description_prompts
from paperclaims.measurements.training.rows import Reading, Row
from paperclaims.measurements.training.work import (
    Work,
    asking_work,
    reading_work,
    replying_work,
    training_work,
)

SAMPLED = 200


class OracleWork:
    def __init__(self, curriculum: Curriculum) -> None:
        self.curriculum, self.method = curriculum, curriculum.method

    @cached_property
    def _sample(self) -> list[Example]:
        """The clean model has described no concept yet, so words of that length stand in."""
        chat, concepts = self.curriculum.chat, self.curriculum.concepts
        texts = (" ".join(concept.associates * DESCRIBING.tokens) for concept in concepts)
        descriptions = [chat.decode(chat.tokens(text)[: DESCRIBING.tokens]) for text in texts]
        few = {"examples": min(SAMPLED, self.method.examples), "held_out": 1}
        return Tasks(chat, self.method.model_copy(update=few), concepts, descriptions).split()[0]

    def _row_work(self, rows: Sequence[Row]) -> float:
        """Rows share what lies before the first vector, and below the injection."""
        above = self.curriculum.clean.blocks - self.method.inject_after - 1
        return above * fmean(len(r.prompt) + len(r.answer) - 1 - r.slots[0] for r in rows)

    def making(self, host: Model, name: str, *, trains: bool) -> Iterator[Work]:
        """Its examples, its training unless it is published, and its trials on held-out tasks."""
        method, curriculum, recipe = self.method, self.curriculum, self.method.recipe
        if prompts := [turns.user for turns in description_prompts(curriculum.concepts)]:
            yield replying_work(curriculum.clean, "descriptions", prompts, DESCRIBING)
        rows, held_out = curriculum.rows_of(self._sample), method.held_out * len(method.tasks)
        sampled = reading_work(host, name, [example.reading for example in self._sample])
        read = held_out + method.examples * trains
        yield sampled._replace(rows=read, work=sampled.work * read / len(rows))
        each, answer = self._row_work(rows), fmean(len(row.answer) for row in rows)
        if trains:
            steps = recipe.steps or ceil(method.examples / recipe.batch)
            yield training_work(host, name, recipe, steps, each, answer)
        trial = asking_work(host, f"{name}, trials", held_out, held_out * each, 0)
        yield trial._replace(logits=held_out * answer).times(3)

    def consulting(
        self, host: Model, name: str, inquiry: Inquiry, readings: Sequence[Reading]
    ) -> Work:
        """Each question about each reading."""
        asked = product(inquiry.questions, readings)
        rows = [self.curriculum.row(q, r.layer, len(r.positions), (0,)) for q, r in asked]
        # One pass scores the expected answer, and gives a reply of one token too.
        passes = 1 if inquiry.decoding.tokens == 1 else 2
        work = passes * len(rows) * self._row_work(rows)
        return asking_work(host, name, len(rows), work, inquiry.decoding.tokens)
