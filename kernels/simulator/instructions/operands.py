"""Functions that read and write an instruction's operands."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.batch import Batch
from gridstride.kernels.simulator.instructions.unsupported import unsupported
from gridstride.kernels.simulator.ptx.syntax import (
    Address,
    Immediate,
    Instruction,
    Location,
    Name,
    Operand,
    Register,
    Variable,
    type_bytes,
)
from gridstride.kernels.simulator.registers import (
    BOOL,
    INT64,
    UINT32,
    UNSIGNED,
    ZERO,
    ThreadGroup,
    reinterpret,
    split_constant,
)
from gridstride.kernels.simulator.results import UnsupportedError

Reader = Callable[[ThreadGroup], np.ndarray]
Writer = Callable[[ThreadGroup, np.ndarray], None]

_CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")
# Cooperative groups use this part of a block's shared memory for tiles of more than 32 threads.
_RESERVED_SHARED = Variable("reserved shared memory", "shared", 1024, "b8")
_AXES = {"x": 0, "y": 1, "z": 2}


def element_dtype(instruction: Instruction) -> np.dtype:
    """Return the NumPy type for the last word of an opcode. Half types are unsigned integers."""
    name = instruction.parts[-1]
    size = type_bytes(name)
    if name == "pred":
        return BOOL
    if size not in UNSIGNED:
        raise unsupported(instruction)
    is_native = name[0] == "s" or name in ("f32", "f64")
    return np.dtype(f"{'i' if name[0] == 's' else 'f'}{size}") if is_native else UNSIGNED[size]


def constant(value: int | np.floating, dtype: np.dtype) -> np.ndarray:
    """Convert an immediate to a 1 × 1 array. A float that is used as an integer gives its bits."""
    if isinstance(value, int) and dtype.kind != "f":
        bits = bool(value) if dtype == BOOL else value % 2**64
        return reinterpret(np.array([[bits]], BOOL if dtype == BOOL else np.uint64), dtype)
    array = np.array([[value]])
    return array.astype(dtype) if dtype.kind == "f" else reinterpret(array, dtype)


def reader(operand: Operand, dtype: np.dtype, location: Location) -> Reader:
    """Return a function that gives an operand's value as `dtype`."""
    if isinstance(operand, Register):
        name = operand.name

        def read_register(group: ThreadGroup) -> np.ndarray:
            value = group.registers[name]
            return value if value.dtype is dtype else reinterpret(value, dtype)

        return (lambda group: ~read_register(group)) if operand.negated else read_register
    if isinstance(operand, Immediate):
        value = constant(operand.value, dtype)
        return lambda _: value
    if isinstance(operand, Variable):
        return lambda group: constant(_address_of(operand, group), dtype)
    if isinstance(operand, Name):
        return lambda group: reinterpret(_named_value(operand.text, group.batch, location), dtype)
    raise UnsupportedError("an unknown kind of PTX operand", location)


def writer(operand: Operand) -> Writer:
    """Return a function that sets a register, extending the value if the register is wider."""
    if not isinstance(operand, Register):  # This is the sink, `_`.
        return lambda group, value: None
    name = operand.name
    size = operand.size

    def write(group: ThreadGroup, value: np.ndarray) -> None:
        if value.itemsize < size:
            if value.dtype.kind == "f":
                value = value.view(UNSIGNED[value.itemsize])
            value = value.astype(f"{value.dtype.kind}{size}")
        group.registers[name] = value

    return write


def split_reader(operand: Operand, location: Location) -> Callable[[ThreadGroup], tuple[Any, int]]:
    """Return a function that gives an integer or an address as an array plus a constant."""
    offset = 0
    if isinstance(operand, Address):
        offset = operand.offset
        operand = operand.base
    if isinstance(operand, Immediate):
        fixed = ZERO, int(operand.value) + offset
        return lambda _: fixed
    if isinstance(operand, Variable):
        variable = operand
        return lambda group: (ZERO, _address_of(variable, group) + offset)
    if not isinstance(operand, Register):
        read = reader(operand, INT64, location)
        return lambda group: (read(group), offset)
    name = operand.name
    is_narrow = operand.size < INT64.itemsize

    def read_register(group: ThreadGroup) -> tuple[np.ndarray, int]:
        base, displacement = split_constant(group.registers[name])
        if is_narrow and base is ZERO:
            return base, (displacement + offset) % 2**32
        return base, displacement + offset

    return read_register


def _address_of(variable: Variable, group: ThreadGroup) -> int:
    return group.batch.allocation_of(variable, len(group.frames)).address


def _named_value(name: str, batch: Batch, location: Location) -> np.ndarray:
    """Return the value of a special register, or the address of a function."""
    if name in _CLOCKS:
        batch.launch.note(
            location,
            "The kernel reads a GPU clock or timer. In the simulator, the values that it reads do "
            "not reflect timing on a real GPU.",
        )
        return np.array([[time.monotonic_ns()]])
    if name in batch.launch.module.code.function_addresses:
        return np.array([[batch.launch.module.code.function_addresses[name]]])
    if name not in batch.special_registers:
        value = np.atleast_2d(_special_register(name, batch, location))
        batch.special_registers[name] = value.astype(UINT32)
    return batch.special_registers[name]


def _special_register(name: str, batch: Batch, location: Location) -> np.ndarray | int:
    geometry = batch.launch.geometry
    base, _, axis_name = name.partition(".")
    blocks = batch.block_numbers[:, None]
    if base in ("%tid", "%ntid", "%ctaid", "%nctaid") and axis_name in _AXES:
        axis = _AXES[axis_name]
        sizes = geometry.block if "tid" in base else geometry.grid
        if base.startswith("%n"):
            return sizes[axis]
        numbers = batch.thread_numbers if base == "%tid" else blocks
        indices: np.ndarray = numbers // int(np.prod(sizes[:axis])) % sizes[axis]
        return indices if indices.min() < indices.max() else int(indices[0, 0])

    if name == "%reserved_smem_offset_1":
        reserved = batch.allocation_of(_RESERVED_SHARED, 0)
        reserved.initialized = None
        return reserved.address

    lane = batch.thread_numbers % WARP_SIZE
    own_bit = np.uint32(1) << lane
    values: dict[str, np.ndarray | int] = {
        "%laneid": lane,
        "%warpid": batch.thread_numbers // WARP_SIZE,
        "%nwarpid": batch.launch.gpu.threads_per_sm // WARP_SIZE,
        "%smid": blocks % batch.launch.gpu.sms,
        "%nsmid": batch.launch.gpu.sms,
        "%gridid": 1,
        "%lanemask_eq": own_bit,
        "%lanemask_lt": own_bit - 1,
        "%lanemask_le": own_bit | (own_bit - 1),
        "%lanemask_ge": ~(own_bit - 1),
        "%lanemask_gt": ~(own_bit | (own_bit - 1)),
        "%dynamic_smem_size": geometry.resources.dynamic_shared,
        "%total_smem_size": geometry.resources.shared,
    }
    if name in values:
        return values[name]
    feature = f"the PTX operand {name}"
    if "cluster" in name:
        feature = "thread block clusters"
    elif name.startswith("%envreg"):
        feature = "a grid-wide cooperative group"
    raise UnsupportedError(feature, location)
