"""Common launch mistakes, which the checker's page offers as examples."""

from dataclasses import dataclass

from gridstride.kernels.planning.geometry import Probe
from gridstride.kernels.planning.occupancy import Resources


@dataclass(frozen=True)
class Mistake:
    """A faulty launch, and a story of how someone might come to write it."""

    story: str
    probe: Probe


_MODEST_RESOURCES = Resources(registers=32)

# The names appear in links, so they must not change.
MISTAKES = {
    "grid.y past 65,535": Mistake(
        "The launch sets grid.y to the number of image planes. That worked until a tensor had "
        "128,000 planes.",
        Probe((4, 128_000, 1), (256, 1, 1), _MODEST_RESOURCES),
    ),
    "block.z past 64": Mistake(
        "The block's sizes were written in the order (z, y, x) instead of (x, y, z). That set "
        "block.z to 128, which is above its limit of 64.",
        Probe((1, 1, 500), (1, 1, 128), _MODEST_RESOURCES),
    ),
    "64 × 64 threads": Mistake(
        "The block has a thread for each element of a 64 × 64 tile. Each axis is within its limit. "
        "But the block has 4,096 threads in total, and the limit is 1,024.",
        Probe((16, 16, 1), (64, 64, 1), _MODEST_RESOURCES),
    ),
    "An empty grid": Mistake(
        "The last batch of data had no rows, so the number of blocks came out as 0.",
        Probe((0, 1, 1), (256, 1, 1), _MODEST_RESOURCES),
    ),
    "Too many registers": Mistake(
        "The block seems to need 64,000 registers (800 threads × 80 each). An SM has 65,536. But "
        "registers are allocated to whole groups of warps, and that rounding takes the block over "
        "the limit.",
        Probe((1000, 1, 1), (800, 1, 1), Resources(registers=80)),
    ),
    "Shared memory, no opt-in": Mistake(
        "The launch requests 60 KiB of shared memory per block. The GPU has that much, but a "
        "kernel must opt in to use more than 48 KiB.",
        Probe((1000, 1, 1), (256, 1, 1), Resources(registers=32, dynamic_shared=60 * 1024)),
    ),
    "Index overflow": Mistake(
        "`int i = blockIdx.x * blockDim.x + threadIdx.x` was fine until the tensor had three "
        "billion elements.",
        Probe((11_718_750, 1, 1), (256, 1, 1), _MODEST_RESOURCES, elements=3_000_000_000),
    ),
    "A misaligned load": Mistake(
        "The kernel loads `float4`s, but it was given the slice `x[1:]`, which starts 4 bytes "
        "past an aligned address.",
        Probe((1000, 1, 1), (256, 1, 1), _MODEST_RESOURCES, load_bytes=16, alignment=4),
    ),
}
