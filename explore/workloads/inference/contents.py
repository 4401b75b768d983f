"""An array's initial contents, and finding an `initial` that resembles a program's own data."""

import math
from dataclasses import dataclass

import numpy as np

from gridstride.explore.workloads.inference.inputs import KernelInput
from gridstride.kernels.targets.source.random_values import generate_values

# An array this short holds parameters, such as a filter's weights, and not bulk data.
_MAX_PARAMETER_ITEMS = 16
_EXAMINED_ELEMENTS = 2**16
_LARGE_FLOAT = 1e4


@dataclass(frozen=True)
class Contents:
    """A distribution with its parameters, "constant" with a value, or "file" for the real data."""

    kind: str
    numbers: tuple[float, ...] = ()

    @property
    def is_random(self) -> bool:
        return self.kind not in ("constant", "file", "index")

    @property
    def is_repeatable(self) -> bool:
        """Whether a short run of these values can be repeated to fill a longer array."""
        return self.kind in ("constant", "random", "uniform", "normal")

    @property
    def text(self) -> str:
        """The value of `initial` in a description."""
        if self.kind == "constant":
            return {0.0: "zeros", 1.0: "ones"}.get(self.numbers[0]) or format_number(
                self.numbers[0]
            )
        parameters = ", ".join(map(format_number, self.numbers))
        return f"{self.kind}({parameters})" if parameters else self.kind

    def generate(self, array: KernelInput, length: int, seed: int) -> np.ndarray:
        """Return `length` elements, as bytes."""
        dtype = array.type.numpy
        if self.kind == "file":
            assert array.data is not None
            return np.resize(array.data, length * array.type.size)
        if self.kind == "constant":
            return np.full(length, self.numbers[0], dtype).view(np.uint8)
        return generate_values(self.kind, list(self.numbers), length, dtype, seed).view(np.uint8)


RANDOM = Contents("random")
ZEROS = Contents("constant", (0,))
REAL_DATA = Contents("file")


def format_number(number: float) -> str:
    """Write a number so that a description's expression has exactly its value."""
    return str(int(number)) if number == int(number) and abs(number) < 2**64 else repr(number)


def shortest_value(value: float, array: KernelInput) -> float:
    """Return the number with the fewest digits that has this value in the input's dtype."""
    if array.is_integer:
        return int(value)
    convert = array.type.numpy.type
    with np.errstate(over="ignore"):
        if math.isinf(value):  # An expression cannot be infinite, so the largest value stands in.
            value = math.copysign(float(np.nextafter(convert(math.inf), convert(0))), value)
            value = max(min(value, 1e308), -1e308)
        rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18))
        return next((number for number in rounded if convert(number) == convert(value)), 0.0)


def values_of(array: KernelInput) -> np.ndarray:
    """Return the elements that an array had in the program's launch."""
    assert array.data is not None
    assert array.length
    size = array.length * array.type.size
    data = array.data[:size] if len(array.data) >= size else np.resize(array.data, size)
    return data.view(array.type.numpy)


def exact_contents(array: KernelInput) -> Contents:
    """Return contents that are exactly the program's own."""
    values = values_of(array)
    bits = values.view(array.type.word)
    if (bits == bits[0]).all() and math.isfinite(values[0]):
        return Contents("constant", (shortest_value(values[0].item(), array),))
    if values[0] == 0 and np.array_equal(values, np.arange(len(values))):
        return Contents("index")
    return REAL_DATA


def similar_contents(array: KernelInput, is_written: bool) -> Contents:
    """Return contents that should keep the kernel valid, and that need no file if possible.

    Programs often fill their inputs with one value, which would hide a wrong index, so such an
    input gets random values. An output with one value is an accumulator, and keeps it.
    """
    exact = exact_contents(array)
    values = values_of(array)
    is_short = len(values) <= _MAX_PARAMETER_ITEMS * array.lanes
    if exact.kind == "index" or is_short or array.is_opaque or array.type.name == "bool":
        return exact
    if exact.kind == "constant":
        (value,) = exact.numbers
        if is_written and (value == 0 or array.is_integer or abs(value) > _LARGE_FLOAT):
            return exact
        if array.is_integer:
            return Contents("uniform", (0, max(value + 1, 4))) if 0 <= value < 100 else exact
        return _uniform_floats(min(value, value / 2), max(value, value / 2)) if value else RANDOM
    if array.is_variable and len(values) <= _EXAMINED_ELEMENTS:
        return exact
    if array.is_integer:
        return _similar_integers(values) if array.lanes == 1 or array.type.size == 1 else exact
    floats = values.astype(np.float32) if array.type.size == 2 else values
    if not np.isfinite(floats).all() or (floats[1:] >= floats[:-1]).all():
        return exact
    return _uniform_floats(float(floats.min()), float(floats.max()))


def _uniform_floats(low: float, high: float) -> Contents:
    """Return a uniform distribution with round bounds. It has a negative bound only if `low` is."""
    unit = 10.0 ** (math.floor(math.log10(high - low)) - 1)
    bounds = [float(f"{round(bound / unit) * unit:.12g}") for bound in (low, high)]
    return RANDOM if bounds == [-1, 1] else Contents("uniform", tuple(bounds))


def _similar_integers(values: np.ndarray) -> Contents:
    low = int(values.min())
    high = int(values.max())
    if (values[1:] >= values[:-1]).all():
        return Contents("offsets", (high,)) if low == 0 else REAL_DATA
    if (low, high) == (0, len(values) - 1) and len(np.unique(values)) == len(values):
        return Contents("permutation")
    # Integers that have any structure, such as a graph's edges, are kept as they are.
    scaled = (values[:_EXAMINED_ELEMENTS].astype(float) - low + 0.5) / (high - low + 1)
    noise = 4 / math.sqrt(len(scaled)) + 0.02
    with np.errstate(all="ignore"):
        is_independent = abs(np.corrcoef(scaled[1:], scaled[:-1])[0, 1]) < noise
    is_even = abs(scaled.mean() - 0.5) < noise and scaled.std() > 0.24
    return Contents("uniform", (low, high + 1)) if is_independent and is_even else REAL_DATA
