"""An artifact's text as search reads it: what is shown, its passages, and how each is cited."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple, Self

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.passages import Passage
from sembus_core.text import Text, meaning_of, text_of
from sembus_retrieval.storage.text import chunking, markdown
from sembus_retrieval.storage.text.condensing import condensed
from sembus_retrieval.storage.text.markdown import HIDDEN

# Past this many, neighbouring sections are joined, so that no text asks for a vector for each line.
MAX_SECTIONS = 2_000
_CONTEXT_CHARACTERS = 200
# The kinds of document whose text was taken out of a file, and so has no line numbers.
_CONVERTED = ("html", "docx", "pdf")
_HEADING_MARKS = re.compile(r"^#{1,6} ", re.MULTILINE)
_PAGE_END = re.compile("\f")
_SHOWN = re.compile(rf"[^\s](?:[^{HIDDEN}]*[^\s])?")


class Chunk(NamedTuple):
    start: int
    end: int
    heading: str | None = None
    context: str = ""  # the title and the headings above, which are embedded with the passage
    # The stretches that are embedded, if the payload has labels beside its prose. None stands for all.
    prose: Sequence[Sequence[int]] | None = None


@dataclass(frozen=True)
class Passages:
    text: str  # as long as the artifact's, with what is no text hidden
    packed: bytes | None = None  # None stands for plain text, which is cut when it is needed

    @classmethod
    def of(cls, artifact: StoredArtifact, path: str | None) -> Self:
        text = text_in(artifact, path)
        if not text.parts:
            return cls("")
        shown = markdown.without_binary(text.joined)
        body = _body(artifact, text)
        if body is None:
            chunks = [Chunk(*place) for place in chunking.split(shown)]
            if path is None and artifact.text_fields is None and len(text.parts) > 1:
                chunks = _with_prose(chunks, text, meaning_of(artifact.payload))
        else:
            shown, chunks = _document(shown, body, plain=artifact.payload.get("kind") == "text")
        simple = chunks in ([], [Chunk(0, len(shown))])
        passages = cls(shown, None if simple else json.dumps(chunks, ensure_ascii=False).encode())
        vars(passages)["chunks"] = chunks
        return passages

    @cached_property
    def chunks(self) -> list[Chunk]:
        return [
            Chunk(*each) for each in (json.loads(self.packed) if self.packed else chunking.split(self.text))
        ]

    def texts(self) -> list[str]:
        """Each passage, with the title and the headings that belong to it."""
        return [_in_context(chunk, self._text_of(chunk)) for chunk in self.chunks]

    def for_model(self) -> list[str]:
        """The text to embed for each passage. A lone one stays as it is, since the router embeds the same."""
        if len(self.chunks) <= 1:
            return [_in_context(chunk, self._prose_of(chunk)) for chunk in self.chunks]
        sections = (chunks for _, chunks in groupby(self.chunks, lambda chunk: chunk.heading))
        bodies = [body for chunks in sections for body in condensed(map(self._prose_of, chunks))]
        return list(map(_in_context, self.chunks, bodies))

    def cite(self, artifact: StoredArtifact, text: Text, number: int) -> Passage:
        chunk = self.chunks[number]
        lines = None
        page = None
        parts = [text.passage(start, end) for start, end in self._shown(chunk)]
        body = _body(artifact, text)
        if body is not None:
            start = max(chunk.start, body)
            end = len(self.text[: chunk.end].rstrip())
            kind = artifact.payload.get("kind")
            if kind == "pdf":
                page = 1 + text.joined.count("\f", body, start)
            elif kind not in _CONVERTED:
                lines = (1 + text.joined.count("\n", body, start), 1 + text.joined.count("\n", body, end))
        return Passage(
            text=" ".join(part.text for part in parts),
            spans=[span for part in parts for span in part.spans],
            chunk=number,
            heading=chunk.heading,
            lines=lines,
            page=page,
        )

    def _text_of(self, chunk: Chunk) -> str:
        return " ".join(self.text[start:end] for start, end in self._shown(chunk))

    def _prose_of(self, chunk: Chunk) -> str:
        if chunk.prose is None:
            return self._text_of(chunk)
        return " ".join(self._text_of(Chunk(start, end)) for start, end in chunk.prose)

    def _shown(self, chunk: Chunk) -> list[tuple[int, int]]:
        if self.text.find(HIDDEN, chunk.start, chunk.end) < 0:
            return [(chunk.start, chunk.end)]
        return [run.span() for run in _SHOWN.finditer(self.text, chunk.start, chunk.end)]


def _with_prose(chunks: list[Chunk], text: Text, meaning: Text) -> list[Chunk]:
    """A passage of labels alone is given another's prose, so that it never adds to a score."""
    if len(meaning.parts) == len(text.parts):
        return chunks
    paths = {path for path, _, _ in meaning.parts}
    starts, ends = zip(*((start, end) for path, start, end in text.parts if path in paths), strict=True)
    inside = []
    for chunk in chunks:
        numbers = range(bisect_right(ends, chunk.start), bisect_left(starts, chunk.end))
        inside.append([(max(starts[n], chunk.start), min(ends[n], chunk.end)) for n in numbers])
    first = next(filter(None, inside), None)
    return [chunk._replace(prose=prose or first) for chunk, prose in zip(chunks, inside, strict=True)]


def _in_context(chunk: Chunk, body: str) -> str:
    if chunk.heading:  # A model weighs the start most, so a section's own words come first.
        return f"{_HEADING_MARKS.sub('', body)}\n{chunk.context}".rstrip()
    return f"{chunk.context}\n{body}" if chunk.context else body


def text_in(artifact: StoredArtifact, path: str | None) -> Text:
    return text_of(artifact.payload, artifact.text_fields if path is None else [path])


def _body(artifact: StoredArtifact, text: Text) -> int | None:
    """Where a document's `text` starts, if this is a document and nothing but its title comes before."""
    payload = artifact.payload
    if artifact.type != "Document" and payload.get("kind") not in ("markdown", *_CONVERTED):
        return None
    if not 1 <= len(text.parts) <= 2 or text.joined[text.parts[-1][1] :] != payload.get("text"):
        return None
    return text.parts[-1][1]


def _document(text: str, body: int, plain: bool) -> tuple[str, list[Chunk]]:
    title = " ".join(text[:body].split())
    found = markdown.Outline(text[body:], 0, []) if plain else markdown.outline(text[body:])
    text = text[:body] + found.text
    chunks = list[Chunk]()
    opening = " ".join(found.text[: 2 * len(title) + 20].split())
    # A title that the text has too, or that is a file's name above its headings, is not cited.
    titled = found.start or found.headings or title.casefold() in opening.casefold()
    paged = text.count("\f") <= 2 * MAX_SECTIONS
    for start, end, above, own in _sections(found):
        heading = " > ".join([*above, *own]) or None
        first = 0 if not (chunks or titled or start) else body + start
        pages = [first, *(each.end() for each in _PAGE_END.finditer(text, first, body + end) if paged)]
        for low, high in pairwise([*pages, body + end]):
            for at, until in _trimmed(text, low, high):
                known = [*above, *own] if chunks and chunks[-1].start >= first else above
                named = title in [*above, *own] or not (chunks or found.headings or found.start)
                context = " > ".join(filter(None, known if named else [title, *known]))
                chunks.append(Chunk(at, until, heading, context[-_CONTEXT_CHARACTERS:]))
    return text, chunks or [Chunk(*place) for place in chunking.split(text)]


def _trimmed(text: str, low: int, high: int) -> list[tuple[int, int]]:
    part = text[low:high]
    low += len(part) - len(part.lstrip())
    return [(low + start, low + end) for start, end in chunking.split(part.strip())]


def _sections(found: markdown.Outline) -> Iterator[tuple[int, int, list[str], list[str]]]:
    """The range of each, the headings above it, and those inside it: one with no text joins the next."""
    path: list[markdown.Heading] = []
    start = text_from = found.start
    least = len(found.text) // MAX_SECTIONS if len(found.headings) > MAX_SECTIONS else 0
    for heading in [*found.headings, None]:
        end = heading.start if heading else len(found.text)
        if heading is None or (end - start >= least and found.text[text_from:end].strip()):
            above = [each.text for each in path if each.start < start]
            yield start, end, above, [each.text for each in path[len(above) :]]
            start = end
        if heading:
            path = [*(each for each in path if each.level < heading.level), heading]
            text_from = heading.end
