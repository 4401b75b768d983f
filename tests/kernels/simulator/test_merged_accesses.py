"""Shared accesses are counted as the instructions that ptxas makes of them, and run as written."""

import re

import numpy as np
import pytest

import gridstride
from gridstride.kernels.runtime.compiling import compile_cached
from gridstride.kernels.runtime.listings import disassemble
from gridstride.kernels.targets.source.source_unit import SourceUnit

FLOATS = "__shared__ float s[256];"
FILL = "s[n + 1] = x[t]; __syncthreads();"
READ = "__syncthreads(); y[t] = s[n];"
FOUR = "y[t] += s[4*t] + s[4*t+1] + s[4*t+2] + s[4*t+3];"


def loads_around(statement):
    halves = f"float a = s[4*t] + s[4*t+1]; {statement}; y[t] = a + s[4*t+2] + s[4*t+3];"
    return FLOATS + FILL + halves


def stores_around(statement):
    first = "float a = x[t]; s[4*t] = a; s[4*t+1] = a + 1;"
    return f"{FLOATS} {first} {statement}; s[4*t+2] = a + 2; s[4*t+3] = a + 3; {READ}"


# A warp executes each shared access of these kernels once.
BODIES = {
    "four": FLOATS + FILL + FOUR,
    "three of four": FLOATS + FILL + "y[t] = s[4*t] + s[4*t+1] + s[4*t+3];",
    "two apart": FLOATS + FILL + "y[t] = s[4*t+1] + s[4*t+2];",
    "8-byte alignment": FLOATS + FILL + "y[t] = s[2*t] + s[2*t+1] + s[2*t+2] + s[2*t+3];",
    "mixed types": FLOATS + FILL + "y[t] = s[4*t] + ((int*)s)[4*t+1];",
    "two vectors": FLOATS + FILL + "auto p = (float2*)s + 2*t; float2 a = p[0], b = p[1];"
    "y[t] = a.x + a.y + b.x + b.y;",
    "half of a vector": FLOATS + FILL + "float4 v = ((float4*)s)[t]; y[t] = v.x + v.z;",
    "shorts": "__shared__ short s[256];" + FILL + "y[t] = (float)s[2*t] + (float)s[2*t+1];",
    "shorts extended to ints": "__shared__ short s[256];" + FILL + FOUR,
    "unsigned shorts extended": "__shared__ unsigned short s[256];" + FILL + FOUR,
    "bytes": "__shared__ char s[256];" + FILL + FOUR,
    "doubles": "__shared__ double s[256];" + FILL + FOUR,
    "after a scalar": "__shared__ float p;" + FLOATS + "p = x[0];" + FILL + "y[t] = p;" + FOUR,
    "two scalars": "__shared__ float p, q; p = x[0]; q = x[1]; __syncthreads(); y[t] = p * q;",
    "loads around a branch": loads_around("if (t > n) x[t] = a"),
    "loads around a shuffle": loads_around("a = __shfl_xor_sync(~0u, a, 1)"),
    "loads around a division": loads_around("a /= n"),
    "loads around a store": loads_around("s[4*t+9] = a"),
    "stores around a global store": stores_around("x[t] = -a"),
    "stores around another store": stores_around("s[4*t+128] = a"),
    "three stores": FLOATS + "s[4*t] = x[0]; s[4*t+1] = n; s[4*t+2] = t;" + READ,
}


def kernel(body):
    return f"__global__ void k(float* x, float* y, int n) {{ int t = threadIdx.x; {body} }}\n"


def simulate(body):
    x = np.arange(32, dtype=np.float32)
    y = np.zeros(32, np.float32)
    return gridstride.simulate(kernel(body), 1, 32, (x, y, 0), gpu="h100"), y


@pytest.mark.parametrize("name", BODIES)
def test_the_requests_are_those_of_the_machine_code(name):
    sass = disassemble(compile_cached(SourceUnit(kernel(BODIES[name])).program, 90).cubin)
    counts = simulate(BODIES[name])[0].counts
    assert counts["shared_loads"] == len(re.findall(r"\bLDS\b", sass))
    assert counts["shared_stores"] == len(re.findall(r"\bSTS\b", sass))


def test_the_unused_element_of_a_merged_load_is_not_read():
    """The fourth element is never written, and for the last thread it is out of bounds."""
    result, y = simulate(
        "__shared__ float s[127]; for (int i = 0; i < 3; i++) s[4*t+i] = x[t] + i;"
        "__syncthreads(); int u = 31 - t; y[t] = s[4*u] + s[4*u+1] + s[4*u+2];"
    )
    assert result.errors == []
    assert y.tolist() == [3 * (31 - thread) + 3 for thread in range(32)]
    assert (result.counts["shared_loads"], result.counts["shared_load_wavefronts"]) == (1, 4)


def test_an_error_in_a_merged_load_keeps_its_own_line():
    result, _ = simulate(
        "__shared__ float s[64]; s[2*t] = x[t]; __syncthreads(); int u = 31 - t;\n"
        "float a = s[2*u];\n"
        "y[t] = a + s[2*u+1];"
    )
    assert [(error.kind, error.line) for error in result.errors] == [("uninitialized", 3)]
    assert result.counts["shared_loads"] == 1
