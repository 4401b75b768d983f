"""The counts from which a user's kernel is estimated, on kernels whose traffic is known exactly."""

import pytest

from gridstride.explore.workloads.kernel_file import validate_description
from gridstride.kernels.costs.device import BLOCKS, BYTES, IN_FLIGHT, L1_TRAFFIC, DeviceCosts
from gridstride.kernels.costs.simulated import InstructionCosts, simulated_breakdown
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.targets.simulating import NotCounted
from gridstride.kernels.targets.source.simulation import simulate_description
from gridstride.kernels.targets.source.simulator import SourceSimulator

H100 = GPUS["h100"]
N = 2**24
WARPS = N // 32


def describe(body, inputs="n", threads="n", n=N, before=""):
    code = f"""{before}
    __global__ void kernel(const float* x, float* y, int n) {{
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      {body}
    }}"""
    return validate_description(
        {
            "kernel": "kernel",
            "code": code,
            "grid": f"{threads} / block",
            "values": {"n": n},
            "arguments": [
                {"name": "x", "dtype": "float32", "length": inputs, "role": "in"},
                {"name": "y", "dtype": "float32", "length": "n", "role": "both"},
                {"name": "n", "dtype": "int32", "value": "n"},
            ],
        }
    )


def count(body, gpu=H100, knobs=None, **sizes):
    return SourceSimulator(describe(body, **sizes), gpu).count(knobs or {})


def largest_part(demands):
    parts = simulated_breakdown(demands, DeviceCosts(), InstructionCosts())
    return max(parts, key=parts.get)


def test_a_copy_moves_each_byte_once():
    demands = count("y[i] = x[i];")
    assert demands.bytes_read == pytest.approx(4 * N)
    assert demands.bytes_written == pytest.approx(4 * N)
    assert demands.load_sectors == pytest.approx(N / 8, rel=0.01)
    assert demands.store_requests == pytest.approx(WARPS)
    assert demands.memory_waits == pytest.approx(1, rel=0.01)
    assert largest_part(demands) == BYTES


def test_a_strided_read_fetches_the_bytes_between_its_elements():
    assert count("y[i] = x[4 * i];", inputs="4 * n").bytes_read == pytest.approx(16 * N)


def test_neighbours_that_a_block_reads_again_come_from_its_cache():
    demands = count("y[i] = x[i] + x[i + 1] + x[i + 2];", inputs="n + 2")
    assert demands.bytes_read == pytest.approx(4 * N, rel=0.01)
    assert demands.load_sectors == pytest.approx(N / 8, rel=0.05)


def test_a_small_table_is_read_from_memory_once():
    demands = count("y[i] = x[(i * 2654435761u) >> 22];", inputs=1024)
    assert demands.bytes_read == pytest.approx(4096)


def test_a_table_that_fits_in_one_gpus_l2_does_not_fit_in_anothers():
    body = "unsigned h = i * 2654435761u; h ^= h >> 15; y[i] = x[(h * 2246822519u) >> 10];"
    assert count(body, inputs=2**22).bytes_read == pytest.approx(2**24, rel=0.02)
    assert count(body, GPUS["rtx3060"], inputs=2**22).bytes_read > 20 * 2**24


@pytest.mark.parametrize(("stride", "wavefronts"), [(1, 1), (2, 2), (32, 32)])
def test_bank_conflicts_multiply_the_shared_wavefronts(stride, wavefronts):
    demands = count(f"""
      __shared__ volatile float tile[256 * {stride}];
      tile[threadIdx.x * {stride}] = x[i];
      y[i] = tile[threadIdx.x * {stride}];""")
    assert demands.shared_wavefronts == pytest.approx(2 * WARPS * wavefronts)
    assert (largest_part(demands) == L1_TRAFFIC) == (stride == 32)


def test_float_atomics_on_one_address_take_turns():
    assert count("atomicAdd(y, x[i]);").busiest_float_atomics == pytest.approx(N)
    assert count("atomicAdd(y + i, x[i]);").busiest_float_atomics < 1000


def test_only_a_constant_whose_address_differs_between_lanes_costs_a_load():
    table = "__constant__ float table[64] = {1, 2, 3};"
    assert count("y[i] = x[i] * table[blockIdx.x % 64];", before=table).constant_loads == 0
    by_lane = count("y[i] = x[i] * table[threadIdx.x % 4];", before=table)
    assert by_lane.constant_loads == pytest.approx(4 * WARPS)


def test_double_precision_is_slower_on_a_consumer_gpu():
    body = "double v = x[i]; for (int k = 0; k < 64; ++k) v = v * v + 0.25; y[i] = v;"
    ratio = count(body, GPUS["rtx3060"]).double_cycles / count(body).double_cycles
    assert ratio == pytest.approx(32)


def test_skipping_loop_iterations_gives_the_counts_of_running_them_all():
    body = "float sum = 0; for (int k = i; k < n; k += 1024) sum += x[k]; y[i] = sum;"
    description = describe(body, threads=1024, n=2**19 + 777)
    skipped = SourceSimulator(description, H100).count({})
    whole = simulate_description(description, H100, SimulationOptions()).result.demands
    for name in ("issue_cycles", "global_wavefronts", "bytes_read", "memory_waits"):
        assert getattr(skipped, name) == pytest.approx(getattr(whole, name), rel=0.02), name
    assert largest_part(skipped) == IN_FLIGHT


def test_blocks_with_no_work_cost_only_their_start():
    demands = count("if (i < n) y[i] = x[i];", n=2**22, threads="16 * n")
    assert demands.busy_blocks == pytest.approx(demands.blocks / 16, rel=0.5)
    assert largest_part(demands) == BLOCKS


@pytest.mark.parametrize(
    ("body", "knobs", "status", "cause"),
    [
        ("y[i] = z;", {}, "failed", "does not compile"),
        ("y[i] = x[i]; __trap();", {}, "failed", "trap"),
        ("y[i] = x[i];", {"block": 2048}, "illegal", "1,024"),
        ("while (!((volatile float*)y)[0]) {} y[i] = x[i];", {}, "unavailable", "other threads"),
    ],
)
def test_a_launch_that_cannot_be_counted_says_why(body, knobs, status, cause):
    result = count(body, knobs=knobs)
    assert isinstance(result, NotCounted)
    assert result.status == status
    assert cause in result.message


def test_a_stencil_always_waits_for_the_row_that_no_other_block_has_read():
    rows = " + ".join(f"x[i + {row * 4096}]" for row in range(5))
    demands = count(f"y[i] = {rows};", inputs="n + 5 * 4096")
    assert demands.memory_waits == pytest.approx(1, abs=0.05)


def test_shared_memory_leaves_less_of_l1_for_a_table():
    def sectors_from_l2(shared_floats):
        body = f"""__shared__ float cached[{shared_floats}];
        for (int k = threadIdx.x; k < 8192; k += blockDim.x) cached[k % {shared_floats}] = x[k];
        __syncthreads();
        y[i] = cached[i * 7 % {shared_floats}];"""
        return count(body, inputs="8192", n=2**20).load_sectors

    assert sectors_from_l2(8192) > 1.5 * sectors_from_l2(256)
