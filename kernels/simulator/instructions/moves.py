"""Instructions that move bits between registers, or work on pointers without accessing memory."""

import numpy as np

from gridstride.kernels.simulator.instructions.operands import (
    element_dtype,
    reader,
    split_reader,
    writer,
)
from gridstride.kernels.simulator.lanes import per_thread
from gridstride.kernels.simulator.ptx.syntax import Instruction, Register
from gridstride.kernels.simulator.registers import (
    INT64,
    UNSIGNED,
    ZERO,
    ArrayPlusConstant,
    Step,
    ThreadGroup,
    wrap_to_int64,
)


def move(instruction: Instruction) -> Step:
    """Decode mov or cvta. An address is the same in every state space, so cvta only copies."""
    dtype = element_dtype(instruction)
    if len(instruction.sources) > 1:
        return _pack(instruction, UNSIGNED[dtype.itemsize])
    if len(instruction.destinations) > 1:
        return _unpack(instruction, UNSIGNED[dtype.itemsize])
    (source,) = instruction.sources
    (destination,) = instruction.destinations
    if isinstance(source, Register) and isinstance(destination, Register) and not source.negated:
        source_name = source.name
        destination_name = destination.name

        def copy(group: ThreadGroup) -> None:
            group.registers[destination_name] = group.registers[source_name]

        return copy
    read = reader(source, dtype, instruction.location)
    write = writer(destination)
    return lambda group: write(group, read(group))


def _pack(instruction: Instruction, dtype: np.dtype) -> Step:
    part = UNSIGNED[dtype.itemsize // len(instruction.sources)]
    readers = [reader(source, part, instruction.location) for source in instruction.sources]
    write = writer(instruction.destinations[0])

    def pack(group: ThreadGroup) -> None:
        packed = readers[0](group).astype(dtype)
        for position, read in enumerate(readers[1:], 1):
            packed = packed | read(group).astype(dtype) << (8 * part.itemsize * position)
        write(group, packed)

    return pack


def _unpack(instruction: Instruction, dtype: np.dtype) -> Step:
    part = UNSIGNED[dtype.itemsize // len(instruction.destinations)]
    read = reader(instruction.sources[0], dtype, instruction.location)
    writers = [writer(destination) for destination in instruction.destinations]

    def unpack(group: ThreadGroup) -> None:
        packed = read(group)
        for position, write in enumerate(writers):
            write(group, (packed >> (8 * part.itemsize * position)).astype(part))

    return unpack


def add_pointer(instruction: Instruction) -> Step:
    """Decode a 64-bit add, which keeps any constant part of the sum separate."""
    first, second = (split_reader(source, instruction.location) for source in instruction.sources)
    (name,) = instruction.writes

    def add(group: ThreadGroup) -> None:
        first_base, first_offset = first(group)
        second_base, second_offset = second(group)
        offset = first_offset + second_offset
        if first_base is second_base is ZERO:
            group.registers[name] = np.array([[wrap_to_int64(offset)]])
        elif second_base is ZERO:
            group.registers[name] = ArrayPlusConstant(first_base, offset)
        elif first_base is ZERO:
            group.registers[name] = ArrayPlusConstant(second_base, offset)
        else:
            total = first_base.view(INT64) + second_base.view(INT64)
            group.registers[name] = ArrayPlusConstant(total, offset)

    return add


def create_policy(instruction: Instruction) -> Step:
    """Decode createpolicy. Its result is only a hint for the cache, so any value will do."""
    write = writer(instruction.destinations[0])
    return lambda group: write(group, ZERO)


def is_in_space(instruction: Instruction) -> Step:
    read = reader(instruction.sources[0], INT64, instruction.location)
    write = writer(instruction.destinations[0])

    def test(group: ThreadGroup) -> None:
        addresses = read(group)
        allocations = group.batch.find_all(group.lanes.select(addresses))
        # As on a GPU, an address that is in no other space counts as global.
        result = np.full(addresses.shape, instruction.space == "global")
        for allocation in allocations:
            offsets = addresses - allocation.address
            space = "local" if allocation.space == "call" else allocation.space
            result[(offsets >= 0) & (offsets <= allocation.size)] = space == instruction.space
        write(group, result)

    return test


def active_mask(instruction: Instruction) -> Step:
    write = writer(instruction.destinations[0])
    return lambda group: write(group, per_thread(group.lanes.warp_masks))
