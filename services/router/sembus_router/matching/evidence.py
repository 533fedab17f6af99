"""The words and the examples that decided, for `explain` and `trace`."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple
from zlib import crc32

import numpy as np

from sembus_core.function_words import is_filler
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.deliveries import Evidence
from sembus_core.protocol.passages import Passage
from sembus_router.learning.descriptions import read_description
from sembus_router.learning.words import word_bounds
from sembus_router.matching.excerpts import PROSE, recorded_text
from sembus_router.matching.fitted_group import Predicted
from sembus_router.matching.passages import Bounds
from sembus_router.matching.scored import Cited
from sembus_router.subscriptions.state import Subscription

_WORDS = 5
_EXAMPLES = 3
_EXAMPLE_CHARS = 200
_LEAST_SHARE = 0.2  # of what the strongest word adds


class Grounds(NamedTuple):
    """Evidence as it is recorded: positions and checksums, which a `forget` need not reach."""

    words: list[Bounds]
    examples: list[str]
    field: str | None


class Explained:
    """One member's part of a prediction. Nothing is worked out until it is asked for."""

    __slots__ = ("_member", "_predicted", "_words")

    def __init__(self, predicted: Predicted, member: int) -> None:
        self._predicted = predicted
        self._member = member
        self._words: list[Bounds] | None = None

    def passage(self) -> Passage:
        """The passage that decided, or the stretch of the start with the likeliest member's best word."""
        predicted = self._predicted
        runs = self._predicted.start.runs
        if predicted.cited is None:
            number, bounds = predicted.passage or (0, runs[0])
            if len(runs) > 1 and not predicted.passage:
                likeliest = int(predicted.prediction.winners()[predicted.row])
                words = (self if likeliest == self._member else Explained(predicted, likeliest)).words()
                holding = (each for word, _ in words for each in enumerate(runs) if word in range(*each[1]))
                number, bounds = next(holding, (number, bounds))
            predicted.cited = predicted.text.passage(*bounds, chunk=number)
        return predicted.cited

    def cited(self) -> Cited:
        passage = self.passage()
        start = self._predicted.text.joined.find(passage.text)
        return start, start + len(passage.text), passage.chunk, self._predicted.field or PROSE

    def grounds(self) -> Grounds:
        examples = [_id_of(text) for text in self.examples()]
        return Grounds(self.words(), examples, self._predicted.field or PROSE)

    def evidence(self) -> Evidence:
        return _evidence(self._predicted.text.joined, self.words(), self.examples())

    def examples(self) -> list[str]:
        """The nearest first; counter-examples where they veto."""
        predicted = self._predicted
        member = self._member
        texts = predicted.fitted.texts.members[member]
        rows = predicted.fitted.training_sets[member]
        if predicted.prediction.countered[predicted.row, member]:
            among = (*texts.counter_examples, *texts.disclaimed)
            cosines = rows.counter_examples @ predicted.vector
        elif texts.examples and not texts.topics:
            among = texts.examples
            cosines = rows.examples @ predicted.vector
        else:
            among = (*texts.examples, *texts.queries, *texts.topics)
            cosines = np.vstack([rows.examples, rows.queries]) @ predicted.vector
        return [among[row] for row in (-cosines).argsort(kind="stable")[:_EXAMPLES].tolist()]

    def words(self) -> list[Bounds]:
        """Those that add most to the member's vote, or else the longest that the nearest example shares."""
        if self._words is None:
            excerpt = self._predicted.excerpt
            fitted = self._predicted.fitted
            words = excerpt.words
            added = fitted.fit.contributions(words, self._member)
            if added is None:
                shared = np.isin(words.ids, fitted.texts.excerpts[self.examples()[0]].words.ids)
                bounds = word_bounds(excerpt.written, int(words.positions.max(initial=0)) + 1)
                alone = [bounds[position] for position in words.positions[shared & (words.ids >> 32 == 0)]]
                self._words = sorted(alone, key=lambda word: word[0] - word[1])[:_WORDS]
            else:
                best = (-added).argsort(kind="stable")[: 2 * _WORDS]
                best = best[added[best] > max(0, _LEAST_SHARE * added.max(initial=0))]
                pairs = zip(words.positions[best].tolist(), (words.ids[best] >> 32).tolist(), strict=True)
                self._words = _apart(excerpt.written, [(first, first + bool(pair)) for first, pair in pairs])
        return self._words


def evidence_of(grounds: Grounds, artifact: StoredArtifact, subscription: Subscription | None) -> Evidence:
    """Recorded grounds in words. An example that the subscription no longer has is left out."""
    known: dict[str, str] = {}
    if subscription:
        spec = subscription.spec
        texts = [*spec.examples, *spec.counter_examples, *(each.text for each in subscription.teachings)]
        if spec.description:
            texts += chain(*read_description(spec.description, spec.name))
        known = {_id_of(text): text for text in (*texts, *(each.query for each in spec.semantic_match or ()))}
    words, examples, field = grounds
    text = recorded_text(artifact, field).joined
    return _evidence(text, words, [known[id] for id in examples if id in known])


def _apart(text: str, ranges: Sequence[tuple[int, int]]) -> list[Bounds]:
    """The bounds of the first few ranges of words that do not overlap."""
    bounds = word_bounds(text, max((last for _, last in ranges), default=-1) + 1)
    taken: set[int] = set()
    found = []
    for first, last in ranges:
        # The words of a pair can stand on either side of something that was left out.
        if taken.isdisjoint((first, last)) and bounds[last][0] - bounds[first][1] <= 4:
            taken.update((first, last))
            found.append((bounds[first][0], bounds[last][1]))
    return found[:_WORDS]


def _evidence(text: str, words: Sequence[Bounds], examples: Sequence[str]) -> Evidence:
    phrases = [" ".join(text[start:end].split()) for start, end in words]
    return Evidence(
        words=[phrase for phrase in phrases if not is_filler(phrase)],
        examples=[
            each if len(each) <= _EXAMPLE_CHARS else f"{each[: _EXAMPLE_CHARS - 1]}…" for each in examples
        ],
    )


def _id_of(text: str) -> str:
    return f"{crc32(text.encode()):08x}"
