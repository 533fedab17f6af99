"""The index folder: the store, the columns and the fields, kept in step. Used from one thread only."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from sembus_core.filters import Filter
from sembus_core.log.entries import Entry, Event, Forgotten, Published
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_retrieval.arrays import GrowingArray
from sembus_retrieval.filtering.columns import Columns
from sembus_retrieval.filtering.encode import cells_of
from sembus_retrieval.storage.artifacts import ArtifactStore, Damaged, IndexedArtifact
from sembus_retrieval.storage.field_index import may_have, text_in
from sembus_retrieval.storage.fields import Fields
from sembus_retrieval.storage.text import chunking
from sembus_retrieval.storage.vectors.models import Models

# Raise it with any change to the files, or to how text is cut into words or passages.
FORMAT = 1
REINDEX_TOPIC = "reindex"
_DATABASE = "artifacts.sqlite"
_REMEMBERED_FILTERS = 16

IndexChange = IndexedArtifact | Forgotten | Event


def change_of(entry: Entry) -> IndexChange | None:
    match entry:
        case Published(ref=ref, artifact=artifact):
            text = text_in(artifact, None).joined
            readers = None if artifact.visible_to is None else [artifact.producer, *artifact.visible_to]
            found = cells_of(artifact.payload, artifact.envelope(), readers, len(chunking.split(text)))
            return IndexedArtifact(bytes.fromhex(ref), artifact.revision, found, text, artifact.encode())
        case Forgotten():
            return entry
        case Event(topic=topic) if topic == REINDEX_TOPIC:
            return entry
    return None


class Index:
    def __init__(self, folder: Path, epoch: str, log_end: int) -> None:
        """Raises Damaged if the folder cannot be of this log."""
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._verdicts: LRUCache[str, GrowingArray] = LRUCache(_REMEMBERED_FILTERS)
        with ExitStack() as opened:
            self.store = store = ArtifactStore(folder / _DATABASE)
            opened.callback(store.close)
            self.position: int = store.get("position", 0)
            self.forgets: int = store.get("forgets", 0)
            identity = {"format": FORMAT, "epoch": epoch}
            if store.get("identity", identity) != identity or self.position > log_end:
                raise Damaged("it is of another log, or another version of sembus")
            self.models = Models(folder / "vectors", store)
            store.set("identity", identity)
            self.columns = Columns()
            for keys, revisions, cells in store.entries():
                self.columns.extend(keys, revisions, cells)
            if store.dead(self.columns.count) > max(self.columns.count // 2, 10_000):
                store.compact()
            self.fields = Fields(folder, store, self.columns, self.models)
            opened.callback(self.fields.close)
            self.fields.load()
            self.close = opened.pop_all().close

    def needs_reopening(self) -> bool:
        """Whether so much was replaced or forgotten that it pays to load everything again."""
        if not (self.folder / _DATABASE).exists():
            raise Damaged("its folder was deleted")
        dead = len(self.columns) - self.columns.count
        return dead > max(self.columns.count, 50_000) or any(each.wasteful for each in self.fields.vectors)

    def artifacts(self, rows: Sequence[int]) -> list[StoredArtifact]:
        keys = self.columns.keys[list(rows)].tolist() if len(rows) else []
        return [StoredArtifact.decode(body) for body in self.store.bodies(keys)]

    def rows_of(self, refs: Sequence[bytes]) -> dict[bytes, int]:
        keys = self.store.keys_of(refs)
        return dict(zip(keys, self.columns.rows_of(list(keys.values())).tolist(), strict=True))

    def verdicts(self, where: Filter | None) -> GrowingArray:
        """What a filter said of the payloads read for it so far. A row never changes, so this stays true."""
        name = repr(where.tree) if where else ""
        return self._verdicts.setdefault(name, GrowingArray(np.int8))

    def apply(self, changes: Sequence[IndexChange], position: int | None) -> None:
        """Take in part of the log. Doing so twice, as after a crash, changes nothing."""
        run: list[IndexedArtifact] = []
        for change in changes:
            if isinstance(change, IndexedArtifact):
                run.append(change)
                continue
            self._publish(run)
            run = []
            if isinstance(change, Forgotten):
                self._forget(change.ref)
            else:
                self._reindex(change.ref)
        self._publish(run)
        if position is not None:
            self.position = position
            self.store.set("position", position)
            self.store.commit()

    def _publish(self, records: list[IndexedArtifact]) -> None:
        if not records:
            return
        newest = {record.ref: record for record in sorted(records, key=lambda record: record.revision)}
        current = self.rows_of(list(newest))
        revisions = self.columns.revisions
        records = [
            r for ref, r in newest.items() if ref not in current or revisions[current[ref]] < r.revision
        ]
        first = len(self.columns)
        successors = {current[r.ref]: row for row, r in enumerate(records, first) if r.ref in current}
        self.store.remove(self.columns.keys[list(successors)].tolist())
        keys = self.store.add(records)
        self.columns.extend(keys, [r.revision for r in records], [r.cells.packed for r in records])
        self.fields.add(keys, records)
        self._retire(successors)

    def _forget(self, ref: str) -> None:
        if rows := list(self.rows_of([bytes.fromhex(ref)]).values()):
            self.store.remove(self.columns.keys[rows].tolist())
            self._retire(dict.fromkeys(rows))
            self.forgets += 1
            self.store.set("forgets", self.forgets)

    def _retire(self, successors: Mapping[int, int | None]) -> None:
        if successors:
            self.fields.retire(successors)
            self.columns.retire(np.array(list(successors)))

    def _reindex(self, ref: str | None) -> None:
        if ref is None:
            self.models.next_generation()
        for field in self.fields:
            rows = np.flatnonzero(may_have(field.path, self.columns))
            if ref is not None:
                rows = rows[np.isin(rows, list(self.rows_of([bytes.fromhex(ref)]).values()))]
            field.renew(rows)
