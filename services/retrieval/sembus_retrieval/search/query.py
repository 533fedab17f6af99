"""Answers from the index. Each function is one turn of the index's thread."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sembus_core.filters import Filter
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.search import Hit, Stale, Terms
from sembus_retrieval.filtering import encode
from sembus_retrieval.filtering.selection import Selection
from sembus_retrieval.search import ranking
from sembus_retrieval.search.candidates import Ranked, Search, find
from sembus_retrieval.search.snippets import best_passage
from sembus_retrieval.storage.field_index import FieldIndex, text_in
from sembus_retrieval.storage.index import Index
from sembus_retrieval.storage.text import tokenizer
from sembus_retrieval.storage.vectors.models import Model

_MOST_LISTED = 100


@dataclass(frozen=True)
class Scope:
    """Where a search looks."""

    agent: str | None  # None sees only what is visible to all
    where: Filter | None = None
    field: str | None = None


@dataclass(frozen=True)
class Answer:
    hits: list[Hit]
    stale: list[Stale]
    degraded: bool


def select(index: Index, scope: Scope) -> Selection:
    def read(where: Filter, rows: Sequence[int]) -> list[bool]:
        return [where.matches(artifact.payload, artifact.envelope()) for artifact in index.artifacts(rows)]

    return Selection(index.columns, scope.agent, scope.where, index.verdicts(scope.where), read)


def decide_all(index: Index, scope: Scope) -> None:
    """Read the payloads that the filter cannot be decided without. Raises Undecided while more are left."""
    selection = select(index, scope)
    selection.decide(selection.open_rows())


def search(index: Index, scope: Scope, wanted: Search, model: Model | None) -> Answer:
    """`model` is the one that made the query's vector."""
    if (field := _field(index, scope, model)) is None:
        return Answer([], [], degraded=False)
    selection = select(index, scope)
    found = find(wanted, field, index.columns, selection)
    rarity = {} if wanted.text is None else field.words.rarity(set(tokenizer.query_terms(wanted.text)[0]))
    artifacts = index.artifacts([ranked.row for ranked in found])
    hits = [
        _hit(ranked, artifact, field, wanted, rarity)
        for ranked, artifact in zip(found, artifacts, strict=True)
    ]
    if wanted.vector is None or field.vectors is None:
        return Answer(hits, [], degraded=False)
    outdated = field.vectors.outdated_matches(wanted.vector, wanted.floor)
    rows = np.fromiter(outdated, np.int64)
    listed = rows[selection.admits(rows)][:_MOST_LISTED].tolist()
    stale = [
        Stale(producer=artifact.producer, id=artifact.id, revision=outdated[row])
        for row, artifact in zip(listed, index.artifacts(listed), strict=True)
    ]
    return Answer(hits, stale, field.catching_up)


def similar(index: Index, scope: Scope, wanted: Search, model: Model, skip: int) -> list[StoredArtifact]:
    if (field := _field(index, scope, model)) is None:
        return []
    found = find(wanted, field, index.columns, select(index, scope))
    return index.artifacts([ranked.row for ranked in found[skip:]])


def _field(index: Index, scope: Scope, model: Model | None) -> FieldIndex | None:
    # In the same turn as the search, so that nothing can put another model's vectors in between.
    if model is not None:
        index.fields.use_model(model)
    if field := index.fields.by_path.get(scope.field):
        field.note_use()
    return field


def _hit(
    ranked: Ranked, artifact: StoredArtifact, field: FieldIndex, wanted: Search, rarity: dict[str, float]
) -> Hit:
    cosines = None
    if field.vectors and wanted.vector is not None:
        cosines = field.vectors.passage_cosines(ranked.row, wanted.vector)
    passage = best_passage(text_in(artifact, field.path), cosines, rarity)
    terms = None
    if profile := wanted.profile:
        created_at = np.array([encode.number(artifact.created_at)])
        recency = float(ranking.recency(created_at, wanted.now, profile.half_life)[0])
        terms = Terms(
            relevance=ranked.relevance, confidence=artifact.confidence, recency=recency, profile=profile
        )
    return Hit(
        artifact=artifact,
        score=ranked.score,
        passage=passage,
        highlights=tokenizer.highlights(passage.text, rarity) if rarity else [],
        similarity=ranked.similarity,
        bm25=ranked.bm25,
        semantic_rank=ranked.semantic_rank,
        lexical_rank=ranked.lexical_rank,
        terms=terms,
    )
