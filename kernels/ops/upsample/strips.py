"""upsample with a strip of the output per thread: a vector wide, and grain elements in all."""

import math
from collections.abc import Sequence
from pathlib import Path

from kernels.kernel import lanes_of
from kernels.knobs import Knobs
from kernels.ops.upsample.call import UpsampleCall
from kernels.ops.upsample.walking import Walk, WalkingKernel
from kernels.specs import GpuSpec


class Strips(WalkingKernel):
    name = "strips"
    summary = "Each thread walks down a strip of the output, keeping blended rows in registers."
    source = Path(__file__).with_suffix(".cu")

    def defaults(self, call: UpsampleCall, device: GpuSpec) -> Knobs:
        size = call.dtype.size
        width = min(self.vector_limit(call)[0], 4 * size)
        rows = 1 if call.y.out <= call.y.size else 4 if width == 16 else 8
        grain = rows * width // size
        return {"grid_cap": "none", "block": 128, "grain": grain, "vector_bytes": width}

    def vector_limit(self, call: UpsampleCall) -> tuple[int, str]:
        row_bytes = call.x.out * call.dtype.size
        return math.gcd(row_bytes, 16), f"Output rows start every {row_bytes:,} bytes."

    def walk(self, call: UpsampleCall, knobs: Knobs) -> Walk:
        # A width that does not divide the rows is never launched, but its plan is still drawn.
        lanes = math.gcd(lanes_of(call, knobs), call.x.out)
        return Walk.over(call.elements, call.x.out, lanes, int(knobs["grain"]))

    def sizes(self, call: UpsampleCall) -> Sequence[int]:
        return [call.planes * call.y.out]
