"""Find the GPUs on which a Triton matmul's configurations fit. This needs no GPU."""

import torch
import triton
import triton.language as tl

import gridstride


@triton.autotune(
    configs=[
        triton.Config({"BLOCK": 128, "BLOCK_K": 64}, num_warps=8, num_stages=5),
        triton.Config({"BLOCK": 128, "BLOCK_K": 128}, num_warps=8, num_stages=4),
    ],
    key=["n"],
)
@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    BLOCK: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, n, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows * n + inner[None, :])
        right = tl.load(b + inner[:, None] * n + columns)
        total = tl.dot(left, right, total)
    tl.store(out + rows * n + columns, total.to(tl.float16))


if __name__ == "__main__":
    x = torch.empty(4096, 4096, dtype=torch.float16, device="meta")
    result = gridstride.check_configs(matmul, x, x, x, 4096, gpus=["a100", "rtx4090", "h100"])
    print(result)
