"""The atom and red instructions. Threads that hit the same address take turns in thread order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gridstride.kernels.simulator.access import Access, MemoryOperand
from gridstride.kernels.simulator.arithmetic import find_operation
from gridstride.kernels.simulator.arithmetic.formats import SINGLE
from gridstride.kernels.simulator.counters import Site
from gridstride.kernels.simulator.instructions.loads_and_stores import memory_address
from gridstride.kernels.simulator.instructions.operands import (
    element_dtype,
    reader,
    split_reader,
    writer,
)
from gridstride.kernels.simulator.instructions.unsupported import unsupported
from gridstride.kernels.simulator.ptx.syntax import Instruction, flatten
from gridstride.kernels.simulator.registers import Step, ThreadGroup

COMBINING_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
# Each of these takes the old value and the operands, as Python integers.
_SEQUENTIAL: dict[str, Callable[..., int]] = {
    "exch": lambda _, new: new,
    "cas": lambda old, expected, new: new if old == expected else old,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}
_SMALLEST_NORMAL_FLOAT = np.finfo(np.float32).tiny


def atomic(instruction: Instruction, needs_result: bool) -> Step:
    location = instruction.location
    address = memory_address(instruction, *COMBINING_UFUNCS, *_SEQUENTIAL)
    read_address = split_reader(address, location)
    dtype = element_dtype(instruction)
    name = next(
        part for part in instruction.parts if part in COMBINING_UFUNCS or part in _SEQUENTIAL
    )
    update = _choose_update(instruction, name, needs_result)

    first_value = instruction.operands.index(address) + 1
    values = instruction.operands[first_value : first_value + (2 if name == "cas" else 1)]
    # This has a list of operands for each element of a vector atomic.
    readers = [
        [reader(source, dtype, location) for source in sources]
        for sources in zip(*(flatten([value]) for value in values), strict=True)
    ]
    writers = [writer(destination) for destination in instruction.destinations]
    width = dtype.itemsize * len(readers)
    operand = MemoryOperand(instruction, "atomic", width, instruction.space, is_strong=True)
    is_release = bool({"release", "acq_rel"} & set(instruction.parts))

    def step(group: ThreadGroup) -> None:
        batch = group.batch
        if is_release:
            batch.launch.races.fence(group.lanes, instruction.is_block_scoped)
        for register in instruction.reads & group.registers.undefined.keys():
            group.registers.undefined[register].report_if_used_by(group.lanes)
        results = [np.zeros((1, 1), dtype)] * len(readers)
        for access in operand.resolve(batch, group.lanes, *read_address(group)):
            lanes = access.lanes
            batch.launch.races.acquire(lanes)
            if name != "exch":
                access.report_if_undefined(dtype.itemsize)
            access.prepare_write([])
            flushes = dtype == np.float32 and access.allocation.space == "global"
            for element, operand_readers in enumerate(readers):
                data, indices = access.active_indices(dtype, element)
                operands = [lanes.select(read(group)) for read in operand_readers]
                before = data.take(indices)
                if flushes:
                    operands = [_flush_subnormals(operands[0])]
                    data[indices] = _flush_subnormals(before)
                old = update(data, indices, *operands)
                if flushes and needs_result:  # A subnormal old value is returned as it was.
                    old = np.where((old == 0) & (_flush_subnormals(before) == 0), before, old)
                if dtype == np.float32:
                    sums = data.take(indices)
                    data[indices] = SINGLE.encode(_flush_subnormals(sums) if flushes else sums)
                batch.memory_version += before.tobytes() != data.take(indices).tobytes()
                if needs_result:
                    results[element] = np.where(lanes.mask, lanes.spread(old), results[element])
            access.mark_initialized()
            if site := access.count():
                _count_contention(access, site, is_combined=dtype.kind != "f")
        for write, result in zip(writers, results, strict=False):
            write(group, result)

    return step


def _choose_update(instruction: Instruction, name: str, needs_result: bool) -> Callable[..., Any]:
    """Return a function that updates `data[indices]` with operands, and returns the old values."""
    element_type = instruction.parts[-1]
    if name in _SEQUENTIAL:
        return lambda *arguments: _update_one_by_one(_SEQUENTIAL[name], *arguments)
    if "f16" in element_type:
        operation = find_operation(f"{name}.{element_type}", 1, 2)
        if not operation:
            raise unsupported(instruction)
        compute = operation.compute
        return lambda *arguments: _update_in_rounds(
            lambda old, value: compute(old[None], value[None])[0], *arguments
        )
    if not needs_result:
        return COMBINING_UFUNCS[name].at
    return lambda *arguments: _update_in_rounds(COMBINING_UFUNCS[name], *arguments)


def _update_one_by_one(
    combine: Callable[..., int], data: np.ndarray, indices: np.ndarray, *operands: np.ndarray
) -> np.ndarray:
    index_list = indices.tolist()
    current = dict(zip(index_list, data.take(indices).tolist(), strict=True))
    old_values = []
    for index, *values in zip(index_list, *(operand.tolist() for operand in operands), strict=True):
        old_values.append(current[index])
        current[index] = combine(current[index], *values)
    data[list(current)] = np.array(list(current.values()), data.dtype)
    return np.array(old_values, data.dtype)


def _update_in_rounds(
    combine: Callable[..., np.ndarray], data: np.ndarray, indices: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Update in rounds of one thread for each address, or address by address if that is quicker."""
    order = np.argsort(indices, kind="stable")
    addresses, starts, counts = np.unique(indices[order], return_index=True, return_counts=True)
    old_values = np.empty_like(values)
    if isinstance(combine, np.ufunc) and len(addresses) < counts.max():
        for address, threads in zip(addresses, np.split(order, starts[1:]), strict=True):
            sequence = np.concatenate([data[address : address + 1], values[threads]])
            totals = combine.accumulate(sequence, dtype=data.dtype)
            old_values[threads] = totals[:-1]
            data[address] = totals[-1]
        return old_values
    for turn in range(counts.max()):
        threads = order[starts[counts > turn] + turn]
        old = data[indices[threads]]
        old_values[threads] = old
        data[indices[threads]] = combine(old, values[threads])
    return old_values


def _flush_subnormals(values: np.ndarray) -> np.ndarray:
    """Replace subnormal floats by zero, as an atomic add in global memory does."""
    return np.where(np.abs(values) < _SMALLEST_NORMAL_FLOAT, values * 0, values)


def _count_contention(access: Access, site: Site, is_combined: bool) -> None:
    """Count the atomics that share an address.

    If `is_combined`, the compiler makes one atomic of a warp's atomics to a single address.
    """
    lanes = access.lanes
    offsets = access.pattern.offsets
    per_warp = access.pattern.distinct_per_group(lanes, offsets, 1)
    issued = per_warp if is_combined and per_warp == lanes.warps else lanes.count
    contention = access.batch.counters.contention[site]
    weight = access.batch.weight
    if site.space == "shared":
        # The hardware combines integer atomics, but retries float ones until each has succeeded.
        contention.repeats += 0 if is_combined else weight * (issued - per_warp)
        contention.serialized += 0 if is_combined else weight * issued * lanes.warps / per_warp
        return
    per_block = access.pattern.distinct_per_group(lanes, offsets, 1, lanes.shape[1])
    contention.repeats += weight * (issued - per_block)
