"""BM25 over whole artifacts, in tantivy.

tantivy keeps the words of a deleted document until it happens to merge, so erasing them means building
anew. An index is therefore kept in parts, each a range of keys, and only a part is built again.
"""

import bisect
import math
import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import cast

import numpy as np
import tantivy
from tantivy import Occur, Query

from sembus_retrieval.arrays import Floats, Ints
from sembus_retrieval.filtering.encode import label_tokens
from sembus_retrieval.storage.errors import Damaged
from sembus_retrieval.storage.text import tokenizer
from sembus_retrieval.threads import together

# A part of either size is built in a few seconds.
PART_ARTIFACTS = 250_000
PART_CHARACTERS = 100_000_000
_WRITER_BYTES = 96_000_000
# Each segment of a part is searched by itself. A part with more than this many is built anew, once.
_TIDY_SEGMENTS = 3
_CACHED_TERMS = 1_024

SavedPart = tuple[int, str, int]  # its first key, its folder's name, and the characters that it was given


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_unsigned_field("key", indexed=True, fast=True)
    builder.add_text_field("text", tokenizer_name="words", index_option="freq")
    builder.add_text_field("labels", tokenizer_name="labels", index_option="basic")
    return builder.build()


_SCHEMA = _schema()


class WordPart:
    def __init__(self, folder: Path, first: int, characters: int = 0) -> None:
        self.folder = folder
        self.first = first
        self.characters = characters
        self.changed = False
        self.is_rebuilt = False  # and has not grown since
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._index = tantivy.Index(_SCHEMA, str(folder))
            self._index.register_tokenizer("words", tokenizer.analyzer())
            labels = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace()).build()
            self._index.register_tokenizer("labels", labels)
            self._index.config_reader("manual")
            self._writer = self._index.writer(_WRITER_BYTES, num_threads=1)
            self._open_searcher()
        except ValueError as error:  # tantivy's only kind of error
            raise Damaged("a word index cannot be opened") from error
        self.size = self.searcher.num_docs

    def _open_searcher(self) -> None:
        self.searcher = self._index.searcher()
        # How many artifacts have a term. One search asks several times.
        self.having: Callable[[str], int] = lru_cache(_CACHED_TERMS)(partial(self.searcher.doc_freq, "text"))

    def best(self, query: Query, limit: int) -> tuple[list[int], list[float]]:
        """The keys and scores of the best matches."""
        searcher = self.searcher
        try:
            hits = searcher.search(query, limit, count=False).hits
            keys = searcher.fast_field_values("key", [address for _, address in hits])
        except ValueError as error:
            raise Damaged("a word index cannot be read") from error
        return cast(list[int], keys), [score for score, _ in hits]

    def add(self, key: int, terms: str, labels: bytes) -> None:
        document = tantivy.Document()
        document.add_unsigned("key", key)
        document.add_text("text", terms)
        document.add_text("labels", label_tokens(labels))
        self._writer.add_document(document)
        self.size += 1
        self.characters += len(terms)
        self.is_rebuilt = False
        self.changed = True

    def delete(self, query: Query) -> None:
        self._writer.delete_documents_by_query(query)
        self.changed = True

    def commit(self) -> None:
        try:
            self._writer.commit()
            self._index.reload()
        except ValueError as error:
            raise Damaged("a word index cannot be written") from error
        self._open_searcher()
        self.size = self.searcher.num_docs
        self.changed = False

    def close(self) -> None:
        # Dropping the writer discards what is not committed and abandons merges.
        del self._writer

    def destroy(self) -> None:
        self._writer.wait_merging_threads()  # A merge that outlived the folder could write to it again.
        shutil.rmtree(self.folder)


class WordIndex:
    """Holds the artifacts up to the key `added`. Searches see those up to the last `commit`."""

    def __init__(self, folder: Path, saved: Sequence[SavedPart] = (), added: int = 0) -> None:
        self.added = self.committed = added
        self.changed = False
        self._folder = folder
        if not all((folder / name / "meta.json").exists() for _, name, _ in saved):
            raise Damaged("a word index is missing")
        self.parts = [WordPart(folder / name, first, characters) for first, name, characters in saved]
        if self.parts:
            # A crash can fall between tantivy's commit and the store's note of it.
            self.parts[-1].delete(Query.range_query(_SCHEMA, "key", tantivy.FieldType.Unsigned, added + 1))
            self.changed = True

    @property
    def saved(self) -> list[SavedPart]:
        return [(p.first, p.folder.name, p.characters) for p in self.parts if p.first <= self.committed]

    def add(self, key: int, terms: str, labels: bytes) -> None:
        """`terms` is what `tokenizer.prepare` makes of the text."""
        self.added = key
        self.changed = True
        if terms:
            if not self.parts or _fullness(self.parts[-1:]) >= 1:
                self.parts.append(WordPart(self._folder / f"words-{secrets.token_hex(6)}", key))
            self.parts[-1].add(key, terms, labels)

    def remove(self, keys: Iterable[int]) -> None:
        """Hides the artifacts. Their words stay in the files until their part is built anew."""
        held: dict[int, list[int]] = {}
        for key in keys:
            number = self._part_of(key)
            if key <= self.added and number >= 0:
                held.setdefault(number, []).append(key)
        for number, some in held.items():
            self.parts[number].delete(Query.term_set_query(_SCHEMA, "key", some))
            self.changed = True

    def commit(self) -> None:
        """May run on another thread beside searches, but not beside other writes."""
        for part in self.parts:
            if part.changed:
                part.commit()
        self.committed = self.added
        self.changed = False

    def close(self) -> None:
        for part in self.parts:
            part.close()

    def ranges_holding(self, blocks: Iterable[range]) -> list[tuple[int, int | None]]:
        """The first key and the end of each run of parts to build anew. Small neighbours are taken along."""
        parts = self.parts
        found = list[tuple[int, int | None]]()
        end = 0
        touched = {n for keys in blocks for n in range(self._part_of(keys[0]), self._part_of(keys[-1]) + 1)}
        for number in sorted(touched):
            if number >= end:
                start = number - (number > end and _fullness(parts[number - 1 : number + 1]) < 0.5)
                end = number + 1 + (_fullness(parts[start : number + 2]) < 0.5)
                found.append((parts[start].first, parts[end].first if end < len(parts) else None))
        return found

    def untidy_range(self) -> tuple[int, int | None] | None:
        """The first key and the end of a part that has stopped growing, and would be quicker built anew."""
        ends = [*(part.first for part in self.parts[1:]), None]
        for part, end in zip(self.parts, ends, strict=False):
            is_closed = end is not None or _fullness([part]) >= 1
            if is_closed and not part.is_rebuilt and part.searcher.num_segments > _TIDY_SEGMENTS:
                return part.first, end
        return None

    def replace(self, first: int, end: int | None, built: "WordIndex") -> list[WordPart]:
        """Take a committed index for that range of keys, and return the parts that it puts out of use."""
        for part in built.parts:
            part.is_rebuilt = True
        unused = [part for part in self.parts if first <= part.first and (end is None or part.first < end)]
        kept = [part for part in self.parts if part not in unused]
        self.parts = sorted([*kept, *built.parts], key=lambda part: part.first)
        return unused

    def counts(self, terms: Iterable[str]) -> tuple[int, dict[str, int]]:
        """How many artifacts there are, and how many have each term."""
        having = {term: sum(part.having(term) for part in self.parts) for term in terms}
        return sum(part.searcher.num_docs for part in self.parts), having

    def best(self, terms: Sequence[str], narrow: Callable[[Query], Query], limit: int) -> tuple[Ints, Floats]:
        """The keys and scores of the best matches of any term, best first."""
        searches = [partial(part.best, narrow(self._query(part, terms)), limit) for part in self.parts]
        found = together(searches)
        keys = [key for some, _ in found for key in some]
        scores = [score for _, some in found for score in some]
        # The order of a sum varies with the segment, and must not split a tie.
        rounded = np.array(scores, np.float64).round(5)
        order = np.argsort(-rounded, kind="stable")[:limit]
        return np.array(keys, np.int64)[order], rounded[order]

    def _query(self, part: WordPart, terms: Sequence[str]) -> Query:
        """A part knows only its own frequencies, so each term is weighted to score as in the whole index."""
        weights: dict[str, float] = dict(Counter(terms))
        if len(self.parts) > 1:
            total, having = self.counts(weights)
            for term, count in having.items():
                weights[term] *= rarity(count, total) / rarity(part.having(term), part.searcher.num_docs)
        return any_term(weights)

    def _part_of(self, key: int) -> int:
        return bisect.bisect_right(self.parts, key, key=lambda part: part.first) - 1


def _fullness(parts: Sequence[WordPart]) -> float:
    return sum(max(part.size / PART_ARTIFACTS, part.characters / PART_CHARACTERS) for part in parts)


def rarity(having: int, total: int) -> float:
    """BM25's inverse document frequency. Deleted artifacts still count in `having`."""
    return math.log1p((max(total - having, 0) + 0.5) / (having + 0.5))


def any_term(weights: dict[str, float]) -> Query:
    clauses = []
    for term, weight in weights.items():
        query = Query.term_query(_SCHEMA, "text", term, "freq")
        clauses.append((Occur.Should, query if weight == 1 else Query.boost_query(query, weight)))
    return Query.boolean_query(clauses)


def with_keys(keys: Sequence[int]) -> Query:
    return Query.term_set_query(_SCHEMA, "key", keys)


def with_label(choice: Sequence[str]) -> Query:
    return Query.term_set_query(_SCHEMA, "labels", choice)


def narrowed(required: Sequence[Query], excluded: Sequence[Query], query: Query) -> Query:
    clauses = [(Occur.Must, Query.const_score_query(condition, 0.0)) for condition in required]
    clauses += [(Occur.MustNot, condition) for condition in excluded]
    return Query.boolean_query([(Occur.Must, query), *clauses]) if clauses else query
