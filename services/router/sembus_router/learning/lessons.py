"""What one subscription has been told."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Lesson:
    """Unit-length rows, one per text. `queries` and `examples` are never both empty."""

    queries: Matrix
    examples: Matrix
    counter_examples: Matrix
