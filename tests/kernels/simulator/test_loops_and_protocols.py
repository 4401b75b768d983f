"""Loops that wait for other threads get their turn, and only endless loops are called hangs."""

import numpy as np
import pytest

import gridstride
from gridstride.kernels.simulator import watchdog


def kinds(source, grid, block, *arguments):
    result = gridstride.simulate(source, grid, block, arguments, gpu="h100", time_limit=60)
    return [error.kind for error in result.errors]


def zeros(length):
    return np.zeros(length, np.int32)


@pytest.mark.parametrize(
    "wait",
    [
        "while (*(volatile int*)flag < blockIdx.x) {}",
        "while (__ldcv(flag) < blockIdx.x) {}",
        "while (peek(flag) < blockIdx.x) {}",
        "while (atomicCAS(flag, blockIdx.x, blockIdx.x) != blockIdx.x) {}",
        "for (int tries = 0; tries < 100000 && atomicAdd(flag, 0) < blockIdx.x; ++tries) {}",
    ],
)
def test_blocks_take_turns_whichever_way_they_wait(wait):
    source = f"""__device__ __noinline__ int peek(int* p) {{ return atomicAdd(p, 0); }}
    __global__ void k(int* flag, int* total) {{
      if (threadIdx.x) return;
      {wait}
      __threadfence();
      *total = 2 * *total + blockIdx.x;
      __threadfence();
      atomicAdd(flag, 1);
    }}"""
    total = zeros(1)
    assert kinds(source, 6, 256, zeros(1), total) == []
    assert total[0] == 57


def test_a_block_scoped_fence_does_not_publish_to_other_blocks():
    source = """__global__ void k(int* flag, int* data) {
      if (blockIdx.x == 0) { data[0] = 7; FENCE(); atomicExch(flag, 1); return; }
      while (!atomicAdd(flag, 0)) {}
      FENCE();
      data[1] = data[0];
    }"""
    assert kinds(source.replace("FENCE", "__threadfence"), 2, 1, zeros(1), zeros(2)) == []
    assert kinds(source.replace("FENCE", "__threadfence_block"), 2, 1, zeros(1), zeros(2)) == [
        "race"
    ]


def test_reading_a_maximum_is_fine_before_its_atomic_and_a_race_after_it():
    source = """__global__ void k(int* best, int* out) {
      int t = threadIdx.x;
      if (t > *best) atomicMax(best, t);
      AFTER
    }"""
    assert kinds(source.replace("AFTER", ""), 1, 64, zeros(1), zeros(64)) == []
    assert kinds(source.replace("AFTER", "out[t] = *best;"), 1, 64, zeros(1), zeros(64)) == ["race"]


def test_threads_that_agree_only_in_the_first_block_still_race():
    source = """__global__ void k(int* out) {
      __shared__ int value;
      value = blockIdx.x * threadIdx.x;
      __syncthreads();
      out[blockIdx.x] = value;
    }"""
    assert kinds(source, 3, 32, zeros(3)) == ["race"]


def test_a_walk_with_a_local_stack_is_not_a_hang():
    source = """__global__ void k(const int* next, int* visited) {
      int stack[8], depth = 1, count = 0;
      stack[0] = 0;
      while (depth) {
        int node = stack[--depth];
        ++count;
        if (next[node] > 0) stack[depth++] = next[node];
        if (next[node] < 0) stack[depth++] = -next[node], stack[depth++] = 1;
      }
      *visited = count;
    }"""
    visited = zeros(1)
    assert kinds(source, 1, 1, np.r_[1:100, 0].astype(np.int32), visited) == []
    assert visited[0] == 100


def test_a_long_linked_list_is_not_a_hang_but_a_circular_one_is(monkeypatch):
    monkeypatch.setattr(watchdog, "_PATIENCE_SECONDS", 0)
    source = """__global__ void k(const int* next, int* length) {
      int n = 0;
      for (int node = 0; node >= 0; node = next[node]) ++n;
      *length = n;
    }"""
    assert kinds(source, 1, 1, np.r_[1:3000, -1].astype(np.int32), zeros(1)) == []
    assert kinds(source, 1, 1, np.r_[1:100, 0].astype(np.int32), zeros(1)) == ["hang"]


def test_a_counter_that_wraps_around_is_a_hang():
    source = "__global__ void k(int* x, int n) { for (unsigned char i = 0; i < n; ++i) x[i]++; }"
    assert kinds(source, 1, 1, zeros(256), 300) == ["hang"]


def test_overlapping_views_of_one_array_still_overlap():
    source = (
        "__global__ void k(const int* in, int* out) { out[threadIdx.x] = in[threadIdx.x] + 1; }"
    )
    x = zeros(33)
    assert kinds(source, 1, 32, x[:-1], x[1:]) == ["race"]
    assert x.tolist() == [0] + 32 * [1]
