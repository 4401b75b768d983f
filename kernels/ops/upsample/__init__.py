"""The bilinear `upsample` op. Its presets show what `__restrict__` does (pytorch/pytorch#19335)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gridstride.kernels.ops.op import Op, Preset
from gridstride.kernels.ops.upsample.call import (
    UpsampleCall,
    UpsampleSettings,
    random_call,
    shape_of_size,
)
from gridstride.kernels.ops.upsample.per_pixel import PerPixel, PerPixelRestrict
from gridstride.kernels.ops.upsample.stacks import Stacks, suits_stacks
from gridstride.kernels.ops.upsample.staged import UpsampleStaged, suits_staging
from gridstride.kernels.ops.upsample.strips import Strips
from gridstride.kernels.planning.arguments import Addresses
from gridstride.kernels.planning.cpu_kernel import CpuKernel
from gridstride.kernels.planning.dtypes import FLOAT_DTYPES
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.specs import CpuSpec


class UpsampleOpenMp(CpuKernel[UpsampleCall]):
    """The CPU kernel for `upsample`."""

    source = Path(__file__).with_name("openmp.cpp")
    function = "upsample"
    element_cost = 4

    def entry(self, call: UpsampleCall, knobs: Knobs, device: CpuSpec) -> str:
        """Return the C++ function to call, instantiated for the call's floating-point type."""
        return f"{self.function}<{call.dtype.c_float}>"

    def fields(self, call: UpsampleCall, addresses: Addresses) -> Sequence[int | np.integer]:
        """Return the fields of the argument struct in `openmp.cpp`."""
        return [addresses.inputs[0], addresses.output, *call.y, *call.x]


OP = Op(
    name="upsample",
    summary="Resize the last two axes by bilinear interpolation.",
    presets_description=(
        "The `before` preset is PyTorch's upsample with plain pointers. The `after` preset is "
        "PyTorch's upsample with `__restrict__` pointers. The `best` preset is gridstride's "
        "kernel."
    ),
    preset_labels={"before": "plain pointers", "after": "restrict pointers"},
    settings_class=UpsampleSettings,
    call_class=UpsampleCall,
    shape_for_size=shape_of_size,
    random_call=random_call,
    gpu_presets={
        "before": Preset(PerPixel()),
        "after": Preset(PerPixelRestrict()),
        "best": Preset(
            Strips(), alternatives={UpsampleStaged(): suits_staging, Stacks(): suits_stacks}
        ),
    },
    cpu_kernel=UpsampleOpenMp(),
    dtypes=FLOAT_DTYPES,
)
