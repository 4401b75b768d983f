"""The `fill` op. Its CPU presets show PyTorch's change of grain size (pytorch/pytorch#28770)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gridstride.kernels.ops.fill.call import FillCall, random_call, shape_of_size
from gridstride.kernels.ops.fill.vectorized import FillVectorized
from gridstride.kernels.ops.op import Op, Preset
from gridstride.kernels.planning.arguments import Addresses
from gridstride.kernels.planning.call import OpSettings
from gridstride.kernels.planning.cpu_kernel import CpuKernel


class FillOpenMp(CpuKernel[FillCall]):
    """The CPU kernel for `fill`."""

    source = Path(__file__).with_name("openmp.cpp")
    function = "fill"

    def fields(self, call: FillCall, addresses: Addresses) -> Sequence[int | np.integer]:
        """Return the fields of the argument struct in `openmp.cpp`."""
        return [addresses.output, call.value]


OP = Op(
    name="fill",
    summary="Write one value to every element.",
    presets_description=(
        "The `before` and `after` presets are the old and new versions of PyTorch's `fill`. "
        "PyTorch changed only its CPU code, so these two presets are not available on a GPU. The "
        "`best` preset is gridstride's kernel."
    ),
    preset_labels={},
    settings_class=OpSettings,
    call_class=FillCall,
    shape_for_size=shape_of_size,
    random_call=random_call,
    gpu_presets={"best": Preset(FillVectorized())},
    cpu_kernel=FillOpenMp(),
)
