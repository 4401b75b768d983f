"""Launches of the same PTX share its decoded code, and must share nothing else."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gridstride
from gridstride.kernels.errors import InputError
from gridstride.kernels.simulator.decoded import decode_module

COUNTER = """__device__ int calls = 5;
__global__ void count(int* out) { *out = ++calls; }"""
REVERSE = """__global__ void reverse(int* x, int n) {
  __shared__ int tile[64];
  tile[threadIdx.x] = threadIdx.x < n ? x[threadIdx.x] : 0;
  __syncthreads();
  if (threadIdx.x < n) x[threadIdx.x] = tile[n - 1 - threadIdx.x];
}"""


def test_each_simulation_starts_with_the_variables_initial_values():
    out = np.zeros(1, np.int32)
    for _ in range(2):
        gridstride.simulate(COUNTER, 1, 1, (out,), gpu="h100")
        assert out[0] == 6


def test_an_error_in_one_launch_does_not_carry_over_to_the_next():
    x = np.arange(8, dtype=np.int32)
    oks = [gridstride.simulate(REVERSE, 1, 64, (x, n), gpu="h100").ok for n in (9, 8, 9)]
    assert oks == [False, True, False]


def test_a_refused_feature_is_refused_every_time():
    source = """__global__ void fetch(cudaTextureObject_t texture, float* y) {
      *y = tex1Dfetch<float>(texture, 0);
    }"""
    for _ in range(2):
        with pytest.raises(InputError, match="texture"):
            gridstride.simulate(source, 1, 1, (0, np.zeros(1, np.float32)), gpu="h100")


def test_threads_can_simulate_the_same_kernel_at_once():
    def reverse(n):
        x = np.arange(n, dtype=np.int32)
        result = gridstride.simulate(REVERSE, 1, 64, (x, n), gpu="h100")
        return x.tolist(), result.ok, result.counts

    sizes = range(1, 65)
    one_at_a_time = [reverse(n) for n in sizes]
    decode_module.cache_clear()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(reverse, sizes)) == one_at_a_time
    assert one_at_a_time[2][:2] == ([2, 1, 0], True)
