"""upsample with a strip of the output per thread: a vector wide, and grain elements in all."""

import math
from collections.abc import Sequence
from pathlib import Path

from gridstride.kernels.ops.sliced import lookahead
from gridstride.kernels.ops.upsample.call import UpsampleCall
from gridstride.kernels.ops.upsample.walking import Walk, WalkingKernel
from gridstride.kernels.planning.arguments import Addresses, Argument
from gridstride.kernels.planning.cards import GpuSpec
from gridstride.kernels.planning.kernel import lanes_of
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.plan import Launch, Plan

# Columns and rows per thread where the output is the taller, by element size.
_GROWING = {2: (8, 8), 4: (4, 4), 8: (2, 4)}


class Strips(WalkingKernel):
    name = "strips"
    summary = "Each thread walks down a strip of the output, keeping blended rows in registers."
    source = Path(__file__).with_suffix(".cu")

    def defaults(self, call: UpsampleCall, device: GpuSpec) -> Knobs:
        size = call.dtype.size
        lanes, rows = _GROWING[size] if call.y.out > call.y.size else (4, 1)
        width = min(self.vector_limit(call)[0], lanes * size)
        # A narrower vector has more bookkeeping per element, which a taller strip makes up for.
        rows = max(rows, 8) if rows > 1 and width < lanes * size else rows
        block = 128 if width == 16 else 256
        knobs = {"block": block, "grain": rows * width // size, "vector_bytes": width}
        return {"grid_cap": "none", **knobs}

    def vector_limit(self, call: UpsampleCall) -> tuple[int, str]:
        row_bytes = call.x.out * call.dtype.size
        return math.gcd(row_bytes, 16), f"Output rows start every {row_bytes:,} bytes."

    def walk(self, call: UpsampleCall, knobs: Knobs) -> Walk:
        # A width that does not divide the rows is never launched, but its plan is still drawn.
        lanes = math.gcd(lanes_of(call, knobs), call.x.out)
        return Walk.over(call.elements, call.x.out, lanes, int(knobs["grain"]))

    def sizes(self, call: UpsampleCall) -> Sequence[int]:
        return [call.planes * call.y.out]

    def arguments(
        self, call: UpsampleCall, plan: Plan, launch: Launch, at: Addresses
    ) -> Sequence[Argument]:
        ahead = lookahead(plan, launch, self.index(call), at, call.y.out > call.y.size)
        return [*super().arguments(call, plan, launch, at), ahead]
