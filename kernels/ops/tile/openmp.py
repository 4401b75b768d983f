"""tile on the CPU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kernels.arguments import Addresses
from kernels.cpu.kernel import CpuKernel
from kernels.ops.tile.call import TileCall


class OpenMp(CpuKernel[TileCall]):
    source = Path(__file__).with_suffix(".cpp")
    function = "tile"

    def fields(self, call: TileCall, at: Addresses) -> Sequence[int | np.integer]:
        return [at.inputs[0], at.output, call.inner, call.tiles]
