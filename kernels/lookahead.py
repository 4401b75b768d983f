"""The host's half of `include/lookahead.cuh`."""

from typing import Any

import numpy as np

from kernels.arguments import IndexType
from kernels.call import Call
from kernels.plan import Launch
from kernels.units import ceil_div

_LEAST_MOVED = 2**26  # bytes. A smaller call is over before writes have piled up
_MOST_WRITTEN = 2**24  # bytes between a line's fetch and its use, past which L2 drops it again


def lookahead(call: Call[Any], launch: Launch, index: IndexType, most_bytes: int) -> np.ndarray:
    """For a kernel with one input, and a turn for each block that it would have with no cap."""
    elements = int(call.input_sizes[0])
    if not most_bytes or call.bytes_moved < _LEAST_MOVED or call.elements_read < elements:
        return index.struct((0, 0, 0))
    distance = min(most_bytes, _MOST_WRITTEN * elements // call.elements) // call.dtype.size
    return index.struct((ceil_div(elements, launch.uncapped_x), distance, elements))
