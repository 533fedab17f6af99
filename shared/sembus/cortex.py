"""The arithmetic of the cortex. Nothing here needs a bus."""

from sembus_core.cortex import *  # noqa: F403
from sembus_core.cortex import __all__ as __all__
