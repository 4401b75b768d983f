"""Tests of which kernel the `best` preset selects, and that its default knobs are legal."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridstride.explore.model.demands import count_demands
from gridstride.kernels.ops import all_ops
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.ops.sliced import lookahead_argument
from gridstride.kernels.planning.arguments import INDEX_32, Addresses
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.workload import Workload

H100 = GPUS["h100"]


def plan_of(op, shape, dtype="float32", choice=None, gpu=H100, **op_settings):
    (call,) = Workload(op, (shape,), dtype, settings=op_settings).calls
    return all_ops()[op].plan(call, choice or KernelChoice(), gpu)


@pytest.mark.parametrize(
    ("side", "out", "kernel"),
    [(128, 256, "strips"), (100, 333, "staged"), (16, 6, "stacks"), (700, 2049, "strips")],
)
def test_upsample_is_staged_for_short_ragged_rows(side, out, kernel):
    assert plan_of("upsample", (64, side, side), out_size=(out, out)).kernel.name == kernel


@pytest.mark.parametrize(
    ("row", "dtype", "kernel"),
    [(5, "uint8", "staged"), (16, "uint8", "vectorized"), (3, "float32", "vectorized")],
)
def test_tile_is_staged_for_short_rows_of_small_elements(row, dtype, kernel):
    assert plan_of("tile", (1000, row), dtype).kernel.name == kernel


@settings(max_examples=300)
@given(
    op=st.sampled_from(["tile", "upsample"]),
    data=st.data(),
    width=st.one_of(st.integers(1, 1100), st.integers(505, 515), st.integers(1015, 1030)),
    gpu=st.sampled_from(list(GPUS.values())),
)
def test_best_never_asks_for_too_much_shared_memory(op, data, width, gpu):
    dtype = data.draw(st.sampled_from([*all_ops()[op].dtypes]))
    op_settings = (
        {"tiles": data.draw(st.integers(1, 17))} if op == "tile" else {"out_size": (999, width)}
    )
    assert not plan_of(op, (64, 300, width), dtype, gpu=gpu, **op_settings).violations


@pytest.mark.parametrize(
    ("row", "grain", "fix"),
    [(5, 64, "Reduce the block size or the grain"), (9000, 4, "another kernel")],
)
def test_too_much_staged_shared_memory_names_the_fix(row, grain, fix):
    choice = KernelChoice(kernel="staged", knobs={"grain": grain})
    (violation,) = plan_of("tile", (100_000, row), choice=choice).violations
    assert violation.limit == "shared"
    assert fix in violation.message


@pytest.mark.parametrize("op", ["tile", "upsample"])
def test_a_grain_past_the_output_changes_no_estimate(op):
    choices = (KernelChoice(kernel="staged", knobs={"block": 1, "grain": n}) for n in (4096, 2**20))
    first, second = (plan_of(op, (20, 25), choice=choice) for choice in choices)
    assert count_demands(first).steps == count_demands(second).steps


@pytest.mark.parametrize(
    ("gpu_key", "tiles", "vector_bytes", "burst_bytes", "lead_bytes"),
    [
        ("h100", 8, 16, 2**22, 2**21),
        ("h100", 1, 16, 2**13, 2**21),
        ("h100", 8, 8, 2**10, 2**21),
        ("t4", 8, 16, 2**10, 2**20),
    ],
)
def test_prefetch_bursts_need_mostly_writes_wide_vectors_and_a_large_l2(
    gpu_key, tiles, vector_bytes, burst_bytes, lead_bytes
):
    choice = KernelChoice(knobs={"block": 256, "grain": 8, "vector_bytes": vector_bytes})
    plan = plan_of("tile", (2**14, 1024), choice=choice, gpu=GPUS[gpu_key], tiles=tiles)
    prefetch = lookahead_argument(plan, plan.launches[0], INDEX_32, Addresses([0], 0))
    period, *_, burst, _, lead = prefetch["sizes"][0].tolist()
    assert (4 * burst, 4 * burst * lead // period) == (burst_bytes, lead_bytes)


def test_upsampling_a_single_row_has_a_positive_step():
    plan = plan_of("upsample", (2, 1, 32), out_size=(64, 64), align_corners=True)
    assert plan.call.y.step > 0
