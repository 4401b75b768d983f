"""The PyTorch and CuPy calls that the app offers to regrid, since a page cannot accept Python."""

import importlib
import importlib.util
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.planning.call import OpSettings, Shape, Tensor
from gridstride.kernels.planning.dtypes import ALL_DTYPES
from gridstride.kernels.runtime.device import Device
from gridstride.kernels.runtime.tensors import random_bytes
from gridstride.kernels.targets.function.arguments import ArrayView
from gridstride.kernels.targets.function.libraries import ArrayLibrary, CuPy, Torch, map_leaves
from gridstride.kernels.units import count_noun, format_bytes

MAX_BYTES = 2**30  # This limits the arguments' total size. The checks keep 20 copies of them.
MAX_SHAPES = 1_000


Function = Callable[..., Any]


class _LazyModule(ModuleType):
    """Stands in for a module, and imports it when an attribute is first used."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self.__name__), name)


torch = _LazyModule("torch")
F = _LazyModule("torch.nn.functional")
cupy = _LazyModule("cupy")


@dataclass(frozen=True)
class RandomArgument:
    """An argument with random values: integers less than `below` if that is set, or else floats."""

    shape: Shape
    below: int = 0


@dataclass(frozen=True)
class LibraryCall:
    """A function that the app offers, with the arguments to call it on."""

    function: Function
    shapes: tuple[Shape, ...]  # The default shapes of its first argument, which may be a list.
    # This function describes the other arguments, given the first one's shape.
    others: Callable[[Shape], list[RandomArgument]]

    @property
    def library(self) -> ArrayLibrary:
        return CuPy() if self.function.__name__.startswith("cupy_") else Torch()

    @property
    def dtypes(self) -> list[str]:
        return ["float32", "float16", *(["bfloat16"] if self.library == Torch() else []), "float64"]

    @property
    def unavailable_reason(self) -> str:
        """The reason why this function cannot be called here, or an empty string."""
        if importlib.util.find_spec(self.library.name):
            return ""
        return f"This call needs {self.library.name}. Run `pip install {self.library.name}`."


CALLS: dict[str, LibraryCall] = {}


def _offered(
    *shapes: Shape, others: Callable[[Shape], list[RandomArgument]] = lambda _: []
) -> Callable[[Function], Function]:
    """Return a decorator that adds a function to `CALLS`, with these default shapes."""

    def register(function: Function) -> Function:
        CALLS[function.__name__] = LibraryCall(function, shapes, others)
        return function

    return register


_IMAGES = (32, 128, 56, 56)
_ROWS = (2**18, 64)


@_offered((2**25,), *[(1024,)] * 99)
def cat(tensors: list[Tensor]) -> Tensor:
    return torch.cat(tensors)


@_offered((64, 256, 14, 14), *[(64, 32, 14, 14)] * 23)
def cat_channels(tensors: list[Tensor]) -> Tensor:
    return torch.cat(tensors, 1)


@_offered((1, 32_000, 1000))
def replication_pad(x: Tensor) -> Tensor:
    return F.pad(x, (2, 2), mode="replicate")


@_offered((4096, 1024))
def tile(x: Tensor) -> Tensor:
    return x.tile(1, 4)


@_offered((2**24,))
def fill(x: Tensor) -> Tensor:
    return x.fill_(1)


@_offered((16, 64, 64, 64))
def upsample(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="bilinear")


@_offered((64, 21, 128, 128))
def softmax_channels(x: Tensor) -> Tensor:
    return torch.softmax(x, 1)


@_offered((8192, 2048))
def softmax_rows(x: Tensor) -> Tensor:
    return torch.softmax(x, -1)


@_offered(_IMAGES)
def max_pool(x: Tensor) -> Tensor:
    return F.max_pool2d(x, 3, 2, 1)


@_offered(_IMAGES)
def max_pool_and_backward(x: Tensor) -> Tensor:
    pooled = F.max_pool2d(x := x.detach().requires_grad_(), 3, 2, 1)
    return torch.autograd.grad(pooled, x, pooled)[0]


@_offered(_IMAGES)
def average_pool(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 3, 2, 1)


@_offered((16, 64, 56, 56))
def unfold(x: Tensor) -> Tensor:
    return F.unfold(x, 3, padding=1)


@_offered(_ROWS, others=lambda shape: [RandomArgument(shape[:1], shape[0]), RandomArgument(shape)])
def index_add(x: Tensor, rows: Tensor, source: Tensor) -> Tensor:
    return x.index_add_(0, rows, source)


@_offered(_ROWS, others=lambda shape: [RandomArgument(shape[:1], shape[0])])
def index_select(x: Tensor, rows: Tensor) -> Tensor:
    return x.index_select(0, rows)


@_offered(_ROWS, others=lambda shape: [RandomArgument((8192, 32), shape[0])])
def embedding_bag(table: Tensor, bags: Tensor) -> Tensor:
    return F.embedding_bag(bags, table, mode="sum")


@_offered(_IMAGES, others=lambda shape: [RandomArgument((shape[1], 1, 3, 3))])
def depthwise_convolution(x: Tensor, weight: Tensor) -> Tensor:
    return F.conv2d(x, weight, padding=1, groups=len(weight))


@_offered((8192, 2048))
def layer_norm(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])


@_offered((4096, 4096))
def triu(x: Tensor) -> Tensor:
    return x.triu()


@_offered((2**24,))
def cupy_arithmetic(x: Tensor) -> Tensor:
    return x * 2 + 1


@_offered((4096, 1024))
def cupy_tile(x: Tensor) -> Tensor:
    return cupy.tile(x, (1, 4))


@_offered((4096, 4096))
def cupy_transpose(x: Tensor) -> Tensor:
    return cupy.ascontiguousarray(x.T)


@_offered((8192, 2048))
def cupy_row_sums(x: Tensor) -> Tensor:
    return x.sum(-1)


class LibraryChoice(OpSettings):
    """One of the offered calls, with the shapes and dtype that the user chose for it."""

    name: str
    shapes: tuple[Shape, ...]
    dtype: str = "float32"

    @classmethod
    def with_default_shapes(cls, name: str) -> "LibraryChoice":
        """Choose a call with its default shapes."""
        return cls(name=name, shapes=CALLS[name].shapes)

    @property
    def call(self) -> LibraryCall:
        if self.name not in CALLS:
            raise InputError(
                f"There is no call named {quoted(self.name)}. Choose one of these library calls: "
                f"{', '.join(CALLS)}."
            )
        return CALLS[self.name]

    @property
    def arguments(self) -> tuple[Any, ...]:
        """Each argument, as a `RandomArgument` or a list of them. Raises InputError if invalid."""
        call = self.call
        shapes = self.shapes
        rank = len(call.shapes[0])
        takes_list = len(call.shapes) > 1
        max_shapes = MAX_SHAPES if takes_list else 1
        if not 1 <= len(shapes) <= max_shapes:
            raise InputError(
                f"The library call {self.name} takes up to {count_noun(max_shapes, 'shape')}, "
                f"but you gave {len(shapes):,}."
            )
        if any(len(shape) != rank or min(shape) < 1 for shape in shapes):
            example = "x".join(map(str, call.shapes[0]))
            raise InputError(
                f"The library call {self.name} takes shapes like {example}. Each shape needs as "
                "many axes as that example, and every axis needs a size of at least 1."
            )
        if self.dtype not in call.dtypes:
            raise InputError(f"{self.name} takes {', '.join(call.dtypes)}.")
        if (size := self.argument_bytes) > MAX_BYTES:
            raise InputError(
                f"These arguments take {format_bytes(size)}, which is past the limit of "
                f"{format_bytes(MAX_BYTES)}. Use smaller shapes."
            )
        first = list(map(RandomArgument, shapes)) if takes_list else RandomArgument(shapes[0])
        return first, *call.others(shapes[0])

    @property
    def argument_bytes(self) -> int:
        shapes = *self.shapes, *(other.shape for other in self.call.others(self.shapes[0]))
        return sum(map(math.prod, shapes)) * ALL_DTYPES[self.dtype].size

    def function_and_arguments(self, device: Device) -> tuple[Callable[..., Any], Sequence[Any]]:
        """Return the function, and random arguments for it on the device."""
        if reason := self.call.unavailable_reason:
            raise InputError(reason)
        library = self.call.library
        random = np.random.default_rng(0)

        def random_array(argument: RandomArgument) -> Any:
            dtype = ALL_DTYPES["int64" if argument.below else self.dtype]
            array = library.contiguous(argument.shape, dtype, None if device.is_cpu else 0)
            bounds = (0, argument.below) if argument.below else (-1, 1)
            contents = random_bytes(device, random, dtype, math.prod(argument.shape), bounds)
            ArrayView("", array, library, device).write(contents)
            return array

        return self.call.function, map_leaves(self.arguments, random_array)
