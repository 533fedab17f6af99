"""State vectors in transit: exact to the bit, and checked by a hash."""

import hashlib
import json
import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from sembus_core.cortex.vectors import as_floats
from sembus_core.errors import InvalidInput

_MAX_TEXT = 256


class TransferType(StrEnum):
    """What a packet's vector v does to the state s of its target."""

    FULL_STATE = "full_state"
    """s becomes v."""
    PARTIAL_STATE = "partial_state"
    """s moves halfway to v."""
    SEMANTIC_DELTA = "semantic_delta"
    """v is added to s, at the length it has."""
    MEMORY_FRAGMENT = "memory_fragment"
    """v counts as one ordinary input."""
    COHERENCE_FIELD = "coherence_field"
    """s becomes 0.9 s + 0.1 v, as if v were feedback."""


class _Serialized(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    version: Literal[1]
    packet_id: str
    source_instance: str
    target_instance: str
    transfer_type: TransferType
    model: str | None
    dtype: Literal["float32", "float64"]
    state_vector: list[float | None]
    bits: list[str]
    checksum: str


@dataclass(init=False, eq=False)
class StateVectorPacket:
    """A vector on its way from one agent to another, sealed with a checksum when it is made."""

    packet_id: str
    source_instance: str
    target_instance: str
    transfer_type: TransferType
    state_vector: NDArray[Any] = field(repr=False)
    model: str | None
    checksum: str

    def __init__(
        self,
        packet_id: str,
        source_instance: str,
        target_instance: str,
        transfer_type: TransferType | str,
        state_vector: ArrayLike,
        model: str | None = None,
    ) -> None:
        """Make a packet, and seal it.

        Args:
            packet_id: A name of your choice.
            source_instance: The agent that sends it.
            target_instance: The agent whose state it changes.
            transfer_type: What the vector does to that state.
            state_vector: The vector.
            model: The embedding model. Without it only the dimension can be checked on arrival.

        Raises:
            InvalidInput: A name, the transfer type or the vector is not usable.
        """
        self.packet_id = _text(packet_id, "packet_id")
        self.source_instance = _text(source_instance, "source_instance")
        self.target_instance = _text(target_instance, "target_instance")
        if transfer_type not in list(TransferType):
            raise InvalidInput(f"unknown transfer type {transfer_type!r}; use {', '.join(TransferType)}")
        self.transfer_type = TransferType(transfer_type)
        self.state_vector = as_floats(state_vector, "the packet's vector")
        self.model = None if model is None else _text(model, "model")
        self.checksum = self._digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StateVectorPacket) and self.serialize() == other.serialize()

    def verify_integrity(self) -> bool:
        """Check the checksum.

        Returns:
            Whether every field is as it was when the packet was made.
        """
        return self.checksum == self._digest()

    def serialize(self) -> bytes:
        """Turn it into bytes.

        Returns:
            JSON, with each float both readable and as its IEEE 754 bits in hexadecimal.
        """
        return json.dumps(self._fields() | {"checksum": self.checksum}, separators=(",", ":")).encode()

    @classmethod
    def deserialize(cls, data: bytes | str) -> Self:
        """Read a packet. It keeps the checksum that it came with, for `verify_integrity` to judge.

        Args:
            data: From `serialize`.

        Returns:
            The packet.

        Raises:
            InvalidInput: The data is no packet.
        """
        try:
            read = _Serialized.model_validate_json(data)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "JSON"
            raise _corrupt(f"{where!r}: {first['msg']}") from None
        dtype = np.dtype(read.dtype)
        try:
            vector = np.frombuffer(bytes.fromhex("".join(read.bits)), dtype.newbyteorder(">")).astype(dtype)
        except ValueError:
            raise _corrupt("its bits are not whole floats in hexadecimal") from None
        # Compared as text, so that 0.0 and -0.0 differ.
        if _bits(vector) != read.bits or repr(_readable(vector)) != repr(read.state_vector):
            raise _corrupt("its floats and their bits disagree")
        packet = cls(
            read.packet_id, read.source_instance, read.target_instance, read.transfer_type, vector, read.model
        )
        packet.checksum = read.checksum
        return packet

    def _fields(self) -> dict[str, Any]:
        vector = as_floats(self.state_vector, "the packet's vector")
        return {
            "version": 1,
            "packet_id": self.packet_id,
            "source_instance": self.source_instance,
            "target_instance": self.target_instance,
            "transfer_type": self.transfer_type,
            "model": self.model,
            "dtype": vector.dtype.name,
            "state_vector": _readable(vector),
            "bits": _bits(vector),
        }

    def _digest(self) -> str:
        # The bits stand for the floats, which other languages print differently.
        sealed = [value for name, value in self._fields().items() if name != "state_vector"]
        return hashlib.sha256(json.dumps(sealed, separators=(",", ":")).encode()).hexdigest()


def _text(value: object, name: str) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= _MAX_TEXT or not value.isprintable():
        raise InvalidInput(f"a packet's {name} is not usable; pass 1 to {_MAX_TEXT} printable characters")
    return value


def _readable(vector: NDArray[Any]) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in vector.tolist()]


def _bits(vector: NDArray[Any]) -> list[str]:
    return vector.astype(vector.dtype.newbyteorder(">")).tobytes().hex(" ", vector.itemsize).split()


def _corrupt(reason: str) -> InvalidInput:
    return InvalidInput(f"the packet is corrupt ({reason}); ask its source to send it again")
