from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gridstride.kernels.errors import InputError
from gridstride.kernels.ops import all_ops
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.runtime.libraries import installed_libraries
from gridstride.kernels.runtime.tensors import uses_exact_allocations
from gridstride.kernels.targets.memory import bytes_needed, check_fits
from gridstride.kernels.targets.op.prepared import PreparedOp
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.targets.target import Variant
from gridstride.kernels.verify.arrays import Tolerance
from gridstride.kernels.verify.launch import BoundCall, check_call
from gridstride.kernels.workload import Workload, alignments_for


def tensors_for(device, op, shape, dtype="float32", alignment=256, **settings):
    return PreparedOp(Workload(op, (shape,), dtype, alignment, settings).calls[0], device)


def fault_of(tensors, enqueue, **more):
    return check_call(tensors.device, BoundCall(enqueue, [replace(tensors.output, **more)])).failure


@pytest.mark.parametrize(
    ("op", "dtype"), [(op.name, dtype) for op in all_ops().values() for dtype in op.dtypes]
)
def test_a_kernel_that_does_nothing_is_wrong_everywhere(device, op, dtype):
    tensors = tensors_for(device, op, (3, 50), dtype)
    n = tensors.call.elements
    tolerance = Tolerance(atol=tensors.call.library_tolerance)
    fault = fault_of(tensors, lambda: None, tolerance=tolerance)
    assert fault.startswith(f"{n:,} of the {n:,} elements")
    assert "at index 0." in fault
    assert fault.endswith(f" {n:,} were never written.")


@pytest.mark.parametrize(("op", "caught"), [("tile", True), ("upsample", False)])
def test_one_flipped_bit_is_within_only_upsamples_tolerance(device, op, caught):
    tensors = tensors_for(device, op, (3, 50))

    def nearly_right():
        tensors.output.values[:] = tensors.output.reference
        tensors.output.values[4 * 17] ^= 1

    fault = fault_of(tensors, nearly_right)
    assert (fault.startswith("1 of the 1,200 ") and fault.endswith("index 17.")) == caught


@pytest.mark.skipif(uses_exact_allocations(), reason="exact allocations have no guards")
@pytest.mark.parametrize(("guard", "byte"), [(0, -1), (1, 0)])
def test_a_write_just_outside_the_output_is_caught(device, guard, byte):
    tensors = tensors_for(device, "fill", (9,), alignment=4)

    def overrun():
        tensors.output.values[:] = tensors.output.reference
        tensors.output.guards[guard].memory[byte] = 0

    assert fault_of(tensors, overrun).startswith("The call wrote 1 byte just outside the output")


@pytest.mark.parametrize("alignment", alignments_for("uint8"))
def test_addresses_have_exactly_the_alignment(device, alignment):
    cat = PreparedOp(Workload("cat", ((3,), (500,), (1,)), "uint8", alignment).calls[0], device)
    fill = tensors_for(device, "fill", (3,), "uint8", alignment)
    addresses = [*cat.addresses.inputs.tolist(), int(fill.addresses.output)]
    assert set(np.gcd(addresses, 256)) == {alignment}


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("op", "settings"),
    [
        ("cat", {"dim": 1}),
        ("pad", {"pad": (1, 2, 3, -1)}),
        ("tile", {"dim": 1, "tiles": 3}),
        ("fill", {}),
        ("upsample", {"out_size": (7, 33)}),
        ("upsample", {"out_size": (11, 1), "align_corners": True}),
    ],
)
def test_the_libraries_agree_with_the_reference(device, op, settings, dtype):
    tensors = tensors_for(device, op, (2, 3, 5, 9), dtype, 8, **settings)
    peers = installed_libraries(device)[op == "upsample" :]
    if not peers:
        pytest.skip("only PyTorch has this op, and it is not installed")
    for name in peers:
        assert tensors.check(Variant.of_library(name)).failure == ""


def test_a_real_kernel_passes(device):
    tensors = tensors_for(device, "pad", (3, 50))
    plan = all_ops()["pad"].plan(tensors.call, KernelChoice(), device.spec)
    assert tensors.check(Variant.of_plan(plan)).failure == ""


def test_a_gpu_that_uses_the_hosts_memory_needs_room_for_both_sides():
    target = OpTarget(Workload("tile", ((1000, 1000),)))
    gpu = SimpleNamespace(is_cpu=False, uses_host_memory=False, spec=GPUS["t4"])
    gpu.free_bytes = lambda: bytes_needed(target, gpu)[0]
    check_fits(target, gpu)
    gpu.uses_host_memory = True
    with pytest.raises(InputError, match="This workload needs"):
        check_fits(target, gpu)
