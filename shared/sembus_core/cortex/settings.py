"""What can be configured in a cortex."""

import math
from numbers import Real

from pydantic import BaseModel, ConfigDict, Field

from sembus_core.errors import InvalidInput


class CortexSettings(BaseModel):
    """The settings of one cortex."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    max_instances: int = Field(10, ge=1, le=1000, description="How many agents may be registered")
    enable_feedback: bool = Field(False, description="Blend the others' aggregate into every input")
    feedback_strength: float = Field(0.3, ge=0, le=1, description="The length of a feedback vector")
    min_coherence_threshold: float = Field(0.3, ge=0, le=1, description="An agent under this is drifting")
    idle_after: float = Field(3600, gt=0, description="Seconds with no input until an agent is inactive")
    beta_global: float = Field(8, ge=0, le=1000, description="The sharpness of attention's softmax")


def as_influence(weight: object) -> float:
    if isinstance(weight, bool) or not isinstance(weight, Real) or not 0 < float(weight) < math.inf:
        raise InvalidInput(f"an influence must be positive and finite, not {weight!r}; the default is 1")
    return float(weight)
