"""The `tile` op. Its presets show how Caffe2 coalesced its accesses (pytorch/pytorch#17275)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gridstride.kernels.ops.op import Op, Preset
from gridstride.kernels.ops.tile.call import TileCall, TileSettings, random_call, shape_of_size
from gridstride.kernels.ops.tile.per_thread import ElementPerThread, RowPerThread
from gridstride.kernels.ops.tile.staged import TileStaged, suits_staging
from gridstride.kernels.ops.tile.vectorized import TileVectorized
from gridstride.kernels.planning.arguments import Addresses
from gridstride.kernels.planning.cpu_kernel import CpuKernel


class TileOpenMp(CpuKernel[TileCall]):
    """The CPU kernel for `tile`."""

    source = Path(__file__).with_name("openmp.cpp")
    function = "tile"

    def fields(self, call: TileCall, addresses: Addresses) -> Sequence[int | np.integer]:
        """Return the fields of the argument struct in `openmp.cpp`."""
        return [addresses.inputs[0], addresses.output, call.inner, call.tiles]


OP = Op(
    name="tile",
    summary="Repeat a tensor along one axis.",
    presets_description=(
        "The `before` preset is Caffe2's `tile` kernel in which each thread copies a whole row. "
        "The `after` preset is Caffe2's `tile` kernel in which each thread copies one element. The "
        "`best` preset is gridstride's kernel."
    ),
    preset_labels={"before": "a row per thread", "after": "an element each"},
    settings_class=TileSettings,
    call_class=TileCall,
    shape_for_size=shape_of_size,
    random_call=random_call,
    gpu_presets={
        "before": Preset(RowPerThread()),
        "after": Preset(ElementPerThread()),
        "best": Preset(TileVectorized(), alternatives={TileStaged(): suits_staging}),
    },
    cpu_kernel=TileOpenMp(),
)
