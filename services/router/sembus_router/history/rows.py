"""Stored format: the rows of the history. They hold numbers and fixed words, and no payload text.

A subscription is named by its id, and `sequence` is a delivery's place in its stream: 0 where it has none.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, get_args

from pydantic_core import from_json, to_json

from sembus_router.matching.scored import Scored

VERSION = 2
BLOCK = 256  # revisions, or sequences, whose rows share a subject

Via = Literal[
    "match", "replay", "assign", "escalation", "retry", "unrecorded", "to", "fallback", "decline", "handover"
]
Why = Literal["scored", "to", "stayed", "held", "moved", "waits", "judged", "unjudged"]
EndState = Literal["dead", "expired", "rerouted", "discarded", "declined", "cancelled"]


class Delivered(NamedTuple):
    revision: int
    subscription: int
    sequence: int
    via: Via
    scored: Scored | None = None
    source: int = 0  # the subscription that it was escalated from


class Assigning(NamedTuple):
    """A copy is about to be stored, after this sequence of the subscription's stream."""

    revision: int
    subscription: int
    after: int


class Missed(NamedTuple):
    """A near miss. With no subscription, it says only that somebody wanted the type."""

    revision: int
    subscription: int = 0
    scored: Scored | None = None
    rival: int = 0
    scores: list[tuple[float, float]] | None = None  # each query's, and its threshold


class Picked(NamedTuple):
    """What a group decided beyond the score. After `waits` another such row follows."""

    revision: int
    unit: int  # the group's
    why: Why
    member: int = 0  # who got it, or has its thread all the same; 0 for nobody
    former: int = 0  # who had its thread before
    runner_up: int = 0  # of a thread's message: the likeliest other member that it fitted


class Joined(NamedTuple):
    """It left a join or a batch, in the delivery whose first member is `first`."""

    revision: int
    subscription: int
    sequence: int
    first: int


class Issued(NamedTuple):
    """A further copy of the delivery was stored. With the sequence 0 it was held back."""

    revision: int
    subscription: int
    sequence: int
    held: int = 0  # where it had been held back


class Ended(NamedTuple):
    revision: int
    subscription: int
    sequence: int
    state: EndState
    detail: str
    attempts: int = 0
    note: int = 0  # the record of the log that holds a worker's own words on it


class Queued(NamedTuple):
    revision: int
    queue: Literal["unmatched", "rejected"]
    sequence: int


class Released(NamedTuple):
    """It was delayed, and became due at this sequence of the log."""

    revision: int
    sequence: int


class Caused(NamedTuple):
    revision: int
    effect: int
    answers: bool


Row = Delivered | Assigning | Missed | Picked | Joined | Issued | Ended | Queued | Released | Caused
Timed = tuple[int, Row]  # with the time in nanoseconds
StoredRow = list[Any]  # the letter of its kind, its revision, and its other fields

# A kind is stored as the first letter of its name, so no two may begin alike.
_KINDS: dict[str, Any] = {kind.__name__[0]: kind for kind in get_args(Row)}
_SCORED_AT = {"D": Delivered._fields.index("scored"), "M": Missed._fields.index("scored")}
_LENGTHS = {
    letter: range(len(kind._fields) - len(kind._field_defaults), len(kind._fields) + 1)
    for letter, kind in _KINDS.items()
}
_LETTERS = {kind: letter for letter, kind in _KINDS.items()}


def encode(rows: Iterable[Row], time_ns: int) -> bytes:
    stored = []
    for row in rows:
        letter = _LETTERS[type(row)]
        fields: StoredRow = [letter, *row]
        if letter in _SCORED_AT:
            at = _SCORED_AT[letter] + 1  # after the letter
            if fields[at]:
                fields[at] = tuple(fields[at])  # a named tuple takes several times as long to write
        stored.append(fields)
    return to_json([VERSION, time_ns, stored])


def decode(body: bytes) -> tuple[int, list[StoredRow]]:
    """The time and the rows, of which few are wanted. Raises ValueError for a record of another version."""
    try:
        version, time_ns, stored = from_json(body)
        if version != VERSION:
            raise ValueError(f"it is of version {version}; upgrade the router")
        if all(len(row) - 1 in _LENGTHS[row[0]] for row in stored):
            return time_ns, stored
    except (TypeError, KeyError, IndexError):
        pass
    raise ValueError("it has rows of an unknown kind; upgrade the router")


def row_of(stored: StoredRow) -> Row:
    letter, *fields = stored
    at = _SCORED_AT.get(letter)
    if at is not None and at < len(fields) and fields[at]:
        known_fields = fields[at][: len(Scored._fields)]  # a later release may have added some
        fields[at] = Scored(*known_fields)
    row: Row = _KINDS[letter](*fields)
    return row
