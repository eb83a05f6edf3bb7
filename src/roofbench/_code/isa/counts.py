"""What counting a function in a running program gives."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class UncountableError(Exception):
    """The message completes "not counted, since ..."."""


class BlockCounts(NamedTuple):
    """Each array has a row for each block."""

    runs: NDArray[np.float64]
    """They can be slightly negative, since threads join and leave a copy halfway."""
    work: NDArray[np.float64]
    """With the columns of `COUNTED`."""
    added: NDArray[np.float64]
    """The counters and jumps that ran in the block and on its edges."""
    busiest: NDArray[np.float64]
    """The most updates that one of those counters had."""
    is_exact: bool
