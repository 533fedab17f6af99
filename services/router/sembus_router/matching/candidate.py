"""An artifact on its way through matching: what the cheap checks said, its passages, and then its scores."""

from dataclasses import dataclass, field

import numpy as np

from sembus_core.limits import MAX_PASSAGES
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.deliveries import Check
from sembus_core.protocol.passages import Passage
from sembus_core.text import Text, meaning_of
from sembus_router.learning.training_set import Matrix
from sembus_router.matching.excerpts import WINDOW, text_in
from sembus_router.matching.fitted_group import Predicted
from sembus_router.matching.passages import EXAMPLE_UNITS, Bounds
from sembus_router.matching.plan import Plan, Rule, TrainedGroup
from sembus_router.matching.prefilter import Prefilter, Refusals, View, personal_refusal

TOO_LONG = f"its text has more than {MAX_PASSAGES:,} passages, so it is not matched by meaning; split it"
REFUSED = "the embedding model refuses its text, so it is not matched by meaning; see the embedder's log"

_NO_VECTORS = np.zeros((0, 0), dtype=np.float32)


@dataclass(slots=True, eq=False)
class Passages:
    """A text, and later its passages and their vectors."""

    text: Text
    bounds: list[Bounds] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)  # as they are embedded
    vectors: Matrix = field(default_factory=lambda: _NO_VECTORS)
    _cited: dict[int, Passage] = field(default_factory=dict)

    def passage(self, index: int) -> Passage:
        if index not in self._cited:
            self._cited[index] = self.text.passage(*self.bounds[index], chunk=index)
        return self._cited[index]


@dataclass(slots=True, eq=False)
class Candidate:
    artifact: StoredArtifact
    refusals: Refusals
    passages: dict[View, Passages] = field(default_factory=dict)  # none for a view without text
    set_aside: str | None = None  # why it cannot be matched by meaning; known once it is scored
    scores: dict[str | None, Matrix] = field(default_factory=dict)  # each query's best, by field
    shortlist: list[Rule] = field(default_factory=list)
    predictions: dict[TrainedGroup, Predicted] = field(default_factory=dict)

    def passed(self) -> list[Prefilter]:
        return self.refusals.passed()

    def refusal(self, rule: Rule) -> Check | None:
        """The first cheap check that it fails."""
        return self.refusals.of(rule.prefilter) or personal_refusal(rule.subscription, self.artifact)

    def enters(self, trained: TrainedGroup) -> bool:
        has_text = (trained.field, EXAMPLE_UNITS) in self.passages
        return has_text and not all(map(self.refusals.of, trained.prefilters))

    def characters(self) -> int:
        """About how much text matching will read."""
        return sum(
            min(len(parts.text.joined), WINDOW) if units == EXAMPLE_UNITS else len(parts.text.joined)
            for (_, units), parts in self.passages.items()
        )

    def clear_scores(self) -> None:
        self.scores = {}
        self.shortlist = []
        self.predictions = {}

    def drop(self, view: View, reason: str) -> None:
        """Go on as if it had no such text."""
        self.passages.pop(view, None)
        self.predictions = {t: p for t, p in self.predictions.items() if (t.field, EXAMPLE_UNITS) != view}
        self.set_aside = reason


def read(plan: Plan, artifact: StoredArtifact) -> Candidate:
    """Make the cheap checks, and find only the texts that some subscription will then look at."""
    candidate = Candidate(artifact, Refusals(plan.prefilters, artifact))
    for view in candidate.refusals.views():
        text = text_in(artifact, view[0])
        if text.joined:
            candidate.passages[view] = Passages(text)
    return candidate


def read_bare(plan: Plan, artifact: StoredArtifact) -> Candidate:
    """For a text with no envelope: it passes every cheap check, and stands for every field."""
    candidate = Candidate(artifact, Refusals(plan.prefilters, artifact, bare=True))
    text = meaning_of(artifact.payload)
    if text.joined:
        candidate.passages = {view: Passages(text) for each in plan.prefilters for view in each.views}
    return candidate
