"""A PTX module that is ready to run: its variables are in memory and its functions are decoded."""

import re
from collections.abc import Collection
from functools import cached_property

import numpy as np

from gridstride.kernels.errors import InputError
from gridstride.kernels.simulator.batch import variable_name
from gridstride.kernels.simulator.instructions.decode import decode
from gridstride.kernels.simulator.instructions.operands import constant
from gridstride.kernels.simulator.memory import Allocation, DeviceMemory
from gridstride.kernels.simulator.probing.overflow import OverflowChecks
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock, Loop, build_blocks
from gridstride.kernels.simulator.ptx.dataflow import (
    CARRY,
    dead_after_each,
    live_registers,
)
from gridstride.kernels.simulator.ptx.loops import LoopControl, analyze_loop, may_poll
from gridstride.kernels.simulator.ptx.parser import PtxModule, parse_number
from gridstride.kernels.simulator.ptx.pointers import loads_that_tolerate_races
from gridstride.kernels.simulator.ptx.syntax import (
    Function,
    Instruction,
    Name,
    Variable,
    type_bytes,
)
from gridstride.kernels.simulator.ptx.vectorize import vectorize_shared_accesses
from gridstride.kernels.simulator.registers import UNSIGNED, Step

# An item such as `generic(x)+8` is an address, and `0xFF00(x)` is one byte of an address.
_ADDRESS_ITEM = re.compile(
    r"(?:(?P<byte>0[xX][\da-fA-F]+)\()?(?:generic\()?(?P<name>[A-Za-z_$][\w$]*)\)?"
    r"(?:\s*\+\s*(?P<offset>-?\d+))?\)?"
)
_FUNCTION_ALIGNMENT = 16


class DecodedFunction:
    """A function's basic blocks, with the analyses of them. Blocks are decoded on first use."""

    def __init__(
        self,
        function: Function,
        address: int,
        module_variables: Collection[Variable],
        polling_functions: set[str],
    ) -> None:
        self.syntax = function
        self.address = address
        self.blocks = build_blocks(function)
        vectorize_shared_accesses(self.blocks, [*function.variables, *module_variables])
        self.instructions = [item for block in self.blocks for item in block.instructions]
        loop_ends = {block: block.ends for block in self.blocks if block.ends}
        self.loops: dict[Loop, LoopControl] = {
            loop: analyze_loop(loop, polling_functions) for loop in loop_ends.values()
        }
        # The watchdog reads the operands of each loop's exit tests at the end of the loop.
        watched = {block: self.loops[loop].compared_registers for block, loop in loop_ends.items()}
        self._live = live_registers(self.blocks, watched)
        self._strong_loads = loads_that_tolerate_races(self.instructions).union(
            *(control.polling_reads for control in self.loops.values())
        )
        self.unset_registers = self._live[self.blocks[0]] - {CARRY}
        self._steps: dict[BasicBlock, list[tuple[Instruction, Step, frozenset[str]]]] = {}
        self._probing_steps: dict[BasicBlock, list[tuple[Instruction, Step, frozenset[str]]]] = {}
        self._needed: dict[BasicBlock, set[str]] = {}

    def live_at(self, block: BasicBlock) -> set[str]:
        """Return the registers that are needed by threads at the start or the end of a block."""
        if block not in self._needed:
            needed = set(self._live[block])
            if block.terminator and block.terminator.name != "bra":
                needed.update(
                    block.terminator.reads, *(self._live[item] for item in block.successors)
                )
            self._needed[block] = needed
        return self._needed[block]

    def probing_steps(self, block: BasicBlock) -> list[tuple[Instruction, Step, frozenset[str]]]:
        """Return the steps that a probe runs, which also notice when an index wraps."""
        if block not in self._probing_steps:
            self._probing_steps[block] = [
                (instruction, self._overflow_checks.wrap(instruction, step), dead)
                for instruction, step, dead in self.steps(block)
            ]
        return self._probing_steps[block]

    @cached_property
    def _overflow_checks(self) -> OverflowChecks:
        return OverflowChecks(self.instructions)

    def steps(self, block: BasicBlock) -> list[tuple[Instruction, Step, frozenset[str]]]:
        """Return each instruction of a block, its step, and the registers to drop after it."""
        if block not in self._steps:
            pairs = zip(block.body, dead_after_each(block, self._live), strict=True)
            self._steps[block] = [
                (instruction, decode(instruction, dead, self._strong_loads), dead)
                for instruction, dead in pairs
            ]
        return self._steps[block]


class LoadedModule:
    """A PTX module in a device's memory.

    `source_files` names the user's own files, with the main file first.
    """

    def __init__(self, ptx: str, memory: DeviceMemory, source_files: Collection[str] = ()) -> None:
        self.memory = memory
        self.syntax = PtxModule(ptx, source_files)
        self._decoded: dict[str, DecodedFunction] = {}
        stored = [item for item in self.syntax.variables.values() if item.space != "shared"]
        self.variables: dict[str, Allocation] = {
            variable.name: memory.allocate(
                variable.size, variable_name(variable), initialized=True, space=variable.space
            )
            for variable in stored
        }
        for variable in stored:
            if variable.initializer:
                self.variables[variable.name].write(0, self._initial_bytes(variable))

    @cached_property
    def function_addresses(self) -> dict[str, int]:
        numbered = enumerate(self.syntax.declarations, 1)
        return {name: number * _FUNCTION_ALIGNMENT for number, name in numbered}

    def function_name_at(self, address: int) -> str | None:
        return next((name for name, at in self.function_addresses.items() if at == address), None)

    def parameter_sizes(self, symbol: str) -> list[int]:
        return [parameter.size for parameter in self._declaration(symbol).parameters]

    def function(self, symbol: str) -> DecodedFunction | None:
        """Return a decoded function, or None if the module only declares it."""
        if symbol not in self._decoded:
            self._declaration(symbol)
            syntax = self.syntax.function(symbol)
            if not syntax.instructions:
                return None
            callees = self._named_functions(syntax.instructions)
            polling = {
                name
                for name in callees
                if any(map(may_poll, self.syntax.function(name).instructions))
            }
            self._decoded[symbol] = DecodedFunction(
                syntax, self.function_addresses[symbol], self.syntax.variables.values(), polling
            )
        return self._decoded[symbol]

    def reachable_functions(self, kernel: DecodedFunction) -> list[DecodedFunction]:
        """Return a kernel, and the functions that it calls by name or takes the address of."""
        functions = [kernel]
        for function in functions:
            for callee in map(self.function, self._named_functions(function.instructions)):
                if callee and callee not in functions:
                    functions.append(callee)
        return functions

    def _named_functions(self, instructions: list[Instruction]) -> set[str]:
        operands = (operand for instruction in instructions for operand in instruction.operands)
        return self.syntax.declarations.keys() & {
            item.text for item in operands if isinstance(item, Name)
        }

    def _declaration(self, symbol: str) -> Function:
        if symbol not in self.syntax.declarations:
            raise InputError(f"The PTX has no kernel named {symbol}. Check the kernel's name.")
        return self.syntax.declarations[symbol]

    def _initial_bytes(self, variable: Variable) -> np.ndarray:
        items = re.findall(r"[^,{}\s][^,{}]*", variable.initializer)
        size = type_bytes(variable.element_type)
        is_float = variable.element_type in ("f32", "f64")
        dtype = np.dtype(f"f{size}") if is_float else UNSIGNED[size]
        if size == 1 and "(" not in variable.initializer:  # Large tables take this quicker path.
            return np.array(items, np.int64).astype(np.uint8)
        values = [constant(self._item_value(item.strip()), dtype) for item in items]
        return np.concatenate(values).ravel().view(np.uint8)

    def _item_value(self, item: str) -> int | np.floating:
        match = _ADDRESS_ITEM.fullmatch(item)
        if not match:
            return parse_number(item)
        name = match["name"]
        address = (
            self.variables[name].address
            if name in self.variables
            else self.function_addresses[name]
        )
        address += int(match["offset"] or 0)
        if match["byte"]:
            mask = int(match["byte"], 16)
            return (address & mask) // (mask & -mask)
        return address
