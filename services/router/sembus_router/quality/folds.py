"""Dealing labelled rows into folds, and the declarations that each fold is tested on. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sembus_router.learning.closeness import closeness
from sembus_router.learning.training_set import Matrix, Positions
from sembus_router.subscriptions.state import Subscription

NOBODY = -1
# Only the rows nearest a label tell it anything, and each one makes its subscription larger.
_MOST_COUNTER_EXAMPLES = 200


@dataclass(frozen=True, eq=False)
class Labelled:
    texts: Sequence[str]
    labels: Positions  # a position in `members`, or NOBODY
    members: Sequence[Subscription]  # one for each label, and then the rest of their group
    competing: bool
    vectors: Matrix | None = None  # of the texts; without them no row serves as a counter-example

    def folds(self, count: int) -> list[tuple[Positions, Positions]]:
        """Each fold's training rows and held-out rows."""
        # Dealing rows out in the order of their labels gives each fold its share of every label.
        fold_of = np.argsort(np.argsort(self.labels, kind="stable")) % count
        return [(np.flatnonzero(fold_of != f), np.flatnonzero(fold_of == f)) for f in np.unique(fold_of)]

    def declared(self, training: Positions, held_out: Positions) -> list[Subscription]:
        """The members with the training rows added, and without a trace of the held-out ones."""
        # A row's label outranks what was declared for the same text, as it does once it is saved.
        unseen = {self.texts[row] for row in held_out}
        replaced = unseen | {self.texts[row] for row in training}
        members = []
        for label, counters in enumerate(self.counter_examples(training)):
            member = self.members[label]
            examples = [text for text in member.spec.examples if text not in replaced]
            examples += [self.texts[row] for row in training[self.labels[training] == label]]
            against = [text for text in member.spec.counter_examples if text not in replaced]
            against += [self.texts[row] for row in counters]
            spec = member.spec.model_copy(update={"examples": examples, "counter_examples": against})
            teachings = tuple(each for each in member.teachings if each.text not in unseen)
            members.append(replace(member, spec=spec, teachings=teachings))
        # A label whose only row is held out, and that has no query, is left out of that fold.
        return [each for each in members if each.teachable]

    def counter_examples(self, rows: Positions) -> list[Positions]:
        """For each member, those of `rows` that serve as its counter-examples.

        Members of a group compete already, so there only a row of nobody's serves, for its nearest member.
        """
        labels = self.labels[rows]
        others = rows[labels == NOBODY] if self.competing else rows
        chosen = [rows[:0]] * len(self.members)
        present = np.unique(labels[labels != NOBODY]).tolist()
        if self.vectors is None or not len(others) or not present:
            return chosen
        vectors = self.vectors[others]
        scores = np.stack([closeness(vectors, self.vectors[rows[labels == label]]) for label in present])
        nearest_label = np.array(present)[scores.argmax(axis=0)]
        for label, own_scores in zip(present, scores, strict=True):
            eligible = nearest_label == label if self.competing else self.labels[others] != label
            nearest = np.argsort(-own_scores[eligible], kind="stable")[:_MOST_COUNTER_EXAMPLES]
            chosen[label] = np.sort(others[eligible][nearest])
        return chosen
