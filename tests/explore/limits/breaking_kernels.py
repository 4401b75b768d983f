"""Kernels that should each set y = x + 1 on bytes, with the size at which each one breaks.

Run this module with a kernel's name and a size to try that launch on a GPU. It exits with 0 if the
output is correct.
"""

import sys
from dataclasses import dataclass, field

import numpy as np

from gridstride.explore.workloads.kernel_file import validate_description
from gridstride.kernels.targets.source.expressions import evaluate_integer

INDEX = "blockIdx.x * blockDim.x + threadIdx.x"
WIDE_INDEX = "blockIdx.x * (size_t)blockDim.x + threadIdx.x"


@dataclass(frozen=True)
class Kernel:
    """`n` is the size that varies, and `m` is a second size. The body starts on line 2."""

    body: str
    grid: list
    breaks: tuple | None  # The size, the limit and the line.
    block: list = field(default_factory=lambda: [256])
    size_type: str = "int"
    n: int = 4096
    m: int = 1
    shared: str = "0"

    def description(self, n=None):
        dtype = {"int": "int32", "unsigned": "uint32", "size_t": "uint64"}[self.size_type]
        parameters = f"{self.size_type} n, int m"
        values = {"n": n or self.n}
        return validate_description(
            {
                "kernel": "k",
                "code": f'extern "C" __global__ void k(const char* x, char* y, {parameters}) {{\n'
                f"{self.body}\n}}",
                "grid": self.grid,
                "block": self.block,
                "shared": self.shared,
                "values": values,
                "arguments": [
                    {"name": "x", "dtype": "int8", "length": f"n * {self.m}", "role": "in"},
                    {"name": "y", "dtype": "int8", "length": f"n * {self.m}", "role": "out"},
                    {"name": "n", "dtype": dtype, "value": "n"},
                    {"name": "m", "dtype": "int32", "value": self.m},
                ],
            }
        )


KERNELS = {
    "rows on grid.y": Kernel(
        "int i = blockIdx.y * m + threadIdx.x;\ny[i] = x[i] + 1;",
        [1, "n"],
        (65_536, "grid.y", None),
        m=256,
    ),
    "tiles on grid.z": Kernel(
        "int row = blockIdx.z * 8 + threadIdx.y, i = row * m + threadIdx.x;\n"
        "if (row < n) y[i] = x[i] + 1;",
        [1, 1, "ceil(n / 8)"],
        (8 * 65_535 + 1, "grid.z", None),
        block=[32, 8],
        m=32,
    ),
    "one block as large as the data": Kernel(
        "y[threadIdx.x] = x[threadIdx.x] + 1;", [1], (1025, "block.x", None), block=["n"], n=100
    ),
    "a row in shared memory": Kernel(
        "extern __shared__ char row[];\n"
        "for (int i = threadIdx.x; i < n; i += blockDim.x) row[i] = x[i];\n"
        "__syncthreads();\n"
        "for (int i = threadIdx.x; i < n; i += blockDim.x) y[n - 1 - i] = row[n - 1 - i] + 1;",
        [1],
        (232_449, "shared", None),
        shared="n",
    ),
    "int row times width": Kernel(
        "int row = blockIdx.x;\n"
        "int i = row * m;\n"
        "for (int col = threadIdx.x; col < m; col += blockDim.x) {\n"
        "  y[(long long)i + col] = x[(long long)i + col] + 1;\n"
        "}",
        ["n"],
        (2**31 // 5000 + 2, "index_overflow", 3),
        m=5000,
    ),
    "unsigned index that wraps only the input": Kernel(
        f"size_t i = {WIDE_INDEX};\nunsigned j = {INDEX};\nif (i < n) y[i] = x[j] + 1;",
        ["ceil(n / 256)"],
        (2**32 + 1, "index_overflow", 3),
        size_type="size_t",
    ),
    "size_t assigned from a 32-bit product": Kernel(
        f"size_t i = {INDEX};\nif (i < n) y[i] = x[i] + 1;",
        ["ceil(n / 256)"],
        (2**32 + 1, "index_overflow", 2),
        size_type="size_t",
    ),
    "int grid-stride loop": Kernel(
        "#pragma unroll 1\n"
        f"for (int i = {INDEX}; i < n; i += gridDim.x * blockDim.x)\n"
        "  y[i] = x[i] + 1;",
        [1000],
        (2**31 - 256_000 + 1, "index_overflow", 3),
        n=2**20,
    ),
    "int index in blocks of 1000": Kernel(
        f"int i = {INDEX};\nif (i < n) y[i] = x[i] + 1;",
        ["ceil(n / 1000)"],
        (2**31 // 1000 * 1000 + 1, "index_overflow", 2),
        block=[1000],
    ),
    "size passed as an int": Kernel(
        f"long long i = {WIDE_INDEX};\nif (i < n) y[i] = x[i] + 1;",
        ["ceil(n / 256)"],
        (2**31, "index_overflow", None),
    ),
    "fixed grid with no loop": Kernel(
        f"int i = {INDEX};\nif (i < n) y[i] = x[i] + 1;",
        [600],
        (600 * 256 + 1, "incomplete_output", None),
    ),
    "64-bit index": Kernel(
        f"size_t i = {WIDE_INDEX};\nif (i < n) y[i] = x[i] + 1;",
        ["ceil(n / 256)"],
        None,
        size_type="size_t",
    ),
    "64-bit grid-stride loop": Kernel(
        f"for (size_t i = {WIDE_INDEX}; i < n; i += gridDim.x * blockDim.x) y[i] = x[i] + 1;",
        ["min(ceil(n / 256), 1056)"],
        None,
        size_type="size_t",
    ),
    "64-bit rows with a hash that is meant to wrap": Kernel(
        "for (size_t row = blockIdx.x; row < n; row += gridDim.x)\n"
        "  for (int col = threadIdx.x; col < m; col += blockDim.x) {\n"
        "    int turned = (col + ((unsigned)row * 2654435761u >> 22)) % m;\n"
        "    y[row * m + col] = x[row * m + col] + 1 + (x[row * m + turned] == 127);\n"
        "  }",
        [64],
        None,
        size_type="size_t",
        m=1000,
    ),
}


def is_correct_on_gpu(kernel, n):
    import cupy

    description = kernel.description(n)
    names = description.evaluate_names(description.starting_knobs)
    grid, block, (shared,) = (
        tuple(evaluate_integer(text, names) for text in texts)
        for texts in (description.grid, description.block, [description.shared])
    )
    length = n * kernel.m
    x = cupy.empty(length, np.int8)
    cupy.ElementwiseKernel("", "int8 x", "x = i % 101")(x)
    y = cupy.zeros(length, np.int8)
    function = cupy.RawKernel(description.code, "k")
    if shared:
        function.max_dynamic_shared_size_bytes = shared
    size = np.array(n).astype(description.arguments[2].dtype)[()]
    function(grid, block, (x, y, size, np.int32(kernel.m)), shared_mem=shared)
    x += 1
    return not (x != y).any()


if __name__ == "__main__":
    print("started", flush=True)
    sys.exit(0 if is_correct_on_gpu(KERNELS[sys.argv[1]], int(sys.argv[2])) else 1)
