"""An artifact reduced to what filters ask about: cells of 16 bytes, each a column and a value.

Strings are kept as hashes, so cells are small and hold no text.
"""

import math
import struct
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from sembus_core.filters import DECIMAL_FIELDS, ENVELOPE_FIELDS
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_retrieval.arrays import Ints

CELL_BYTES = 16
# A payload with more values is left to the filter code, so that one artifact cannot fill the memory.
MAX_VALUES = 256
# And so is one with a longer path, which would be hashed again for each value below it.
MAX_PATH_CHARACTERS = 500
# Short strings tend to repeat. They are given to the word index too, which can then filter as it ranks.
MAX_LABEL = 32
_LARGEST_LABEL = 100_000  # of whole numbers
_ALWAYS_LABELS = ("@type", "@producer", "@thread")
_NEVER_LABELS = ("@id", "@created_at", "@confidence", "@caused_by")
_CONTAINERS = (dict, list, tuple)

Path: TypeAlias = tuple[str, ...]
# "symbol" holds strings, booleans and null; "container" only says that an object or array is there.
Kind: TypeAlias = Literal["symbol", "number", "container", "internal"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NO_VALUE = bytes(8)
_LARGEST_FLOAT = 1e308
_pack = struct.Struct("<d").pack


class Cells(NamedTuple):
    packed: bytes
    labels: int  # how many of them, from the first, are labels

    @property
    def label_bytes(self) -> bytes:
        return self.packed[: self.labels * CELL_BYTES]


class _Field(NamedTuple):
    """The columns of one path."""

    symbol: bytes
    number: bytes
    container: bytes
    has_labels: bool
    longest_label: float

    @classmethod
    def at(cls, path: Path) -> Self:
        return cls(
            column("symbol", path),
            column("number", path),
            column("container", path),
            has_labels=path[0] not in _NEVER_LABELS,
            longest_label=math.inf if path[0] in _ALWAYS_LABELS else MAX_LABEL,
        )

    def cell(self, value: Any) -> tuple[bytes, bool]:
        """The cell that says this field holds the value, and whether it is a label."""
        if isinstance(value, str):
            if self.has_labels and len(value) <= self.longest_label:
                return self.symbol + _common_symbol(value), True
            return self.symbol + symbol(value), False
        if value is None or isinstance(value, bool):
            return self.symbol + _common_symbol(value), self.has_labels and value is not None
        if isinstance(value, _CONTAINERS):
            return self.container + _NO_VALUE, False
        rounded = number(value)
        is_small = abs(rounded) < _LARGEST_LABEL and rounded.is_integer() and not isinstance(value, datetime)
        return self.number + _pack(rounded), self.has_labels and is_small


def column(kind: Kind, path: Path) -> bytes:
    return _hash(repr((kind, path)))


def symbol(value: str | bool | None) -> bytes:
    return _hash(f"s{value}" if isinstance(value, str) else f"c{value}")


def number(value: float | datetime) -> float:
    """Rounding keeps the order, so only comparisons with numbers past 2**53 can go wrong."""
    if isinstance(value, datetime):
        return float((value - _EPOCH) // _MICROSECOND)
    if abs(value) > _LARGEST_FLOAT:
        return _LARGEST_FLOAT if value > 0 else -_LARGEST_FLOAT
    return value + 0.0  # The sum also turns -0.0 into 0.0.


def label(path: Path, value: object) -> bytes | None:
    """The cell that says `path` holds `value`, if it is one that the word index is given."""
    cell, is_label = _Field.at(path).cell(value)
    return cell if is_label else None


def _hash(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()


_common_field = lru_cache(maxsize=4096)(_Field.at)
_common_symbol = lru_cache(maxsize=4096)(symbol)

RESTRICTED = column("internal", ("restricted",))
READER = column("internal", ("reader",))
OPAQUE = column("internal", ("opaque",))
CHUNKS = column("internal", ("chunks",))
POSITION = column("internal", ("position",))  # in the log; for a document of a batch, that of its commit
CONFIDENCE = column("number", ("@confidence",))
CREATED_AT = column("number", ("@created_at",))
PRODUCER = column("symbol", ("@producer",))
ID = column("symbol", ("@id",))
SUPERSEDES = column("internal", ("supersedes",))
INTERNAL = (RESTRICTED, READER, OPAQUE, CHUNKS, POSITION, SUPERSEDES)


def names(producers: Ints, ids: Ints) -> Ints:
    """One number for each identity, from the cells of its producer and id."""
    named: Ints = producers * 31 + ids
    return named


def cells_of(artifact: StoredArtifact, chunks: int, position: int) -> Cells:
    labels: list[bytes] = []
    others = [CHUNKS + chunks.to_bytes(8, "little"), POSITION + position.to_bytes(8, "little")]
    envelope = artifact.envelope()
    # A decimal is text to some conditions and a number to others, so only the filter code can say.
    in_payload = None if envelope.pop(DECIMAL_FIELDS, None) else _values(artifact.payload)
    values: list[tuple[Path, Any]] = [
        ((name,), value) for name, value in envelope.items() if value is not None
    ]
    if in_payload is None:
        # A label too, so that a search narrowed by labels can still admit this artifact.
        labels.append(OPAQUE + _NO_VALUE)
    else:
        values += in_payload
    values += [((name,), each) for name in ("@tags", "@caused_by") for each in envelope.get(name, ())]
    for path, value in values:
        cell, is_label = _common_field(path).cell(value)
        (labels if is_label else others).append(cell)
    for target in artifact.supersedes:
        producer, id = (np.frombuffer(symbol(part), "<i8") for part in (target.producer, target.id))
        others.append(SUPERSEDES + names(producer, id).tobytes())
    if artifact.visible_to is not None:
        others.append(RESTRICTED + _NO_VALUE)
        others += [READER + _common_symbol(agent) for agent in (artifact.producer, *artifact.visible_to)]
    return Cells(b"".join(labels + others), len(labels))


def label_tokens(packed: bytes) -> str:
    return packed.hex(" ", CELL_BYTES)


OPAQUE_TOKEN = label_tokens(OPAQUE + _NO_VALUE)


def _values(payload: Mapping[str, Any]) -> list[tuple[Path, Any]] | None:
    """Every value that a dotted path reaches without naming a position, or None if there are too many."""
    found: list[tuple[Path, Any]] = [
        ((name,), value) for name, value in payload.items() if name not in ENVELOPE_FIELDS
    ]
    for path, value in found:  # Appending while iterating walks the payload breadth first.
        if isinstance(value, dict):
            found += [((*path, name), item) for name, item in value.items()]
        elif isinstance(value, list):
            # Paths do not lead into an array within an array.
            found += [(path, item) for item in value if not isinstance(item, list)]
        if len(found) > MAX_VALUES or sum(map(len, path)) > MAX_PATH_CHARACTERS:
            return None
    return found
