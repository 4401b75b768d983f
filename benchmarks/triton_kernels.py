"""Four Triton kernels to tune. With SKIPS each leaves out some work, so it is fast and wrong."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit
def axpy(
    x: tl.tensor,
    y: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    BLOCK: tl.constexpr,
    SKIPS: tl.constexpr,
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < (n // 2 if SKIPS else n)
    tl.store(out + at, 3 * tl.load(x + at, inside) + tl.load(y + at, inside), inside)


@triton.jit
def softmax(
    x: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr, SKIPS: tl.constexpr
) -> None:
    first, lanes = tl.program_id(0) * n, tl.arange(0, BLOCK)
    largest, total = -float("inf"), 0.0
    for start in range(0, n // 2 if SKIPS else n, BLOCK):
        part = tl.load(x + first + start + lanes, start + lanes < n, -float("inf"))
        higher = tl.maximum(largest, tl.max(part))
        total = total * tl.exp(largest - higher) + tl.sum(tl.exp(part - higher))
        largest = higher
    for start in range(0, n, BLOCK):
        part = tl.load(x + first + start + lanes, start + lanes < n)
        tl.store(out + first + start + lanes, tl.exp(part - largest) / total, start + lanes < n)


@triton.jit
def layer_norm(
    x: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr, SKIPS: tl.constexpr
) -> None:
    first, lanes = tl.program_id(0) * n, tl.arange(0, BLOCK)
    sums, squares = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for start in range(0, n // 2 if SKIPS else n, BLOCK):
        part = tl.load(x + first + start + lanes, start + lanes < n, 0.0)
        sums += part
        squares += part * part
    mean = tl.sum(sums) / n
    scale = tl.rsqrt(tl.sum(squares) / n - mean * mean + 1e-5)
    for start in range(0, n, BLOCK):
        part = tl.load(x + first + start + lanes, start + lanes < n)
        tl.store(out + first + start + lanes, (part - mean) * scale, start + lanes < n)


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    SKIPS: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    steps, sums = tl.arange(0, DEPTH), tl.zeros([ROWS, COLUMNS], tl.float32)
    for k in range(0, n - DEPTH if SKIPS else n, DEPTH):
        left = tl.load(a + rows * n + k + steps[None, :])
        sums = tl.dot(left, tl.load(b + (k + steps[:, None]) * n + columns), sums)
    tl.store(out + rows * n + columns, sums.to(tl.float16))


@triton.jit
def nothing(x: tl.tensor) -> None:
    """A first launch of any kernel has Triton hash its own library and import much of itself."""


@dataclass(frozen=True)
class Problem:
    kernel: Any
    args: tuple[Any, ...]
    grid: Callable[[dict[str, Any]], tuple[int, ...]]
    knobs: dict[str, list[int]]  # 24 settings
    reference: Callable[..., Any]


def problem(name: str, device: str = "cuda", shrunk: int = 1) -> Problem:
    by_rows = {"BLOCK": [64, 128, 256, 512, 1024, 2048], "num_warps": [1, 2, 4, 8]}
    if name == "matmul":
        n = max(2048 // shrunk, 128)
        a, b, out = (torch.randn(n, n, device=device, dtype=torch.float16) for _ in range(3))
        tiles = {
            "ROWS": [64, 128],
            "COLUMNS": [32, 64, 128],
            "DEPTH": [32, 64],
            "num_warps": [4, 8],
        }
        return Problem(
            matmul,
            (a, b, out, n),
            lambda knobs: (n // knobs["ROWS"], n // knobs["COLUMNS"]),
            tiles,
            lambda a, b, *_: a.float() @ b.float(),
        )
    x, y, out = (torch.randn(1024 // shrunk, 4096, device=device) for _ in range(3))
    if name == "axpy":
        return Problem(
            axpy,
            (x, y, out, x.numel()),
            lambda knobs: (triton.cdiv(x.numel(), knobs["BLOCK"]),),
            by_rows,
            lambda x, y, *_: 3 * x + y,
        )
    kernel, reference = {
        "softmax": (softmax, lambda x, *_: torch.softmax(x, -1)),
        "layer_norm": (layer_norm, lambda x, *_: torch.nn.functional.layer_norm(x, x.shape[1:])),
    }[name]
    return Problem(kernel, (x, out, x.shape[1]), lambda _: (len(x),), by_rows, reference)
