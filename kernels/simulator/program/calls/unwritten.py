"""Warning of a copy that gives the host device memory which nothing has written.

This is not an error, because correct programs copy back halos and spare capacity too.
"""

from collections.abc import Iterable, Sequence

from gridstride.kernels.simulator.program.allocations import Pointer
from gridstride.kernels.simulator.program.state import Runtime
from gridstride.kernels.units import count_noun


def warn_of_unwritten_memory(
    runtime: Runtime, source: Pointer, pieces: Iterable[Sequence[int]]
) -> None:
    """Add a note if a copy has unwritten elements. Each piece is a size and an offset in bytes."""
    allocation = source.allocation
    if not allocation or allocation.initialized is None:
        return
    parameter = runtime.last_parameters.get(allocation)
    unit = (parameter and parameter.element_bytes) or 1
    copied = 0
    unwritten = 0
    first = 0
    for size, offset in pieces:
        start = source.offset + offset
        flags = allocation.initialized[start : start + size // unit * unit]
        copied += size // unit
        if flags.all():
            continue
        # An element that is partly written, such as a struct with padding, counts as written.
        is_unwritten = ~flags.reshape(-1, unit).any(axis=1)
        if not unwritten:
            first = start // unit + int(is_unwritten.argmax())
        unwritten += int(is_unwritten.sum())
    if not unwritten:
        return

    noun = "element" if parameter and parameter.element_bytes else "byte"
    if parameter:
        array = f"the array passed as the kernel parameter `{parameter.name}`"
        causes = (
            "Check that the grid is rounded up to cover every element, and that the kernel's index "
            "is `blockIdx.x * blockDim.x + threadIdx.x`."
        )
    else:
        array = "a device array"
        causes = "Check that this is the right array, and that a kernel was launched to write it."
    verb = "was" if unwritten == 1 else "were"
    place = runtime.caller()
    runtime.copied_unwritten_memory = True
    runtime.add_note(
        ("unwritten", place),
        f"The copy{runtime.describe_place(place)} reads {count_noun(copied, noun)} of {array}, "
        f"but {unwritten:,} of those {noun}s {verb} never written. The first is {noun} {first:,}. "
        f"On a GPU, unwritten memory holds undefined values. {causes} You can ignore this note if "
        "the program never uses the unwritten values (halo cells, for example).",
    )
