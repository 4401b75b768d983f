"""The output check that needs no GPU: its three methods, and the mistakes that each must catch."""

import io

import numpy as np
import pytest

from gridstride.explore.workloads.kernel_file import load_array_files, validate_description
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.targets.source.reduced_sizes import reductions
from gridstride.kernels.targets.source.simulated_check import SimulatedOutputCheck
from gridstride.kernels.targets.source.target import SourceTarget
from tests.kernels.targets.describing import SAXPY, saxpy

GPU = GPUS["h100"]
LARGE = 2**26

ONE_EACH = SAXPY.replace("; i < n; i += gridDim.x * blockDim.x)", "; i < n; i = n)")
UNROLLED = """
__global__ void saxpy(int n, float a, const float* x, float* y) {
  int stride = gridDim.x * blockDim.x;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i + (U - 1) * stride < n; i += U * stride)
    for (int u = 0; u < U; ++u) y[i + u * stride] += a * x[i + u * stride];
}
"""
BLOCK_SUM = """
__global__ void sum(const float* x, float* sums, int n) {
  __shared__ float parts[256];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  parts[threadIdx.x] = i < n ? x[i] : 0;
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = parts[0];
}
"""
# The side is compiled in, and the kernel is wrong unless the block's width divides TILE.
SCALE_TILES = """
__global__ void scale(const float* x, float* y) {
  const int SIDE = 4096;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  for (int step = 0; step < TILE / blockDim.x; ++step) {
    int column = blockIdx.x * TILE + step * blockDim.x + threadIdx.x;
    if (column < SIDE) y[row * SIDE + column] = FACTOR * x[row * SIDE + column];
  }
}
"""


def array(name, role, length, **fields):
    return {"name": name, "dtype": "float32", "role": role, "length": length, **fields}


def block_sum(code=BLOCK_SUM, n="n"):
    arguments = [
        array("x", "in", n),
        array("sums", "out", "blocks", fold="sum"),
        {"name": "n", "dtype": "int32", "value": n},
    ]
    fields = {"kernel": "sum", "code": code, "grid": f"ceil({n} / block)", "values": {"n": LARGE}}
    return validate_description({**fields, "arguments": arguments})


def scale_tiles(role="out", columns="ceil(side / TILE)", initial="random"):
    return validate_description(
        {
            "kernel": "scale",
            "code": SCALE_TILES,
            "grid": [columns, "side / 4"],
            "block": ["block", 4],
            "start": {"block": 32},
            "values": {"side": 4096},
            "constants": {"TILE": 64, "FACTOR": 2},
            "arguments": [array("x", "in", "side^2", initial=initial), array("y", role, "side^2")],
        }
    )


def check(description, **knobs):
    return SimulatedOutputCheck(description, GPU).check(knobs)


def statuses(description, *configs):
    checker = SimulatedOutputCheck(description, GPU)
    return [checker.check(knobs).status for knobs in configs]


def test_a_small_launch_is_checked_at_its_own_size():
    verdict = check(saxpy(values={"n": 5000}), block=96, grid_cap=3)
    assert verdict.status == "correct"
    assert verdict.message == (
        "The simulated output matched the baseline's on the described and generated inputs."
    )


def test_the_message_gives_the_reduced_size_and_grid_cap():
    verdict = check(saxpy(values={"n": LARGE + 11}), block=128, grid_cap="2/sm")
    assert verdict.status == "correct"
    assert "with n reduced to 32,779 and the grid cap to " in verdict.message


@pytest.mark.parametrize("n", [LARGE, 10_000_019, 3 * 10**7])
@pytest.mark.parametrize("block", [96, 1000, 1024])
def test_a_reduced_size_keeps_its_remainders(n, block):
    target = SourceTarget(saxpy(values={"n": n}))
    plan = target.plan(KernelChoice(knobs={"block": block}), GPU)
    size = next(reductions(plan, target.baseline_plan(GPU))).sizes["n"]
    assert 2 * block <= size < 2**17
    assert (size % block, size % 256) == (n % block, n % 256)


def test_a_cap_needs_a_grid_stride_loop_even_if_it_exceeds_the_reduced_grid():
    description = saxpy(code=ONE_EACH, values={"n": LARGE})
    assert statuses(description, {"block": 64}, {"grid_cap": "32/sm"}) == ["correct", "wrong"]


def test_a_block_reduction_needs_a_power_of_two_that_fits_its_shared_array():
    configs = [{"block": block} for block in (64, 192, 512)]
    assert statuses(block_sum(), *configs) == ["correct", "wrong", "wrong"]


def test_a_grid_that_is_rounded_down_is_wrong_only_if_the_block_does_not_divide_the_size():
    description = saxpy(code=ONE_EACH, grid="n / block", values={"n": 256 * 100_001})
    assert statuses(description, {"block": 128}, {"block": 512}) == ["correct", "wrong"]


def test_a_fixed_grid_is_wrong_with_a_smaller_block():
    description = saxpy(code=ONE_EACH, grid=1024, values={"n": 2**18})
    assert statuses(description, {"block": 512}, {"block": 128}) == ["correct", "wrong"]


def test_a_row_that_fits_the_block_only_at_reduced_sizes_is_not_correct():
    code = """
    __global__ void saxpy(int n, float a, const float* x, float* y) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      for (int k = 0; k < 1024 && i < n; ++k, i += gridDim.x * blockDim.x) y[i] += a * x[i];
    }"""
    description = saxpy(code=code, grid=4, values={"n": 2**20})
    assert statuses(description, {"block": 512}, {"block": 128}) == ["correct", "wrong"]


def test_an_unroll_factor_is_wrong_only_if_it_drops_a_remainder():
    fields = {"code": UNROLLED, "constants": {"U": 1}, "values": {"n": LARGE}}
    configs = [{"U": 4, "grid_cap": 512}, {"U": 3, "grid_cap": 512}, {"U": 4, "grid_cap": "4/sm"}]
    assert statuses(saxpy(**fields), *configs) == ["correct", "wrong", "wrong"]


def test_generated_inputs_catch_a_shortcut_that_suits_the_described_ones():
    code = SAXPY.replace("a * x[i]", "a * (SHORTCUT ? fabsf(x[i]) : x[i])")
    description = saxpy({"x": {"initial": "ones"}}, code=code, constants={"SHORTCUT": 0})
    assert statuses(description, {"SHORTCUT": 0}, {"SHORTCUT": 1}) == ["correct", "wrong"]


def test_an_index_that_overflows_only_at_the_described_size_is_wrong():
    code = """
    __global__ void saxpy(long long n, float a, const float* x, float* y) {
      INDEX i = (INDEX)blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) y[i] += a * x[i];
    }"""
    fields = {"code": code, "constants": {"INDEX": "size_t"}, "values": {"n": 3 * 2**30}}
    description = saxpy({"n": {"dtype": "int64"}}, **fields)
    assert statuses(description, {}, {"INDEX": "int"}) == ["correct", "wrong"]


def test_a_grid_whose_last_blocks_are_idle_still_covers_the_output():
    code = """
    __global__ void saxpy(int n, float a, const float* x, float* y) {
      for (int u = 0; u < U; ++u) {
        int i = (blockIdx.x * U + u) * blockDim.x + threadIdx.x;
        if (i < n) y[i] += a * x[i];
      }
    }"""
    description = saxpy(code=code, constants={"U": 1}, values={"n": LARGE})
    assert check(description, U=3).status == "correct"


def test_a_race_is_wrong_even_in_the_baseline():
    verdict = check(block_sum(BLOCK_SUM.replace("__syncthreads();", "")))
    assert verdict.status == "wrong"
    assert "synchronisation" in verdict.message


@pytest.mark.parametrize("role", ["out", "both"])
def test_compiled_in_sizes_are_checked_on_a_sample(role):
    checker = SimulatedOutputCheck(scale_tiles(role), GPU)
    verdict = checker.check({"TILE": 96})
    assert verdict.status == "correct"
    assert "in a sample of" in verdict.message
    wrong = [{"FACTOR": 3}, {"block": 48}, {"grid_cap": 16}]
    assert [checker.check(knobs).status for knobs in wrong] == ["wrong"] * 3


def test_a_sample_does_not_pass_a_skipped_tail():
    assert check(scale_tiles(columns="side / TILE"), TILE=96).status == "wrong"


def test_a_sample_of_one_value_proves_nothing():
    assert check(scale_tiles(initial="zeros"), FACTOR=3).status == "unchecked"


def test_a_sum_whose_size_cannot_be_reduced_is_unchecked_unless_it_has_an_error():
    description = block_sum(n=LARGE)
    assert statuses(description, {"block": 64}, {"block": 512}) == ["unchecked", "wrong"]


def test_a_baseline_that_changes_nothing_proves_nothing():
    assert check(saxpy({"a": {"value": 0}}, values={"n": 5000})).status == "unchecked"


def test_an_unsupported_feature_is_unchecked():
    code = SAXPY.replace("y[i] = a", "y[i] = *(float*)malloc(4) + a")
    assert check(saxpy(code=code)).status == "unchecked"


def test_the_earlier_version_is_the_reference():
    earlier = saxpy(values={"n": LARGE})
    changed = saxpy(code=SAXPY.replace("+ y[i]", "- y[i]"), values={"n": LARGE})
    assert check(earlier.model_copy(update={"earlier": earlier})).status == "correct"
    assert check(changed.model_copy(update={"earlier": earlier})).status == "wrong"


@pytest.mark.parametrize(("factor", "status"), [(2, "correct"), (3, "wrong")])
def test_an_expected_file_is_the_reference(factor, status):
    file = io.BytesIO()
    np.save(file, factor * np.arange(1000, dtype=np.float32))
    arrays = {"x": {"initial": "index"}, "y": {"initial": "zeros", "expected": "y.npy"}}
    description = load_array_files(saxpy(arrays, values={"n": 1000}), lambda name: file.getvalue())
    assert check(description).status == status


def test_an_illegal_launch_is_wrong_and_an_unknown_knob_is_refused():
    assert check(saxpy(), block=2048).status == "wrong"
    with pytest.raises(InputError, match="no knob named"):
        check(saxpy(), tile=4)
