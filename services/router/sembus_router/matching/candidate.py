"""An artifact on its way through matching: what the cheap checks said, its passages, and then its scores."""

from dataclasses import dataclass, field

import numpy as np

from sembus_core.limits import MAX_PASSAGES
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.deliveries import Check
from sembus_core.protocol.passages import Passage
from sembus_core.text import Text, text_of
from sembus_router.learning import Prediction
from sembus_router.learning.training_set import Matrix
from sembus_router.matching.passages import Bounds, split
from sembus_router.matching.plan import Plan, Rule, TrainedGroup
from sembus_router.matching.prefilter import Prefilter, View

_NO_VECTORS = np.zeros((0, 0), dtype=np.float32)


@dataclass(slots=True, eq=False)
class Passages:
    """A text as passages, and later their vectors."""

    text: Text
    bounds: list[Bounds]
    vectors: Matrix = field(default_factory=lambda: _NO_VECTORS)
    _cited: dict[int, Passage] = field(default_factory=dict)

    def texts(self) -> list[str]:
        return [self.text.joined[start:end] for start, end in self.bounds]

    def passage(self, index: int) -> Passage:
        if index not in self._cited:
            self._cited[index] = self.text.passage(*self.bounds[index], chunk=index)
        return self._cited[index]


@dataclass(slots=True, eq=False)
class Candidate:
    artifact: StoredArtifact
    refusals: dict[Prefilter, Check | None]  # for the prefilters of its type
    passages: dict[View, Passages] = field(default_factory=dict)  # none for a view without text
    too_long: bool = False
    scores: dict[str | None, Matrix] = field(default_factory=dict)  # each query's best, by field
    shortlist: list[Rule] = field(default_factory=list)
    predictions: dict[TrainedGroup, tuple[Prediction, slice]] = field(default_factory=dict)
    winners: dict[str, int] = field(default_factory=dict)  # decided earlier: the `id` of each group's

    def passed(self) -> list[Prefilter]:
        return [prefilter for prefilter, refusal in self.refusals.items() if refusal is None]


def read(plan: Plan, artifact: StoredArtifact) -> Candidate:
    """Make the cheap checks, and cut only the texts that some subscription will then look at."""
    candidate = Candidate(
        artifact,
        {prefilter: prefilter.refusal(artifact) for prefilter in plan.prefilters.of_type(artifact.type)},
    )
    for view in {view for prefilter in candidate.passed() for view in prefilter.views}:
        fields = artifact.text_fields if view[0] is None else [view[0]]
        _add_passages(candidate, view, text_of(artifact.payload, fields))
    return candidate


def read_bare(plan: Plan, artifact: StoredArtifact) -> Candidate:
    """For a text with no envelope: it passes every cheap check, and stands for every field."""
    candidate = Candidate(artifact, dict.fromkeys(plan.prefilters))
    for view in {view for prefilter in plan.prefilters for view in prefilter.views}:
        _add_passages(candidate, view, text_of(artifact.payload))
    return candidate


def _add_passages(candidate: Candidate, view: View, text: Text) -> None:
    bounds = split(text.joined, view[1])
    if len(bounds) > MAX_PASSAGES:
        candidate.too_long = True
    elif bounds:
        candidate.passages[view] = Passages(text, bounds)
