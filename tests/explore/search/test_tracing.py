import numpy as np
import pytest

from gridstride.explore.execution.jobs import Progress
from gridstride.explore.search.tracing import timeline_caption, trace_choices
from gridstride.kernels.ops import all_ops
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.runtime.timeline import BlockKind
from gridstride.kernels.workload import Workload

pytestmark = pytest.mark.gpu

SKEWED = Workload("cat", ((2**24,), *[(1024,)] * 99))


def traced(workload, **choices):
    return trace_choices(workload, choices, True, Progress())


def test_idle_blocks_waves_and_a_starved_tensor_are_seen():
    starved = KernelChoice("after", knobs={"grid_cap": 16})
    timelines = traced(
        SKEWED, after=KernelChoice("after"), best=KernelChoice("best"), starved=starved
    )
    assert "almost all the running blocks had no work" in timeline_caption(timelines["after"])
    assert "only tensor 1 still had work" in timeline_caption(timelines["starved"])
    assert {BlockKind.ODD_WAVE, BlockKind.EVEN_WAVE} <= set(np.ravel(timelines["best"].kinds))
    assert timelines["best"].duration_us < timelines["after"].duration_us


@pytest.mark.parametrize("op", all_ops().values(), ids=all_ops())
def test_every_kernel_can_be_traced(op):
    workload = Workload(op.name, ((1, 70_000, 2, 2),))
    choices = {k.name: KernelChoice(kernel=k.name) for k in op.gpu_kernels}
    for name, timeline in traced(workload, **choices).items():
        if (op.name, name) == ("pad", "per_plane"):
            assert "grid.z is 70,000" in timeline
        else:
            assert 0 < timeline.duration_us < 1e6
            assert np.max(timeline.resident) <= 33
