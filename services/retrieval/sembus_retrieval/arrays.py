"""NumPy arrays that grow at the end."""

from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Mask: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]


class GrowingArray:
    __slots__ = ("_buffer", "_size")

    def __init__(self, dtype: DTypeLike) -> None:
        self._buffer: NDArray[Any] = np.empty(0, dtype)
        self._size = 0

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self:
        array = cls(values.dtype)
        array.extend(values)
        return array

    def __len__(self) -> int:
        return self._size

    @property
    def all(self) -> NDArray[Any]:
        """A writable view, good until the array next grows."""
        return self._buffer[: self._size]

    def extend(self, values: NDArray[Any]) -> None:
        self._reserve(len(values))[:] = values

    def pad(self, size: int, value: int) -> None:
        """Grow to `size` with copies of `value`."""
        self._reserve(size - self._size)[:] = value

    def _reserve(self, count: int) -> NDArray[Any]:
        start = self._size
        end = self._size + count
        if end > len(self._buffer):
            larger = np.empty(end + start // 2, self._buffer.dtype)
            larger[:start] = self.all
            self._buffer = larger
        self._size = end
        return self._buffer[start:end]
