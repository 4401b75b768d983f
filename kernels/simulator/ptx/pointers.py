"""Tracing the addresses of loads and stores back to where their pointers came from."""

from collections.abc import Iterable

from gridstride.kernels.simulator.ptx.dataflow import Definitions
from gridstride.kernels.simulator.ptx.syntax import (
    Address,
    Instruction,
    Operand,
    Register,
    Variable,
    register_names,
    type_bytes,
)

_POINTER_BYTES = 8


def written_pointers(instructions: list[Instruction]) -> list[Address | Variable] | None:
    """Return the origin of each pointer through which a kernel may write global memory.

    An origin is a global variable, or the place of a pointer in the kernel's parameters. The result
    is None if the kernel may write through a pointer of unknown origin.
    """
    stores = [
        item
        for item in instructions
        if item.name in ("st", "atom", "red") and item.space in ("global", "")
    ]
    bases = [store.addresses[0].base for store in stores if store.addresses]
    origins: list[Address | Variable] = [base for base in bases if isinstance(base, Variable)]
    definitions = Definitions(instructions)
    for item in definitions.backward_slice(register_names(bases), _may_pass_on_pointer):
        if item.name == "mov":
            origins += [source for source in item.sources if isinstance(source, Variable)]
        elif item.addresses and type_bytes(item.parts[-1]) == _POINTER_BYTES:
            address = item.addresses[0]
            if item.space != "param" or not isinstance(address.base, Variable):
                return None
            offsets = range(0, _POINTER_BYTES * len(item.destinations), _POINTER_BYTES)
            origins += [Address(address.base, address.offset + offset) for offset in offsets]
    return origins


def _may_pass_on_pointer(instruction: Instruction) -> bool:
    """Return whether an instruction's result may be one of its sources plus an offset."""
    is_scaling = instruction.name in ("mul", "shl", "div", "rem", "setp")
    return not is_scaling and not instruction.addresses


def loads_that_tolerate_races(instructions: list[Instruction]) -> set[Instruction]:
    """Return the loads that may overlap with other threads' atomics or volatile stores.

    A volatile load counts only if its value is tested, as a flag's is. Otherwise it reads data,
    which needs a fence to be published.
    """
    tests = (item for item in instructions if item.name == "setp" or item.space == "param")
    tested = Definitions(instructions).backward_slice(name for test in tests for name in test.reads)
    flags = {item for item in tested if item.is_strong or "cv" in item.parts}
    atomic = {item for item in instructions if item.is_strong and "volatile" not in item.parts}
    return flags | atomic | _loads_before_atomics(instructions)


def _loads_before_atomics(instructions: list[Instruction]) -> set[Instruction]:
    """Return the plain loads of an address that the function later updates atomically.

    A compare-and-swap loop starts with such a load, and is correct whatever value it gets.
    """
    definitions = Definitions(instructions)

    def targets(items: Iterable[Instruction]) -> dict[Instruction, tuple[Operand, int]]:
        return {
            item: (_original(address.base, definitions), address.offset)
            for item in items
            for address in item.addresses
        }

    positions = {instruction: position for position, instruction in enumerate(instructions)}
    updates = targets(item for item in instructions if item.name in ("atom", "red"))
    last_update = {target: positions[update] for update, target in updates.items()}
    loads = targets(item for item in instructions if updates and item.name == "ld")
    return {load for load, target in loads.items() if positions[load] < last_update.get(target, -1)}


def _original(operand: Operand, definitions: Definitions) -> Operand:
    """Follow a pointer back through copies and conversions between address spaces."""
    seen = set()
    while isinstance(operand, Register) and operand not in seen:
        seen.add(operand)
        writers = definitions.of(operand.name)
        if len(writers) == 1 and writers[0].name in ("mov", "cvta", "cvt"):
            operand = writers[0].sources[0]
    return operand
