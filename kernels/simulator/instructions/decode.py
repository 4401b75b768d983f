"""Choosing the step for each instruction that does not end a basic block."""

from collections.abc import Callable

import numpy as np

from gridstride.kernels.simulator.arithmetic import find_operation
from gridstride.kernels.simulator.instructions import async_copies, atomics, loads_and_stores, moves
from gridstride.kernels.simulator.instructions.operands import reader, writer
from gridstride.kernels.simulator.instructions.unsupported import UNSUPPORTED_FEATURES, unsupported
from gridstride.kernels.simulator.ptx.dataflow import CARRY
from gridstride.kernels.simulator.ptx.syntax import Instruction, Register
from gridstride.kernels.simulator.registers import Step, ThreadGroup
from gridstride.kernels.simulator.results import UnsupportedError

# These are hints, which change no result.
_IGNORED = {"prefetch", "prefetchu", "nanosleep", "griddepcontrol", "pmevent", "applypriority"}


def decode(instruction: Instruction, dead: frozenset[str], strong_loads: set[Instruction]) -> Step:
    """Return an instruction's step. `dead` has the registers that no later instruction reads.

    An unsupported instruction is refused only if a thread reaches it.
    """
    try:
        return _decode(instruction, dead, strong_loads)
    except UnsupportedError as error:
        feature = error.feature

    def refuse(_: ThreadGroup) -> None:
        raise UnsupportedError(feature, instruction.location)

    return refuse


def _decode(instruction: Instruction, dead: frozenset[str], strong_loads: set[Instruction]) -> Step:
    name = instruction.name
    if name in _IGNORED:
        return lambda _: None
    if name in ("membar", "fence"):
        return lambda group: group.batch.launch.races.fence(
            group.lanes, instruction.is_block_scoped
        )
    if UNSUPPORTED_FEATURES.keys() & instruction.parts:
        raise unsupported(instruction)
    if name in ("ld", "ldu"):
        return loads_and_stores.load(instruction, instruction in strong_loads)
    if name in ("atom", "red"):
        return atomics.atomic(instruction, needs_result=not instruction.writes <= dead)
    if instruction.opcode in ("add.s64", "add.u64"):
        return moves.add_pointer(instruction)
    decoders: dict[str, Callable[[Instruction], Step]] = {
        "st": loads_and_stores.store,
        "cp": async_copies.decode_copy,
        "mov": moves.move,
        "cvta": moves.move,
        "createpolicy": moves.create_policy,
        "isspacep": moves.is_in_space,
        "activemask": moves.active_mask,
    }
    return decoders.get(name, _arithmetic)(instruction)


def _arithmetic(instruction: Instruction) -> Step:
    sources = list(instruction.sources)
    destinations = list(instruction.destinations)
    operation = find_operation(instruction.opcode, len(destinations), len(sources))
    if not operation:
        raise unsupported(instruction)
    if operation.reads_carry:
        sources.append(Register(CARRY, 0))
    if operation.writes_carry:
        destinations.append(Register(CARRY, 0))
    pairs = zip(sources, operation.sources, strict=True)
    readers = [reader(source, dtype, instruction.location) for source, dtype in pairs]
    writers = [writer(destination) for destination in destinations]
    compute = operation.compute
    write = writers[0]

    def several_results(group: ThreadGroup) -> None:
        results: tuple[np.ndarray, ...] = compute(*[read(group) for read in readers])
        for write_one, result in zip(writers, results, strict=True):
            write_one(group, result)

    if len(writers) > 1:
        return several_results
    if len(readers) == 2:
        first, second = readers
        return lambda group: write(group, compute(first(group), second(group)))
    return lambda group: write(group, compute(*[read(group) for read in readers]))
