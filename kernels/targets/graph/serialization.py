"""Cloning a caller's GPU arrays, and sending them with their function to the worker.

The worker gets them in a pickle file in the user's private folder, which exists only during the
call to `regrid`.
"""

import pickle
import pkgutil
import re
import secrets
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_void_p
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

from gridstride.kernels.errors import InputError, first_line
from gridstride.kernels.files import private_folder
from gridstride.kernels.planning.call import MAX_ALIGNMENT
from gridstride.kernels.runtime.gpu.driver import CudaDriver
from gridstride.kernels.targets.function.libraries import Layout, Torch, library_of, map_leaves
from gridstride.kernels.targets.function.target import ONLY_FROM_PYTHON
from gridstride.kernels.targets.graph.gradients import is_grad_enabled


@dataclass(frozen=True, eq=False)
class PackedArray:
    """A GPU array's contents with its strides and alignment, by which libraries pick kernels."""

    layout: Layout
    past_boundary: int  # This is the array's address modulo 256.
    content: np.ndarray | int  # A copy on the host, or the array's own address on the GPU.

    def unpacked(self) -> Any:
        """Allocate a GPU array with this layout and alignment, and copy the contents into it."""
        array = self.layout.library.empty(self.layout, self.past_boundary)
        span = self.layout.bytes_of(array)
        source = self.content if isinstance(self.content, int) else self.content.ctypes.data
        _copy(self.layout, span.start, source, len(span))
        return array


def _copy(layout: Layout, target: int, source: int, size: int) -> None:
    """Copy bytes between two addresses on the library's stream, and wait for the copy."""
    if size:
        driver = CudaDriver(layout.library.driver)
        stream = layout.library.stream()
        driver.copy(target, source, size, stream)
        driver("cuStreamSynchronize", c_void_p(stream))


def _packed(args: Sequence[Any], to_host: bool) -> Any:
    """Replace each GPU array in the arguments with a `PackedArray`. Repeated arrays share one."""
    packs: dict[object, PackedArray] = {}

    def pack(value: Any) -> Any:
        if not (library := library_of(value)) or not library.can_capture(value):
            return value
        layout = library.layout(value)
        address = library.address(value)
        if (address, layout) not in packs:
            span = layout.bytes_of(value)
            content = np.empty(len(span), np.uint8) if to_host else span.start
            if not isinstance(content, int):
                _copy(layout, content.ctypes.data, span.start, len(span))
            packs[address, layout] = PackedArray(layout, address % MAX_ALIGNMENT, content)
        return packs[address, layout]

    return map_leaves(tuple(args), pack)


def _unpacked(packed: Any) -> tuple[Any, ...]:
    unpack = cache(PackedArray.unpacked)
    return tuple(
        map_leaves(packed, lambda leaf: unpack(leaf) if isinstance(leaf, PackedArray) else leaf)
    )


def clone_arguments(args: Sequence[Any]) -> tuple[Any, ...]:
    """Copy the GPU arrays in the arguments, keeping their strides and alignment."""
    return _unpacked(_packed(args, to_host=False))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """Pickle PyTorch's operators and modules like `torch.ops` by name. cloudpickle can't."""
        if isinstance(value, ModuleType) and type(value) is not ModuleType:
            names = [name for name, module in [*sys.modules.items()] if module is value]
            return pkgutil.resolve_name, (names[0] if names else value.__name__,)
        if type(value).__module__ == "torch._ops" and callable(value):
            return pkgutil.resolve_name, (f"torch:ops.{value}",)
        return super().reducer_override(value)


def _in_grad_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    """Carry `torch.no_grad()` to the worker, since PyTorch picks other kernels under it."""
    if "torch" not in sys.modules or is_grad_enabled():
        return function
    return _WithoutGradients(function)


class _WithoutGradients:
    def __init__(self, function: Callable[..., Any]) -> None:
        # `inspect.signature` follows this attribute to find the names of the parameters.
        self.__wrapped__ = function

    def __call__(self, *args: Any) -> Any:
        with Torch().module.no_grad():
            return self.__wrapped__(*args)


@contextmanager
def serialized_call(function: Callable[..., Any], args: Sequence[Any]) -> Iterator[str]:
    """Write the function and its arguments to a private file, and yield the file's random token.

    The file is deleted afterwards, so a token in a saved run can never make anything be unpickled.
    """
    token = secrets.token_hex(16)
    path = _path(token)
    try:
        with path.open("wb") as file:
            pickle.dump([str(Path(folder).resolve()) for folder in sys.path], file)
            try:
                _Pickler(file, protocol=5).dump(
                    (_in_grad_mode(function), _packed(args, to_host=True))
                )
            except (pickle.PicklingError, TypeError, RuntimeError, ValueError) as error:
                raise InputError(
                    f"The function cannot be sent to the worker process: {first_line(error)}. "
                    "Define the function and its kernels in a module that can be imported."
                ) from error
        yield token
    finally:
        path.unlink(missing_ok=True)


def load_call(token: str) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """Load the call that `serialized_call` wrote, with the caller's import path."""
    if not re.fullmatch(r"[0-9a-f]{32}", token) or not _path(token).exists():
        raise InputError(ONLY_FROM_PYTHON)
    with _path(token).open("rb") as file:
        sys.path += [folder for folder in pickle.load(file) if folder not in sys.path]
        try:
            function, packed = pickle.load(file)
        except Exception as error:
            raise InputError(
                f"The worker process could not load the function: {first_line(error)}. "
                "Define the function in a module that can be imported."
            ) from error
    return function, _unpacked(packed)


def _path(token: str) -> Path:
    return private_folder() / f"{token}.pickle"
