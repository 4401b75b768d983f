"""The `pad` op, which is replication padding.

Its presets show how PyTorch hit the limit of 65,535 blocks on grid.y and grid.z, and then fixed it
(pytorch/pytorch#50565).
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gridstride.kernels.ops.op import Op, Preset
from gridstride.kernels.ops.pad.call import PadCall, PadSettings, random_call, shape_of_size
from gridstride.kernels.ops.pad.flat import Flat
from gridstride.kernels.ops.pad.per_plane import PerPlane, PerPlaneChunked
from gridstride.kernels.planning.arguments import Addresses
from gridstride.kernels.planning.cpu_kernel import CpuKernel


class PadOpenMp(CpuKernel[PadCall]):
    """The CPU kernel for `pad`."""

    source = Path(__file__).with_name("openmp.cpp")
    function = "pad"

    def fields(self, call: PadCall, addresses: Addresses) -> Sequence[int | np.integer]:
        """Return the fields of the argument struct in `openmp.cpp`."""
        axis_fields = [field for axis in call.axes for field in axis]
        return [addresses.inputs[0], addresses.output, *axis_fields]


OP = Op(
    name="pad",
    summary="Pad the last one, two or three axes by repeating their edge values.",
    presets_description=(
        "The `before` preset is PyTorch's pad kernel, run in one launch. The `after` preset "
        "splits the work into launches of at most 65,535 planes (channels), as PyTorch now does. "
        "The `best` preset is gridstride's kernel."
    ),
    preset_labels={"before": "PyTorch, one grid", "after": "PyTorch, split grid"},
    settings_class=PadSettings,
    call_class=PadCall,
    shape_for_size=shape_of_size,
    random_call=random_call,
    gpu_presets={
        "before": Preset(PerPlane()),
        "after": Preset(PerPlaneChunked()),
        "best": Preset(Flat()),
    },
    cpu_kernel=PadOpenMp(),
)
