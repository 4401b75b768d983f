"""Following undefined values from where they arise to where they matter.

Correct kernels often load a value that was never written and then discard it, such as a struct's
padding or the unused corner of a tile. That value is therefore reported only if it is stored to
global memory, printed, used in an address or tested by a branch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np

from gridstride.kernels.simulator.lanes import Lanes
from gridstride.kernels.simulator.ptx.syntax import (
    Instruction,
    Location,
    Operand,
    Register,
    register_names,
)

if TYPE_CHECKING:
    from gridstride.kernels.simulator.batch import Batch
    from gridstride.kernels.simulator.registers import ThreadGroup

# These can mask undefined bits away, so their result counts as undefined only if every source is.
_BITWISE = {"and", "or", "lop3", "prmt", "bfi", "shf", "mov"}
_NO_THREADS = np.zeros((1, 1), bool)


@dataclass(frozen=True)
class Undefined:
    """The threads whose value of a register is undefined.

    `report` reports the value's origin, given a thread that used it. It is None for a variable that
    has no initial value, until something is computed from that variable.
    """

    threads: np.ndarray
    report: Callable[[int], None] | None = None
    is_computed: bool = False  # This is False if the value has only been copied.

    def report_if_used_by(self, lanes: Lanes) -> None:
        if self.report and lanes.any(self.threads):
            self.report(lanes.first(self.threads))


UNSET_VARIABLE = Undefined(np.ones((1, 1), bool))


def choose(condition: np.ndarray, first: Undefined | None, second: Undefined | None) -> Undefined:
    """Combine two registers' states, as `np.where` combines their values. One must be given."""
    if_true, if_false = (item.threads if item else _NO_THREADS for item in (first, second))
    given = [item for item in (first, second) if item]
    origin = next((item for item in given if item.report), given[0])
    return replace(origin, threads=if_true & condition | if_false & ~condition)


def state_of(operand: Operand, group: "ThreadGroup") -> Undefined | None:
    return group.registers.undefined.get(operand.name) if isinstance(operand, Register) else None


def propagate(group: "ThreadGroup", instruction: Instruction) -> None:
    """Work out which results of an instruction will be undefined. Call this before its step."""
    undefined = group.registers.undefined
    result = None
    if not instruction.reads.isdisjoint(undefined):
        if instruction.addresses:
            for name in undefined.keys() & register_names(instruction.addresses):
                undefined[name].report_if_used_by(group.lanes)
        else:
            result = _result_state(group, instruction)
    for name in instruction.writes:
        if result:
            undefined[name] = result
        else:
            undefined.pop(name, None)


def _result_state(group: "ThreadGroup", instruction: Instruction) -> Undefined | None:
    registers = [source for source in instruction.sources if isinstance(source, Register)]
    states = [state for source in registers if (state := state_of(source, group))]
    if instruction.name == "selp":
        first, second, condition = instruction.sources
        if isinstance(condition, Register) and not state_of(condition, group):
            holds = group.registers[condition.name].astype(bool) ^ condition.negated
            result = choose(holds, state_of(first, group), state_of(second, group))
            return result if group.lanes.any(result.threads) else None
    is_bitwise = instruction.name in _BITWISE
    if is_bitwise and len(states) < len(registers):
        return None
    combine = np.logical_and if is_bitwise else np.logical_or
    threads = reduce(combine, (state.threads for state in states))
    if not group.lanes.any(threads):
        return None
    origin = next((item for item in states if item.report and group.lanes.any(item.threads)), None)
    if instruction.name == "mov":
        return replace(origin or states[0], threads=threads)
    report = (
        origin.report if origin else partial(_report_variable, group.batch, instruction.location)
    )
    return Undefined(threads, report, is_computed=True)


def _report_variable(batch: "Batch", location: Location, thread: int) -> None:
    launch = batch.launch
    thread_id = batch.thread_id(thread)
    text = (
        f"{launch.describe(thread_id)} uses an uninitialized variable, so the result is undefined. "
        "Initialize the variable where it is declared."
    )
    launch.report("uninitialized", location, text, thread=thread_id)
