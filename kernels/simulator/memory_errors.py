"""The messages for bad memory accesses and races."""

from typing import TYPE_CHECKING

import numpy as np

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.batch import Batch
from gridstride.kernels.simulator.memory import Allocation
from gridstride.kernels.simulator.ptx.syntax import type_bytes
from gridstride.kernels.simulator.races import Conflict
from gridstride.kernels.units import count_noun

if TYPE_CHECKING:
    from gridstride.kernels.simulator.access import Access, MemoryOperand

_VERBS = {"load": "reads", "store": "writes", "atomic": "atomically updates"}
# A GPU maps memory in pages of this size, so it may not notice an access that misses by less.
_PAGE_BYTES = 2**21
_NULL_PAGE_BYTES = 2**24


def _element_bytes(operand: "MemoryOperand", allocation: Allocation) -> int:
    """Return the array's element size. If that is unknown, assume the size of the accessed type."""
    return allocation.element_bytes or type_bytes(operand.instruction.parts[-1]) or operand.width


def _element(operand: "MemoryOperand", allocation: Allocation, offset: int) -> tuple[str, int]:
    """Return words such as "x[12]" for the element at a byte offset, and the element's index."""
    index = offset // _element_bytes(operand, allocation)
    if allocation.name:
        return f"{allocation.name}[{index}]", index
    if allocation.space == "local":
        return f"element {index} of its local arrays", index
    return f"element {index} of an array in {allocation.space} memory", index


def _action(operand: "MemoryOperand", batch: Batch, thread: int) -> str:
    return f"{batch.launch.describe(batch.thread_id(thread))} {_VERBS[operand.kind]}"


def report_bad_address(operand: "MemoryOperand", batch: Batch, thread: int, address: int) -> None:
    """Report an access that is not inside an array."""
    launch = batch.launch
    allocation = batch.find(address)
    action = _action(operand, batch, thread)
    location = operand.instruction.location
    thread_id = batch.thread_id(thread)
    if not allocation or allocation.space not in operand.spaces:
        launch.fault = launch.fault or "cudaErrorIllegalAddress"
        text = f"{action} {_describe_wild_address(batch, address, allocation)}"
        launch.report("out_of_bounds", location, text, thread=thread_id)
        return

    offset = address - allocation.address
    mapped = range(-_PAGE_BYTES, allocation.size + _PAGE_BYTES)
    if allocation.space == "shared":
        block_bytes = launch.geometry.resources.shared + launch.gpu.shared_reserved
        mapped = range(-block_bytes, block_bytes)
    if offset not in mapped:
        launch.fault = launch.fault or "cudaErrorIllegalAddress"
    if offset >= 0:  # A vector access may start inside the array.
        offset = max(offset, allocation.size)
    element, index = _element(operand, allocation, offset)
    length = count_noun(allocation.size // _element_bytes(operand, allocation), "element")
    problem = f"but {allocation.name or 'that memory'} has only {length}"
    advice = "Check the index against the array's length before the access."
    if offset < -_PAGE_BYTES:
        problem = "which is far before the start of the array"
        advice = "If the index overflowed a 32-bit int, compute it in a 64-bit type such as size_t."
    elif offset < 0:
        problem = "which is before the start of the array"
        advice = "Check that the index is not negative before the access."
    elif (
        allocation.space == "shared" and allocation.size == launch.geometry.resources.dynamic_shared
    ):
        advice = (
            f"The launch gives each block {allocation.size:,} bytes of dynamic shared memory. "
            "Launch with more shared memory, or correct the index."
        )
    text = f"{action} {element}, {problem}. {advice}"
    launch.report(
        "out_of_bounds", location, text, thread=thread_id, array=allocation.name, index=index
    )


def _describe_wild_address(batch: Batch, address: int, allocation: Allocation | None) -> str:
    if allocation:
        return (
            f"an address in {allocation.space} memory, but this kind of access is not allowed "
            "there. Check where the pointer comes from."
        )
    if freed := batch.launch.module.memory.find_freed(address):
        return (
            f"{freed.name or 'an array'}, which has been freed. Free the array only after its "
            "last use."
        )
    if 0 <= address < _NULL_PAGE_BYTES:
        return (
            f"address {address:#x}. The pointer is probably null. Check that the array was "
            "allocated."
        )
    return (
        f"address {address % 2**64:#x}, which is not in any array on the GPU. If this is a host "
        "pointer, allocate the array with cudaMalloc and copy the data there."
    )


def report_misaligned(
    operand: "MemoryOperand", batch: Batch, thread: int, allocation: Allocation, offset: int
) -> None:
    launch = batch.launch
    launch.fault = launch.fault or "cudaErrorMisalignedAddress"
    element, index = _element(operand, allocation, offset)
    text = (
        f"{_action(operand, batch, thread)} {operand.width} bytes at {element}, whose address is "
        f"not a multiple of {operand.width}. Use a narrower type, or handle the elements before "
        "the first aligned address separately."
    )
    launch.report(
        "misaligned",
        operand.instruction.location,
        text,
        thread=batch.thread_id(thread),
        array=allocation.name,
        index=index,
    )


def report_uninitialized(access: "Access", threads: np.ndarray, offset: int, user: int) -> None:
    """Report a load that gave `threads` an undefined value, which the thread `user` then used.

    `offset` is the value's position in a vector load.
    """
    allocation = access.allocation
    lanes = access.lanes
    thread = user if lanes.value_of(threads, user) else lanes.first(threads)
    element, index = _element(access.operand, allocation, access.offset_of(thread) + offset)
    advice = {
        "global": "Copy data to the array, or set it to zero, before the launch.",
        "shared": (
            "Shared memory starts out with garbage. Write each element first, then call "
            "__syncthreads(), and only then read it."
        ),
    }.get(allocation.space, "Give the array an initial value.")
    text = (
        f"{_action(access.operand, access.batch, thread)} {element} before anything has written "
        f"it. {advice}"
    )
    access.batch.launch.report(
        "uninitialized",
        access.operand.instruction.location,
        text,
        thread=access.batch.thread_id(thread),
        array=allocation.name,
        index=index,
    )


def report_race(access: "Access", conflict: Conflict) -> None:
    batch = access.batch
    launch = batch.launch
    operand = access.operand
    location = operand.instruction.location
    thread = batch.thread_id(conflict.thread)
    other = launch.thread_id(conflict.other_block, conflict.other_thread)
    element, index = _element(operand, access.allocation, access.offset_of(conflict.thread))

    is_same_line = conflict.other_location == location
    is_same_warp = (
        conflict.thread % batch.shape[1] // WARP_SIZE == conflict.other_thread // WARP_SIZE
    )
    if is_same_line and conflict.other_is_write and operand.kind == "store":
        advice = (
            "Make each thread write a different element, or combine the threads' values with an "
            "atomic operation."
        )
    elif other.block != thread.block:
        advice = (
            "The two threads are in different blocks, and blocks can run in any order. Use an "
            "atomic, write to a separate output array, or split the work into two launches."
        )
    elif is_same_line:
        advice = (
            "If the threads are adding to the same total, use atomicAdd. Otherwise, separate the "
            "read from the write: read the element into a local variable, call __syncthreads(), "
            "and then write."
        )
    else:
        advice = "Call __syncthreads() between the two accesses."
    if other.block == thread.block and is_same_warp and "volatile" in operand.instruction.parts:
        advice = (
            "On Volta and later GPUs, the threads of a warp are not guaranteed to run in lockstep, "
            "so `volatile` does not prevent this race. Call __syncwarp() between each read and the "
            "next write, or use shuffles."
        )
    other_verb = "writes" if conflict.other_is_write else "reads"
    other_place = "on the same line" if is_same_line else f"at {conflict.other_location}"
    text = (
        f"{_action(operand, batch, conflict.thread)} {element}, and {launch.describe(other)} "
        f"{other_verb} it {other_place}, with no synchronisation between them. {advice}"
    )
    launch.report(
        "race",
        location,
        text,
        thread=thread,
        array=access.allocation.name,
        index=index,
        other_location=conflict.other_location,
        other_thread=other,
    )
