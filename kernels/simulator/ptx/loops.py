"""What decides when a loop ends. The watchdog uses this to tell a long loop from an endless one."""

from dataclasses import dataclass

from gridstride.kernels.simulator.ptx.control_flow import Loop
from gridstride.kernels.simulator.ptx.dataflow import Definitions
from gridstride.kernels.simulator.ptx.syntax import Instruction, Name, register_names


@dataclass(frozen=True)
class LoopControl:
    """The values that control a loop."""

    # If none of these registers changes in an iteration, the next takes the same branches.
    registers: frozenset[str]
    # These comparisons feed the branches that leave the loop.
    exit_tests: tuple[Instruction, ...]
    polling_reads: frozenset[Instruction]
    reads_memory: bool  # A branch depends on memory, or on a call.
    polls: bool  # A branch depends on an atomic or volatile read, so it may wait for other threads.
    is_lock: bool  # That read is a compare-and-swap or an exchange, which one thread wins.
    # The loop ends only on comparisons of integers that do not depend on the data that it loads.
    has_fixed_count: bool

    @property
    def compared_registers(self) -> set[str]:
        return {name for test in self.exit_tests for name in register_names(test.sources[:2])}


def may_poll(instruction: Instruction) -> bool:
    """Return whether an instruction is a read that can observe another thread's latest write."""
    is_read = bool(instruction.addresses and instruction.writes)
    return is_read and (
        instruction.is_strong or bool({"volatile", "cv", "cg"} & set(instruction.parts))
    )


def _is_lock(poll: Instruction) -> bool:
    """Return whether a read takes a value away from others. Swapping x for x only observes it."""
    return "exch" in poll.parts or ("cas" in poll.parts and poll.sources[1] != poll.sources[2])


def analyze_loop(loop: Loop, polling_functions: set[str]) -> LoopControl:
    """Analyse a loop. `polling_functions` names the functions that have a read that may poll."""
    definitions = Definitions(loop.instructions)
    branches = [item for item in loop.instructions if item.name in ("bra", "brx")]
    conditions = [name for branch in branches for name in branch.reads]
    controlling = definitions.backward_slice(conditions)
    # Parameters never change, except those that hold the result of a call.
    has_call = any(item.name == "call" for item in loop.instructions)
    loads = [item for item in controlling if item.addresses and (item.space != "param" or has_call)]
    polls = list(filter(may_poll, loads))
    operands = (operand for item in loop.instructions for operand in item.operands)
    polls_in_call = any(
        isinstance(item, Name) and item.text in polling_functions for item in operands
    )

    exit_conditions = [name for branch in loop.exit_branches for name in branch.reads]
    predicates = definitions.backward_slice(exit_conditions, lambda item: "pred" in item.parts)
    has_fixed_count = not any(
        (item.addresses and item.space != "param") or {"f16", "f32", "f64"} & set(item.parts)
        for item in definitions.backward_slice(exit_conditions)
    )
    return LoopControl(
        registers=frozenset(conditions).union(*(item.reads for item in controlling)),
        exit_tests=tuple(item for item in predicates if item.name == "setp"),
        polling_reads=frozenset(polls),
        reads_memory=bool(loads),
        polls=bool(polls) or (polls_in_call and bool(loads)),
        is_lock=any(map(_is_lock, polls)),
        has_fixed_count=has_fixed_count,
    )
