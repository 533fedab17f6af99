"""One agent's state, as a fold over its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AwareDatetime, Field

from sembus_core.cortex.packets import StateVectorPacket, TransferType
from sembus_core.cortex.vectors import Array, Vector, VectorModel, as_direction, as_vector, unit
from sembus_core.errors import InvalidInput

WINDOW = 256
DECAY = 0.9
_RECENT = 10
_FEEDBACK_SHARE = 0.1
# Where vectors cancel, what is left is rounding error and has no direction.
_NEGLIGIBLE = 1e-9

# What each kind of packet makes of the unit state s and its vector v, as the (a, b) of a s + b v.
_BLENDS = {
    TransferType.FULL_STATE: (0.0, 1.0),
    TransferType.PARTIAL_STATE: (0.5, 0.5),
    TransferType.SEMANTIC_DELTA: (1.0, 1.0),
    TransferType.COHERENCE_FIELD: (1 - _FEEDBACK_SHARE, _FEEDBACK_SHARE),
}


class AgentState(VectorModel):
    """What one agent is working on. `state_vector` is None until it has had an input."""

    state_vector: Vector | None = None
    local_coherence: float = 1.0
    global_influence: float = Field(1.0, gt=0)
    interaction_count: int = 0
    last_update_time: AwareDatetime | None = None
    active: bool = Field(True, description="It has a state, and has not been idle too long")
    drifting: bool = Field(False, description="Its local coherence is under the threshold")
    share: float = Field(0.0, description="Its part of the global state; the parts add up to 1")


@dataclass(frozen=True, eq=False)
class Input:
    """One step of the fold. An observation or an artifact is a memory fragment."""

    vector: Array
    time: datetime
    feedback: Array | None = None
    kind: TransferType = TransferType.MEMORY_FRAGMENT

    @classmethod
    def observed(
        cls, vector: ArrayLike, feedback: ArrayLike | None, time: datetime, dimension: int | None
    ) -> "Input":
        direction = as_direction(vector, "the vector", dimension)
        given = None if feedback is None else as_vector(feedback, "the feedback", direction.size)
        return cls(direction, time, given)

    @classmethod
    def applied(
        cls, packet: StateVectorPacket, time: datetime, model: str | None, dimension: int | None
    ) -> "Input":
        if not packet.verify_integrity():
            raise InvalidInput("the packet is corrupt (wrong checksum); ask its source to send it again")
        if None not in (packet.model, model) and packet.model != model:
            raise InvalidInput(
                f"the packet is from the model {packet.model!r}; make it again with {model!r}, as used here"
            )
        # The length of a delta or a field is its strength, and the other kinds are directions.
        scaled = packet.transfer_type in (TransferType.SEMANTIC_DELTA, TransferType.COHERENCE_FIELD)
        read = as_vector if scaled else as_direction
        return cls(
            read(packet.state_vector, "the packet's vector", dimension), time, kind=packet.transfer_type
        )


def fold(inputs: Sequence[Input], automatic: Array | None = None) -> tuple[Array | None, float]:
    """The state vector and local coherence after `inputs`, oldest first.

    `automatic` is the feedback for inputs that came with none.
    """
    inputs = inputs[-WINDOW:]
    if not inputs:
        return None, 1.0
    vectors = np.stack([_with_feedback(step, automatic) for step in inputs])
    # Every step is linear, so `total` stays equal to `weights @ vectors`.
    weights = np.zeros(len(inputs))
    total = np.zeros(vectors.shape[1])
    for position, step in enumerate(inputs):
        kept = DECAY
        added = 1.0
        if step.kind in _BLENDS:
            kept, added = _blend(total, vectors[position], *_BLENDS[step.kind])
        weights *= kept
        weights[position] = added
        total = kept * total + added * vectors[position]
    if np.linalg.norm(total) < _NEGLIGIBLE:
        return None, 1.0
    recent = [
        position
        for position, step in enumerate(inputs)
        if step.kind is TransferType.MEMORY_FRAGMENT and weights[position] > 0
    ][-_RECENT:]
    return unit(total), _coherence(vectors[recent], weights[recent], total)


def _with_feedback(step: Input, automatic: Array | None) -> Array:
    feedback = automatic if step.feedback is None else step.feedback
    if feedback is None or step.kind in _BLENDS:
        return step.vector
    return (1 - _FEEDBACK_SHARE) * step.vector + _FEEDBACK_SHARE * feedback


def _blend(total: Array, vector: Array, a: float, b: float) -> tuple[float, float]:
    """The factors for `total` and `vector` that turn `total` towards a s + b v.

    Its length is kept, so that later inputs move the state as fast as they would have.
    """
    length = float(np.linalg.norm(total))
    blended = float(np.linalg.norm(a * unit(total) + b * vector))
    if blended < _NEGLIGIBLE:
        return 0.0, 0.0
    if length < _NEGLIGIBLE:
        return 0.0, b / blended
    return a / blended, b * length / blended


def _coherence(recent: Array, weights: Array, total: Array) -> float:
    """The mean cosine of each recent input to the state without it: noise would always fit itself."""
    others = total - weights[:, None] * recent
    comparable = np.linalg.norm(others, axis=1) > _NEGLIGIBLE
    if not comparable.any():
        return 1.0
    cosines = (unit(recent[comparable]) * unit(others[comparable])).sum(axis=1)
    return float(np.clip(cosines.mean(), 0, 1))
