"""Calling a device function, and returning from it."""

import numpy as np

from gridstride.kernels.names import qualified_kernel_name
from gridstride.kernels.simulator.batch import Batch, LaunchStopped
from gridstride.kernels.simulator.instructions.operands import reader
from gridstride.kernels.simulator.instructions.system_calls import (
    fail_assertion,
    print_formatted,
    read_bytes,
)
from gridstride.kernels.simulator.memory import PrivateAllocation
from gridstride.kernels.simulator.ptx.syntax import (
    Instruction,
    Operand,
    OperandList,
    Variable,
)
from gridstride.kernels.simulator.registers import INT64, Frame, Registers, ThreadGroup
from gridstride.kernels.simulator.results import UnsupportedError

_MAX_CALL_DEPTH = 200
_MAX_PARAMETER_BYTES = 8
_FEATURES = {
    "malloc": "malloc or new in device code",
    "free": "free or delete in device code",
}


def _call_operands(call: Instruction) -> tuple[list[Variable], Operand, list[Variable]]:
    """Return a call's result variables, its target and its argument variables."""
    position = 1 if isinstance(call.operands[0], OperandList) else 0
    lists = [call.operands[:position], call.operands[position + 1 : position + 2]]
    results, arguments = (
        [item for operand in operands if isinstance(operand, OperandList) for item in operand.items]
        for operands in lists
    )
    variables = [item for item in (*results, *arguments) if isinstance(item, Variable)]
    if len(variables) < len(results) + len(arguments):
        raise UnsupportedError("a PTX call whose arguments are in registers", call.location)
    return variables[: len(results)], call.operands[position], variables[len(results) :]


def _storage(batch: Batch, variable: Variable, depth: int) -> np.ndarray:
    """Return the bytes of a call's parameter, with a row for each thread."""
    allocation = batch.allocation_of(variable, depth)
    assert isinstance(allocation, PrivateAllocation)
    return allocation.data.reshape(allocation.copies, -1)


def _copy_parameters(
    group: ThreadGroup, sources: list[Variable], targets: list[Variable], depth_change: int
) -> None:
    depth = len(group.frames)
    threads = slice(None) if group.lanes.is_full else group.lanes.threads
    for source, target in zip(sources, targets, strict=False):
        size = min(source.size, target.size)
        content = _storage(group.batch, source, depth)[threads, :size]
        _storage(group.batch, target, depth + depth_change)[threads, :size] = content


def call(group: ThreadGroup, instruction: Instruction) -> list[ThreadGroup]:
    """Start a call, and return the groups that can go on, each at its next basic block."""
    results, target, arguments = _call_operands(instruction)
    batch = group.batch
    module = batch.launch.module
    batch.launch.check_time()  # Recursion can take very long without any loop.
    continuing = []
    for address, part in group.split_by_value(reader(target, INT64, instruction.location)(group)):
        name = module.code.function_name_at(address)
        if not name:
            _stop(part, instruction, "calls an invalid function pointer")
            continue
        callee = module.code.function(name)
        if not callee:
            _call_runtime(part, instruction, name, arguments, results)
            part.block = part.block.successors[0]
        elif len(part.frames) >= _MAX_CALL_DEPTH:
            _stop(
                part,
                instruction,
                f"overflows its stack after {_MAX_CALL_DEPTH} nested function calls",
            )
        else:
            _copy_parameters(part, arguments, callee.syntax.parameters, depth_change=1)
            part.frames += (Frame(part.function, part.block, instruction, part.registers),)
            part.call_path += (part.block.position, address)
            part.function = callee
            part.block = callee.blocks[0]
            part.registers = Registers(callee.unset_registers)
        continuing.append(part)
    return continuing


def return_to_caller(group: ThreadGroup) -> None:
    frame = group.frames[-1]
    results, _, _ = _call_operands(frame.call)
    _copy_parameters(group, group.function.syntax.returns, results, depth_change=-1)
    group.frames = group.frames[:-1]
    group.call_path = group.call_path[:-2]
    group.function = frame.function
    group.block = frame.block.successors[0]
    group.registers = frame.registers.copy()


def _stop(group: ThreadGroup, instruction: Instruction, problem: str) -> None:
    launch = group.batch.launch
    thread = group.batch.thread_id(group.lanes.first())
    text = (
        f"{launch.describe(thread)} {problem}. Check that any function pointer is valid, and that "
        "any recursion ends."
    )
    launch.report("out_of_bounds", instruction.location, text, thread=thread)
    launch.fault = launch.fault or "cudaErrorIllegalAddress"
    raise LaunchStopped


def _call_runtime(
    group: ThreadGroup,
    instruction: Instruction,
    name: str,
    arguments: list[Variable],
    results: list[Variable],
) -> None:
    """Call a function that the module does not define, once for each thread."""
    batch = group.batch
    location = instruction.location
    if name not in ("vprintf", "__assertfail"):
        feature = f"the external function {qualified_kernel_name(name)}"
        if "Launch" in name or "ParameterBuffer" in name:
            feature = "dynamic parallelism (a launch from device code)"
        raise UnsupportedError(_FEATURES.get(name, feature), location)
    depth = len(group.frames)
    addresses = [batch.allocation_of(argument, depth).address for argument in arguments[:2]]
    batch.has_work |= group.lanes.active_blocks
    for thread in group.lanes.threads.tolist():
        first, second = (
            int.from_bytes(read_bytes(batch, thread, address, _MAX_PARAMETER_BYTES), "little")
            for address in addresses
        )
        if name == "__assertfail":
            fail_assertion(batch, thread, location, first)
        count = print_formatted(batch, thread, location, first, second)
        for result in results:
            _storage(batch, result, depth)[thread].view(np.int32)[0] = count
