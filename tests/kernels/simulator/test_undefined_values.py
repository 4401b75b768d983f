"""An undefined value is an error if it is used, and is reported where it arose."""

import numpy as np
import pytest

import gridstride

TEMPLATE = """__global__ void k(float* out, int n) {{
  __shared__ float tile[64]; int t = threadIdx.x; if (t < n) tile[t] = t; __syncthreads();
  {first}
  {second}
}}"""
WARP_SUM = "for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d); if (!t) out[0] = v;"


def errors(first, second, block=32):
    source = TEMPLATE.format(first=first, second=second)
    result = gridstride.simulate(source, 2, block, (np.ones(256, np.float32), 20), gpu="h100")
    return [(error.kind, error.line) for error in result.errors]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("float v = tile[t];", "out[32 * blockIdx.x + t] = 2 * v;"),
        ("float v = tile[t];", "if (v > 100) out[t] = 0;"),
        ("float v = tile[t];", "if (!blockIdx.x) out[64 + t] = out[(int)v];"),
        ("float v = tile[t];", WARP_SUM),
        ("float v = tile[t];", 'printf("%f", v);'),
        ("float v = tile[t];", "atomicAdd(out, v);"),
        ("tile[32 + t] = tile[t] + 1;", "__syncthreads(); if (!t) out[blockIdx.x] = tile[63];"),
        ("float v; for (int i = 0; i < n; ++i) v += out[i];", "out[64 + blockIdx.x * 32 + t] = v;"),
    ],
)
def test_a_used_undefined_value_is_reported_at_its_origin(first, second):
    assert errors(first, second) == [("uninitialized", 3)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("float v = ((volatile float*)tile)[t];", "out[32 * blockIdx.x + t] = t < n ? 2 * v : 0;"),
        ("float v = ((volatile float*)tile)[t];", "if (t < n) out[32 * blockIdx.x + t] = v;"),
        ("tile[32 + t] = tile[t] + 1;", "__syncthreads(); if (!t) out[blockIdx.x] = tile[33];"),
        (
            "float v; if (t < n) v = tile[t]; __syncthreads();",
            "if (t < n - 1) out[32 * blockIdx.x + t] = v + 1;",
        ),
    ],
)
def test_a_discarded_undefined_value_is_no_error(first, second):
    assert errors(first, second) == []


def test_a_shuffle_from_an_absent_lane_is_an_error_only_if_its_value_is_used():
    assert errors("float v = t;", WARP_SUM, block=20) == [("uninitialized", 4)]
    assert errors("float v = t;", WARP_SUM.replace("d = 16", "d = 8"), block=16) == []


def test_the_padding_and_unused_members_of_structs_may_be_copied():
    source = """struct __align__(16) Best { double value; int index; };
    __global__ void k(Best* out, float4* points) {
      __shared__ Best best[32];
      __shared__ float4 staged[32];
      int t = threadIdx.x;
      best[t].value = t; best[t].index = t;
      staged[t].x = staged[t].y = staged[t].z = t;
      __syncthreads();
      out[t] = best[31 - t];
      points[t] = staged[31 - t];
    }"""
    arguments = np.zeros(32, "V16"), np.zeros(128, np.float32)
    assert gridstride.simulate(source, 1, 32, arguments, gpu="h100").errors == []
