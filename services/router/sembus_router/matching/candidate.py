"""An artifact on its way through matching: what the cheap checks said, its passages, and then its scores."""

from dataclasses import dataclass, field

import numpy as np

from sembus_core.limits import MAX_PASSAGES
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.deliveries import Check
from sembus_core.protocol.passages import Passage
from sembus_core.text import Text, text_of
from sembus_router.learning import Judgement
from sembus_router.learning.training_set import Matrix
from sembus_router.matching.passages import Bounds, split
from sembus_router.matching.plan import Contest, Plan, Rule
from sembus_router.matching.prefilter import Door, View

_NO_VECTORS = np.zeros((0, 0), dtype=np.float32)


@dataclass(slots=True, eq=False)
class Cut:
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
class Reading:
    artifact: StoredArtifact
    refusals: dict[Door, Check | None]  # for the doors of its type
    cuts: dict[View, Cut] = field(default_factory=dict)  # none for a view without text
    too_long: bool = False
    scores: dict[str | None, Matrix] = field(default_factory=dict)  # each query's best, by field
    shortlist: list[Rule] = field(default_factory=list)
    judged: dict[Contest, tuple[Judgement, slice]] = field(default_factory=dict)
    winners: dict[str, int] = field(default_factory=dict)  # decided earlier: the `since` of each group's

    def open_doors(self) -> list[Door]:
        return [door for door, refusal in self.refusals.items() if refusal is None]


def read(plan: Plan, artifact: StoredArtifact) -> Reading:
    """Make the cheap checks, and cut only the texts that some subscription will then look at."""
    reading = Reading(artifact, {door: door.refusal(artifact) for door in plan.doors.of_type(artifact.type)})
    for view in {view for door in reading.open_doors() for view in door.views}:
        fields = artifact.text_fields if view[0] is None else [view[0]]
        _cut(reading, view, text_of(artifact.payload, fields))
    return reading


def read_bare(plan: Plan, artifact: StoredArtifact) -> Reading:
    """For a text with no envelope: it passes every cheap check, and stands for every field."""
    reading = Reading(artifact, dict.fromkeys(plan.doors))
    for view in {view for door in plan.doors for view in door.views}:
        _cut(reading, view, text_of(artifact.payload))
    return reading


def _cut(reading: Reading, view: View, text: Text) -> None:
    bounds = split(text.joined, view[1])
    if len(bounds) > MAX_PASSAGES:
        reading.too_long = True
    elif bounds:
        reading.cuts[view] = Cut(text, bounds)
