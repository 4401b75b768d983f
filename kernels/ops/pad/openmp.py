"""pad on the CPU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kernels.arguments import Addresses
from kernels.cpu.kernel import CpuKernel
from kernels.ops.pad.call import PadCall


class OpenMp(CpuKernel[PadCall]):
    source = Path(__file__).with_suffix(".cpp")
    function = "pad"

    def fields(self, call: PadCall, at: Addresses) -> Sequence[int | np.integer]:
        return [at.inputs[0], at.output, *(field for axis in call.axes for field in axis)]
