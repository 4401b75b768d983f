"""The code of a PTX module, parsed and decoded into steps that the simulator can run.

Nothing here depends on a device's memory or on a launch, so all launches of the same PTX share it.
"""

import threading
from collections.abc import Collection
from functools import cached_property, lru_cache

from gridstride.kernels.errors import InputError
from gridstride.kernels.simulator.instructions.decode import decode
from gridstride.kernels.simulator.probing.overflow import OverflowChecks
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock, Loop, build_blocks
from gridstride.kernels.simulator.ptx.dataflow import (
    CARRY,
    dead_after_each,
    live_registers,
)
from gridstride.kernels.simulator.ptx.loops import LoopControl, analyze_loop, may_poll
from gridstride.kernels.simulator.ptx.parser import PtxModule
from gridstride.kernels.simulator.ptx.pointers import loads_that_tolerate_races
from gridstride.kernels.simulator.ptx.syntax import (
    Function,
    Instruction,
    Name,
    Variable,
)
from gridstride.kernels.simulator.ptx.vectorize import vectorize_shared_accesses
from gridstride.kernels.simulator.registers import Step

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


class DecodedModule:
    """The functions in a PTX text. Each is parsed and decoded when it is first needed."""

    def __init__(self, ptx: str, source_files: Collection[str]) -> None:
        self.syntax = PtxModule(ptx, source_files)
        self._decoded: dict[str, DecodedFunction | None] = {}
        self._lock = threading.Lock()  # The app simulates in one thread for each browser tab.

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
        with self._lock:
            if symbol not in self._decoded:
                self._decoded[symbol] = self._decode(symbol)
            return self._decoded[symbol]

    def _decode(self, symbol: str) -> DecodedFunction | None:
        self._declaration(symbol)
        syntax = self.syntax.function(symbol)
        if not syntax.instructions:
            return None
        callees = self._named_functions(syntax.instructions)
        polling = {
            name for name in callees if any(map(may_poll, self.syntax.function(name).instructions))
        }
        return DecodedFunction(
            syntax, self.function_addresses[symbol], self.syntax.variables.values(), polling
        )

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


@lru_cache(maxsize=8)
def decode_module(ptx: str, source_files: tuple[str, ...]) -> DecodedModule:
    """Return the code of a PTX text. Decoding takes longer than a small launch, so it is reused."""
    return DecodedModule(ptx, source_files)
