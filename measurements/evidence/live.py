"""Evidence that is measured now: a model, and the base class for a paper's own measurements."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from paperclaims.measurements.engine.labels import labelled
from paperclaims.measurements.engine.requests import Request
from paperclaims.measurements.errors import FailedCheck
from paperclaims.measurements.evidence.checks import Measurements, plain_pass_agreement, provenance
from paperclaims.measurements.evidence.evidence import TOLERANCE, Description, Evidence
from paperclaims.measurements.lab.lab import Lab, Measured
from paperclaims.measurements.models.chat import Chat, Turns
from paperclaims.measurements.models.model import Model, ModelSpec
from paperclaims.measurements.models.tokens import Ids
from paperclaims.measurements.stats.estimate import Array
from paperclaims.measurements.store.store import digest

if TYPE_CHECKING:
    from xarray import DataArray


def _examples(request: Request) -> list[Ids]:
    """Its last prompt, then others, from which the report shows what varies."""
    cases = (request.count - 1, 0, request.count // 3) if request.inputs else ()
    return list(dict.fromkeys(request.inputs[request.prompt_of(case)] for case in cases))


class LiveModel(Evidence, fixture="model"):
    """One model, as a claim, a script or a notebook sees it.

    A claim's controls judge its spot check. With `strict`, a failed one raises instead.
    """

    def __init__(self, lab: Lab, name: str, spec: ModelSpec, *, strict: bool = False) -> None:
        self.lab, self.name, self.spec, self.strict = lab, name, spec, strict
        self.group, self.tolerance = name, TOLERANCE[spec.dtype]
        self.marks = ("gpu",) if spec.device not in ("auto", "cpu") else ()
        self._asked: dict[str, Request] = {}

    def __repr__(self) -> str:
        return f"<model {self.name}, in {self.spec.dtype}>"

    @cached_property
    def weights(self) -> Model:
        return self.lab.model(self.name, self.spec)

    @cached_property
    def chat(self) -> Chat:
        return Chat(self.weights)

    @property
    def blocks(self) -> int:
        return self.weights.blocks

    @property
    def heads(self) -> int:
        return int(self.weights.checkpoint.config.num_attention_heads)

    def measured(self, *requests: Request) -> list[Measured]:
        """Each answer with its spot check and provenance."""
        bound = [request.bound(self.chat) for request in requests]
        found = self.lab.measure(self.weights, bound)
        if not self.strict:
            self._asked |= {request.digest: request for request in bound}
        elif any(len(m.checked) for m in found) and not (check := plain_pass_agreement(found)).met:
            raise FailedCheck(
                f"on {self.name}, the sweep differs from an ordinary forward pass ({check.detail})."
                ' Load it with engine="plain"'
            )
        return found

    def measure(self, *requests: Request) -> list[Array]:
        """The answer to each request, from the store or from one sweep."""
        bound = [request.bound(self.chat) for request in requests]
        answers = (r.shaped(m.values) for r, m in zip(bound, self.measured(*bound), strict=True))
        return [a.astype(np.float64) if a.dtype.kind == "f" else a for a in answers]

    def read(self, request: Request) -> "DataArray":
        """The answer to one request, with named axes and token texts as labels."""
        request = request.bound(self.chat)
        return labelled(request, self.measure(request)[0], self.chat)

    def expect(self, *requests: Request) -> None:
        """Announce requests, so that they join this model's first sweep and count in --plan."""
        self.lab.expect(self.weights, [request.bound(self.chat) for request in requests])

    def release(self) -> None:
        """Free the loaded weights. They load again when next needed."""
        self.lab.release()

    def answered(self) -> list[tuple[Request, Measured]]:
        """What the controls and the provenance cover."""
        requests = list(self._asked.values())
        return list(zip(requests, self.measured(*requests), strict=True))

    def prepare(self) -> None:
        self.chat.encode([Turns("Hello")])

    def measured_models(self) -> Sequence[Model]:
        return [self.weights]

    def for_claim(self) -> Self:
        return type(self)(self.lab, self.name, self.spec)

    def gates(self) -> Sequence[Evidence]:
        return [Measurements(self.name, self, self.answered)]

    def describe(self) -> Description:
        """Where the numbers came from, and the exact tokens of a prompt of each kind."""
        if not (answered := self.answered()):
            return Description()
        examples = {type(r).__name__: ids for r, _ in answered if (ids := _examples(r))}
        kinds = {ids[0]: kind for kind, ids in reversed(examples.items())}
        inputs = {"prompts": digest(sorted(self._asked))[:12]}
        return Description(
            provenance=provenance(answered[0][1].about) | inputs,
            prompts={kind: self.chat.pieces(ids) for ids, kind in kinds.items()},
            texts={kind: list(map(self.chat.decode, examples[kind])) for kind in kinds.values()},
        )


class ModelEvidence(Evidence, fixture=""):
    """What a paper measures on one model. A subclass gives `requests`, and reads `answers`.

    Every selected claim's requests go into one sweep, and the engine's controls gate them.
    """

    def __init__(self, model: LiveModel, settings: Any = None) -> None:
        self.model, self.settings, self.name = model, settings, model.name
        self.group, self.marks, self.tolerance = model.group, model.marks, model.tolerance

    def requests(self) -> Sequence[Request]:
        return ()

    @cached_property
    def _requests(self) -> list[Request]:
        return [request.bound(self.model.chat) for request in self.requests()]

    @cached_property
    def measured(self) -> list[Measured]:
        """For each request, its answer with the spot check."""
        return self.model.measured(*self._requests)

    @cached_property
    def answers(self) -> list[Array]:
        return self.model.measure(*self._requests)

    @cached_property
    def labelled(self) -> "list[DataArray]":
        """The answers, with named axes."""
        _ = self.measured  # in one sweep
        return [self.model.read(request) for request in self._requests]

    def _answered(self) -> list[tuple[Request, Measured]]:
        _ = self.measured
        return self.model.answered()

    def prepare(self) -> None:
        self.model.expect(*self._requests)

    def measured_models(self) -> Sequence[Model]:
        return self.model.measured_models()

    def gates(self) -> Sequence[Evidence]:
        return [Measurements(f"{self.name}, {self.fixture}", self, self._answered)]

    def describe(self) -> Description:
        _ = self.measured
        return self.model.describe()
