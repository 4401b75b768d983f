"""Attempts that a student might make at each exercise, each with the reason for its grade.

A reason is "solved", the name of a missed budget, a simulator error's kind, "wrong" or "unwritten".
"""

from dataclasses import replace

from gridstride.explore.coding.exercise import coding_exercises

INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;"
GRID_STRIDE = (
    "for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)"
)
ONE_THREAD = {"grid": "1", "block": "1"}


def edit(name, reason, old="", new="", base="solution", **launch):
    """The solution or the starting code, with one piece of text or the launch changed."""
    attempt = getattr(coding_exercises()[name], base)
    assert old in attempt.code
    return name, reason, replace(attempt, code=attempt.code.replace(old, new), **launch)


def rewrite(name, reason, body, **launch):
    exercise = coding_exercises()[name]
    code = f"{exercise.signature} {{\n{body}\n}}"
    return name, reason, replace(exercise.solution, code=code, **launch)


STARTING_REASONS = {
    "one-per-thread": "unwritten",
    "many-blocks": "unwritten",
    "bounds": "unwritten",
    "edges": "out_of_bounds",
    "rows-and-columns": "unwritten",
    "grid-stride": "unwritten",
    "large-batch": "illegal_launch",
    "coalescing": "sectors",
    "transpose": "sectors",
    "bank-conflicts": "bank_conflicts",
    "barrier": "race",
    "barrier-in-a-loop": "race",
    "reduction": "race",
    "histogram": "atomics",
    "balanced-cat": "idle_blocks",
}

SQUARE_LOOP = "for (int i = 0; i < n; i++) out[i] = in[i] * in[i];"
TRANSPOSE_IN_STRIPS = """
__shared__ float tile[32][33];
int x = threadIdx.x, top = blockIdx.y * 32, left = blockIdx.x * 32;
for (int y = threadIdx.y; y < 32; y += 8)
  if (top + y < rows && left + x < cols) tile[y][x] = in[(top + y) * cols + left + x];
__syncthreads();
for (int y = threadIdx.y; y < 32; y += 8)
  if (left + y < cols && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];"""
SWIZZLED_TRANSPOSE = """
__shared__ float tile[32][32];
int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * 32, left = blockIdx.x * 32;
if (top + y < rows && left + x < cols) tile[y][x ^ y] = in[(top + y) * cols + left + x];
__syncthreads();
if (left + y < cols && top + x < rows) out[(left + y) * rows + top + x] = tile[x][x ^ y];"""
SWAPPED_AXES = """
int row = blockIdx.x, col = blockIdx.y * blockDim.x + threadIdx.x;
if (col < length) out[row * length + col] = in[row * length + col] * scale[row];"""

ATTEMPTS = [
    rewrite(
        "one-per-thread", "solved", f"{INDEX} if (i < n) out[i] = in[i] * in[i];", block="1024"
    ),
    edit("one-per-thread", "out_of_bounds", block="1024"),
    edit("one-per-thread", "wrong", "in[i] * in[i]", "in[i] * 2"),
    rewrite("one-per-thread", "threads", SQUARE_LOOP, **ONE_THREAD),
    edit("many-blocks", "solved", grid="n / block.x", block="32"),
    edit("many-blocks", "illegal_launch", grid="1", block="n"),
    edit("many-blocks", "unwritten", "blockIdx.x * blockDim.x", "blockIdx.x"),
    rewrite("many-blocks", "busiest_block", SQUARE_LOOP, **ONE_THREAD),
    edit("bounds", "solved", grid="(n + 1023) / 1024", block="1024"),
    edit("bounds", "out_of_bounds", "i < n", "i <= n"),
    edit("bounds", "solved", grid="n / 256 + 1"),
    edit("bounds", "idle_blocks", grid="n / 8 + 1"),
    edit("bounds", "idle_blocks", grid="40"),  # This covers only the lengths that are tested.
    rewrite(
        "edges",
        "solved",
        f"{GRID_STRIDE} {{ float sum = 0; for (int k = max(i - 1, 0); k <= min(i + 1, n - 1); k++)"
        " sum += in[k]; out[i] = sum; }",
        grid="16",
    ),
    edit("edges", "unwritten", "if (i < n)", "if (i > 0 && i < n - 1)", base="start"),
    edit("edges", "wrong", "i > 0 ?", "threadIdx.x > 0 ?"),
    edit("edges", "out_of_bounds", "i + 1 < n", "i < n"),
    edit("rows-and-columns", "solved", grid="ceil(cols / 16), ceil(rows / 16)", block="16, 16"),
    edit("rows-and-columns", "out_of_bounds", "row < rows && ", ""),
    edit("rows-and-columns", "wrong", "bias[col]", "bias[row]"),
    edit("rows-and-columns", "sectors", grid="cols, ceil(rows / 32)", block="1, 32"),
    edit("rows-and-columns", "illegal_launch", grid="1, rows", block="cols"),
    edit("grid-stride", "solved", grid="min(4, ceil(n / 512))", block="512"),
    edit("grid-stride", "race", "gridDim.x * blockDim.x", "blockDim.x"),
    edit("grid-stride", "blocks", grid="ceil(n / 256)"),
    edit("grid-stride", "busiest_block", grid="1"),
    rewrite(
        "grid-stride",
        "sectors",
        f"{INDEX} int run = (n + 2047) / 2048;"
        "for (int k = i * run; k < min(n, (i + 1) * run); k++) y[k] += 2 * x[k];",
    ),
    rewrite("large-batch", "solved", SWAPPED_AXES, grid="batch, ceil(length / 32)", block="32"),
    rewrite("large-batch", "unwritten", SWAPPED_AXES, grid="batch", block="128"),
    edit("large-batch", "unwritten", base="start", grid="1, min(batch, 100)", block="96"),
    edit(
        "large-batch", "illegal_launch", ".y", ".z", base="start", grid="ceil(length/32), 1, batch"
    ),
    rewrite(
        "coalescing",
        "solved",
        "for (int k = threadIdx.x; k < cols; k += 32)"
        " out[blockIdx.x * cols + k] = in[blockIdx.x / copies * cols + k];",
        grid="rows * copies",
        block="32",
    ),
    rewrite(
        "coalescing",
        "illegal_launch",
        "out[blockIdx.x * cols + threadIdx.x] = in[blockIdx.x / copies * cols + threadIdx.x];",
        grid="rows * copies",
        block="cols",
    ),
    edit("coalescing", "wrong", "row * cols + i % cols", "i % (rows * cols)"),
    edit("coalescing", "sectors", INDEX, "int i = threadIdx.x * gridDim.x + blockIdx.x;"),
    rewrite("transpose", "solved", TRANSPOSE_IN_STRIPS, block="32, 8"),
    edit("transpose", "race", "__syncthreads();", ""),
    edit("transpose", "uninitialized", "= tile[x][y]", "= tile[y][x]"),
    rewrite("bank-conflicts", "solved", SWIZZLED_TRANSPOSE),
    edit("bank-conflicts", "bank_conflicts", "[33]", "[34]"),
    edit("bank-conflicts", "bank_conflicts", "[32][33]", "[33][32]"),
    ("bank-conflicts", "sectors", coding_exercises()["transpose"].start),
    edit(
        "barrier",
        "solved",
        "__shared__ float cache[128 + 7]",
        "extern __shared__ float cache[]",
        shared_bytes="(block.x + 7) * sizeof(float)",
    ),
    edit("barrier", "race", "__syncthreads", "__syncwarp"),
    edit("barrier", "race", "  if (t < 7)", "  __syncthreads();\n  if (t < 7)", base="start"),
    rewrite(
        "barrier",
        "load_sectors",
        f"{INDEX} float sum = 0; for (int k = i; k < min(i + 8, n); k++) sum += in[k];"
        "if (i < n) out[i] = sum;",
    ),
    edit("barrier-in-a-loop", "solved", "    as[y]", "    __syncthreads(); as[y]", base="start"),
    edit("barrier-in-a-loop", "race", "  if (row", "  __syncthreads(); if (row", base="start"),
    edit("barrier-in-a-loop", "race", "bs[k][x];", "bs[k][x]; __syncwarp();", base="start"),
    rewrite(
        "reduction",
        "solved",
        f"float sum = 0; {GRID_STRIDE} sum += in[i];"
        "for (int k = 16; k; k /= 2) sum += __shfl_down_sync(~0u, sum, k);"
        "if (threadIdx.x % 32 == 0) atomicAdd(total, sum);",
        grid="16",
    ),
    rewrite(
        "reduction",
        "atomics_per_warp",
        f"float sum = 0; {GRID_STRIDE} sum += in[i]; atomicAdd(total, sum);",
        grid="8",
        block="64",
    ),
    edit("reduction", "atomics", "total[0] += in[i]", "atomicAdd(total, in[i])", base="start"),
    edit("reduction", "race", "half];\n    __syncthreads();", "half];"),
    edit("reduction", "race", "atomicAdd(total, partial[0])", "total[0] += partial[0]"),
    edit(
        "reduction",
        "uninitialized",
        "partial[t] = i < n ? in[i] : 0.0f",
        "if (i < n) partial[t] = in[i]",
    ),
    rewrite(
        "reduction",
        "busiest_block",
        "float sum = 0; for (int i = 0; i < n; i++) sum += in[i]; *total = sum;",
        **ONE_THREAD,
    ),
    edit(
        "histogram",
        "solved",
        "if (i < n)",
        "for (; i < n; i += gridDim.x * 64)",
        grid="10",
        block="64",
    ),
    edit(
        "histogram",
        "solved",
        "if (i < n)",
        "for (; i < n; i += gridDim.x * 32)",
        grid="50",
        block="32",
    ),
    rewrite(
        "histogram",
        "atomics_per_warp",
        f"int own[32] = {{}}; {GRID_STRIDE} own[in[i]]++;"
        "for (int k = 0; k < 32; k++) atomicAdd(&counts[k], own[k]);",
        grid="8",
        block="32",
    ),
    edit("histogram", "uninitialized", "if (t < 32) local[t] = 0;", ""),
    edit("histogram", "race", "atomicAdd(&local[in[i]], 1)", "local[in[i]]++"),
    rewrite(
        "balanced-cat",
        "solved",
        "for (int t = 0; t < count; t++)"
        " for (int k = blockIdx.x * 256 + threadIdx.x; k < offsets[t + 1] - offsets[t];"
        " k += gridDim.x * 256) out[offsets[t] + k] = pool[starts[t] + k];",
        grid="ceil(largest / 256)",
    ),
    edit("balanced-cat", "busiest_block", base="start", grid="1, count"),
    edit("balanced-cat", "idle_blocks", base="start", grid="8, count"),
    edit("balanced-cat", "wrong", "pool[starts[low] + i - offsets[low]]", "pool[i]"),
]
