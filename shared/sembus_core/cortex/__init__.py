"""The arithmetic of the cortex. Nothing here needs a bus."""

from sembus_core.cortex.aggregation import CortexState, aggregate, feedback
from sembus_core.cortex.attention import Projections
from sembus_core.cortex.local import LocalCortex
from sembus_core.cortex.packets import StateVectorPacket, TransferType
from sembus_core.cortex.settings import CortexSettings
from sembus_core.cortex.state import AgentState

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
