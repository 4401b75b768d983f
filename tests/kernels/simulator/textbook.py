"""Launches of the kernels in textbook_kernels.cu, each with the findings that it should get."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from gridstride.explore.workloads.kernel_file import validate_description

_PARAGRAPHS = Path(__file__).with_name("textbook_kernels.cu").read_text().split("\n\n")
_INDEX = "#define I int(blockIdx.x * blockDim.x + threadIdx.x)\n"
_DTYPES = {"float": "float32", "int": "int32", "char": "uint8"}
_ARRAYS = {
    "c": {"role": "both", "initial": "zeros"},
    "gray": {"role": "out", "length": "n"},
    "data": {"role": "both"},
    "bins": {"role": "both", "initial": "zeros", "length": 256},
    "values": {"initial": "uniform(0, 256)"},
    "index": {"initial": "uniform(0, 1000)"},
}


@dataclass(frozen=True)
class Case:
    """`findings` maps each expected kind to a word that only the fitting advice has."""

    kernel: str
    grid: int | tuple[int, int]
    block: int | tuple[int, int]
    n: int
    findings: dict[str, str] = field(default_factory=dict)
    length: str = "n"
    arrays: dict[str, dict] = field(default_factory=dict)

    def __str__(self):
        return f"{self.kernel}-{self.grid}-{self.block}-{self.n}".replace(" ", "")

    @property
    def code(self):
        name = self.kernel.partition("<")[0]
        return _INDEX + next(text for text in _PARAGRAPHS if f" {name}(" in text)

    def marked_line(self, kind):
        """Return the line whose comment names a kind of finding, or None."""
        lines = enumerate(self.code.split("\n"), 1)
        return next((number for number, text in lines if kind in text.partition("//")[2]), None)

    def describe(self):
        signature = self.code.partition("__global__")[2].partition("{")[0]
        arguments = [
            {"name": name, "dtype": _DTYPES[c_type], "length": self.length, "role": "in"}
            | _ARRAYS.get(name, {})
            | self.arrays.get(name, {})
            for c_type, name in re.findall(r"(\w+)\* (\w+)", signature)
        ]
        arguments.append({"name": "n", "dtype": "int32", "value": "n"})
        launch = {"grid": self.grid, "block": self.block, "values": {"n": self.n}}
        return validate_description(
            {"kernel": self.kernel, "code": self.code, "arguments": arguments, **launch}
        )


N = 2**23
BLOCKS = N // 256


def flat(kernel, findings=None, n=N, block=256, **fields):
    """Launch a thread for each of n elements."""
    return Case(kernel, -(-n // block), block, n, findings or {}, **fields)


def square(kernel, findings=None, n=2048, block=(16, 16)):
    """Launch a thread for each element of an n × n matrix."""
    return Case(kernel, (n // block[0], n // block[1]), block, n, findings or {}, "n * n")


def rows(kernel, threads_per_row, findings=None):
    """Launch threads for each of 65,536 rows of 128 elements."""
    return Case(kernel, 256 * threads_per_row, 256, 128, findings or {}, "65536 * n")


def sparse(kernel, threads_per_row, findings=None, nonzeros=N):
    """Launch threads for each of the 65,536 rows of a sparse matrix."""
    starts = {"starts": {"length": 65537, "initial": "offsets(n)"}}
    return Case(kernel, 256 * threads_per_row, 256, nonzeros, findings or {}, arrays=starts)


CASES = [
    flat("vector_add"),
    flat("vector_add", block=128),
    flat("vector_add", block=1024),
    flat("vector_add", {"underfilled": "256"}, block=32),
    flat("vector_add", {"underfilled": "256"}, n=2**18, block=1),
    Case("vector_add", 16 * BLOCKS, 256, N, {"idle_blocks": ""}),
    Case("vector_add_loop", 1056, 256, N),
    Case("vector_add_loop", 528, 256, N),
    Case("vector_add_loop", 264, 1024, N),
    *(
        Case("vector_add_loop", blocks, threads, N, {"underfilled": "more blocks"})
        for blocks, threads in [(96, 1024), (100, 512), (132, 256), (141, 512), (264, 256)]
    ),
    Case("vector_add_loop", 1, 256, 2**18, {"underfilled": "more blocks"}),
    Case("vector_add_loop", 1, 1, 2**11, {"underfilled": "128"}),
    Case("vector_add_chunks", 1024, 256, N, {"uncoalesced": "grid-stride"}),
    # Launches of the size that a course uses are too short for their grids to matter.
    flat("vector_add", n=10, block=10),
    flat("vector_add", n=512, block=1),
    flat("vector_add", n=1000),
    Case("vector_add", 128, 128, 100),
    Case("vector_add_loop", 2, 32, 1000),
    square("matmul", n=64),
    square("matmul", n=4, block=(2, 2)),
    square("matmul_tiled", n=128),
    flat("sum_halving", n=256),
    flat("sum_atomic_per_warp", n=1024),
    square("stencil", n=32),
    # A wasteful pattern is worth learning about at any size.
    square("transpose", {"uncoalesced": "shared memory"}, n=64),
    square("matmul_swapped", {"uncoalesced": "Swap the"}, n=32),
    flat("reverse"),
    flat("relu", arrays={"a": {"initial": "normal"}}),
    flat("grayscale", length="3 * n"),
    flat("move_structs", {"uncoalesced": "struct"}, length="6 * n"),
    flat("move_arrays", length="6 * n"),
    flat("gather", {"uncoalesced": "sort"}, arrays={"index": {"initial": "uniform(0, n)"}}),
    flat("gather", n=N // 2),
    flat("gather", n=N + 256, arrays={"index": {"initial": "offsets(n - 1)"}}),
    flat("hashed_gather", {"uncoalesced": "layout"}),
    square("matrix_add"),
    square("matrix_add", block=(8, 8), n=512),
    square("matrix_add", {"uncoalesced": "32 threads wide"}, block=(2, 128)),
    square("matrix_add_swapped", {"uncoalesced": "Swap the"}),
    square("transpose", {"uncoalesced": "shared memory"}),
    square("transpose_tile16"),
    square("matmul", n=512),
    square("matmul_swapped", {"uncoalesced": "Swap the"}, n=512),
    square("matmul_b_transposed", {"uncoalesced": "b transposed"}, n=512),
    square("matmul_tiled", n=512),
    rows("row_sums_by_thread", 1, {"uncoalesced": "warp"}),
    rows("row_sums_by_warp", 32),
    flat("sum_strided", {"bank_conflicts": "halve"}),
    flat("sum_strided", {"bank_conflicts": "halve"}, block=1024),
    flat("sum_halving"),
    flat("sum_halving", block=1024),
    flat("sum_atomic_per_warp", {"atomic_contention": "one thread of the block"}),
    flat("sum_shared_atomic", {"atomic_contention": "one lane"}),
    flat("sum_shared_atomic_per_warp"),
    Case("weighted_bins<4, 1>", 1056, 256, N, {"atomic_contention": "each lane"}),
    Case("weighted_bins<4, 32>", 1056, 256, N),
    Case("weighted_bins<256, 1>", 1056, 256, N),
    flat("private_counts<true>", {"bank_conflicts": "last index"}, n=2**20),
    flat("private_counts<false>", n=2**20),
    flat("local_counts", {"local_memory": "shared memory"}, n=2**20),
    flat("many_values<8>", {"local_memory": "__launch_bounds__"}, n=2**20),
    flat("many_values<2>", n=2**20),
    flat("sum_shuffles"),
    flat("scan_kogge_stone"),
    Case("scan_brent_kung<0>", N // 1024, 512, N, {"bank_conflicts": "i / 32"}),
    Case("scan_brent_kung<1>", N // 1024, 512, N),
    Case("histogram", 1056, 256, N, {"atomic_contention": "own copy"}),
    Case("histogram_private", 1056, 256, N),
    square("stencil"),
    flat("stencil_halo"),
    square("blur"),
    sparse("spmv_by_thread", 1, {"uncoalesced": "warp"}),
    sparse("spmv_by_warp<32>", 32),
    sparse("spmv_by_warp<32>", 32, nonzeros=2**18),
    sparse("spmv_by_warp<4>", 4, nonzeros=2**18),
    rows("softmax_by_thread", 1, {"uncoalesced": "warp"}),
    rows("softmax_by_warp", 32),
    flat("odd_and_even", {"divergence": "same side"}),
    flat("odd_and_even_warps"),
    flat("uneven_loops", {"divergence": "sorting"}),
    flat("sine", {"local_memory": "angle"}),
    flat("sine", n=2**12),
    Case("triangle", 4096, 256, 4096, length="n * n"),
]
