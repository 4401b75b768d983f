"""The ld and st instructions."""

import re

import numpy as np

from gridstride.kernels.simulator.access import MemoryOperand
from gridstride.kernels.simulator.instructions.operands import (
    element_dtype,
    reader,
    split_reader,
    writer,
)
from gridstride.kernels.simulator.instructions.unsupported import unsupported
from gridstride.kernels.simulator.ptx.syntax import Address, Instruction, Register, flatten
from gridstride.kernels.simulator.registers import UNSIGNED, Step, ThreadGroup
from gridstride.kernels.simulator.undefined import state_of

# Caching hints change no result, and the simulator's memory is sequentially consistent.
_KNOWN_MODIFIER = re.compile(
    r"(global|shared|local|const|param)(::(cta|entry|func))?|weak|volatile|relaxed|acquire|release|"
    r"acq_rel|cta|gpu|sys|nc|ca|cg|cs|lu|cv|wb|wt|L[12]::\w+|v[248]|noftz"
)


def memory_address(instruction: Instruction, *operations: str) -> Address:
    """Return an instruction's address, after checking that all its modifiers are known."""
    modifiers = [part for part in instruction.parts[1:-1] if part not in operations]
    if not instruction.addresses or not all(map(_KNOWN_MODIFIER.fullmatch, modifiers)):
        raise unsupported(instruction)
    return instruction.addresses[0]


def load(instruction: Instruction, is_strong: bool) -> Step:
    read_address = split_reader(memory_address(instruction), instruction.location)
    dtype = element_dtype(instruction)
    writers = [writer(destination) for destination in instruction.destinations]
    width = dtype.itemsize * len(writers)
    operand = MemoryOperand(instruction, "load", width, instruction.space, is_strong)
    zeros = [np.zeros((1, 1), dtype)] * len(writers)

    def step(group: ThreadGroup) -> None:
        values = zeros  # This is what a thread with a bad address gets.
        for access in operand.resolve(group.batch, group.lanes, *read_address(group)):
            loaded = access.load(dtype)
            access.count()
            if elements := access.find_undefined(dtype.itemsize):
                for destination, element in zip(instruction.destinations, elements, strict=True):
                    if element and isinstance(destination, Register):
                        group.registers.undefined[destination.name] = element
            if access.lanes is not group.lanes:
                pairs = zip(loaded, values, strict=True)
                loaded = [np.where(access.lanes.mask, new, old) for new, old in pairs]
            values = loaded
        for write, value in zip(writers, values, strict=True):
            write(group, value)

    return step


def store(instruction: Instruction) -> Step:
    read_address = split_reader(memory_address(instruction), instruction.location)
    dtype = element_dtype(instruction)
    sources = flatten(instruction.operands[1:2])
    readers = [reader(source, dtype, instruction.location) for source in sources]
    bits = UNSIGNED[dtype.itemsize]
    width = dtype.itemsize * len(readers)
    operand = MemoryOperand(instruction, "store", width, instruction.space, instruction.is_strong)
    is_release = "release" in instruction.parts

    def step(group: ThreadGroup) -> None:
        if is_release:
            group.batch.launch.races.fence(group.lanes, instruction.is_block_scoped)
        values = [read(group).view(bits) for read in readers]
        for access in operand.resolve(group.batch, group.lanes, *read_address(group)):
            access.store(values)
            if not instruction.reads.isdisjoint(group.registers.undefined):
                access.store_undefined([state_of(source, group) for source in sources])
            access.count()

    return step
