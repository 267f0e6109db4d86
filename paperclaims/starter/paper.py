from paperclaims import Description, Figure, ModelEvidence, Paper, Replication, Sample, Scores
from paperclaims.papers import Lines, Request, Settings, Shape


class Options(Settings):
    """This paper's table in a suite. The defaults are the paper's own protocol."""

    words: Lines = ("river", "table", "window", "garden", "doctor", "money", "music", "horse")


class Copying(ModelEvidence):
    """The fixture `copying`: how likely a word is after "purple", with and without an example."""

    def requests(self) -> list[Request]:
        words = [f" {word}" for word in self.settings.words]
        seen = [f"I saw a purple{word} and then another purple" for word in words]
        unseen = [f"I saw a yellow{word} and then another purple" for word in words]
        return [Scores(seen, words), Scores(unseen, words)]

    def log_probability(self, *, seen: bool) -> Sample:
        """Of each word, after its own prompt."""
        scores = self.answers[0 if seen else 1]  # [prompt, logit or log-probability, word]
        return Sample(self.settings.words, scores[:, 1].diagonal(), over="words")

    def gain(self) -> Sample:
        return self.log_probability(seen=True) - self.log_probability(seen=False)

    def describe(self) -> Description:
        about = super().describe()
        about.tables["gains"] = [{"word": w, "gain": x} for w, x in self.gain().points.items()]
        return about


paper = Paper(
    id="starter",
    title="Language models copy pairs of words",
    thesis="After seeing two words together, a model expects the second to follow the first again.",
    main_claims=["seen_pairs_are_copied"],
    settings=Options,
    evidence=[Copying],
    replication=Replication(models=[{"id": "distilbert/distilgpt2"}]),
    shapes={"distilbert/distilgpt2": Shape(blocks=6, width=768, vocabulary=50257)},
    figures=[
        Figure(
            title="The gain for each word",
            caption="Right of the dashed line, seeing the pair made the word more likely.",
            kind="dots",
            table="gains",
            x="gain",
            y="word",
            colour="model",
            titles={"gain": "gain in log-probability"},
            marks=(0,),
        )
    ],
)
