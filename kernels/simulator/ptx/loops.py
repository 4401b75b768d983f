"""What decides when a loop ends. The watchdog uses this to tell a long loop from an endless one."""

from dataclasses import dataclass

from gridstride.kernels.simulator.ptx.control_flow import Loop
from gridstride.kernels.simulator.ptx.dataflow import Definitions
from gridstride.kernels.simulator.ptx.syntax import Instruction, register_names


@dataclass(frozen=True)
class LoopControl:
    """The values that control a loop."""

    # If none of these registers changes in an iteration, the next takes the same branches.
    registers: frozenset[str]
    # These comparisons feed the branches that leave the loop.
    exit_tests: tuple[Instruction, ...]
    reads_memory: bool  # A branch depends on memory, or on a call.
    polls: bool  # A branch depends on an atomic or volatile read, so it may wait for other threads.
    competes: bool  # That read is a compare-and-swap or an exchange, as in a lock.

    @property
    def compared_registers(self) -> set[str]:
        return {name for test in self.exit_tests for name in register_names(test.sources[:2])}


def analyze_loop(loop: Loop) -> LoopControl:
    definitions = Definitions(loop.instructions)
    branches = [item for item in loop.instructions if item.name in ("bra", "brx")]
    conditions = [name for branch in branches for name in branch.reads]
    controlling = definitions.backward_slice(conditions)
    loads = [item for item in controlling if item.addresses]
    polls = [load for load in loads if load.is_strong or "volatile" in load.parts]

    exit_conditions = [name for branch in loop.exit_branches for name in branch.reads]
    predicates = definitions.backward_slice(exit_conditions, lambda item: "pred" in item.parts)
    return LoopControl(
        registers=frozenset(conditions).union(*(item.reads for item in controlling)),
        exit_tests=tuple(item for item in predicates if item.name == "setp"),
        reads_memory=bool(loads),
        polls=bool(polls),
        competes=any({"cas", "exch"} & set(poll.parts) for poll in polls),
    )
