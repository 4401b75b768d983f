"""Finding the 32-bit index arithmetic that wraps.

PTX does not say whether an add or a multiply is signed, and the compiler may rely on a wrap that a
later one undoes. Index registers therefore keep their exact value, in 64 bits. A wrap counts only
when an instruction reads such a register as signed or as unsigned and gets another value, and that
result then reaches an address, a branch or a store.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gridstride.kernels.simulator.batch import Batch, LaunchStopped
from gridstride.kernels.simulator.instructions.operands import reader
from gridstride.kernels.simulator.ptx.dataflow import Definitions, index_instructions
from gridstride.kernels.simulator.ptx.syntax import (
    Immediate,
    Instruction,
    Location,
    Operand,
    Register,
    register_names,
)
from gridstride.kernels.simulator.registers import INT64, UINT32, Step, ThreadGroup, reinterpret
from gridstride.kernels.simulator.undefined import Undefined

_INT32 = np.dtype(np.int32)
_MAX_VALUES = {"s32": 2**31 - 1, "u32": 2**32 - 1}
_WORD_TYPES = ("s32", "u32", "b32")
# For each of these, the low 32 bits of the exact result are the result that the GPU gets.
_EXACT_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul.lo": operator.mul,
    "mad.lo": lambda first, second, third: first * second + third,
    "neg": operator.neg,
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "shl": lambda value, shift: value << np.clip(shift, 0, 32),
    "selp": lambda first, second, condition: np.where(condition, first, second),
}
# These read their sources as signed or as unsigned numbers.
_INTERPRETING = {"setp", "cvt", "div", "rem", "shr", "min", "max", "mul", "mad"}
_SMALLEST_HASH_MULTIPLIER = 2**16
_SMALLEST_PLAUSIBLE_PARAMETER = -(2**24)  # A parameter below this is really a large unsigned one.


def exact_value(operand: Operand, group: ThreadGroup, location: Location) -> np.ndarray:
    """Return an integer operand's value in 64 bits, as it would be if nothing had wrapped."""
    if isinstance(operand, Register):
        value = group.registers[operand.name]
        if value.dtype is None or value.itemsize == INT64.itemsize:
            return reinterpret(value, INT64)
        return reinterpret(value, np.dtype(f"i{value.itemsize}")).astype(INT64)
    if isinstance(operand, Immediate) and isinstance(operand.value, int):
        return reader(operand, INT64, location)(group)
    return reader(operand, _INT32, location)(group).astype(INT64)


class OverflowChecks:
    """Replaces the steps of one function's index arithmetic by steps that notice a wrap."""

    def __init__(self, instructions: list[Instruction]) -> None:
        self._definitions = Definitions(instructions)
        self.indexing = index_instructions(instructions)
        # For each maximum, these instructions have gone past it from sources that were within it.
        self._exceeding: dict[int, set[Instruction]] = {
            limit: set() for limit in _MAX_VALUES.values()
        }

    def wrap(self, instruction: Instruction, step: Step) -> Step:
        if instruction not in self.indexing or not instruction.writes:
            return step
        name, _, last = instruction.opcode.rpartition(".")
        if name in _EXACT_OPERATIONS and last in _WORD_TYPES:
            compute = _EXACT_OPERATIONS[name]
            return (
                step if self._is_hash(instruction) else partial(self._compute, instruction, compute)
            )
        if name in ("cvt.u32", "cvt.s32") and last in ("u64", "s64"):
            return partial(self._compute, instruction, operator.pos)
        if name == "ld.param" and last in _WORD_TYPES:
            return partial(_load_parameter, instruction, step)
        if instruction.name in _INTERPRETING and last in _MAX_VALUES:
            return partial(self._interpret, instruction, step)
        return step

    def _is_hash(self, instruction: Instruction) -> bool:
        """Return whether a multiply is meant to wrap, as in a hash or a random number generator."""
        if instruction.name not in ("mul", "mad"):
            return False
        factors = instruction.sources[:2]
        constants = [int(item.value) for item in factors if isinstance(item, Immediate)]
        if any(value % 2 and abs(value) >= _SMALLEST_HASH_MULTIPLIER for value in constants):
            return True
        return instruction in self._definitions.backward_slice(register_names(factors))

    def _compute(
        self, instruction: Instruction, compute: Callable[..., Any], group: ThreadGroup
    ) -> None:
        sources = [exact_value(item, group, instruction.location) for item in instruction.sources]
        result = compute(*sources)
        is_narrowing = instruction.name == "cvt"
        for limit, exceeding in self._exceeding.items():
            if group.lanes.any(np.abs(result) > limit) and (
                is_narrowing or not any(group.lanes.any(np.abs(item) > limit) for item in sources)
            ):
                exceeding.add(instruction)
        (name,) = instruction.writes
        group.registers[name] = result

    def _interpret(self, instruction: Instruction, step: Step, group: ThreadGroup) -> None:
        is_equality = instruction.name == "setp" and instruction.parts[1] in ("eq", "ne")
        limit = _MAX_VALUES["u32" if is_equality else instruction.parts[-1]]
        wrapped = None
        for source in instruction.sources[:2]:
            if isinstance(source, Register) and source.size == UINT32.itemsize:
                value = exact_value(source, group, instruction.location)
                # A small negative value that is read as unsigned is a common way to test a range.
                threads = (value > limit) | (value < -(2**31))
                if not wrapped and group.lanes.any(threads):
                    report = partial(self._report, group.batch, source.name, limit, instruction)
                    wrapped = Undefined(threads, report, is_computed=True)
        step(group)
        for name in instruction.writes:
            if group.registers[name].dtype == UINT32:
                group.registers[name] = group.registers[name].astype(INT64)
            if wrapped:
                group.registers.undefined[name] = wrapped

    def _report(
        self, batch: Batch, register: str, limit: int, reader_of_it: Instruction, thread: int
    ) -> None:
        causes = self._exceeding[limit].intersection(self._definitions.backward_slice([register]))
        location = min((cause.location for cause in causes), default=reader_of_it.location)
        thread_id = batch.thread_id(thread)
        kind = "an int" if limit == _MAX_VALUES["s32"] else "an unsigned int"
        text = (
            f"In {batch.launch.describe(thread_id)}, an index wraps around because it exceeds "
            f"{limit:,}, the largest value of {kind}. Compute the index in 64 bits: declare it as "
            "size_t or long long, and cast the first operand before you multiply."
        )
        batch.launch.report("index_overflow", location, text, thread=thread_id)
        raise LaunchStopped


def _load_parameter(instruction: Instruction, step: Step, group: ThreadGroup) -> None:
    step(group)
    for destination in instruction.destinations:
        if isinstance(destination, Register) and destination.size == UINT32.itemsize:
            value = exact_value(destination, group, instruction.location)
            is_unsigned = value < _SMALLEST_PLAUSIBLE_PARAMETER
            group.registers[destination.name] = value + 2**32 * is_unsigned
