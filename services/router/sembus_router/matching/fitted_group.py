"""A group's texts, read, embedded and fitted."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, count

import numpy as np

from sembus_core.protocol.passages import Passage
from sembus_core.text import Text
from sembus_router.learning import Fit, Prediction, TrainingSet
from sembus_router.learning.descriptions import FILLERS, sharpened
from sembus_router.learning.training_set import Matrix
from sembus_router.learning.training_texts import TrainingTexts
from sembus_router.matching.embedded import Embedded, Model
from sembus_router.matching.excerpts import Excerpt, Start, boilerplate_of
from sembus_router.matching.passages import Bounds


class GroupTexts:
    """What does not depend on the model. `earlier` saves reading the same texts again after a correction."""

    def __init__(self, members: Sequence[TrainingTexts], earlier: "GroupTexts | None" = None) -> None:
        self.members = members
        known = earlier.excerpts if earlier else {}
        self.excerpts: dict[str, Excerpt] = {
            text: known.get(text) or Excerpt(text) for member in members for text in chain(*member)
        }
        sides = [side for member in members for side in (member.examples, member.counter_examples)]
        self.boilerplate = boilerplate_of([self.excerpts[text] for text in side] for side in sides)
        starts = earlier.starts if earlier and earlier.boilerplate == self.boilerplate else {}
        self.starts: dict[str, str] = {
            text: starts.get(text) or self.excerpts[text].start(self.boilerplate).text
            for text in chain(*sides)
        }
        self.queries = [text for each in members for text in (*each.queries, *each.topics, *each.disclaimed)]
        if any(member.topics for member in members):
            self.queries += FILLERS

    def training_sets(self, queries: Embedded, starts: Embedded) -> list[TrainingSet]:
        return [self._training_set(member, queries, starts) for member in self.members]

    def has_foreign_member(self, foreign: Set[str]) -> bool:
        """Whether most of some member's texts are among those that a model does not read."""
        for member in self.members if foreign else ():
            texts = [*member.queries, *member.topics[:1], *(self.starts[text] for text in member.examples)]
            if 2 * sum(text in foreign for text in texts) > len(texts):
                return True
        return False

    def _training_set(self, member: TrainingTexts, queries: Embedded, starts: Embedded) -> TrainingSet:
        topics = queries.matrix(member.topics)
        disclaimed = queries.matrix(member.disclaimed)
        if member.topics:
            fillers = queries.matrix(FILLERS)
            topics, disclaimed = sharpened(topics, disclaimed, fillers, queries.model.threshold)
        countering = starts.matrix([self.starts[text] for text in member.counter_examples])
        negated = (self.excerpts[text].words.negated for text in member.counter_examples)
        return TrainingSet(
            queries=np.vstack([queries.matrix(member.queries), topics]),
            examples=starts.matrix([self.starts[text] for text in member.examples]),
            counter_examples=np.vstack([countering, disclaimed]),
            words=[self.excerpts[text].words for text in (*member.examples, *member.queries, *member.topics)],
            topic_count=len(topics),
            negated=frozenset(compress(count(), negated)),
        )


@dataclass(frozen=True, eq=False)
class FittedGroup:
    texts: GroupTexts
    training_sets: Sequence[TrainingSet]
    fit: Fit
    model: Model
    foreign: Set[str]  # those of the embedded texts that the model does not read

    @cached_property
    def has_foreign_member(self) -> bool:
        return self.texts.has_foreign_member(self.foreign)

    def vectors(self) -> dict[str, Matrix]:
        """Of the examples' starts."""
        return {
            self.texts.starts[text]: vector
            for texts, rows in zip(self.texts.members, self.training_sets, strict=True)
            for text, vector in zip(
                (*texts.examples, *texts.counter_examples),
                chain(rows.examples, rows.counter_examples[: len(texts.counter_examples)]),
                strict=True,
            )
        }


@dataclass(slots=True, eq=False)
class Predicted:
    """What a fit says of one artifact: the `row` of `prediction`."""

    fitted: FittedGroup
    field: str | None
    text: Text
    excerpt: Excerpt
    start: Start
    vector: Matrix
    prediction: Prediction
    row: int
    passage: tuple[int, Bounds] | None = None  # its number and bounds, where it decided and not the start
    cited: Passage | None = None
