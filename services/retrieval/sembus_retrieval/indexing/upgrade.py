"""Brings an index of an earlier format up to date, a few artifacts at a time, while it is searched."""

from functools import partial

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_retrieval.indexing.words import WordWriter
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.storage.artifacts import IndexedArtifact
from sembus_retrieval.storage.index import Index, indexed
from sembus_retrieval.storage.text.passages import Passages

# So few lack vectors at any time.
_ARTIFACTS, _BYTES = 128, 100_000

Outdated = tuple[bytes, Passages]


async def upgrade(worker: IndexWorker, words: WordWriter, embeds: bool) -> None:
    """An artifact whose passages are now cut differently is indexed again. The others keep their vectors."""
    progress, until = worker.progress, await worker.turn(lambda index: index.store.get("outdated", 0))
    while until:
        until, found = await worker.turn(_next, until)
        changed = await worker.aside(partial(_changed, found))
        async with words.writing:
            await worker.change(Index.index_again, changed, until)
            if changed:
                await words.commit_locked()
        if changed and embeds:
            await progress.until(partial(lambda end: progress.embedded >= end, progress.value), None)
        await worker.give_way()


def _next(index: Index, until: int) -> tuple[int, list[Outdated]]:
    """The newest first, and the key up to which some are left."""
    end = int(index.columns.rows_of([until + 1])[0])
    rows = slice(max(end - _ARTIFACTS, 0), end)
    keys = index.columns.keys[rows][index.columns.live[rows]][::-1].tolist()
    bodies = index.store.bodies(keys, _BYTES)
    if len(bodies) < len(keys):
        left = keys[len(bodies)]
    else:
        left = int(index.columns.keys[rows.start - 1]) if rows.start else 0
    return left, list(zip(bodies, index.store.passages(keys[: len(bodies)]), strict=True))


def _changed(found: list[Outdated]) -> list[IndexedArtifact]:
    artifacts = [(StoredArtifact.decode(body), before) for body, before in reversed(found)]
    return [indexed(each) for each, before in artifacts if Passages.of(each, None).texts() != before.texts()]
