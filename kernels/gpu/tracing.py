"""A separate launch, of a separate build, in which every block records its SM, start and end."""

import numpy as np

from kernels.checking import checked
from kernels.errors import DeviceError
from kernels.gpu.device import Gpu
from kernels.gpu.launcher import Launcher
from kernels.gpu.modules import load
from kernels.plan import Plan
from kernels.tensors import Tensors
from kernels.timeline import RECORD, Timeline, check_traceable, timeline_of

TRACED = ("TRACE_BLOCKS",)


def trace(gpu: Gpu, plan: Plan, tensors: Tensors, cold: bool) -> Timeline:
    check_traceable(plan)
    traced = load(plan.kernel.source, plan.entry, defines=TRACED)
    launcher = Launcher(plan, traced.kernels[0], tensors.addresses)
    records = gpu.allocate(plan.blocks * RECORD.itemsize)
    records.data.memset(0, len(records))
    firsts = np.cumsum([0, *(launch.blocks for launch in plan.launches[:-1])])
    pointers = gpu.adopt((gpu.address(records) + firsts * RECORD.itemsize).view(np.uint8))
    block_records = traced.module.get_global("block_records")

    def enqueue() -> None:
        for number, launch in enumerate(plan.launches):
            block_records.copy_from_device_async(pointers.data + 8 * number, 8)
            launcher.make(launch)

    call, fault = checked(gpu, tensors, enqueue, plan.call.tolerance)
    if fault:
        raise DeviceError(f"The traced launch gave a wrong output. {fault}")
    # Once more, as a timed call would run. Its later times replace the first launch's.
    gpu.time([call], cold)
    return timeline_of(plan, records.get().view(RECORD))
