"""fill on the CPU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kernels.arguments import Addresses
from kernels.cpu.kernel import CpuKernel
from kernels.ops.fill.call import FillCall


class OpenMp(CpuKernel[FillCall]):
    source = Path(__file__).with_suffix(".cpp")
    function = "fill"

    def fields(self, call: FillCall, at: Addresses) -> Sequence[int | np.integer]:
        return [at.output, call.value]
