"""A paper for the tests that run, crash and replay whole suites. They need no shipped one."""

from paperclaims import Paper, Patches, Sample, Scores, Turns
from paperclaims.papers import BadInput, Lines, ModelChoice, ModelEvidence


class Table(ModelChoice):
    words: Lines


class Preference(ModelEvidence):
    def requests(self):
        chat, words = self.model.chat, self.settings.words
        tokens = [chat.tokens(f" {word}")[0] for word in words]
        if len(set(tokens)) < len(tokens):
            raise BadInput("two of the words share their first token")
        prompts = chat.prompts([Turns("Which animal?", f"You love {n}.") for n in range(100, 164)])
        pairs = [(i, i - 1) for i in range(1, len(prompts))]
        return [Scores(prompts, tokens), Patches(prompts, pairs, [self.model.blocks // 2], tokens)]

    def surprise(self):
        return Sample(self.settings.words, -self.answers[0][:, 1].T, "words", crossed="prompts")

    def moved(self):
        clean, patched = self.answers
        moves = abs(patched - clean[:-1, 0]).T
        return Sample(self.settings.words, moves, "words", crossed="pairs")


paper = Paper(id="toy", title="Models have preferences", settings=Table, evidence=[Preference])
