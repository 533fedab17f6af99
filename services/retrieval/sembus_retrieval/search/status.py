"""What is indexed, and what lacks vectors. Each function is one turn of the index's thread."""

from collections.abc import Sequence

import numpy as np

from sembus_core.protocol.search import DocumentState, IndexStatus, MissingVectors
from sembus_retrieval.filtering import encode
from sembus_retrieval.storage.field_index import EMBEDDING, FAILED, RENEWING
from sembus_retrieval.storage.index import Index

_MOST_LISTED = 100


def awaited(index: Index, refs: Sequence[str]) -> bool:
    """Whether any of them waits for vectors."""
    rows = list(index.rows_of([bytes.fromhex(ref) for ref in refs]).values())
    return bool((index.fields.main.needs[rows] >= EMBEDDING).any())


def documents(index: Index, refs: Sequence[str], outage: str | None) -> list[DocumentState | None]:
    """`outage` is why no vectors are being computed, if none are."""
    rows = index.rows_of([bytes.fromhex(ref) for ref in refs])
    states = {}
    for (ref, row), artifact in zip(rows.items(), index.artifacts(list(rows.values())), strict=True):
        chunks = int(index.columns.values(encode.CHUNKS)[row])
        waiting = bool(index.fields.main.needs[row] >= EMBEDDING)
        error = outage if waiting else index.fields.main.failures.get(row)
        states[ref.hex()] = DocumentState(
            revision=artifact.revision,
            idempotency_key=artifact.idempotency_key,
            chunks=chunks,
            pending=waiting and not outage,
            error=error if chunks else "it has no text, so no search finds it",
        )
    return [states.get(ref) for ref in refs]


def status(index: Index, agent: str, outage: str | None) -> IndexStatus:
    columns = index.columns
    field = index.fields.main
    model = index.models.current
    visible = columns.visible(agent)
    lacking = field.needs >= EMBEDDING if outage else np.zeros(len(columns), np.bool_)
    lacking[list(field.failures)] = True
    listed = np.flatnonzero(lacking if visible is None else lacking & visible)[:_MOST_LISTED].tolist()
    retried = sum(field.needs[row] != FAILED for row in field.failures)
    return IndexStatus(
        artifacts=columns.count,
        chunks=int(columns.values(encode.CHUNKS).sum(where=columns.live)),
        vectors=field.vectors.size if field.vectors else 0,
        pending=int(np.count_nonzero(field.needs >= RENEWING) - retried),
        failed=len(field.failures),
        model=model.name if model else None,
        dimension=model.dimension if model else None,
        engines=[index.models.engines[engine] for engine in field.vectors.engines()] if field.vectors else [],
        compressed=bool(field.vectors and field.vectors.compressed),
        fields=[each.path for each in index.fields if each.path is not None],
        failures=[
            MissingVectors(
                producer=artifact.producer, id=artifact.id, error=field.failures.get(row) or outage or ""
            )
            for row, artifact in zip(listed, index.artifacts(listed), strict=True)
        ],
        outage=outage,
        position=index.position,
    )
