"""Checking and scaling vectors, and carrying them in pydantic models."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, WithJsonSchema

from sembus_core.errors import InvalidInput, TooLarge

Array = NDArray[np.float64]

MAX_DIMENSION = 8192
# Sums of squares of anything smaller stay finite.
_MAX_MAGNITUDE = 1e100


def as_floats(values: Any, what: str) -> NDArray[Any]:
    """A copy of `values` as one row of floats: float32 stays, and other numbers become float64."""
    try:
        array = np.array(values)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "fiu" or array.ndim != 1 or not array.size:
        raise InvalidInput(f"{what} is not a flat list of numbers; pass one number per dimension")
    if array.size > MAX_DIMENSION:
        raise TooLarge(f"{what} has {array.size} dimensions; pass at most {MAX_DIMENSION}")
    return array if array.dtype == np.float32 else array.astype(np.float64)


def as_vector(values: Any, what: str = "the vector", dimension: int | None = None) -> Array:
    floats = as_floats(values, what)
    if dimension is not None and floats.size != dimension:
        raise InvalidInput(f"{what} has {floats.size} dimensions; pass one with {dimension}")
    if not np.isfinite(floats).all() or float(np.abs(floats).max()) > _MAX_MAGNITUDE:
        raise InvalidInput(
            f"{what} is not finite, or exceeds {_MAX_MAGNITUDE:g}; check where it was computed"
        )
    return floats.astype(np.float64, copy=False)


def as_direction(values: Any, what: str = "the vector", dimension: int | None = None) -> Array:
    vector = unit(as_vector(values, what, dimension))
    if not vector.any():
        raise InvalidInput(f"{what} is zero and so has no direction; pass an embedding")
    return vector


def unit(vectors: Array) -> Array:
    """Scale a vector, or each row, to length 1. Zero stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    scaled: Array = np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 0)
    return scaled


Vector = Annotated[
    Array,
    PlainValidator(lambda values: as_vector(values)),
    PlainSerializer(lambda vector: vector.tolist(), return_type=list[float], when_used="json"),
    WithJsonSchema({"type": "array", "items": {"type": "number"}}),
]


class VectorModel(BaseModel):
    """A frozen model that holds vectors and still compares by value."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.model_dump(mode="json") == other.model_dump(mode="json")
