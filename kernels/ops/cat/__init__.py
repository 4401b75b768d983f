"""The `cat` op. Its presets show the cap that PyTorch put on its grid (pytorch/pytorch#103233)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gridstride.kernels.ops.cat.balanced import Balanced
from gridstride.kernels.ops.cat.call import CatCall, CatSettings, random_call, shape_of_size
from gridstride.kernels.ops.cat.per_tensor import PerTensor
from gridstride.kernels.ops.op import Op, Preset
from gridstride.kernels.planning.arguments import Addresses
from gridstride.kernels.planning.cpu_kernel import CpuKernel


class CatOpenMp(CpuKernel[CatCall]):
    """The CPU kernel for `cat`."""

    source = Path(__file__).with_name("openmp.cpp")
    function = "cat"

    def fields(self, call: CatCall, addresses: Addresses) -> Sequence[int | np.integer]:
        """Return the fields of the argument struct in `openmp.cpp`. Empty inputs are left out."""
        starts = call.starts[call.nonempty]
        inputs = addresses.inputs[call.nonempty]
        return [addresses.output, len(inputs), *starts, call.out_width, *inputs]


_PER_TENSOR = PerTensor()

OP = Op(
    name="cat",
    summary="Join tensors along one dim.",
    presets_description=(
        "The `before` preset is PyTorch's cat with no grid cap. The `after` preset is PyTorch's "
        "cat with its cap of 32 blocks per SM. The `best` preset is gridstride's kernel."
    ),
    preset_labels={"before": "PyTorch, no cap", "after": "PyTorch, capped"},
    settings_class=CatSettings,
    call_class=CatCall,
    shape_for_size=shape_of_size,
    random_call=random_call,
    gpu_presets={
        "before": Preset(_PER_TENSOR, {"grid_cap": "none"}),
        "after": Preset(_PER_TENSOR),
        "best": Preset(Balanced()),
    },
    cpu_kernel=CatOpenMp(),
    joins_shapes=True,
)
