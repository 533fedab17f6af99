"""The index folder: the store, the columns and the views, kept in step. Used from one thread only."""

import secrets
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from sembus_core.filters import Filter
from sembus_core.log import Entry, Event, Forgotten, Published
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_retrieval.arrays import GrowingArray
from sembus_retrieval.filtering.columns import Columns
from sembus_retrieval.filtering.encode import facts_of
from sembus_retrieval.storage.artifacts import ArtifactStore, Damaged, IndexedArtifact
from sembus_retrieval.storage.field_index import FAILED, FieldIndex, Model, may_have, text_in
from sembus_retrieval.storage.text import chunking
from sembus_retrieval.storage.text.bm25 import WordIndex
from sembus_retrieval.storage.vectors.file import Origin

# Raise it with any change to the files, or to how text is cut into words or passages.
FORMAT = 1
REINDEX_TOPIC = "reindex"
MAX_FIELD_VIEWS = 16
# One turn of the thread takes this much, so that a search never waits long for it.
TURN_ARTIFACTS = 128
TURN_CHARACTERS = 200_000

_DATABASE = "artifacts.sqlite"
_REMEMBERED_FILTERS = 16

IndexChange = IndexedArtifact | Forgotten | Event


class PendingWordIndex(NamedTuple):
    """A word index that is being built beside the ones in use."""

    field: str | None
    words: WordIndex


def change_of(entry: Entry) -> IndexChange | None:
    match entry:
        case Published(ref=ref, artifact=artifact):
            text = text_in(artifact, None).joined
            readers = None if artifact.visible_to is None else [artifact.producer, *artifact.visible_to]
            found = facts_of(artifact.payload, artifact.envelope(), readers, len(chunking.split(text)))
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
        (folder / "vectors").mkdir(parents=True, exist_ok=True)
        self.views: dict[str | None, FieldIndex] = {}
        self.draft: PendingWordIndex | None = None
        self._verdicts: LRUCache[str, GrowingArray] = LRUCache(_REMEMBERED_FILTERS)
        self.store = store = ArtifactStore(folder / _DATABASE)
        with ExitStack() as undo:
            undo.callback(self.close)
            self.position: int = store.get("position", 0)
            identity = {"format": FORMAT, "epoch": epoch}
            if store.get("identity", identity) != identity or self.position > log_end:
                raise Damaged("it is of another log, or another version of sembus")
            if store.get("identity") is None:
                store.set("identity", identity)
                _remove_all_but(folder / "vectors", [])
            self._load()
            undo.pop_all()

    def _load(self) -> None:
        store = self.store
        self.columns = Columns()
        for keys, revisions, packed in store.entries():
            self.columns.extend(keys, revisions, packed)
        if store.dead(self.columns.count) > max(self.columns.count // 2, 10_000):
            store.compact()
        self.generation: int = store.get("generation", 0)
        self.engines: list[str] = store.get("engines", [])
        self.forgets: int = store.get("forgets", 0)
        self.erased: int = store.get("erased", 0)  # how many of them have left the files
        self.model = Model(*saved) if (saved := store.get("model")) else None
        removed = store.removed()
        for field, name, committed, backlog in store.get("views", [[None, _words_name(), 0, 0]]):
            if not committed:
                shutil.rmtree(self.folder / name, ignore_errors=True)
            view = self._add_view(field, WordIndex(self.folder / name, committed, removed), backlog)
            while self.feed(PendingWordIndex(field, view.words)):
                pass
        self._remove_stray_words()
        self.commit_words()
        self.save()

    def close(self) -> None:
        for view in self.views.values():
            view.words.close()
            if view.space:
                view.space.close()
        if self.draft:
            self.draft.words.close()
        self.store.close()

    @property
    def main(self) -> FieldIndex:
        return self.views[None]

    def needs_reopening(self) -> bool:
        """Whether so much was replaced or forgotten that it pays to load everything again."""
        if not (self.folder / _DATABASE).exists():
            raise Damaged("its folder was deleted")
        dead = len(self.columns) - self.columns.count
        spaces = (view.space for view in self.views.values() if view.space)
        return dead > max(self.columns.count, 50_000) or any(space.wasteful for space in spaces)

    def artifacts(self, rows: Sequence[int]) -> list[StoredArtifact]:
        keys = self.columns.keys[list(rows)].tolist() if len(rows) else []
        return [StoredArtifact.decode(body) for body in self.store.bodies(keys)]

    def rows_of(self, refs: Sequence[bytes]) -> dict[bytes, int]:
        keys = self.store.keys_of(refs)
        return dict(zip(keys, self.columns.rows_of(list(keys.values())).tolist(), strict=True))

    def texts(self, field: str | None, rows: Sequence[int], size: int | None = None) -> list[str]:
        """The text of each row, or of as many as make up about `size` bytes in the store."""
        keys = self.columns.keys[list(rows)].tolist()
        if field is None:
            return self.store.texts(keys, size)
        return [text_in(StoredArtifact.decode(body), field).joined for body in self.store.bodies(keys, size)]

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
        self.columns.extend(keys, [r.revision for r in records], [r.facts.packed for r in records])
        for field, view in self.views.items():
            if field is None:
                texts = [record.text for record in records]
            else:
                texts = [text_in(StoredArtifact.decode(record.body), field).joined for record in records]
            view.grow([bool(text) for text in texts])
            for key, text, record in zip(keys, texts, records, strict=True):
                view.words.add(key, text, record.facts.label_bytes)
        self._retire(successors.keys(), successors.get)

    def _forget(self, ref: str) -> None:
        if rows := list(self.rows_of([bytes.fromhex(ref)]).values()):
            self.store.remove(self.columns.keys[rows].tolist())
            self._retire(rows, lambda _: None)
            self.forgets += 1
            self.store.set("forgets", self.forgets)

    def _retire(self, rows: Iterable[int], successor: Callable[[int], int | None]) -> None:
        if not (rows := list(rows)):
            return
        keys = self.columns.keys[rows].tolist()
        for view in self.views.values():
            view.words.remove(keys)
            for row in rows:
                view.retire(row, successor(row))
        if self.draft:
            self.draft.words.remove(keys)
        self.columns.retire(np.array(rows))

    def _reindex(self, ref: str | None) -> None:
        if ref is None:
            self.generation = (self.generation + 1) % 2**16
            self.store.set("generation", self.generation)
        for field, view in self.views.items():
            rows = np.flatnonzero(may_have(field, self.columns))
            if ref is not None:
                rows = np.intersect1d(
                    rows, np.fromiter(self.rows_of([bytes.fromhex(ref)]).values(), np.int64)
                )
            view.renew(rows)
            for row in [row for row in view.failures if view.needs[row] != FAILED]:
                del view.failures[row]

    def use_model(self, model: Model) -> None:
        """The vectors of the model before stay on disk, so that going back to it is cheap."""
        if model == self.model:
            return
        self._remove_vectors_except([model, self.model])
        for view in self.views.values():
            view.use_model(self.folder / "vectors", model, self.generation)
            if self.model:
                view.backlog = self.store.last_key
        self.model = model
        self.store.set("model", model)
        self._save_views()

    def origin(self, engine: str) -> Origin:
        if engine not in self.engines:
            self.engines.append(engine)
            self.store.set("engines", self.engines)
            self.store.commit()
        return Origin(self.engines.index(engine), self.generation)

    @property
    def words_changed(self) -> bool:
        return any(view.words.changed for view in self.views.values())

    def commit_words(self) -> None:
        """As `WordIndex.commit`, this may run on another thread."""
        for view in list(self.views.values()):
            if view.words.changed:
                view.words.commit()

    def save(self) -> None:
        """Note how far the word indexes are on disk. Nothing may have changed since `commit_words`."""
        self.store.clear_removed()
        self._save_views()

    def note_backlog(self) -> None:
        self.main.backlog = self.store.last_key
        self._save_views()

    def begin_draft(self, field: str | None) -> PendingWordIndex:
        if self.draft:
            self.draft.words.destroy()
        self.draft = PendingWordIndex(field, WordIndex(self.folder / _words_name()))
        return self.draft

    def feed(self, draft: PendingWordIndex) -> bool:
        """Add the next artifacts to a word index, and say whether there were any."""
        found = self.store.texts_after(draft.words.added, 4 * TURN_ARTIFACTS, TURN_CHARACTERS)
        if draft.field is not None and found:
            rows = self.columns.rows_of([key for key, _, _ in found]).tolist()
            texts = self.texts(draft.field, rows)
            found = [(key, text, labels) for (key, _, labels), text in zip(found, texts, strict=True)]
        for key, text, labels in found:
            draft.words.add(key, text, labels)
        return bool(found)

    def adopt(self, draft: PendingWordIndex) -> WordIndex | None:
        """Put the committed draft to use, and return the word index that it puts out of use."""
        self.draft = None
        if view := self.views.get(draft.field):
            old, view.words = view.words, draft.words
            self._save_views()
            return old
        self._add_view(draft.field, draft.words, self.store.last_key)
        fields = [view for view in self.views.values() if view.field is not None]
        if len(fields) <= MAX_FIELD_VIEWS:
            self._save_views()
            return None
        idle = self.views.pop(min(fields, key=lambda view: view.used_at).field)
        if idle.space:
            idle.space.close()
        self._save_views()
        self._remove_vectors_except([self.model])
        return idle.words

    def scrub(self) -> tuple[int, list[str | None]]:
        """Erase what is forgotten so far, and return its count and the word indexes that still hold it.

        tantivy keeps the words of a deleted document until it happens to merge, so those are built anew.
        """
        self.store.scrub()
        self._remove_vectors_except([self.model])
        for view in self.views.values():
            if view.space:
                view.space.discard_codes()
        return self.forgets, list(self.views)

    def note_erased(self, forgets: int) -> None:
        self._remove_stray_words()
        self.erased = forgets
        self.store.set("erased", forgets)
        self.store.commit()

    def _add_view(self, field: str | None, words: WordIndex, backlog: int) -> FieldIndex:
        view = self.views[field] = FieldIndex(field, words, self.columns, backlog)
        if self.model:
            view.use_model(self.folder / "vectors", self.model, self.generation)
        return view

    def _save_views(self) -> None:
        views = self.views.values()
        self.store.set("views", [[v.field, v.words.folder.name, v.words.committed, v.backlog] for v in views])
        self.store.commit()

    def _remove_stray_words(self) -> None:
        in_use = {view.words.folder for view in self.views.values()}
        for folder in set(self.folder.glob("words-*")) - in_use:
            shutil.rmtree(folder)

    def _remove_vectors_except(self, models: Sequence[Model | None]) -> None:
        folder = self.folder / "vectors"
        kept = [view.stem(folder, model).name for view in self.views.values() for model in models if model]
        _remove_all_but(folder, kept)


def _words_name() -> str:
    return f"words-{secrets.token_hex(6)}"


def _remove_all_but(folder: Path, stems: Sequence[str]) -> None:
    for path in folder.iterdir():
        if path.stem not in stems:
            path.unlink()
