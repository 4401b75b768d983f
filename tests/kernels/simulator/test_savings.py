"""Each finding says what the launch would demand if it were fixed."""

import pytest

from benchmarks.advice import KINDS, estimated_saving, read_pair
from gridstride.kernels.planning.specs import find_gpu
from gridstride.kernels.simulator.findings.savings import running_time_us
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.targets.source.simulation import simulate_description
from tests.kernels.simulator.textbook import BLOCKS, Case, N, flat, square

H100 = find_gpu("H100")
# These are the slow and the fixed kernel's latencies on an H100, from docs/simulator.md.
MEASURED_US = {
    "uncoalesced": (321.4, 43.7),
    "bank_conflicts": (88.5, 43.2),
    "divergence": (181.1, 77.3),
    "idle_blocks": (159.7, 12.4),
    "imbalance": (211.6, 12.3),
    "underfilled": (394.8, 6.6),
    "atomic_contention": (1841.8, 9.0),
    "local_memory": (219.5, 16.4),
    "missing_restrict": (117.2, 42.6),
}


def simulate(description):
    return simulate_description(description, H100, SimulationOptions(sample=True)).result


def demands_if_fixed(case):
    (finding,) = simulate(case.describe()).findings
    return finding.demands_if_fixed


@pytest.mark.parametrize("kind", KINDS)
def test_the_estimated_saving_is_close_to_the_measured_share(kind):
    slow_us, fixed_us = MEASURED_US[kind]
    latency_us, saving_us = estimated_saving(kind, read_pair(kind)[0], H100)
    assert saving_us / latency_us == pytest.approx(1 - fixed_us / slow_us, abs=0.15)


@pytest.mark.parametrize(
    ("slow", "fixed"),
    [
        (flat("vector_add", block=32), flat("vector_add")),
        (Case("vector_add", 16 * BLOCKS, 256, N), flat("vector_add")),
        (square("matrix_add_swapped"), square("matrix_add")),
        (flat("private_counts<true>", n=2**20), flat("private_counts<false>", n=2**20)),
        (flat("many_values<8>", n=2**20), flat("many_values<2>", n=2**20)),
    ],
    ids=str,
)
def test_a_fix_is_estimated_like_the_kernel_that_has_it(slow, fixed):
    expected_us = running_time_us(simulate(fixed.describe()).demands, H100)
    assert running_time_us(demands_if_fixed(slow), H100) == pytest.approx(expected_us, rel=0.25)


def test_coalescing_a_store_leaves_the_fewest_sectors_and_the_same_data():
    fixed = demands_if_fixed(square("transpose"))
    assert fixed.store_sectors == pytest.approx(2048**2 / 8)
    assert fixed.bytes_written == pytest.approx(4 * 2048**2, rel=0.01)


def test_small_blocks_are_merged_without_losing_threads():
    fixed = demands_if_fixed(flat("vector_add", block=32))
    assert (fixed.blocks, fixed.warps_per_block, fixed.blocks_per_sm) == (BLOCKS, 8, 8)


def test_idle_blocks_do_not_add_to_a_busy_blocks_waits():
    sparse = simulate(Case("vector_add", 16 * BLOCKS, 256, N).describe()).demands
    assert sparse.memory_waits == pytest.approx(1, rel=0.05)


def test_estimating_fixes_leaves_the_launchs_own_counts_alone():
    result = simulate(square("transpose").describe())
    assert result.findings
    assert result.counts["store_sectors"] == 2048**2 / 2
    assert result.demands.store_sectors == pytest.approx(2048**2 / 2)
