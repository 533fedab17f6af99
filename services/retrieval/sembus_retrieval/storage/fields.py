"""The fields that have an index: all text, and the paths that were searched last."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_retrieval.filtering.columns import Columns
from sembus_retrieval.storage.artifacts import ArtifactStore, IndexedArtifact
from sembus_retrieval.storage.field_index import FieldIndex
from sembus_retrieval.storage.text import markdown, tokenizer
from sembus_retrieval.storage.text.bm25 import WordIndex, WordPart
from sembus_retrieval.storage.text.passages import Passages, text_in
from sembus_retrieval.storage.vectors.index import VectorIndex
from sembus_retrieval.storage.vectors.models import Model, Models

MAX_FIELDS = 16
# One turn of the thread takes this much, so that a search never waits long for it.
TURN_ARTIFACTS = 128
TURN_CHARACTERS = 200_000


class Fields:
    def __init__(self, folder: Path, store: ArtifactStore, columns: Columns, models: Models) -> None:
        self.by_path: dict[str | None, FieldIndex] = {}
        self._folder = folder
        self._store = store
        self._columns = columns
        self._models = models
        self._building: WordIndex | None = None

    def __iter__(self) -> Iterator[FieldIndex]:
        return iter(list(self.by_path.values()))

    @property
    def main(self) -> FieldIndex:
        return self.by_path[None]

    @property
    def vectors(self) -> list[VectorIndex]:
        return [field.vectors for field in self if field.vectors]

    def load(self) -> None:
        removed = self._store.removed()
        for path, parts, committed, backlog in self._store.get("fields", [[None, [], 0, 0]]):
            words = self._add(path, WordIndex(self._folder, parts, committed), backlog).words
            words.remove(removed)
            while self.feed(path, words):
                pass
        self.remove_stray_words()
        self.commit_words()
        self.note_committed()

    def close(self) -> None:
        for each in (*(field.words for field in self), *self.vectors, self._building):
            if each:
                each.close()

    def passages(self, path: str | None, rows: Sequence[int], size: int | None = None) -> list[Passages]:
        """Those of each row, or of as many as make up about `size` bytes in the store."""
        keys = self._columns.keys[list(rows)].tolist()
        if path is None:
            return self._store.passages(keys, size)
        return [Passages.of(StoredArtifact.decode(body), path) for body in self._store.bodies(keys, size)]

    def add(self, keys: Sequence[int], records: Sequence[IndexedArtifact]) -> None:
        for field in self:
            texts = [r.terms if field.path is None else _terms_at(field.path, r.body) for r in records]
            field.grow(np.array([bool(text) for text in texts], np.bool_))
            for key, text, record in zip(keys, texts, records, strict=True):
                field.words.add(key, text, record.cells.label_bytes)

    def retire(self, successors: Mapping[int, int | None]) -> None:
        keys = self._columns.keys[list(successors)].tolist()
        for field in self:
            field.words.remove(keys)
            for row, successor in successors.items():
                field.retire(row, successor)
        if self._building:
            self._building.remove(keys)

    def use_model(self, model: Model) -> None:
        before = self._models.current
        if before != model:
            self._models.switch(model, self.by_path)
            for field in self:
                field.use_model(self._models)
                field.note_backlog(self._store.last_key if before else field.backlog)
            self._save()

    def note_backlog(self) -> None:
        self.main.note_backlog(self._store.last_key)
        self._save()

    def commit_words(self) -> None:
        """As `WordIndex.commit`, this may run on another thread."""
        for field in self:
            if field.words.changed:
                field.words.commit()

    def note_committed(self) -> None:
        """Nothing may have changed since `commit_words`."""
        self._store.clear_removed()
        self._save()

    def begin_words(self, first: int) -> WordIndex:
        """A word index of the keys from `first`, to be built beside the ones in use."""
        if self._building:
            self._building.close()
        self._building = WordIndex(self._folder, added=max(first - 1, 0))
        return self._building

    def feed(self, path: str | None, words: WordIndex, end: int | None = None) -> bool:
        """Add the next artifacts before the key `end` to a word index, and say whether there were any."""
        found = self._store.texts_after(words.added, end, 2 * TURN_ARTIFACTS, TURN_CHARACTERS)
        if path is None:
            texts = [tokenizer.prepare(text) for _, text, _ in found]
        else:
            bodies = self._store.bodies([key for key, _, _ in found], TURN_CHARACTERS)
            texts = [_terms_at(path, body) for body in bodies]
        for (key, _, labels), text in zip(found, texts, strict=False):
            words.add(key, text, labels)
        return bool(found)

    def adopt(self, path: str | None, words: WordIndex, first: int, end: int | None) -> list[WordPart]:
        """Put a committed word index to use, and return the parts that it puts out of use."""
        self._building = None
        unused = []
        field = self.by_path.get(path)
        if field:
            unused = field.words.replace(first, end, words)
        else:
            self._add(path, words, self._store.last_key)
        if len(self.by_path) > MAX_FIELDS + 1:
            idle = min((each for each in self if each.path), key=lambda each: each.used_at)
            unused = self.by_path.pop(idle.path).words.parts
            if idle.vectors:
                idle.vectors.close()
            self._models.remove_unused(self.by_path)
        self._save()
        return unused

    def remove_stray_words(self) -> None:
        used = {part.folder for field in self for part in field.words.parts}
        for folder in set(self._folder.glob("words-*")) - used:
            shutil.rmtree(folder)

    def _add(self, path: str | None, words: WordIndex, backlog: int) -> FieldIndex:
        field = self.by_path[path] = FieldIndex(path, words, self._columns, backlog)
        if self._models.current:
            field.use_model(self._models)
        return field

    def _save(self) -> None:
        self._store.set("fields", [[f.path, f.words.saved, f.words.committed, f.backlog] for f in self])
        self._store.commit()


def _terms_at(path: str, body: bytes) -> str:
    text = markdown.without_binary(text_in(StoredArtifact.decode(body), path).joined)
    return "" if text.isspace() else tokenizer.prepare(text)
