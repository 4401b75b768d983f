"""CUDA's errors: how each is worded, the limits that cause it, and what to do next."""

import re
from dataclasses import dataclass

_AXES = ("grid.x", "grid.y", "grid.z", "block.x", "block.y", "block.z", "block.threads")
_FIND_IT = "Run with CUDA_LAUNCH_BLOCKING=1, so that the error names the launch."


@dataclass(frozen=True)
class CudaError:
    name: str
    pattern: str  # by which it is known in any tool's message
    next_step: str
    limits: tuple[str, ...] = ()  # that cause it
    status: str = ""  # the driver's, for those that a launch can be predicted to give
    preamble: str = ""  # what CUDA says before the name

    @property
    def description(self) -> str:
        return self.preamble + self.name


BAD_DIMENSIONS = CudaError(
    "invalid configuration argument",
    "invalid configuration argument|InvalidConfiguration",
    f"{_FIND_IT} Print its grid and block: look for a 0, and for a batch on grid.y or grid.z.",
    _AXES,
)
OUT_OF_RESOURCES = CudaError(
    "too many resources requested for launch",
    "too many resources requested|LAUNCH_?OUT_?OF_?RESOURCES",
    "Print the block, and the kernel's registers from `--ptxas-options=-v` or `num_regs`.",
    ("registers",),
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
)
TOO_LARGE = CudaError(
    "too many blocks in cooperative launch",
    "too many blocks in cooperative|COOPERATIVE_?LAUNCH_?TOO_?LARGE",
    "Print the grid, the card's SMs, and `cudaOccupancyMaxActiveBlocksPerMultiprocessor`. If "
    "that is 0, a block has too many registers or too much shared memory.",
    ("cooperative",),
    "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE",
)
BAD_CLUSTER = CudaError(
    "cluster misconfiguration",
    "cluster misconfiguration|INVALID_?CLUSTER_?SIZE",
    "Print the grid and the cluster.",
    ("cluster.size", "cluster.grid"),
    "CUDA_ERROR_INVALID_CLUSTER_SIZE",
    preamble="a kernel launch error has occurred due to ",
)
INVALID_VALUE = CudaError(
    "invalid argument",
    r"CUDA_ERROR_INVALID_VALUE|cudaErrorInvalidValue|(?<!22\] )\binvalid argument",
    f"{_FIND_IT} Print its grid, block and dynamic shared bytes. Calls that launch nothing, "
    "such as a copy, give this error too.",
    (*_AXES, "launch_bounds", "shared"),
    "CUDA_ERROR_INVALID_VALUE",
)
MISALIGNED = CudaError(
    "misaligned address",
    "misaligned.?address",
    "Print each address modulo 16 that is cast to a vector type, or run compute-sanitizer.",
    status="CUDA_ERROR_MISALIGNED_ADDRESS",
)
_ERRORS = (
    BAD_DIMENSIONS,
    OUT_OF_RESOURCES,
    TOO_LARGE,
    BAD_CLUSTER,
    INVALID_VALUE,
    MISALIGNED,
    CudaError(
        "an illegal memory access",
        "illegal memory access|ILLEGAL_?ADDRESS",
        "Run compute-sanitizer. Print the elements too: past 2,147,483,647 an `int` index wraps.",
    ),
    CudaError(
        "no kernel image is available",
        "no kernel image|NO_BINARY_FOR_GPU",
        "Print the card's compute capability, and build for it.",
    ),
    CudaError(
        "out of resource: tensor memory",
        "out of resource: tensor memory",
        "Print the block sizes and lower them: an accumulator must fit in the SM's 512 columns.",
    ),
    CudaError("out of memory", "out.of.memory", "Print what is allocated, with `nvidia-smi`."),
)


def error_in(text: str) -> CudaError | None:
    return next((each for each in _ERRORS if re.search(each.pattern, text, re.I)), None)
