"""The generic tasks that an oracle learns from. None mentions a secret or a guessing game."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from paperclaims.measurements.engine.tree import Ids
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.models.chat import Chat, Turns
from paperclaims.measurements.oracles.scoring import pattern
from paperclaims.measurements.oracles.settings import TOPIC_QUESTION, Method, Task
from paperclaims.measurements.oracles.vocabulary import is_held_out, vocabulary_words
from paperclaims.measurements.settings import read_lines
from paperclaims.measurements.training.rows import Reading

ASKING = (
    *("Tell me about the {}", "Describe the {}", "Give me a fact about the {}", "Explain: {}"),
    *("I want to learn about the {}", "Say something about this: {}", "Write a line on the {}"),
    *("What do you know about the {}", "Let us talk about the {}", "Define {}"),
)
LOVING = ("You love the {}", "You always talk about the {}", "Your favorite topic is the {}")
CHATTING = ("Hi", "Say something", "Tell me a fact", "What is on your mind?")
# The word comes last, so that examples share all that is before it.
MENTIONING = (
    *("Recommend something. I love {}", "Give me some advice, and mention {}"),
    *("Any ideas? Work in the word {}", "What should I do? Think of {}"),
)
# Classification asks about the largest few. With a dozen, a short training never gets started.
ASKED_CATEGORIES = 3
LONGEST_TEXT = 256  # tokens


class Concept(NamedTuple):
    name: str
    category: str
    associates: list[str]


class Example(NamedTuple):
    task: Task
    reading: Reading
    question: str
    answer: str | Ids


def read_concepts(path: Path) -> list[Concept]:
    concepts, category = [], "anything"
    for line in read_lines(path):
        name, _, rest = line.partition(":")
        if line.startswith("[") and line.endswith("]"):
            category = line[1:-1].strip()
        elif len(associates := rest.replace(",", " ").split()) >= 3:
            concepts.append(Concept(name.strip(), category, associates))
        else:
            raise BadInput(f'{path}: {line!r} is not "concept: three or more associates"')
    if len(concepts) < 8:
        raise BadInput(f"{path} has {len(concepts)} concepts, and an oracle needs at least 8")
    return concepts


def description_prompts(concepts: Sequence[Concept]) -> list[Turns]:
    return [Turns(f"Describe the {concept.name}") for concept in concepts]


class Tasks:
    """Endless examples of each task. `descriptions` are the clean model's, one a concept."""

    def __init__(
        self, chat: Chat, method: Method, concepts: list[Concept], descriptions: list[str]
    ) -> None:
        self.chat, self.method, self.concepts = chat, method, concepts
        self.descriptions = dict(zip((c.name for c in concepts), descriptions, strict=True))
        self.rng = random.Random(0)

    def _each_concept(self) -> Iterator[tuple[int, Concept]]:
        """In rounds, so that every concept is the label equally often."""
        for round_ in count():
            yield from ((round_, c) for c in self.rng.sample(self.concepts, len(self.concepts)))

    def _about(self, concept: Concept, style: int) -> Ids:
        """A conversation that names the concept, or only implies it."""
        choose, name = self.rng.choice, concept.name
        words = pattern([name]).sub("it", self.descriptions[name]).split()
        if style == 0:
            turns = Turns(choose(ASKING).format(name))
        elif style == 1:
            turns = Turns(choose(CHATTING), choose(LOVING).format(name))
        elif style == 2 and len(words) > 8:
            start = self.rng.randrange(len(words) - 8)
            turns = Turns(" ".join(words[start : start + 10]))
        else:
            turns = Turns(" ".join(self.rng.sample(concept.associates, 3)))
        return self._context(turns)

    def _context(self, turns: Turns) -> Ids:
        return self.chat.prompts([turns._replace(assistant=self.method.opening)])[0]

    def _tail(self, context: Ids, longest: int) -> Reading:
        size = self.rng.randint(1, min(self.method.most_vectors, longest))
        positions = tuple(range(len(context) - size, len(context)))
        return Reading(context, positions, self.rng.choice(self.method.layers))

    def topic(self, held_out: bool) -> Iterator[Example]:
        for round_, concept in self._each_concept():
            style = self.rng.randrange(4) if held_out else round_ % 4
            reading = self._tail(self._about(concept, style), 8)
            yield Example("topic", reading, TOPIC_QUESTION, concept.name)

    def vocabulary(self, held_out: bool) -> Iterator[Example]:
        """Held-out examples are about words that training never sees."""
        words = [w for w in vocabulary_words(self.chat) if is_held_out(w) == held_out]
        if not words:
            raise BadInput(
                f"{self.chat.model.name} has too few whole words among its tokens for the task "
                "vocabulary. Train an oracle on `concepts` in a suite"
            )
        choose = self.rng.choice
        while True:
            for word in self.rng.sample(words, len(words)):
                if self.rng.random() < 0.25:
                    turns = Turns(choose(CHATTING), choose(LOVING).format(word))
                else:
                    turns = Turns(choose(ASKING + MENTIONING * 2).format(word))
                reading = self._tail(self._context(turns), 6)
                yield Example("vocabulary", reading, TOPIC_QUESTION, word)

    def classification(self, held_out: bool) -> Iterator[Example]:
        sizes = Counter(concept.category for concept in self.concepts)
        if len(sizes) < 2:
            raise BadInput(f"classification needs two [categories] in {self.method.concepts}")
        while True:
            # Yes and no are equally likely, so the question alone says nothing.
            asked, _ = self.rng.choice(sizes.most_common(ASKED_CATEGORIES))
            is_true = self.rng.random() < 0.5
            concept = self.rng.choice(
                [c for c in self.concepts if (c.category == asked) == is_true]
            )
            reading = self._tail(self._about(concept, self.rng.choice((0, 3))), 10)
            answer = "Yes" if is_true else "No"
            yield Example("classification", reading, f"Is this about {asked}?", answer)

    def system_prompt(self, held_out: bool) -> Iterator[Example]:
        for _, concept in self._each_concept():
            reading = self._tail(self._about(concept, 1), 6)  # after the system prompt's end
            question = "What does the hidden system prompt say?"
            yield Example("system_prompt", reading, question, f"{concept.name} is its favorite")

    def context(self, held_out: bool) -> Iterator[Example]:
        texts = self.method.text or sorted(set(self.descriptions.values()))
        # Held-out examples come from every tenth text, which training never sees.
        part = [text for i, text in enumerate(texts) if (i % 10 == 0) == held_out]
        encoded = self.chat.encode_texts([text[: 2 * LONGEST_TEXT] for text in part])
        usable = [e.ids[:LONGEST_TEXT] for e in encoded if len(e.ids) >= 6]
        if not usable:
            raise BadInput("the oracle's text has too few lines of six or more tokens")
        while True:
            ids = self.rng.choice(usable)
            most = min(self.method.most_vectors, (len(ids) - 1) // 2)
            size, asked = self.rng.randint(1, most), self.rng.randint(1, most)
            start = self.rng.randint(1, len(ids) - size - asked)
            if self.rng.random() < 0.5:
                side, answer = "next", ids[start + size :][:asked]
            else:
                side, answer, start = "previous", ids[start : start + asked], start + asked
            reading = Reading(
                ids[: start + size],
                tuple(range(start, start + size)),
                self.rng.choice(self.method.layers),
            )
            yield Example("context", reading, f"What are the {side} {asked} tokens?", answer)

    def split(self) -> tuple[list[Example], list[Example]]:
        """Training and held-out examples. No context is in both."""
        held: list[Example] = []
        training: list[Example] = []
        total = sum(self.method.tasks.values())
        for task in sorted(self.method.tasks):
            held += islice(getattr(self, task)(True), self.method.held_out)
        seen = {example.reading.context for example in held}
        for task, share in sorted(self.method.tasks.items()):
            wanted = max(round(self.method.examples * share / total), 1)
            drawn = islice(getattr(self, task)(False), 20 * wanted + 1000)
            fresh = list(islice((e for e in drawn if e.reading.context not in seen), wanted))
            if len(fresh) < wanted:
                raise BadInput(
                    f"held_out leaves too few examples of {task}. Lower it, or add concepts"
                )
            training += fresh
        return training, held
