"""The primer: seven CUDA terms, explained on a toy GPU that can be followed element by element.

The toy GPU runs a kernel that writes an array in a grid-stride loop. It has two SMs, each SM runs
one block at a time, and every loop iteration takes one time step.
"""

from dataclasses import dataclass

import numpy as np

from gridstride.kernels.planning.work import IntArray
from gridstride.kernels.units import ceil_div, count_noun

ELEMENTS = 40
TOY_WARP = 4
TOY_SMS = 2


@dataclass(frozen=True)
class ToyLaunch:
    """A launch on the toy GPU: threads per block, elements per thread, and the most blocks."""

    block: int = 8
    grain: int = 1
    cap: int | None = None

    @property
    def blocks(self) -> int:
        return min(self.cap or ELEMENTS, ceil_div(ELEMENTS, self.block * self.grain))

    @property
    def writers(self) -> dict[str, IntArray]:
        """The thread, warp, block, SM and loop iteration that write each element, by label."""
        iteration, thread_in_grid = np.divmod(np.arange(ELEMENTS), self.blocks * self.block)
        block, thread = np.divmod(thread_in_grid, self.block)
        return {
            "thread": thread,
            "warp": thread // TOY_WARP,
            "block": block,
            "SM": block % TOY_SMS,
            "iteration": iteration,
        }

    @property
    def write_steps(self) -> IntArray:
        """The time step, counted from 1, at which each element is written."""
        block_of_element = self.writers["block"]
        iteration = self.writers["iteration"]
        sm_busy_until = [0] * TOY_SMS
        block_starts = []
        for block in range(self.blocks):
            sm = block % TOY_SMS
            block_starts.append(sm_busy_until[sm])
            sm_busy_until[sm] += int(iteration[block_of_element == block].max()) + 1
        return np.asarray(np.array(block_starts)[block_of_element] + iteration + 1)

    @property
    def summary(self) -> str:
        """A caption that gives the launch's size and duration."""
        iterations = int(self.writers["iteration"].max()) + 1
        steps = count_noun(int(self.write_steps.max()), "step")
        return (
            f"The grid has {count_noun(self.blocks, 'block')} of {self.block} threads. Each "
            f"thread writes up to {count_noun(iterations, 'element')}, and the launch takes "
            f"{steps} of the time slider."
        )


@dataclass(frozen=True)
class PrimerStage:
    """One page of the primer: a term, its explanation, and a launch that illustrates it."""

    term: str  # The term also identifies the page in URLs.
    text: str
    launch: ToyLaunch
    rows: int  # The picture shows this many entries of `ToyLaunch.writers`.


STAGES = (
    PrimerStage(
        "thread",
        "A kernel is a function that many threads run at the same time. Here each thread writes "
        f"one of {ELEMENTS} elements. A thread uses its own index, `threadIdx.x`, to work out "
        "which element to write.",
        ToyLaunch(),
        rows=1,
    ),
    PrimerStage(
        "warp",
        "Threads run in groups called warps. The threads of a warp execute each instruction "
        "together and access memory together. A real warp has 32 threads, and a warp on this toy "
        f"GPU has {TOY_WARP}.",
        ToyLaunch(),
        rows=2,
    ),
    PrimerStage(
        "block",
        "Threads are launched in blocks of equal size, and all the blocks form the grid. Thread "
        "indices restart from 0 in each block, so a thread computes its element's index as "
        "`blockIdx.x * blockDim.x + threadIdx.x`.",
        ToyLaunch(),
        rows=3,
    ),
    PrimerStage(
        "SM",
        "Each block runs on one streaming multiprocessor (SM). When all the SMs are full, the "
        f"remaining blocks wait. This toy GPU has {TOY_SMS} SMs that hold one block each, so the "
        "blocks run in batches, called waves. Move the time slider to the end: the last wave "
        "leaves one SM idle.",
        ToyLaunch(),
        rows=4,
    ),
    PrimerStage(
        "grid-stride loop",
        "A grid-stride loop lets a grid of any size cover every element. In the loop "
        "`for (; i < n; i += gridDim.x * blockDim.x)`, a thread advances by the number of threads "
        "in the grid. Every thread advances by the same amount, so neighbouring threads keep "
        "writing neighbouring elements.",
        ToyLaunch(cap=2),
        rows=5,
    ),
    PrimerStage(
        "cap",
        "A cap is an upper limit on the number of blocks in the grid. With a cap, the GPU has "
        "fewer blocks to start, and each thread loops more often to cover all the elements. The "
        "cap shown here is too low, so it leaves SMs idle.",
        ToyLaunch(cap=1),
        rows=5,
    ),
    PrimerStage(
        "grain",
        "The grain is the number of elements that each thread is given. The number of blocks is "
        "n / (block × grain), rounded up. The grid therefore keeps growing with the element "
        "count n, unless you also cap the number of blocks.",
        ToyLaunch(block=4, grain=3),
        rows=5,
    ),
)
