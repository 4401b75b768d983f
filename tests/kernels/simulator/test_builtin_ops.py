"""Every GPU kernel of every built-in op, when simulated, gives NumPy's output and no errors."""

import numpy as np
import pytest

from gridstride.kernels.ops import all_ops
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import find_gpu
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.workload import Workload
from tests.kernels.simulator.op_simulation import simulate_in_full

H100 = find_gpu("H100")
# Each op has an aligned workload, and one with odd sizes, a narrow type and misaligned tensors.
WORKLOADS = {
    "cat": [
        Workload("cat", ((5000,), (1024,), (8,))),
        Workload("cat", ((7, 33), (7, 1), (7, 130)), "float16", 2, {"dim": 1}),
    ],
    "fill": [Workload("fill", ((8192,),)), Workload("fill", ((5003,),), "uint8", 1)],
    "pad": [Workload("pad", ((2, 3, 300),)), Workload("pad", ((3, 5, 37),), "float16", 2)],
    "tile": [
        Workload("tile", ((12, 64),)),
        Workload("tile", ((37, 5),), "float16", 2, {"tiles": 3}),
    ],
    "upsample": [
        Workload("upsample", ((1, 5, 16, 16),)),
        Workload("upsample", ((2, 3, 9, 11),), "float16", 2, {"out_size": (14, 27)}),
    ],
}
CASES = [
    pytest.param(workload, kernel.name, id=f"{name}-{kernel.name}-{workload.dtype}")
    for name, op in all_ops().items()
    for kernel in op.gpu_kernels
    for workload in WORKLOADS[name]
]


@pytest.mark.parametrize(("workload", "kernel"), CASES)
def test_a_simulated_kernel_matches_numpy(workload, kernel):
    plan = OpTarget(workload).plan(KernelChoice(kernel=kernel), H100)
    assert not plan.violations
    results, output, reference = simulate_in_full(plan)
    assert [error.message for result in results for error in result.errors] == []
    if plan.call.tolerance:
        np.testing.assert_allclose(output, reference, rtol=0, atol=plan.call.tolerance)
    else:
        assert output.tobytes() == reference.tobytes()
