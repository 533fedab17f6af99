"""What examples and groups read of a text: the start of the writer's prose for its meaning, and its words."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.text import Text, meaning_of, text_of
from sembus_router.learning.words import words_of
from sembus_router.matching.denials import without_denials
from sembus_router.matching.own_words import own_words
from sembus_router.matching.passages import EXAMPLE_UNITS, Bounds, end_of_units, split

WINDOW = 8_000  # characters that are read
PROSE = ""  # recorded in place of a field's name, where none was named

_PLAIN = 160  # one line of no more characters is taken as it is
_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|[\u3002\uff01\uff1f]|(?=[\t\r\n]|  |\Z))")
_NO_DIGITS = str.maketrans("", "", "0123456789")
# A sentence is boilerplate if it stands in so many of the longer examples, and not only in one member's.
_BOILERPLATE_COUNT = 3
_BOILERPLATE_SHARE = 0.1


class Start(NamedTuple):
    text: str  # to be embedded
    runs: list[Bounds]  # the unbroken stretches of the original that it is made of
    is_all: bool  # of the prose


class Excerpt:
    """Positions in `written` are positions in the text."""

    __slots__ = ("_is_verbatim", "_sentences", "words", "written")

    def __init__(self, text: str) -> None:
        text = text[:WINDOW]
        self.written = without_denials(text)
        self._is_verbatim = self.written == text
        self._sentences: list[tuple[Bounds, int]] = []  # each with a key that ignores case and numbers
        if len(text) > _PLAIN or "\n" in text:
            self.written, prose = own_words(self.written)
            self._sentences = [
                (found.span(), hash(found[0].rstrip().lower().translate(_NO_DIGITS)))
                for found in _SENTENCE.finditer(prose)
            ]
        self.words = words_of(self.written)

    def start(self, boilerplate: Set[int]) -> Start:
        if not self._sentences:
            text = self.written.replace("\t", " ") if self._is_verbatim else " ".join(self.written.split())
            return Start(text, [(0, len(self.written))], True)
        runs = self._runs(boilerplate)
        prose = " ".join(self.written[start:end] for start, end in runs)
        room = cut = end_of_units(prose, EXAMPLE_UNITS)
        kept = []
        for start, end in runs:
            if room > 0:
                kept.append((start, start + len(self.written[start : min(end, start + room)].rstrip())))
            room -= end - start + 1
        return Start(" ".join(prose[:cut].split()), kept, cut == len(prose))

    def passages(self, boilerplate: Set[int]) -> list[Bounds]:
        runs = self._runs(boilerplate)
        return [(start + a, start + b) for start, end in runs for a, b in split(self.written[start:end])]

    def part(self, start: int, end: int) -> "Excerpt":
        """As if nothing else had been written."""
        part = Excerpt("")
        part.written = " " * start + self.written[start:end]
        part.words = words_of(part.written)
        return part

    def sentence_keys(self) -> set[int]:
        """Empty for a text too short to hold both a request and boilerplate."""
        return {key for _, key in self._sentences} if len(self._sentences) > 2 else set()

    def _runs(self, boilerplate: Set[int]) -> list[Bounds]:
        kept = [bounds for bounds, key in self._sentences if key not in boilerplate]
        runs: list[Bounds] = []
        for start, end in kept or [bounds for bounds, _ in self._sentences]:
            # What was left out is spaces now, and a cited passage must not take it back in.
            gap = self.written[runs[-1][1] : start] if runs else "none"
            if not gap.strip() and gap.count(" ") <= 2:
                start = runs.pop()[0]
            runs.append((start, end))
        return runs


def boilerplate_of(sides: Iterable[Sequence[Excerpt]]) -> frozenset[int]:
    """The sentences of a form. A side is one member's examples, or its counter-examples."""
    in_texts = Counter[int]()
    in_sides = Counter[int]()
    texts = 0
    for side in sides:
        by_excerpt = (excerpt.sentence_keys() for excerpt in side)
        keys = [its_keys for its_keys in by_excerpt if its_keys]
        texts += len(keys)
        in_texts.update(key for each in keys for key in each)
        in_sides.update(set().union(*keys))
    needed = max(_BOILERPLATE_COUNT, _BOILERPLATE_SHARE * texts)
    return frozenset(key for key, count in in_texts.items() if count >= needed and in_sides[key] > 1)


def text_in(artifact: StoredArtifact, field: str | None) -> Text:
    return meaning_of(artifact.payload, [field] if field else artifact.text_fields)


def recorded_text(artifact: StoredArtifact, field: str | None) -> Text:
    """The text that recorded positions count in. Stored format: None is all strings, prose or not."""
    return text_of(artifact.payload, artifact.text_fields) if field is None else text_in(artifact, field)


def as_example(text: Text) -> str:
    """The window of an artifact's text, with every string at the position that it has in `text.joined`.

    A string of several lines starts a line. One of a single line follows a tab, because a field that holds
    a line of a log, say, is the message and nothing that was pasted into it.
    """
    if len(text.parts) == 1:
        return text.joined[:WINDOW]
    pieces = []
    for _, start, end in text.parts:
        if start >= WINDOW:
            break
        string = text.joined[start : min(end, WINDOW)]
        pieces += ["\n" if "\n" in string else "\t", string]
    return "".join(pieces[1:])
