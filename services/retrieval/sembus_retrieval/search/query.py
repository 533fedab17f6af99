"""Answers from the index. Each function is one turn of the index's thread."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sembus_core.filters import Filter
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.search import DocumentState, Hit, IndexStatus, MissingVectors, Stale, Terms
from sembus_retrieval.filtering import encode
from sembus_retrieval.filtering.selection import Selection
from sembus_retrieval.search import ranking
from sembus_retrieval.search.candidates import Ranked, Search, find
from sembus_retrieval.search.snippets import best_passage
from sembus_retrieval.storage.field_index import EMBEDDING, FAILED, RENEWING, FieldIndex, Model, text_in
from sembus_retrieval.storage.index import Index
from sembus_retrieval.storage.text import tokenizer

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
    if (view := _view(index, scope, model)) is None:
        return Answer([], [], degraded=False)
    selection = select(index, scope)
    found = find(wanted, view, index.columns, selection)
    rarity = {} if wanted.text is None else view.words.rarity(set(tokenizer.query_terms(wanted.text)[0]))
    artifacts = index.artifacts([ranked.row for ranked in found])
    hits = [
        _hit(ranked, artifact, view, wanted, rarity)
        for ranked, artifact in zip(found, artifacts, strict=True)
    ]
    if wanted.vector is None or view.space is None:
        return Answer(hits, [], degraded=False)
    outdated = view.space.outdated_matches(wanted.vector, wanted.floor)
    rows = np.fromiter(outdated, np.int64)
    listed = rows[selection.admits(rows)][:_MOST_LISTED].tolist()
    stale = [
        Stale(producer=artifact.producer, id=artifact.id, revision=outdated[row])
        for row, artifact in zip(listed, index.artifacts(listed), strict=True)
    ]
    return Answer(hits, stale, view.catching_up)


def similar(index: Index, scope: Scope, wanted: Search, model: Model, skip: int) -> list[StoredArtifact]:
    if (view := _view(index, scope, model)) is None:
        return []
    found = find(wanted, view, index.columns, select(index, scope))
    return index.artifacts([ranked.row for ranked in found[skip:]])


def _view(index: Index, scope: Scope, model: Model | None) -> FieldIndex | None:
    # In the same turn as the search, so that nothing can put another model's vectors in between.
    if model is not None:
        index.use_model(model)
    if view := index.views.get(scope.field):
        view.used_at = time.monotonic()
    return view


def _hit(
    ranked: Ranked, artifact: StoredArtifact, view: FieldIndex, wanted: Search, rarity: dict[str, float]
) -> Hit:
    cosines = None
    if view.space and wanted.vector is not None:
        cosines = view.space.passage_cosines(ranked.row, wanted.vector)
    passage = best_passage(text_in(artifact, view.field), cosines, rarity)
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


def documents(index: Index, refs: Sequence[str], outage: str | None) -> list[DocumentState | None]:
    """`outage` is why no vectors are being computed, if none are."""
    rows = index.rows_of([bytes.fromhex(ref) for ref in refs])
    states = {}
    for (ref, row), artifact in zip(rows.items(), index.artifacts(list(rows.values())), strict=True):
        chunks = int(index.columns.values(encode.CHUNKS)[row])
        waiting = bool(index.main.needs[row] >= EMBEDDING)
        error = outage if waiting else index.main.failures.get(row)
        states[ref.hex()] = DocumentState(
            revision=artifact.revision,
            idempotency_key=artifact.idempotency_key,
            chunks=chunks,
            pending=waiting and not outage,
            error=error if chunks else "it has no text, so no search finds it",
        )
    return [states.get(ref) for ref in refs]


def status(index: Index, agent: str, outage: str | None) -> IndexStatus:
    columns, view, model = index.columns, index.main, index.model
    visible = columns.visible(agent)
    lacking = view.needs >= EMBEDDING if outage else np.zeros(len(columns), np.bool_)
    lacking[list(view.failures)] = True
    listed = np.flatnonzero(lacking if visible is None else lacking & visible)[:_MOST_LISTED].tolist()
    retried = sum(view.needs[row] != FAILED for row in view.failures)
    return IndexStatus(
        artifacts=columns.count,
        chunks=int(columns.values(encode.CHUNKS).sum(where=columns.live)),
        vectors=view.space.size if view.space else 0,
        pending=int(np.count_nonzero(view.needs >= RENEWING) - retried),
        failed=len(view.failures),
        model=model.name if model else None,
        dimension=model.dimension if model else None,
        engines=[index.engines[engine] for engine in view.space.engines()] if view.space else [],
        compressed=bool(view.space and view.space.compressed),
        fields=[field for field in index.views if field is not None],
        failures=[
            MissingVectors(
                producer=artifact.producer, id=artifact.id, error=view.failures.get(row) or outage or ""
            )
            for row, artifact in zip(listed, index.artifacts(listed), strict=True)
        ],
        outage=outage,
        position=index.position,
    )
