"""The arithmetic of the cortex. Nothing here needs a bus."""

from sembus.cortex._aggregation import CortexState, aggregate, feedback
from sembus.cortex._attention import Projections
from sembus.cortex._local import LocalCortex
from sembus.cortex._packets import StateVectorPacket, TransferType
from sembus.cortex._settings import CortexSettings
from sembus.cortex._state import AgentState

__all__ = [
    "AgentState",
    "CortexSettings",
    "CortexState",
    "LocalCortex",
    "Projections",
    "StateVectorPacket",
    "TransferType",
    "aggregate",
    "feedback",
]
