"""Errors name the right line, thread and element, and limits stop what would never end."""

import tracemalloc

import numpy as np
import pytest

import gridstride
from gridstride.explore.workloads.kernel_file import validate_description
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.simulator import launch, races, watchdog
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.results import ThreadId, TimeLimitError
from gridstride.kernels.simulator.sampling import edge_blocks, spread_blocks
from gridstride.kernels.targets.source.simulation import simulate_description


def simulate(source, grid, block, *arguments, **options):
    return gridstride.simulate(source, grid, block, arguments, gpu="h100", **options)


def floats(length):
    return np.arange(length, dtype=np.float32)


def test_an_access_past_the_end_names_its_thread_and_element_and_changes_nothing_else():
    source = """__global__ void k(float* image, int width) {
      int x = blockIdx.x * 8 + threadIdx.x, y = blockIdx.y * 4 + threadIdx.y;
      image[y * width + x + 1] = -1;
    }"""
    memory = floats(16 * 8 + 1)
    (error,) = simulate(source, (2, 2), (8, 4), memory[:-1], 16).errors
    assert (error.kind, error.line, error.array, error.index) == ("out_of_bounds", 3, "image", 128)
    assert error.thread == ThreadId(block=(1, 1, 0), thread=(7, 3, 0))
    assert memory[-1] == 128


def test_a_race_names_both_threads_and_both_lines():
    source = """__global__ void k(float* x) {
      __shared__ float tile[64];
      tile[threadIdx.x] = x[threadIdx.x];
      x[threadIdx.x] = tile[63 - threadIdx.x];
    }"""
    (error,) = simulate(source, 1, 64, floats(64)).errors
    assert (error.kind, error.line, error.other_location.line) == ("race", 4, 3)
    assert (error.array, error.index) == ("tile", 63)
    assert (error.thread.thread[0], error.other_thread.thread[0]) == (0, 63)


@pytest.mark.parametrize("first_writes", [True, False])
def test_a_race_between_the_first_and_the_last_block_is_found_across_batches(first_writes):
    source = """__global__ void k(float* x, float* y, int writer, int reader) {
      if (threadIdx.x) return;
      if (blockIdx.x == reader) y[0] = x[5];
      if (blockIdx.x == writer) x[5] = -1;
    }"""
    blocks = (0, 999) if first_writes else (999, 0)
    (error,) = simulate(source, 1000, 256, floats(8), floats(1), *blocks).errors
    assert (error.kind, error.thread.block[0], error.other_thread.block[0]) == ("race", 999, 0)


def test_passing_one_array_twice_makes_a_stencil_race():
    source = """__global__ void k(const float* in, float* out) {
      out[threadIdx.x] = in[threadIdx.x] + in[threadIdx.x + 1];
    }"""
    x = floats(65)
    assert simulate(source, 1, 64, x, floats(65)).ok
    assert [error.kind for error in simulate(source, 1, 64, x, x).errors] == ["race"]


def test_neighbouring_bytes_of_one_word_do_not_race():
    source = """__global__ void k(int* words) {
      __shared__ int tile[16];
      if (threadIdx.x < 16) tile[threadIdx.x] = 0;
      __syncthreads();
      ((char*)tile)[threadIdx.x] += threadIdx.x;
      __syncthreads();
      if (threadIdx.x < 16) words[blockIdx.x * 16 + threadIdx.x] = tile[threadIdx.x];
    }"""
    words = np.zeros(32, np.int32)
    assert simulate(source, 2, 64, words).ok
    assert words.view(np.uint8).tolist() == 2 * list(range(64))


def test_a_race_that_only_one_block_has_is_found():
    source = """__global__ void k(float* x) {
      __shared__ float tile[64];
      tile[threadIdx.x] = threadIdx.x;
      x[blockIdx.x * 64 + threadIdx.x] = ((volatile float*)tile)[threadIdx.x ^ (blockIdx.x == 5)];
    }"""
    (error,) = simulate(source, 8, 64, floats(512)).errors
    assert (error.kind, error.thread.block[0], error.other_thread.block[0]) == ("race", 5, 5)


def test_an_array_too_large_to_track_is_named_in_a_note(monkeypatch):
    monkeypatch.setattr(races, "_MAX_TRACKED_ELEMENTS", 100)
    result = simulate("__global__ void k(float* big) { big[0] += 1; }", 1, 2, floats(200))
    assert result.ok
    assert [note for note in result.to_dict()["notes"] if "big" in note]


def test_an_error_in_a_header_names_that_file(tmp_path):
    (tmp_path / "help.cuh").write_text("\n__device__ float at(float* x, int i) { return x[i]; }")
    main = tmp_path / "main.cu"
    main.write_text('#include "help.cuh"\n__global__ void k(float* x) { x[0] = at(x, 9); }')
    (error,) = simulate(main, 1, 1, floats(4)).errors
    assert (error.file, error.line) == ("help.cuh", 2)


def test_a_failed_assertion_stops_the_launch():
    source = """#include <cassert>
    __global__ void k(float* x) {
      assert(threadIdx.x < 40);
      x[threadIdx.x] = -1;
    }"""
    (error,) = simulate(source, 1, 64, floats(64)).errors
    assert (error.kind, error.line, error.thread.thread[0]) == ("assert", 3, 40)


def test_endless_recursion_is_stopped():
    source = """__device__ __noinline__ int down(int n) { return n ? n * down(n - 2) + 1 : 0; }
    __global__ void k(int* x) { x[0] = down(x[0]); }"""
    assert not simulate(source, 1, 1, np.array([7], np.int32)).ok


LONG_LOOP = """__global__ void k(float* x, int n) {
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += x[threadIdx.x * 64 + i % 64];
  x[threadIdx.x * 64] = sum;
}"""


def test_a_long_counted_loop_reaches_the_time_limit_and_is_not_called_a_hang(monkeypatch):
    monkeypatch.setattr(watchdog, "_PATIENCE_ITERATIONS", 20)
    with pytest.raises(TimeLimitError):
        simulate(LONG_LOOP, 1, 32, floats(2048), 10**9, time_limit=0.3)


def test_a_sampled_run_that_takes_too_long_reports_what_it_saw(monkeypatch):
    monkeypatch.setattr(launch, "_SAMPLE_SECONDS", 0.3)
    result = simulate(LONG_LOOP, 1, 32, floats(2048), 10**9, sample=True)
    assert result.ok
    assert result.sampled
    assert result.to_dict()["cut_short"]
    assert "uncoalesced" in [finding.kind for finding in result.findings]


def described(length, bound):
    return validate_description(
        {
            "kernel": "k",
            "code": f"""__global__ void k(const float* x, float* y, long long n) {{
              long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
              if (i {bound} n) y[i] = x[i];
            }}""",
            "grid": "n / 256 + 1",
            "values": {"n": length},
            "arguments": [
                {"name": "x", "dtype": "float32", "length": "n", "role": "in"},
                {"name": "y", "dtype": "float32", "length": "n", "role": "out"},
                {"name": "n", "dtype": "int64", "value": "n"},
            ],
        }
    )


def test_a_sample_of_a_huge_grid_finds_a_bug_in_its_last_block_in_little_memory():
    description = described(2**31, "<=")
    tracemalloc.start()
    try:
        result = simulate_description(description, GPUS["h100"], SimulationOptions(True)).result
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.sampled
    assert {(error.array, error.index) for error in result.errors} == {("x", 2**31), ("y", 2**31)}
    assert result.counts["load_sectors"] == pytest.approx(2**28, rel=1e-4)
    assert peak < 300e6


@pytest.mark.parametrize(("length", "is_sampled"), [(100_000, False), (5_000_000, True)])
def test_only_a_large_launch_is_sampled_and_its_counts_match_the_full_run(length, is_sampled):
    quick, full = (
        simulate_description(described(length, "<"), GPUS["h100"], SimulationOptions(sample)).result
        for sample in (True, False)
    )
    assert (quick.sampled, full.sampled) == (is_sampled, False)
    assert quick.counts == pytest.approx(full.counts, rel=1e-3)
    assert sum(block.weight for block in full.blocks) == pytest.approx(full.geometry.blocks)


@pytest.mark.parametrize("grid", [(1, 1, 1), (2, 1, 1), (1000, 1, 1), (30, 7, 3), (1, 64, 1)])
def test_the_sampling_order_visits_every_block_once_and_the_edges_include_both_ends(grid):
    blocks = int(np.prod(grid))
    order = np.concatenate([spread_blocks(blocks, 0, 10), spread_blocks(blocks, 10, blocks)])
    assert sorted(order) == list(range(blocks))
    edges = edge_blocks(grid)
    assert (edges[0], edges[-1]) == (0, blocks - 1)


@pytest.mark.parametrize("first_stride", ["blockDim.x / 2", "32"])
def test_a_barrier_inside_a_reductions_condition_is_divergent(first_stride):
    source = f"""__global__ void k(float* x) {{
      __shared__ float s[64]; int t = threadIdx.x; s[t] = x[t]; __syncthreads();
      for (int d = {first_stride}; d; d /= 2)
        if (t < d) {{ s[t] += s[t + d]; __syncthreads(); }}
      if (t == 0) x[0] = s[0];
    }}"""
    errors = simulate(source, 1, 64, floats(64)).errors
    assert {(error.kind, error.line) for error in errors} == {("barrier_divergence", 4)}
