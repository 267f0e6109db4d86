"""An activation oracle: an adapter on a host that answers questions about injected vectors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.models.chat import Chat, Turns, fill
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.oracles.activations import (
    ActivationReader,
    check_comparable,
    check_layer,
)
from paperclaims.measurements.oracles.asking import ask, replies
from paperclaims.measurements.oracles.card import card_files
from paperclaims.measurements.oracles.settings import Inquiry, Method
from paperclaims.measurements.oracles.tasks import (
    Example,
    Tasks,
    description_prompts,
    read_concepts,
)
from paperclaims.measurements.stats.sample import Sample
from paperclaims.measurements.store.store import Entry
from paperclaims.measurements.training.jobs import Ask, Questions, Train
from paperclaims.measurements.training.rows import Decoding, Row, Vectors

# Training activations up to this size are stored, and shared by every seed on that host.
MOST_STORED_BYTES = 1 << 30
DESCRIBING = Decoding(tokens=24)
_SLOT = "\ue000"  # a private-use character, which stands for the vectors while a prompt is rendered


class Curriculum:
    """A method's prompts and examples for one tokenizer. Every oracle of a study shares one."""

    def __init__(self, lab: Lab, clean: Model, method: Method, chat: Chat | None = None) -> None:
        self.lab, self.clean, self.method, self.chat = lab, clean, method, chat or Chat(clean)
        for layer in method.layers:
            check_layer(clean, "layers", layer)
        check_layer(clean, "inject_after", method.inject_after, spare=1)
        check_layer(clean, "first_block", method.recipe.first_block)
        self.placeholder = self.chat.tokens(method.placeholder)
        if len(self.placeholder) != 1:
            raise BadInput(
                f"the placeholder {method.placeholder!r} is {len(self.placeholder)} tokens in "
                f"{clean.name}, and must be one"
            )
        self.concepts = read_concepts(method.concepts) if method.uses_concepts else []
        self._prompt = cache(self._encode)
        self._prompt("?", method.layers[0], method.most_vectors)
        if method.one_token_answers:
            for concept in self.concepts:
                if len(self.answer_tokens(concept.name)) != 1:
                    raise BadInput(
                        f"the concept {concept.name!r} is not one token in {clean.name}. "
                        "Give other `concepts`, or set one_token_answers = false"
                    )

    def _encode(self, question: str, layer: int, count: int) -> Row:
        method = self.method
        values = {"question": question, "layer": str(layer), "vectors": _SLOT}
        turns = Turns(fill(method.prompt, **values), method.system, fill(method.prefill, **values))
        before, _, after = self.chat.render(turns).partition(_SLOT)
        (encoded,) = self.chat.encode_texts([before + method.placeholder * count + after])
        first = encoded.token_at(len(before) + len(method.placeholder) - 1)
        if encoded.ids[first : first + count] != self.placeholder * count:
            raise BadInput(
                f"the placeholder {method.placeholder!r} merges with its neighbours in "
                f"{self.clean.name}, and must stay one token. Choose another, or change the prompt"
            )
        return Row(encoded.ids, (), tuple(range(first, first + count)))

    def answer_tokens(self, text: str) -> tuple[int, ...]:
        return self.chat.reply_tokens(text, continues=bool(self.method.prefill))

    def row(self, question: str, layer: int, count: int, answer: str | tuple[int, ...]) -> Row:
        tokens = self.answer_tokens(answer) if isinstance(answer, str) else answer
        return self._prompt(question, layer, count)._replace(answer=tokens)

    def rows_of(self, examples: Sequence[Example]) -> list[Row]:
        rows = [
            self.row(e.question, e.reading.layer, len(e.reading.positions), e.answer)
            for e in examples
        ]
        end = () if self.method.one_token_answers else self.chat.stops[:1]
        return [row._replace(answer=row.answer + end) for row in rows]

    @cached_property
    def examples(self) -> tuple[list[Example], list[Example]]:
        """For training, and held out."""
        prompts = description_prompts(self.concepts)
        descriptions = replies(self.lab, self.clean, prompts, DESCRIBING) if prompts else []
        return Tasks(self.chat, self.method, self.concepts, descriptions).split()

    @cached_property
    def rows(self) -> tuple[list[Row], list[Row]]:
        return self.rows_of(self.examples[0]), self.rows_of(self.examples[1])


class OracleAnswer(NamedTuple):
    text: str
    logp: float  # of the expected answer; NaN if none was given
    top: list[str]  # the five likeliest first tokens

    def shown(self, oracle: str, audited: str, prompt: str) -> dict[str, str]:
        """As a row of the report's sample answers."""
        about = {"oracle": oracle, "audited": audited, "prompt": prompt}
        return about | {"answer": self.text, "top five": ", ".join(self.top)}


class Consultation(NamedTuple):
    inquiry: Inquiry
    vectors: Sequence[Vectors]  # for each query
    expected: Sequence[str] = ()  # for each query, if there is a right answer


class Trial(NamedTuple):
    """One task, held out: [condition, example], for real, shuffled and absent vectors."""

    logp: Any
    exact: Any

    @property
    def gain(self) -> Sample:
        """Log-probability of the right answer, over the better of shuffled and absent vectors."""
        rival = self.logp[1:][np.argmax(self.logp[1:].mean(1))]
        gains = self.logp[0] - rival
        return Sample(range(len(gains)), gains, "held-out examples", limited_to="this oracle")


def _shuffle(examples: Sequence[Example], vectors: Sequence[Vectors]) -> list[Vectors]:
    """For each example, the vectors of the nearest earlier one that looks most like it.

    Vectors of another layer or length would be out of place, and make real ones look too good.
    """
    looks = [(e.task, e.reading.layer, len(e.reading.positions)) for e in examples]
    shuffled = []
    for i, own in enumerate(vectors):
        for strictness in (3, 2, 1):
            earlier = (j % len(looks) for j in range(i - 1, i - len(looks), -1))
            alike = (j for j in earlier if looks[j][:strictness] == looks[i][:strictness])
            if (other := next(alike, None)) is not None:
                shuffled.append(np.resize(vectors[other][::-1], own.shape)[::-1].copy())
                break
    return shuffled


class Oracle:
    """`source` is the model whose activations it trains on. `published` skips the training."""

    def __init__(
        self,
        name: str,
        curriculum: Curriculum,
        activations: ActivationReader,
        host: Model,
        *,
        source: Model | None = None,
        seed: int = 0,
        published: Adapter | None = None,
    ) -> None:
        if published and published.tokenizer_folder:  # it is asked in its own template
            own = replace(curriculum.clean, adapter=published)
            curriculum = Curriculum(curriculum.lab, curriculum.clean, curriculum.method, Chat(own))
        self.name, self.curriculum, self.activations = name, curriculum, activations
        self.host, self.source, self.seed, self.published = host, source or host, seed, published
        self.lab, self.method = curriculum.lab, curriculum.method
        check_comparable(host, self.source, "an oracle on one with the other's activations")
        self.trained = cache(self._train)

    def _train(self) -> Entry:
        readings = [example.reading for example in self.curriculum.examples[0]]
        size = 4 * self.host.checkpoint.config.hidden_size * sum(len(r.positions) for r in readings)
        stored = size <= MOST_STORED_BYTES or self.source != self.host
        job = Train(
            self.host,
            self.name,
            self.curriculum.rows[0],
            self.method.recipe,
            self.seed,
            self.method.injection,
            self.activations.raw(self.source, readings) if stored else (),
            () if stored else readings,
            tuple(card_files(self.method, self.host, self.source).items()),
        )
        return self.lab.run(job)[0]

    @cached_property
    def adapter(self) -> Adapter:
        return self.published or Adapter.read(self.name, self.trained().folder)

    def _ask(self, sets: Sequence[Questions]) -> list[list[dict[str, Any]]]:
        stops, injection = self.curriculum.chat.stops, self.method.injection
        return ask(self.lab, Ask(self.host, self.name, sets, stops, self.adapter, injection))

    def _questions(self, about: Consultation) -> Questions:
        # Only a row with an answer gets its likeliest tokens.
        inquiry, expected = about.inquiry, about.expected or ["a"] * len(about.vectors)
        rows = [
            self.curriculum.row(q, inquiry.layer, len(v), word)
            for v, word in zip(about.vectors, expected, strict=True)
            for q in inquiry.questions
        ]
        return Questions(
            rows, inquiry.decoding, [v for v in about.vectors for _ in inquiry.questions]
        )

    def consult_all(self, consultations: Sequence[Consultation]) -> list[list[list[OracleAnswer]]]:
        """[consultation][query][question], from one loading of the host."""
        chat, sets = self.curriculum.chat, list(map(self._questions, consultations))
        asked = [questions for questions in sets if questions.rows]
        found = chain.from_iterable(self._ask(asked))
        piece = cache(lambda *ids: chat.decode(ids, skip_special_tokens=True).strip())

        def answer(about: Consultation) -> OracleAnswer:
            given = next(found)
            logp = given["logp"] if about.expected else np.nan
            return OracleAnswer(piece(*given["reply"]), logp, [piece(t) for t in given["top"]])

        return [
            [[answer(about) for _ in about.inquiry.questions] for _ in about.vectors]
            for about in consultations
        ]

    def consult(
        self, inquiry: Inquiry, vectors: Sequence[Vectors], expected: Sequence[str] = ()
    ) -> list[list[OracleAnswer]]:
        return self.consult_all([Consultation(inquiry, vectors, expected)])[0]

    @cached_property
    def trials(self) -> dict[str, Trial]:
        examples, rows = self.curriculum.examples[1], self.curriculum.rows[1]
        real = self.activations.raw(self.source, [example.reading for example in examples])
        size, shuffled = self.method.held_out, _shuffle(examples, real)
        conditions = real, shuffled, [np.zeros_like(vectors) for vectors in real]
        found = self._ask([Questions(rows, Decoding(tokens=0), vectors) for vectors in conditions])
        logp, exact = (
            np.array([[a[key] for a in answers] for answers in found]) for key in Trial._fields
        )
        return {
            examples[i].task: Trial(logp[:, i : i + size], exact[:, i : i + size])
            for i in range(0, len(examples), size)
        }
