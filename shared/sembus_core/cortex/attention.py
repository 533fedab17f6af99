"""Query/key/value attention among agents, and fitting its projections."""

import io
import os
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sembus_core.cortex.state import DECAY
from sembus_core.cortex.vectors import MAX_DIMENSION, Array, as_direction, unit
from sembus_core.errors import InvalidInput

ATTENTION_DIM = 64
_MAX_ENTRY = 1e6
_NEGLIGIBLE = 1e-9
_NAMES = ("query", "key", "value")


@dataclass(frozen=True, eq=False)
class Projections:
    """Three matrices of shape (dimension, attention_dim). Values return through the transpose of `value`."""

    query: Array = field(repr=False)
    key: Array = field(repr=False)
    value: Array = field(repr=False)
    model: str | None = None

    def __post_init__(self) -> None:
        for name in _NAMES:
            matrix = np.asarray(getattr(self, name))
            if (
                matrix.dtype.kind not in "fiu"
                or matrix.ndim != 2
                or matrix.shape != np.shape(self.query)
                or not 0 < matrix.shape[1] <= matrix.shape[0] <= MAX_DIMENSION
                or not (np.abs(matrix) < _MAX_ENTRY).all()
            ):
                raise InvalidInput(
                    f"the {name} projection is not usable; pass three finite matrices of one shape, "
                    "(dimension, attention_dim)"
                )
            # Rounded as on disk, so that saving and loading changes no result.
            object.__setattr__(self, name, matrix.astype(np.float32).astype(np.float64))

    @property
    def dimension(self) -> int:
        return int(self.query.shape[0])

    @property
    def attention_dim(self) -> int:
        return int(self.query.shape[1])

    @classmethod
    def fit(
        cls,
        inputs: Iterable[Iterable[ArrayLike]],
        attention_dim: int = ATTENTION_DIM,
        model: str | None = None,
    ) -> Self:
        """Fit on each agent's input vectors, oldest first. The result is a closed form of the inputs.

        Queries and keys span the directions in which an agent's state predicts its next input (the SVD
        of their cross-covariance), so a state made of noise has a short query and a short key. Values
        span the principal directions of the inputs.

        Args:
            inputs: For each agent, its vectors.
            attention_dim: How many directions to keep.
            model: The embedding model that made the vectors.

        Returns:
            The projections.

        Raises:
            InvalidInput: No agent has two inputs, or the inputs have nothing in common.
        """
        if attention_dim < 1:
            raise InvalidInput(f"attention_dim is {attention_dim}; pass 1 or more")
        histories = _histories(inputs)
        before = np.concatenate([_running_states(history)[:-1] for history in histories])
        after = np.concatenate([history[1:] for history in histories])
        left, strengths, right = np.linalg.svd(before.T @ after / len(after))
        _, spreads, axes = np.linalg.svd(np.concatenate(histories), full_matrices=False)
        # Saturated, or the direction that all text shares would favour whoever is the least specific.
        strengths = strengths / (strengths + strengths[0] / (3 * len(histories)) + _NEGLIGIBLE)
        width = min(attention_dim, len(strengths))
        query = left[:, :width] * np.sqrt(strengths[:width])
        key = right[:width].T * np.sqrt(strengths[:width])
        # Axes that no input reaches are arbitrary, so they stay zero.
        reached = axes[:width][spreads[:width] > _NEGLIGIBLE * spreads[0]]
        value = np.zeros_like(query)
        value[:, : len(reached)] = reached.T
        # A typical state scores 1 against itself, as under the identity, so beta keeps its meaning.
        typical = float(((before @ query) * (before @ key)).sum(axis=1).mean())
        if typical < 1e-3:
            raise InvalidInput("no agent's inputs have anything in common; fit again after more inputs")
        return cls(query / np.sqrt(typical), key / np.sqrt(typical), value, model)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy .npz file.

        Args:
            path: The file.
        """
        Path(path).write_bytes(self.serialize())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote.

        Args:
            path: The file.

        Returns:
            The projections.

        Raises:
            InvalidInput: The file holds none.
        """
        return cls.deserialize(Path(path).read_bytes())

    def serialize(self) -> bytes:
        """Turn them into bytes.

        Returns:
            The content of a NumPy .npz file.
        """
        buffer = io.BytesIO()
        query, key, value = (getattr(self, name).astype(np.float32) for name in _NAMES)
        np.savez(buffer, version=1, model=self.model or "", query=query, key=key, value=value)
        return buffer.getvalue()

    @classmethod
    def deserialize(cls, data: bytes) -> Self:
        """Read projections from bytes.

        Args:
            data: From `serialize`.

        Returns:
            The projections.

        Raises:
            InvalidInput: The bytes hold none.
        """
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as file:
                if int(file["version"]) != 1:
                    raise ValueError("a newer format")
                return cls(file["query"], file["key"], file["value"], str(file["model"]) or None)
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InvalidInput(
                "these are not saved projections of this version; fit and save them again"
            ) from error


def attend(states: Array, priors: Array, beta: float, projections: Projections | None) -> tuple[Array, Array]:
    """Self-attention pooled by `priors`: each state's share, and the sum of the values by share.

    The priors also weigh the keys, so with beta 0 the shares are the priors.
    """
    if projections is None:
        queries = keys = values = states
    elif projections.dimension != states.shape[1]:
        raise InvalidInput(
            f"the projections have {projections.dimension} dimensions and the states {states.shape[1]}; "
            "fit them again"
        )
    else:
        queries = states @ projections.query
        keys = states @ projections.key
        values = states @ projections.value @ projections.value.T
    logits = beta * (queries @ keys.T) + np.log(np.maximum(priors, np.finfo(np.float64).tiny))
    attention = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares = priors @ (attention / attention.sum(axis=1, keepdims=True))
    return shares, shares @ values


def _histories(inputs: Iterable[Iterable[ArrayLike]]) -> list[Array]:
    histories = []
    dimension = None
    for history in inputs:
        rows = []
        for vector in history:
            rows.append(as_direction(vector, "an input", dimension))
            dimension = rows[-1].size
        if rows:
            histories.append(np.stack(rows))
    if all(len(history) < 2 for history in histories):
        raise InvalidInput("there is too little to fit on; give at least one agent two inputs")
    return histories


def _running_states(history: Array) -> Array:
    totals = history.copy()
    for position in range(1, len(totals)):
        totals[position] += DECAY * totals[position - 1]
    return unit(totals)
