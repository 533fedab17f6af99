"""The index folder: the store, the columns and the fields, kept in step. Used from one thread only."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from sembus_core.filters import Condition, Filter
from sembus_core.log.entries import Entry, Event, Forgotten, Published
from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_retrieval.arrays import GrowingArray
from sembus_retrieval.filtering import planner
from sembus_retrieval.filtering.columns import Columns
from sembus_retrieval.filtering.encode import cells_of
from sembus_retrieval.storage.artifacts import ArtifactStore, IndexedArtifact
from sembus_retrieval.storage.errors import Damaged
from sembus_retrieval.storage.field_index import may_have
from sembus_retrieval.storage.fields import Fields
from sembus_retrieval.storage.searchable import SearchableTypes
from sembus_retrieval.storage.text import tokenizer
from sembus_retrieval.storage.text.passages import Passages
from sembus_retrieval.storage.vectors.models import Models

# Raise it with any change to the files, or to how text is cut into words or passages.
FORMAT = 3
REINDEX_TOPIC = "reindex"
DATABASE = "artifacts.sqlite"
_REMEMBERED_FILTERS = 16
# Either is about 50 MB of memory.
_DEAD_ROWS = 50_000
_DEAD_CELLS = 3_000_000
_REMOVED_AT_ONCE = 1_000


class LeftOut(NamedTuple):
    """A revision whose type is not searchable. It still replaces an earlier one of another type."""

    ref: bytes
    revision: int


IndexChange = IndexedArtifact | LeftOut | Forgotten | Event


def indexed(artifact: StoredArtifact, ref: str | None = None, position: int | None = None) -> IndexedArtifact:
    passages = Passages.of(artifact, None)
    return IndexedArtifact(
        bytes.fromhex(ref or ref_of(artifact.producer, artifact.id)),
        artifact.revision,
        cells_of(artifact, len(passages.chunks), position or artifact.revision),
        passages,
        tokenizer.prepare(passages.text) if passages.chunks else "",
        artifact.encode(),
    )


def change_of(entry: Entry, left_out: Container[str]) -> IndexChange | None:
    """Needs no index, and takes long for a long text."""
    match entry:
        case Published() if entry.brief.type in left_out:
            return LeftOut(bytes.fromhex(entry.ref), entry.brief.revision)
        case Published():
            return indexed(entry.read_once(), entry.ref, entry.sequence)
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
            self.store = store = ArtifactStore(folder / DATABASE)
            opened.callback(store.close)
            self.position: int = store.get("position", 0)
            # The sequences of the last tombstone and the last expiry.
            self.forgotten_at: int = store.get("forgotten_at", 0)
            self.expired_at: int = store.get("expired_at", 0)
            identity = {"format": FORMAT, "epoch": epoch}
            if store.get("identity", identity) != identity or self.position > log_end:
                raise Damaged("it is of another log, or another version of sembus")
            self.models = Models(folder / "vectors", store)
            store.set("identity", identity)
            self.searchable = SearchableTypes(store)
            self.columns = Columns()
            for keys, revisions, cells in store.entries():
                self.columns.extend(keys, revisions, cells)
            if store.wasteful or store.dead(self.columns.count) > max(self.columns.count // 2, 10_000):
                store.compact()
            self.fields = Fields(folder, store, self.columns, self.models)
            opened.callback(self.fields.close)
            self.fields.load()
            self.close = opened.pop_all().close

    def needs_reopening(self) -> bool:
        """Whether so much was replaced or forgotten that it pays to load everything again."""
        if not (self.folder / DATABASE).exists():
            raise Damaged("its folder was deleted")
        dead = len(self.columns) - self.columns.count
        wasteful = self.store.wasteful or any(each.wasteful for each in self.fields.vectors)
        heavy = dead > _DEAD_ROWS or dead * self.columns.cell_count > _DEAD_CELLS * len(self.columns)
        return wasteful or (heavy and dead > self.columns.count)

    def keys(self, rows: Sequence[int]) -> list[int]:
        return self.columns.keys[list(rows)].tolist() if len(rows) else []

    def artifacts(self, rows: Sequence[int]) -> Iterator[StoredArtifact]:
        """Only a few are in memory at a time, since each may be large."""
        keys = self.keys(rows)
        while keys:
            bodies = self.store.bodies(keys, 1_000_000)
            yield from map(StoredArtifact.decode, bodies)
            keys = keys[len(bodies) :]

    def rows_of(self, refs: Sequence[bytes]) -> dict[bytes, int]:
        keys = self.store.keys_of(refs)
        return dict(zip(keys, self.columns.rows_of(list(keys.values())).tolist(), strict=True))

    def verdicts(self, where: Filter | None) -> GrowingArray:
        """What a filter said of the payloads read for it so far. A row never changes, so this stays true."""
        name = repr(where.tree) if where else ""
        return self._verdicts.setdefault(name, GrowingArray(np.int8))

    def apply(self, changes: Sequence[IndexChange], position: int | None) -> None:
        """Take in part of the log. Doing so twice, as after a crash, changes nothing."""
        in_order = (change for change in changes if not isinstance(change, LeftOut))
        for _, same in groupby(in_order, type):
            run = list(same)
            self._publish([change for change in run if isinstance(change, IndexedArtifact)])
            self._forget([change for change in run if isinstance(change, Forgotten)])
            for event in (change for change in run if isinstance(change, Event)):
                self._reindex(event.ref)
        self._leave_out([change for change in changes if isinstance(change, LeftOut)])
        if position is not None:
            self.position = position
            self.store.set("position", position)
            self.store.commit()

    def remove_some(self, type: str) -> bool:
        """Take artifacts of a type out of the index, and say whether there may be more."""
        of_type = planner.bounds(Condition(("@type",), "$eq", type), self.columns).sure
        rows = np.flatnonzero(of_type & self.columns.live)[:_REMOVED_AT_ONCE]
        self._erase(self.store.keys_by_ref(self.keys(rows.tolist())))
        return len(rows) == _REMOVED_AT_ONCE

    def _publish(self, records: list[IndexedArtifact]) -> None:
        newest = {record.ref: record for record in sorted(records, key=lambda record: record.revision)}
        current = self.rows_of(list(newest)) if records else {}
        for ref, row in current.items():
            if self.columns.revisions[row] >= newest[ref].revision:
                del newest[ref]
        if not newest:
            return
        first = len(self.columns)
        successors = {current[ref]: row for row, ref in enumerate(newest, first) if ref in current}
        records = list(newest.values())
        self.store.replace(self.keys(list(successors)))
        keys = self.store.add(records)
        self.columns.extend(keys, [r.revision for r in records], [r.cells.packed for r in records])
        self.fields.add(keys, records)
        self._retire(successors)

    def _leave_out(self, successors: list[LeftOut]) -> None:
        newest = dict(sorted(successors))
        current = self.rows_of(list(newest)) if newest else {}
        keys = self.columns.keys
        revisions = self.columns.revisions
        self._erase({ref: int(keys[row]) for ref, row in current.items() if revisions[row] < newest[ref]})

    def _erase(self, keys: dict[bytes, int]) -> None:
        """Also from the disk, since a later tombstone would find no row that leads to their words."""
        if keys:
            self.store.forget(keys)
            self._retire(dict.fromkeys(self.columns.rows_of(list(keys.values())).tolist()))

    def _forget(self, entries: list[Forgotten]) -> None:
        if not entries:
            return
        self._erase(self.store.keys_of([bytes.fromhex(entry.ref) for entry in entries]))
        self.forgotten_at = max([self.forgotten_at, *(each.sequence for each in entries if not each.expired)])
        self.expired_at = max([self.expired_at, *(each.sequence for each in entries if each.expired)])
        self.store.set("forgotten_at", self.forgotten_at)
        self.store.set("expired_at", self.expired_at)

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
