"""cat on the CPU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kernels.arguments import Addresses
from kernels.cpu.kernel import CpuKernel
from kernels.ops.cat.call import CatCall


class OpenMp(CpuKernel[CatCall]):
    source = Path(__file__).with_suffix(".cpp")
    function = "cat"

    def fields(self, call: CatCall, at: Addresses) -> Sequence[int | np.integer]:
        filled = call.filled
        return [at.output, len(filled), *call.starts[filled], call.out_width, *at.inputs[filled]]
