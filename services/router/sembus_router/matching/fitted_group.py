"""A group's texts, read, embedded and fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from sembus_core.protocol.passages import Passage
from sembus_core.text import Text
from sembus_router.learning import Fit, Prediction, TrainingSet
from sembus_router.learning.training_set import Matrix
from sembus_router.learning.training_texts import TrainingTexts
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
        self.queries = [query for member in members for query in member.queries]

    def training_sets(
        self, queries: Mapping[str, Matrix], starts: Mapping[str, Matrix], dimension: int
    ) -> list[TrainingSet]:
        return [
            TrainingSet(
                matrix_of(member.queries, queries, dimension),
                matrix_of([self.starts[text] for text in member.examples], starts, dimension),
                matrix_of([self.starts[text] for text in member.counter_examples], starts, dimension),
                [self.excerpts[text].words for text in (*member.examples, *member.queries)],
            )
            for member in self.members
        ]


@dataclass(frozen=True, eq=False)
class FittedGroup:
    texts: GroupTexts
    training_sets: Sequence[TrainingSet]
    fit: Fit

    def vectors(self) -> dict[str, Matrix]:
        """Of the examples' starts."""
        return {
            self.texts.starts[text]: vector
            for texts, rows in zip(self.texts.members, self.training_sets, strict=True)
            for text, vector in zip(
                (*texts.examples, *texts.counter_examples),
                chain(rows.examples, rows.counter_examples),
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


def matrix_of(texts: Sequence[str], vectors: Mapping[str, Matrix], dimension: int) -> Matrix:
    """A text that the model refused has no vector, and is then like no other text."""
    none = np.zeros(dimension, np.float32)
    return np.array([vectors.get(text, none) for text in texts], np.float32).reshape(-1, dimension)
