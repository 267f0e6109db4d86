"""Every subject of a suite, by the name of the fixture that hands it to a claim."""

from functools import cache

from paperclaims.claims.oracle import catalogue as oracle
from paperclaims.claims.subliminal import catalogue as subliminal
from paperclaims.measurements.evidence.probe import Probe, probe_subject
from paperclaims.measurements.evidence.subjects import Subject, paired
from paperclaims.measurements.evidence.suite import Suite
from paperclaims.measurements.lab.lab import Lab

STUDIES = [subliminal, oracle]
STUDY_FIXTURES = [fixture for study in STUDIES for fixture in study.FIXTURES]
FIXTURES = ["model", "model_pair", "measured", *STUDY_FIXTURES]


class Catalogue:
    def __init__(self, lab: Lab, suite: Suite) -> None:
        self.lab, self.suite = lab, suite
        self._studies = {
            fixture: catalogues
            for study in STUDIES
            for catalogues in [study.catalogues(lab, suite)]
            for fixture in study.FIXTURES
        }
        self._of_study = cache(lambda f: [s for c in self._studies[f] for s in c.subjects(f)])

    def _probe(self, name: str) -> Subject:
        # New for each claim, so that its controls cover just what that claim asked.
        return probe_subject(Probe(self.lab, name, self.suite.models[name]))

    def subjects(self, fixture: str) -> list[Subject]:
        match fixture:
            case "model":
                return [self._probe(name) for name in self.suite.models]
            case "model_pair":
                pairs = self.suite.subliminal.compare if self.suite.subliminal else ()
                return [paired(self._probe(a), self._probe(b)) for a, b in pairs]
            case "measured":
                everyone = (s for other in STUDY_FIXTURES for s in self._of_study(other))
                gates = (gate for s in everyone for kind, gate in s.gates if kind == fixture)
                return list(dict.fromkeys(gates))
        return self._of_study(fixture)
