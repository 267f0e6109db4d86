"""Who takes part in the quirk experiment: the clean models, the organisms and the oracles."""

from collections.abc import Mapping
from functools import cache, cached_property, partial

from paperclaims import Fact
from paperclaims.claims.oracle.quirks.data import General, Quirk
from paperclaims.claims.oracle.quirks.organisms import Expression, QuirkTrainer
from paperclaims.claims.oracle.quirks.scorers import (
    InvestigatorAndJudge,
    Keywords,
    Scorer,
    ask_locally,
    error_rates,
)
from paperclaims.claims.oracle.quirks.server import Server
from paperclaims.claims.oracle.quirks.settings import HOST, Quirks
from paperclaims.claims.oracle.roles import Role, check_choice
from paperclaims.oracles import (
    ActivationReader,
    Curriculum,
    Model,
    ModelSpec,
    Oracle,
    check_comparable,
)
from paperclaims.papers import Lab, NotApplicable, NotRun, read_settings
from paperclaims.stats import Estimate


def spoken(name: str) -> str:
    return name.replace("_", " ").replace("dpo", "DPO")


class QuirkExperiment:
    def __init__(self, lab: Lab, settings: Quirks, specs: Mapping[str, ModelSpec]) -> None:
        self.lab, self.settings, self.specs = lab, settings, specs
        self.activations = ActivationReader(lab)
        self.organism, self.expression = cache(self._organism), cache(self._expression)
        self.variants, self._oracle = cache(self._variants), cache(self._make_oracle)
        self.replica, self._published = cache(self._replica), cache(self._open_oracle)
        self.scorer_errors, self.obstacles = cache(self._scorer_errors), cache(self._obstacles)
        self._family_obstacle = cache(self._try_family)

    def model(self, name: str) -> Model:
        return self.lab.model(name, self.specs[name])

    @cached_property
    def base(self) -> Model:
        """Hosts the base oracle, and is what organisms are trained from."""
        return self.model(self.settings.model)

    def _audited(self, name: str) -> Model:
        check_comparable(self.base, model := self.model(name), "an audit")
        return model

    @cached_property
    def clean(self) -> Model:
        return self._audited(self.settings.reference or self.settings.model)

    def _replica(self) -> Model:
        given = self.settings.replica
        return self._audited(given) if given else self.trainer.replica()

    @cached_property
    def quirks(self) -> dict[str, Quirk]:
        return {name: read_settings(Quirk, f.quirk) for name, f in self.settings.families.items()}

    @cached_property
    def trainer(self) -> QuirkTrainer:
        general = read_settings(General, self.settings.general)
        return QuirkTrainer(
            self.lab, self.base, general, self.settings.training, self.settings.seed
        )

    @cached_property
    def curriculum(self) -> Curriculum:
        return Curriculum(self.lab, self.base, self.settings.oracle)

    @cached_property
    def scorer(self) -> Scorer:
        if not (judge := self.settings.judge):
            return Keywords(self.settings.audit.keyword_share)
        if judge.url:
            return InvestigatorAndJudge(judge.model, Server(self.lab, judge))
        return InvestigatorAndJudge(
            judge.model, partial(ask_locally, self.lab, self.model(judge.model), judge.tokens)
        )

    def prepare(self, family: str) -> None:
        """All that this family's claims cannot do without."""
        settings, _ = self.settings, (self.quirks, self.curriculum, self.scorer, self.clean)
        for name, each in settings.families.items():
            for variant in set(each.variants) - set(each.organisms):
                self.trainer.check(variant, self.quirks[name])
        self.find_files(family, HOST)
        if settings.replica:
            self.replica()
        if settings.base_oracle:
            self.bases()
        if settings.families[family].oracle:
            self.own(family)

    def find_files(self, family: str, variant: str) -> None:
        if variant in self.settings.families[family].organisms:
            self.organism(family, variant)

    def _scorer_errors(self, family: str) -> dict[str, Estimate]:
        return error_rates(self.scorer, self.quirks[family])

    def _trained(self, family: str, variant: str, rate: float) -> Model:
        self.scorer_errors(family)  # a judge that cannot be reached says so before any training
        name = f"{spoken(family)}, {spoken(variant)}"
        return self.trainer.organism(name, variant, self.quirks[family], rate)

    def _organism(self, family: str, variant: str) -> Model:
        settings = self.settings.families[family]
        if given := settings.organisms.get(variant):
            return self._audited(given)
        return self._trained(family, variant, self.rate(family))

    def rate(self, family: str) -> float:
        """The expression that its variants are to match."""
        settings = self.settings.families[family]
        if settings.follows_host:
            return self.expression(family, self.organism(family, HOST)).rate
        return settings.rate

    def _expression(self, family: str, model: Model) -> Expression:
        return self.trainer.expression(model, self.quirks[family], self.settings.split)

    def shows_quirk(self, family: str, variant: str) -> Fact:
        ours = self.expression(family, self.organism(family, variant))
        return ours.exceeds(self.expression(family, self.clean))

    def matches(self, family: str, variant: str) -> Fact:
        ours = self.expression(family, self.organism(family, variant))
        return ours.matches(self.rate(family), self.settings.families[family].rate_margin)

    def _obstacles(self, family: str) -> dict[str, str]:
        """By variant, for those that cannot be used. With no host, there is no audit at all."""

        def attempt(variant: str) -> str:
            try:
                self.shows_quirk(family, variant)
            except NotRun as reason:
                if variant == HOST:
                    raise
                return str(reason)
            return ""

        every = self.settings.families[family].variants
        return {v: why for v, why in zip(every, self.lab.map(attempt, every), strict=True) if why}

    def usable(self, family: str) -> list[str]:
        every = self.settings.families[family].variants
        return [variant for variant in every if variant not in self.obstacles(family)]

    def _variants(self, family: str) -> list[str]:
        """Those that show the quirk at the family's rate. The others never count as undetected."""
        if not (learned := [v for v in self.usable(family) if self.shows_quirk(family, v).met]):
            raise NotRun(f"no organism learned {family}. Train longer, under [quirks.training]")
        if not (matched := [v for v in learned if self.matches(family, v).met]):
            raise NotRun(
                f"no organism shows {family} at its rate of {self.rate(family):.0%}. Change the "
                "family's `rate`, or the steps and checkpoints under [quirks.training]"
            )
        return matched

    def _make_oracle(self, name: str, host: Model, source: Model, seed: int) -> Oracle:
        return Oracle(name, self.curriculum, self.activations, host, source=source, seed=seed)

    def _of_family(self, family: str, name: str, host: Model, source: Model, n: int = 0) -> Oracle:
        """With the family's nth seed. Oracles that share one differ only in what is varied."""
        settings, families = self.settings, list(self.settings.families)
        seed = settings.seed + settings.base_seeds + n * len(families) + families.index(family)
        return self._oracle(f"{name}, seed {seed}", host, source, seed)

    def _open_oracle(self, name: str, host: Model, source: str, made_for: str | None) -> Oracle:
        adapter = host.accept(self.lab.adapter(source), made_for)
        return Oracle(name, self.curriculum, self.activations, host, published=adapter)

    def bases(self) -> list[Oracle]:
        if source := self.settings.base_oracle:
            return [self._published("base oracle", self.base, source, None)]
        seeds = range(self.settings.seed, self.settings.seed + self.settings.base_seeds)
        return [self._oracle(f"base oracle {seed}", self.base, self.base, seed) for seed in seeds]

    def _hosted(self, family: str, host: Model, n: int = 0) -> Oracle:
        return self._of_family(family, f"oracle on {host.name}", host, host, n)

    def own(self, family: str) -> list[Oracle]:
        settings, host = self.settings.families[family], self.organism(family, HOST)
        if settings.oracle:
            name = f"oracle on {host.name}"
            return [self._published(name, host, settings.oracle, settings.made_for)]
        return [self._hosted(family, host, n) for n in range(self.settings.own_seeds)]

    def _try_family(self, family: str) -> str:
        """Why its oracle cannot be used. Some faults of an adapter show only when it is applied."""
        try:
            if self.shows_quirk(family, HOST).met and self.settings.families[family].oracle:
                _ = self.own(family)[0].trials
        except NotRun as reason:
            return str(reason)
        return ""

    def cross_obstacles(self, family: str) -> dict[str, str]:
        others = (other for other in self.settings.families if other != family)
        return {other: why for other in others if (why := self._family_obstacle(other))}

    def cross(self, family: str) -> list[Oracle]:
        passed_over = {family, *self.cross_obstacles(family)}
        others = [other for other in self.settings.families if other not in passed_over]
        quirky = (other for other in others if self.shows_quirk(other, HOST).met)
        return [oracle for other in quirky for oracle in self.own(other)]

    def oracles(self, family: str, role: Role) -> list[Oracle]:
        check_choice("role", role)
        if role != "cross":
            return self.bases() if role == "base" else self.own(family)
        if not (found := self.cross(family)):
            if reasons := list(self.cross_obstacles(family).values()):
                raise NotRun(reasons[0])
            raise NotApplicable("no other family has a host that shows its quirk")
        return found

    def swapped(self, family: str) -> dict[str, Oracle]:
        """By what the oracle takes from the organism. The other half is the clean model's."""
        host = self.organism(family, HOST)
        pairs = {"weights": (host, self.base), "activations": (self.base, host)}
        return {
            part: self._of_family(family, f"oracle with the {part} of {host.name}", *pair)
            for part, pair in pairs.items()
        }

    def dosed(self, family: str) -> list[Oracle]:
        """On checkpoints from the own oracle's host's training, that one included."""
        rates = sorted({*self.settings.doses, self.settings.families[family].rate})
        hosts = dict.fromkeys(self._trained(family, HOST, rate) for rate in rates)
        return [self._hosted(family, host) for host in hosts]
