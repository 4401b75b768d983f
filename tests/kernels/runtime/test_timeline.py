from dataclasses import replace

import numpy as np
import pytest

from gridstride.explore.report.plots.timeline import timeline_figure
from gridstride.explore.search.tracing import timeline_caption
from gridstride.kernels.ops import all_ops
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.runtime.timeline import BLOCK_RECORD, BlockKind, build_timeline
from gridstride.kernels.workload import Workload

TWO_SLOTS = replace(GPUS["h100"], sms=2, blocks_per_sm=1)


def timeline(sizes, records):
    """Of a cat with 512 elements to a block. Records are (start, end, SM), in nanoseconds."""
    (call,) = Workload("cat", tuple((size,) for size in sizes)).calls
    plan = all_ops()["cat"].plan(call, KernelChoice("before"), TWO_SLOTS)
    assert plan.blocks == len(records)
    epoch = 1_700_000_000 * 10**9
    return build_timeline(
        plan, np.array([(epoch + a, epoch + b, sm) for a, b, sm in records], BLOCK_RECORD)
    )


def test_waves_and_the_tail():
    drawn = timeline([3 * 512], [(0, 1200, 0), (0, 1200, 7), (1200, 2400, 0)])
    assert drawn.duration_us == 2.4
    assert drawn.kinds[0] == [BlockKind.ODD_WAVE] * 120 + [BlockKind.EVEN_WAVE] * 120
    assert drawn.kinds[1] == [BlockKind.ODD_WAVE] * 120 + [BlockKind.NOTHING] * 120
    assert [
        trace["name"] for trace in timeline_figure(drawn, "measured on a test", 3).data[1:]
    ] == [
        "odd wave",
        "even wave",
    ]


def test_total_block_time_is_conserved():
    random = np.random.default_rng(0)
    starts, lengths = random.integers(0, 10**6, 500), random.integers(1000, 10**5, 500)
    drawn = timeline(
        [500 * 512], list(zip(starts, starts + lengths, random.integers(0, 2, 500), strict=True))
    )
    assert np.sum(drawn.resident) * drawn.duration_us / 240 == pytest.approx(
        lengths.sum() / 1e3, rel=1e-3
    )


def test_idle_blocks_between_the_first_work_and_the_last():
    busy, idle = [(0, 100, 0), (0, 100, 1)], [(100, 700, 0), (100, 100, 1)]
    drawn = timeline([1024, 0, 1024], [*busy, *idle, (700, 800, 0), (700, 800, 1)])
    assert drawn.kinds[0][120] == BlockKind.IDLE
    assert "For 75% of that time, almost all the running blocks had no work" in timeline_caption(
        drawn
    )


def test_a_starved_tensor():
    drawn = timeline([512, 512], [(0, 100, 0), (0, 900, 1)])
    assert set(drawn.kinds[1]) == {BlockKind.LAST_TENSOR}
    assert "only tensor 2 still had work" in timeline_caption(drawn)
