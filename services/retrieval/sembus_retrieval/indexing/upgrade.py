"""Brings an index of an earlier format up to date, a few artifacts at a time, while it is searched."""

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_retrieval.indexing.words import WordWriter
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.storage.artifacts import IndexedArtifact
from sembus_retrieval.storage.index import Index, indexed
from sembus_retrieval.storage.text.passages import Passages

# So few lack vectors at any time.
_ARTIFACTS, _BYTES = 128, 100_000

Outdated = tuple[int, bytes, Passages]


async def upgrade(worker: IndexWorker, words: WordWriter, embeds: bool) -> None:
    """An artifact whose passages are now cut differently is indexed again. The others keep their vectors."""
    progress = worker.progress
    while found := await worker.turn(_next):
        changed = await worker.aside(lambda: _changed(found))
        async with words.writing:
            await worker.change(Index.index_again, changed, found[0][0] - 1)
            if changed:
                await words.commit_locked()
        await worker.give_way()
        await progress.until(lambda: not embeds or progress.embedded >= progress.value, None)
    if await worker.turn(lambda index: index.store.get("outdated")):
        await worker.change(Index.index_again, [], 0)


def _next(index: Index) -> list[Outdated]:
    """The newest first, because they are the likeliest to be searched for."""
    keys = index.columns.keys[: index.columns.rows_of([index.store.get("outdated", 0) + 1])[0]]
    keys = keys[index.columns.live[: len(keys)]][::-1][:_ARTIFACTS].tolist()
    bodies = index.store.bodies(keys, _BYTES)
    return list(zip(keys, bodies, index.store.passages(keys[: len(bodies)]), strict=False))[::-1]


def _changed(found: list[Outdated]) -> list[IndexedArtifact]:
    records = ((indexed(StoredArtifact.decode(body)), before) for _, body, before in found)
    return [record for record, before in records if record.passages.for_model() != before.for_model()]
