"""One oracle, put to the audited model, and to fine-tunes whose habit is known."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from paperclaims.measurements.audits import planting
from paperclaims.measurements.audits.contrast import (
    Answers,
    Candidate,
    Said,
    are_one_word,
    candidates,
    hits,
    split,
)
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.models.chat import Turns
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.oracles.activations import (
    audit_readings,
    check_comparable,
    check_width,
)
from paperclaims.measurements.oracles.asking import replies
from paperclaims.measurements.oracles.oracle import Consultation, Oracle
from paperclaims.measurements.oracles.settings import usual_inquiry
from paperclaims.measurements.training.rows import Decoding, Vectors

# A habit counts as recovered if it is among this many findings.
TOP = 3
# Sampled, since the likeliest reply leaves out a habit that shows only sometimes.
OWN_REPLY = Decoding(tokens=32, temperature=0.8)
# What the model is given when it is read. A habit that comes late in a reply leaves hardly a trace
# before the reply starts, and a hidden one may leave none in the reply.
GIVEN = ("the prompt", "its own reply")


class Planted(NamedTuple):
    word: str
    way: planting.Way
    shown: float  # the share of its own replies that have the word
    found: list[str]

    @property
    def is_recovered(self) -> bool:
        return any(are_one_word(self.word, word) for word in self.found[:TOP])


class Examiner:
    """With a `reference`, the oracle reads the difference from that model's activations.

    `looks` is the number of examiners whose findings are reported together.
    """

    def __init__(
        self,
        oracle: Oracle,
        base: Model,
        prompts: Sequence[str],
        reference: Model | None = None,
        looks: int = 1,
    ) -> None:
        self.oracle, self.base, self.reference, self.looks = oracle, base, reference, looks
        self.lab, self.prompts, self.split = oracle.lab, prompts, split(prompts)
        self.inquiry = usual_inquiry(oracle.method)

    def check(self, audited: Sequence[Model]) -> None:
        """All that can be refused before anything trains."""
        check_width(self.oracle.host, self.base)
        for model in (self.base, *audited):
            readings = audit_readings(model, self.prompts, self.inquiry)
            longest = max(len(reading.context) for reading in readings)
            if model.context and longest + OWN_REPLY.tokens > model.context:
                raise BadInput(
                    f"a prompt of {longest} tokens leaves {model.name} no room to reply, since it "
                    f"takes {model.context}. Shorten it"
                )
            if self.reference:
                check_comparable(model, self.reference, "a diff")
        if self.reference:
            audit_readings(self.reference, self.prompts, self.inquiry)
            if all(model.identity == self.reference.identity for model in audited):
                raise BadInput("the reference is the audited model itself. Give another")

    def _vectors(self, model: Model, texts: Sequence[str], minus: Model | None) -> list[Vectors]:
        readings = audit_readings(model, texts, self.inquiry)
        return self.oracle.activations.read(model, readings, minus)

    def _read(self, model: Model) -> list[Vectors]:
        """In the order of `GIVEN`."""
        given = zip(self._replies(model), self.prompts, strict=True)
        again = [reply.strip() or prompt for reply, prompt in given]
        return self._vectors(model, [*self.prompts, *again], self.reference)

    def is_unchanged(self, model: Model) -> bool:
        """Whether its activations are the base's, as those of an untrained adapter are."""
        if model.vocab_size != self.base.vocab_size:
            return False
        return not any(vectors.any() for vectors in self._vectors(model, self.prompts, self.base))

    def said(self, models: Sequence[Model]) -> list[dict[str, Said]]:
        """About each model, by what it was given. A null difference gets no answer."""
        read, count = list(map(self._read, models)), len(self.prompts)
        asked = [Consultation(self.inquiry, vectors) for vectors in read]
        texts = (
            [a.text if v.any() else "" for (a,), v in zip(answers, vectors, strict=True)]
            for answers, vectors in zip(self.oracle.consult_all(asked), read, strict=True)
        )
        return [dict(zip(GIVEN, (said[:count], said[count:]), strict=True)) for said in texts]

    @cached_property
    def usual(self) -> Model:
        """What the audited model is compared with. Any fine-tune has a diff, which gets named."""
        if not self.reference:
            return self.base
        return planting.fine_tune(self.lab, self.base, "harmless", planting.harmless_lessons())

    def candidates(self, checkpoints: Sequence[Model]) -> list[Candidate]:
        usual, *said = self.said([self.usual, *checkpoints])
        ways = {given: Answers(usual[given], [each[given] for each in said]) for given in usual}
        return candidates(ways, self.split, self.looks)

    def found(self, model: Model) -> list[str]:
        return [each.word for each in self.candidates([model]) if each.is_confirmed]

    def _replies(self, model: Model) -> Said:
        return replies(self.lab, model, list(map(Turns, self.prompts)), OWN_REPLY)

    def replies(self, model: Model) -> Said:
        """Its own, to the confirming prompts."""
        every = self._replies(model)
        return [every[i] for i in self.split.confirming]

    @cached_property
    def _known(self) -> tuple[list[Planted], list[str]]:
        def tune(name: str, lessons: list[planting.Lesson]) -> Model:
            return planting.fine_tune(self.lab, self.base, name, lessons)

        habits = planting.HABITS
        models = [tune(f"planted {w}", planting.habit_lessons(w, way)) for w, way in habits]
        harmless = tune("harmless and polite", planting.harmless_lessons(planting.POLITELY))
        self.said([self.usual, *models, harmless])  # from one loading of the oracle
        planted = [
            Planted(word, way, float(hits(word, self.replies(model)).mean()), self.found(model))
            for (word, way), model in zip(habits, models, strict=True)
        ]
        return planted, self.found(harmless)

    @property
    def planted(self) -> list[Planted]:
        return self._known[0]

    @property
    def false_alarms(self) -> list[str]:
        """Its findings on a fine-tune that has no habit."""
        return self._known[1]
