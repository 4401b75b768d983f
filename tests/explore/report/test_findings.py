import pytest

from gridstride.explore.report.findings import plan_finding
from gridstride.explore.workloads.plans import plan_workload
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GPUS, CpuSpec
from gridstride.kernels.workload import Workload

SKEWED = Workload("cat", ((2**25,), *[(1024,)] * 99))
TILE = Workload("tile", ((64, 65536),))


@pytest.mark.parametrize(
    ("workload", "choice", "sentence"),
    [
        (SKEWED, KernelChoice("after"), "99% of the 422,400 blocks have no work"),
        (SKEWED, KernelChoice("after", knobs={"grid_cap": 32}), "The work is uneven"),
        (
            SKEWED,
            KernelChoice("after", knobs={"grid_cap": "8/sm"}),
            "104,346 of the 105,600 blocks are idle",
        ),
        (
            Workload("pad", ((1, 128_000, 1000),)),
            KernelChoice("after"),
            "The call is split into 2 launches",
        ),
        (SKEWED, KernelChoice("best"), "This launch should be limited only by memory bandwidth"),
        (
            SKEWED,
            KernelChoice("best", knobs={"grid_cap": 4}),
            "All the work is done by only 4 blocks",
        ),
        (
            TILE,
            KernelChoice("before"),
            "All the work is done by only 4 blocks, on a GPU with 132 SMs",
        ),
        (
            Workload("tile", ((2**20, 16),)),
            KernelChoice("before"),
            "A warp's stores fill only 3% of the sectors",
        ),
        (TILE, KernelChoice("after"), "Each thread moves only 4 bytes at a time"),
        (
            Workload("pad", ((4096, 128, 6, 6),), settings={"pad": (1,) * 4}),
            KernelChoice("after"),
            "The 524,288 blocks move only 400 B",
        ),
        (Workload("fill", ((100,),)), KernelChoice(), "The call moves only 400 B"),
        (
            Workload("pad", ((1, 65536, 8),)),
            KernelChoice("before"),
            "This configuration cannot launch. grid.y",
        ),
    ],
)
def test_the_headline_names_the_largest_cost(workload, choice, sentence):
    assert plan_finding(plan_workload(workload, choice, GPUS["h100"]).per_call[0]).startswith(
        sentence
    )


def test_on_the_cpu_the_grain_is_named():
    (plan,) = plan_workload(
        Workload("fill", ((99_000,),)), KernelChoice("before"), CpuSpec("any", 8)
    ).per_call
    assert plan_finding(plan) == "The grain limits the work to 1 of 8 cores."
