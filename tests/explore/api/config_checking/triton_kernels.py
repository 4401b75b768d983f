"""Small Triton kernels for the tests of `check_configs`. Importing this needs Triton."""

import triton
import triton.language as tl


@triton.jit
def product(a, b, out, n, BLOCK: tl.constexpr, BLOCK_K: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, n, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows * n + inner[None, :])
        right = tl.load(b + inner[:, None] * n + columns)
        total = tl.dot(left, right, total)
    tl.store(out + rows * n + columns, total.to(tl.float16))


@triton.jit
def copy(x, out, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(out + offsets, tl.load(x + offsets).to(tl.float32))


@triton.jit
def copy_tile(source, target, BLOCK: tl.constexpr):
    tile = source.load([0, 0])
    tl.static_assert(tile.shape[0] == BLOCK)
    target.store([0, 0], tile)


@triton.jit
def expects(x, BLOCK: tl.constexpr, OUTER: tl.constexpr, INNER: tl.constexpr):
    tl.static_assert(INNER == OUTER + BLOCK)
    tl.static_assert(tl.target_info.cuda_capability_geq(9, 0), "This needs Hopper")


def set_block_shapes(named):
    named["source"].block_shape = named["target"].block_shape = [named["BLOCK"], 64]
