"""What is measured: the answers, each head's effect along a path, attention, and knock-outs."""

from functools import cached_property
from typing import Any

import numpy as np

from paperclaims import Ablate, Activations, At, Logits, Patch, PathPatch, PerPrompt, Scores, each
from paperclaims.claims.ioi.sentences import CIRCUIT, FORMS, ROLES, Sentences
from paperclaims.papers import Description, Evidence, ModelEvidence, NotApplicable, Request
from paperclaims.stats import Array, Fact, Sample, above, judge


def lead(logits: Array) -> Array:
    """The indirect object's logit minus the subject's."""
    return np.asarray(logits[..., 0] - logits[..., 1])


class Answers(ModelEvidence, fixture="ioi"):
    count = "sentences"  # the setting that says how many of each template

    @cached_property
    def drawn(self) -> Sentences:
        return Sentences(self.model.chat, self.settings, getattr(self.settings, self.count))

    def logits(self, *edits: Any) -> Request:
        return Logits(self.drawn.prompts, PerPrompt(self.drawn.names), edits=edits)

    def requests(self) -> list[Request]:
        drawn, names, few = self.drawn, PerPrompt(self.drawn.names), self.drawn.prompts[:FORMS]
        itself = Patch(At("head", layer=each), donor=few)
        identity = Logits(few, PerPrompt(drawn.names[:FORMS]), edits=[itself])
        return [Scores(drawn.prompts, names), Logits(drawn.unrelated, names), identity]

    def sample(self, values: Array) -> Sample:
        """The paper's figures are for its fourteen templates, so those are fixed."""
        rows = np.arange(len(values))
        return Sample([f"sentence {i + 1}" for i in rows], values, "sentences", strata=rows % FORMS)


class OnHeads(Answers):
    """About heads that the paper names by number."""

    @cached_property
    def drawn(self) -> Sentences:
        if (self.model.blocks, self.model.heads) != (12, 12):
            raise NotApplicable(f"it is about heads of GPT-2, and {self.name} has another shape")
        return super().drawn

    @cached_property
    def task(self) -> Answers:
        return Answers(self.model.for_claim(), self.settings)

    def gates(self) -> list[Evidence]:
        return [*super().gates(), self.task]


class Paths(OnHeads, fixture="ioi_paths"):
    """Each head's output comes from the sentence with unrelated names, on its way to the logits."""

    count = "mapped"
    receivers: list[At] | None = None

    def requests(self) -> list[Request]:
        edit = PathPatch(At("head", each, -1, each), donor=self.drawn.unrelated, to=self.receivers)
        return [self.logits(), self.logits(edit)]

    def changes(self) -> Array:
        """[layer, head, sentence]: of the logit difference, as a share of its mean."""
        clean, patched = map(lead, self.answers)
        return np.asarray((patched - clean) / clean.mean())

    def do_most(self, role: str, effects: Array) -> Fact:
        """Whether each of the role's heads has a larger effect than every other head."""
        others = (head for head in np.ndindex(effects.shape[:2]) if head not in ROLES[role])
        rival = max(others, key=lambda head: effects[head].mean())
        leads = {f"{h[0]}.{h[1]}": self.sample(effects[h] - effects[rival]) for h in ROLES[role]}
        verdicts = {judge(margin, above(0)).verdict for margin in leads.values()}
        met = False if "contradicted" in verdicts else verdicts == {"supported"} or None
        points = {name: float(margin.values.mean()) for name, margin in leads.items()}
        least = min(points.values())
        detail = f"each leads the best other head by at least {least:+.1%} of the effect"
        return Fact(met, least, detail, effects.shape[-1], points)

    def describe(self) -> Description:
        about, cells = super().describe(), np.ndenumerate(self.changes().mean(-1))
        about.tables[self.fixture] = [{"layer": i, "head": j, "change": x} for (i, j), x in cells]
        return about


class QueryPaths(Paths, fixture="ioi_query_paths"):
    """The same, on its way to the name movers' queries."""

    receivers = [At("query", layer, -1, head) for layer, head in ROLES["name mover"]]


class Attention(OnHeads, fixture="ioi_attention"):
    """From the last token: of the three name movers, then of the four S-inhibition heads."""

    def requests(self) -> list[Request]:
        drawn = self.drawn
        targets = {"name mover": "indirect object", "s-inhibition": "second subject"}
        return [
            Activations(drawn.prompts, At("pattern", layer, -1, head), to=drawn.positions(target))
            for role, target in targets.items()
            for layer, head in ROLES[role]
        ]


class KnockOuts(OnHeads, fixture="ioi_knock_outs"):
    """The whole model, then without the name movers, then the circuit alone."""

    def requests(self) -> list[Request]:
        def without(at: At | list[At], *keep: At) -> Request:
            templates = [i % FORMS for i in range(len(self.drawn.prompts))]
            return self.logits(Ablate(at, self.drawn.unrelated, groups=templates, keep=keep))

        places = {role: self.drawn.positions(part["at"]) for role, part in CIRCUIT.items()}
        circuit = [At("head", i, places[role], j) for role in ROLES for i, j in ROLES[role]]
        movers = [At("head", layer, head=head) for layer, head in ROLES["name mover"]]
        return [self.logits(), without(movers), without(At("head"), *circuit)]
