"""upsample on the CPU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kernels.arguments import Addresses
from kernels.cpu.kernel import CpuKernel
from kernels.knobs import Knobs
from kernels.ops.upsample.call import UpsampleCall
from kernels.specs import CpuSpec


class OpenMp(CpuKernel[UpsampleCall]):
    source = Path(__file__).with_suffix(".cpp")
    function = "upsample"
    cost = 4

    def entry(self, call: UpsampleCall, knobs: Knobs, device: CpuSpec) -> str:
        return f"{self.function}<{call.dtype.c_float}>"

    def fields(self, call: UpsampleCall, at: Addresses) -> Sequence[int | np.integer]:
        return [at.inputs[0], at.output, *call.y, *call.x]
