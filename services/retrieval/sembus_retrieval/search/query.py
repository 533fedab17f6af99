"""Answers from the index. Each function is one turn of the index's thread."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sembus_core.errors import TooLarge
from sembus_core.filters import Filter
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.search import Stale
from sembus_retrieval.arrays import Ints
from sembus_retrieval.filtering.selection import FAILS, PASSES, UNKNOWN, Selection
from sembus_retrieval.search.candidates import Finder, Search
from sembus_retrieval.search.hits import Answer, Found
from sembus_retrieval.storage.index import Index
from sembus_retrieval.storage.vectors.models import Model

MAX_ANSWER_BYTES = 128 * 2**20
_MOST_LISTED = 100
# What one turn reads of payloads for a filter.
_READ_PAYLOADS = 1_500
_READ_BYTES = 1_000_000


@dataclass(frozen=True)
class Scope:
    """Where a search looks."""

    agent: str | None  # None sees only what is visible to all
    where: Filter | None = None
    field: str | None = None


def search(index: Index, scope: Scope, wanted: Search, model: Model | None, skip: int = 0) -> Answer:
    """`model` is the one that made the query's vector. Raises Undecided."""
    # In the same turn as the search, so that nothing can put another model's vectors in between.
    if model is not None:
        index.fields.use_model(model)
    field = index.fields.by_path.get(scope.field)
    if field is None:
        return Answer(wanted)
    field.note_use()
    selection = _select(index, scope)
    vector = wanted.vector
    finder = Finder(wanted, field, index, selection)
    ranked = finder.ranked()[skip:]
    keys = index.keys([each.row for each in ranked])
    bodies = index.store.bodies(keys, MAX_ANSWER_BYTES)
    if len(bodies) < len(keys):
        raise TooLarge(f"the answer would have over {MAX_ANSWER_BYTES:,} bytes; ask for fewer artifacts")
    stored = index.store.passages(keys) if field.path is None else [None] * len(keys)
    rarity = finder.words.rarity if finder.words else {}
    if vector is None or field.vectors is None:
        found = [Found(*each, None) for each in zip(ranked, bodies, stored, strict=True)]
        return Answer(wanted, field.path, found, rarity)
    cosines = field.vectors.passage_cosines(np.array([each.row for each in ranked], np.int64), vector)
    outdated = field.vectors.outdated_matches(vector, wanted.floor)
    rows = np.fromiter(outdated, np.int64)
    listed = rows[selection.admits(rows)][:_MOST_LISTED].tolist()
    stale = [
        Stale(producer=artifact.producer, id=artifact.id, revision=outdated[row])
        for row, artifact in zip(listed, index.artifacts(listed), strict=True)
    ]
    found = list(map(Found, ranked, bodies, stored, cosines))
    return Answer(wanted, field.path, found, rarity, stale, field.catching_up)


def undecided(index: Index, scope: Scope) -> Ints:
    """The keys of all artifacts whose payload the filter has yet to see."""
    keys: Ints = index.columns.keys[_select(index, scope).open_rows()]
    return keys


def payloads(index: Index, keys: Ints) -> tuple[int, dict[int, bytes]]:
    """How many of the keys this turn got through, and the stored artifacts of those that are current."""
    asked = keys[:_READ_PAYLOADS]
    current = index.columns.keys[index.columns.live_rows(asked)].tolist()
    bodies = dict(zip(current, index.store.bodies(current, _READ_BYTES), strict=False))
    done = len(asked) if len(bodies) == len(current) else asked.tolist().index(current[len(bodies)])
    return done, bodies


def passing(where: Filter, bodies: dict[int, bytes]) -> list[int]:
    """Not a turn: a filter may take long, so this runs on another thread."""
    artifacts = ((key, StoredArtifact.decode(body)) for key, body in bodies.items())
    return [key for key, artifact in artifacts if where.matches(artifact.payload, artifact.envelope())]


def note_verdicts(index: Index, where: Filter, seen: Sequence[int], passed: Sequence[int]) -> None:
    verdicts = index.verdicts(where)
    columns = index.columns
    verdicts.pad(len(columns), UNKNOWN)
    verdicts.all[columns.live_rows(np.array(seen, np.int64))] = FAILS
    verdicts.all[columns.live_rows(np.array(passed, np.int64))] = PASSES


def _select(index: Index, scope: Scope) -> Selection:
    return Selection(index.columns, scope.agent, scope.where, index.verdicts(scope.where))
