"""BM25 over whole artifacts, in tantivy."""

import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import tantivy
from tantivy import Occur, Query

from sembus_retrieval.arrays import Floats, Ints
from sembus_retrieval.filtering.encode import label_tokens
from sembus_retrieval.storage.artifacts import Damaged
from sembus_retrieval.storage.text import tokenizer

_WRITER_BYTES = 96_000_000


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_unsigned_field("key", indexed=True, fast=True)
    builder.add_text_field("text", tokenizer_name="words", index_option="freq")
    builder.add_text_field("labels", tokenizer_name="labels", index_option="basic")
    return builder.build()


_SCHEMA = _schema()


class WordIndex:
    """Holds the artifacts up to the key `added`. Searches see those up to the last `commit`."""

    def __init__(self, folder: Path, added: int = 0, removed: Iterable[int] = ()) -> None:
        self.folder = folder
        self.added = self.committed = added
        self.changed = False
        if added and not (folder / "meta.json").exists():
            raise Damaged("a word index is missing")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._index = tantivy.Index(_SCHEMA, str(folder))
            self._index.register_tokenizer("words", tokenizer.analyzer())
            labels = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace()).build()
            self._index.register_tokenizer("labels", labels)
            self._index.config_reader("manual")
            self._writer = self._index.writer(_WRITER_BYTES, num_threads=1)
            if added:
                # A crash can fall between tantivy's commit and the store's note of it.
                beyond = Query.range_query(_SCHEMA, "key", tantivy.FieldType.Unsigned, added + 1)
                self._writer.delete_documents_by_query(beyond)
                self.remove(removed)
                self.commit()
        except ValueError as error:  # tantivy's only kind of error
            raise Damaged("a word index cannot be opened") from error
        self._searcher = self._index.searcher()

    def add(self, key: int, text: str, labels: bytes) -> None:
        self.added = key
        self.changed = True
        if text:
            document = tantivy.Document()
            document.add_unsigned("key", key)
            document.add_text("text", tokenizer.prepare(text))
            document.add_text("labels", label_tokens(labels))
            self._writer.add_document(document)

    def remove(self, keys: Iterable[int]) -> None:
        """Hides the artifacts. Their words stay in the files until the index is built anew."""
        if held := [key for key in keys if key <= self.added]:
            self._writer.delete_documents_by_query(Query.term_set_query(_SCHEMA, "key", held))
            self.changed = True

    def commit(self) -> None:
        """May run on another thread beside searches, but not beside other writes."""
        try:
            self._writer.commit()
            self._index.reload()
        except ValueError as error:
            raise Damaged("a word index cannot be written") from error
        self._searcher = self._index.searcher()
        self.committed, self.changed = self.added, False

    def close(self) -> None:
        # Dropping the writer discards what is not committed and abandons merges.
        del self._writer

    def destroy(self) -> None:
        self._writer.wait_merging_threads()  # A merge that outlived the folder could write to it again.
        shutil.rmtree(self.folder)

    def rarity(self, terms: Iterable[str]) -> dict[str, float]:
        total = self._searcher.num_docs
        return {t: float(np.log1p((total + 1) / (self._searcher.doc_freq("text", t) + 0.5))) for t in terms}

    def best(self, query: Query, limit: int) -> tuple[Ints, Floats]:
        """The keys and scores of the best matches, best first."""
        searcher = self._searcher
        try:
            hits = searcher.search(query, limit, count=False).hits
            keys = searcher.fast_field_values("key", [address for _, address in hits])
        except ValueError as error:
            raise Damaged("a word index cannot be read") from error
        # The order of a sum varies with the segment, and must not split a tie.
        return np.array(keys, np.int64), np.array([score for score, _ in hits], np.float64).round(5)


def any_term(terms: Sequence[str]) -> Query:
    clauses = []
    for term, count in Counter(terms).items():
        query = Query.term_query(_SCHEMA, "text", term, "freq")
        clauses.append((Occur.Should, query if count == 1 else Query.boost_query(query, count)))
    return Query.boolean_query(clauses)


def without(query: Query, other: Query) -> Query:
    return Query.boolean_query([(Occur.Must, query), (Occur.MustNot, other)])


def among_keys(query: Query, keys: Sequence[int]) -> Query:
    return _narrowed(query, [Query.term_set_query(_SCHEMA, "key", keys)])


def among_labels(query: Query, choices: Sequence[Sequence[str]]) -> Query:
    return _narrowed(query, [Query.term_set_query(_SCHEMA, "labels", choice) for choice in choices])


def _narrowed(query: Query, conditions: Sequence[Query]) -> Query:
    unscored = [(Occur.Must, Query.const_score_query(condition, 0.0)) for condition in conditions]
    return Query.boolean_query([(Occur.Must, query), *unscored])
