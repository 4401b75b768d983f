"""A PTX module that is ready to run: its variables are in memory and its functions are decoded."""

import re
from collections.abc import Collection

import numpy as np

from gridstride.kernels.simulator.batch import variable_name
from gridstride.kernels.simulator.decoded import decode_module
from gridstride.kernels.simulator.instructions.operands import constant
from gridstride.kernels.simulator.memory import Allocation, DeviceMemory
from gridstride.kernels.simulator.ptx.parser import parse_number
from gridstride.kernels.simulator.ptx.syntax import (
    Variable,
    type_bytes,
)
from gridstride.kernels.simulator.registers import UNSIGNED

# An item such as `generic(x)+8` is an address, and `0xFF00(x)` is one byte of an address.
_ADDRESS_ITEM = re.compile(
    r"(?:(?P<byte>0[xX][\da-fA-F]+)\()?(?:generic\()?(?P<name>[A-Za-z_$][\w$]*)\)?"
    r"(?:\s*\+\s*(?P<offset>-?\d+))?\)?"
)


class LoadedModule:
    """A PTX module in a device's memory.

    `source_files` names the user's own files, with the main file first.
    """

    def __init__(self, ptx: str, memory: DeviceMemory, source_files: Collection[str] = ()) -> None:
        self.memory = memory
        self.code = decode_module(ptx, tuple(source_files))
        stored = [item for item in self.code.syntax.variables.values() if item.space != "shared"]
        self.variables: dict[str, Allocation] = {
            variable.name: memory.allocate(
                variable.size, variable_name(variable), initialized=True, space=variable.space
            )
            for variable in stored
        }
        for variable in stored:
            if variable.initializer:
                self.variables[variable.name].write(0, self._initial_bytes(variable))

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
            else self.code.function_addresses[name]
        )
        address += int(match["offset"] or 0)
        if match["byte"]:
            mask = int(match["byte"], 16)
            return (address & mask) // (mask & -mask)
        return address
