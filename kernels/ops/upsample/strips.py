"""The `strips` kernel for `upsample`, in which each thread writes a vertical strip of the output.

A strip is one vector wide, and has `grain` elements in total.
"""

import math
from collections.abc import Sequence
from pathlib import Path

from gridstride.kernels.ops.sliced import lookahead_argument
from gridstride.kernels.ops.upsample.call import UpsampleCall
from gridstride.kernels.ops.upsample.walking import TaskLayout, WalkingKernel
from gridstride.kernels.planning.arguments import Addresses, Argument
from gridstride.kernels.planning.kernel import vector_elements
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.specs import GpuSpec

# These are a strip's default (columns, rows). The first table is keyed by element size.
_STRIP_WHEN_ENLARGING = {2: (8, 8), 4: (4, 4), 8: (2, 4)}
_STRIP_OTHERWISE = (4, 1)


class Strips(WalkingKernel):
    name = "strips"
    summary = (
        "Each thread computes a vertical strip of the output, and keeps the interpolated rows in "
        "registers."
    )
    source = Path(__file__).with_suffix(".cu")

    def defaults(self, call: UpsampleCall, device: GpuSpec) -> Knobs:
        """Choose a strip's width and height. Tall strips pay off only if the output is taller."""
        size = call.dtype.size
        if call.y.out > call.y.size:
            columns, rows = _STRIP_WHEN_ENLARGING[size]
        else:
            columns, rows = _STRIP_OTHERWISE
        max_vector_bytes, _ = self.vector_limit(call)
        vector_bytes = min(max_vector_bytes, columns * size)
        # A narrower vector has more overhead per element, which a taller strip makes up for.
        if rows > 1 and vector_bytes < columns * size:
            rows = max(rows, 8)
        return {
            "grid_cap": "none",
            "block": 128 if vector_bytes == 16 else 256,
            "grain": rows * vector_bytes // size,
            "vector_bytes": vector_bytes,
        }

    def vector_limit(self, call: UpsampleCall) -> tuple[int, str]:
        """Return the widest vector, in bytes, that is aligned in every row, and the reason."""
        row_bytes = call.x.out * call.dtype.size
        return math.gcd(row_bytes, 16), (
            f"Each output row is {row_bytes:,} bytes long, and the vector width must divide that "
            "length."
        )

    def task_layout(self, call: UpsampleCall, knobs: Knobs) -> TaskLayout:
        """Divide the output into tasks, each of which is one strip."""
        # A width that does not divide the rows is never launched, but its plan is still drawn.
        lanes = math.gcd(vector_elements(call, knobs), call.x.out)
        return TaskLayout.for_output(call.elements, call.x.out, lanes, int(knobs["grain"]))

    def extra_sizes(self, call: UpsampleCall) -> Sequence[int]:
        """Return the kernel's last size argument: the number of output rows in all planes."""
        return [call.planes * call.y.out]

    def arguments(
        self, call: UpsampleCall, plan: Plan, launch: Launch, addresses: Addresses
    ) -> Sequence[Argument]:
        is_enlarging = call.y.out > call.y.size
        prefetch = lookahead_argument(
            plan, launch, self.index(call), addresses, enabled=is_enlarging
        )
        return [*super().arguments(call, plan, launch, addresses), prefetch]
