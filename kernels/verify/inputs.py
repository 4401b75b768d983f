"""Generating float inputs on which a wrong configuration cannot pass by luck.

A user's own inputs often prove little. On zeros a copy passes for `2 * x`, on ones `B.T @ A` passes
for `A @ B`, and on positive values ReLU passes for the identity. Integer arrays are never
generated, because they may be indices, lengths or offsets.
"""

import zlib
from collections.abc import Collection
from enum import Enum
from typing import NamedTuple

import numpy as np

from gridstride.kernels.runtime.device import Buffer, Device
from gridstride.kernels.verify.arrays import CheckedArray, sample_values, shifted
from gridstride.kernels.verify.checker import (
    HALF_NORMAL,
    NORMAL,
    UNIFORM,
    RandomFill,
)
from gridstride.kernels.verify.checker_choice import checker_for

Range = tuple[float, float]

# exp() of this still fits in float16, and outweighs the other terms of a softmax over 50,000.
_SPIKE = 10
_SHORTEST_WITH_SPIKES = 64
_LONG_REDUCTION = 1024  # input elements for each output element


class Domain(Enum):
    """The values that an input may take, from the most searching to the safest."""

    SIGNED = "positive and negative values"
    POSITIVE = "positive values"
    IN_RANGE = "values within the range of the given inputs"
    SCALED = "the given values times a constant"  # which keeps them sorted or positive-definite
    GIVEN = "the given values"


def risk_of(domains: Collection[Domain]) -> str:
    """Name the boldest kind of values among these. After a crash, that whole kind is avoided."""
    if Domain.SIGNED in domains or Domain.POSITIVE in domains:
        return "values outside the given range"
    return "values within the given range" if Domain.IN_RANGE in domains else "scaled values"


class _Summary(NamedTuple):
    low: float
    high: float
    magnitude: float


class InputGenerator:
    """Makes new contents for one float array, of about the magnitude of its given contents."""

    def __init__(
        self,
        device: Device,
        array: CheckedArray,
        declared: Range | None = None,
        is_mask: bool = False,
    ) -> None:
        """`declared` is a range that the user says the values lie in. A mask is only rearranged."""
        self._device = device
        self._array = array
        self._declared = declared
        self._is_mask = is_mask
        self._summary = _summarize(array, declared)

    def widest_domain_within(self, limit: Domain) -> Domain:
        """Return `limit`, or the domain that stands for it with this array."""
        if limit in (Domain.SIGNED, Domain.POSITIVE) and self._declared:
            return Domain.IN_RANGE
        if limit is Domain.POSITIVE and self._summary.low < 0:
            return Domain.SIGNED
        return limit

    def random(self, domain: Domain, seed: int = 0) -> Buffer:
        """Return random values from the domain."""
        if domain is Domain.GIVEN:
            return self._array.initial
        if self._is_mask and domain is not Domain.SCALED:
            return shifted(self._array.initial, self._array.dtype, places=1 + seed)
        buffer = self._new_buffer()
        checker = checker_for(self._device)
        if domain is Domain.SCALED:
            factor = np.random.default_rng(self._seed(seed)).uniform(0.6, 0.9)
            dtype = self._array.dtype
            checker.convert(self._array.initial, dtype, buffer, dtype, factor)
        else:
            distribution = self._distribution(domain, shrunk_by=1)
            checker.fill_random(buffer, self._array.dtype, distribution, self._seed(seed))
        return buffer

    def with_large_ends(self, domain: Domain, output_elements: int, number: int) -> Buffer:
        """Return random values whose first and last elements stand out.

        A dropped tail is the commonest mistake in a kernel, and among thousands of similar terms
        it is lost in the rounding. For a long reduction the other elements are also made small.
        `number` is this input's position, which keeps the ends of two inputs from cancelling.
        """
        array = self._array
        keeps_structure = self._is_mask or domain in (Domain.SCALED, Domain.GIVEN)
        if keeps_structure or array.elements < _SHORTEST_WITH_SPIKES:
            return self.random(domain, seed=1)
        shrunk_by = 1
        if array.elements >= _LONG_REDUCTION * output_elements:
            can_cancel = domain is Domain.SIGNED or self._summary.low < 0
            shrunk_by = 16 if can_cancel or array.dtype.name == "float16" else 1024
        buffer = self._new_buffer()
        distribution = self._distribution(domain, shrunk_by)
        checker_for(self._device).fill_random(buffer, array.dtype, distribution, self._seed(1))
        self._set_ends(buffer, self._ends(domain, number))
        return buffer

    def with_one_sign(self, sign: int) -> Buffer:
        """Return values of one sign, with the greatest first and the least last.

        They expose a maximum or a minimum that starts from zero, or that skips an end.
        """
        scale = sign * self._summary.magnitude
        buffer = self._new_buffer()
        distribution = RandomFill(HALF_NORMAL, scale / 4, scale)
        checker_for(self._device).fill_random(
            buffer, self._array.dtype, distribution, self._seed(2)
        )
        least, greatest = sorted((scale / 8, 8 * scale))
        self._set_ends(buffer, (greatest, least))
        return buffer

    def zeros(self) -> Buffer:
        buffer = self._new_buffer()
        buffer.fill(0)
        return buffer

    def accepts_any_value(self, domain: Domain) -> bool:
        """Whether nothing is known to restrict this input, given the domain that it was run on."""
        return domain is Domain.SIGNED and not self._is_mask

    def _set_ends(self, buffer: Buffer, ends: tuple[float, float]) -> None:
        dtype = self._array.dtype
        with np.errstate(over="ignore"):
            typed = np.array(ends).astype(dtype.numpy)
        on_device = self._device.arrays.asarray(typed.view(np.uint8))
        buffer[: dtype.size] = on_device[: dtype.size]
        buffer[-dtype.size :] = on_device[dtype.size :]

    def _distribution(self, domain: Domain, shrunk_by: float) -> RandomFill:
        low, high, magnitude = self._summary
        if domain is Domain.IN_RANGE:
            # Rounding to a 16-bit type must not reach the end of a half-open range.
            margin = (high - low) / 128
            low = low + margin / shrunk_by
            high = high - margin
            anchor = min(max(0.0, low), high)
            start = anchor + (low - anchor) / shrunk_by
            return RandomFill(UNIFORM, start, (high - low) / shrunk_by)
        scale = magnitude / shrunk_by
        if domain is Domain.POSITIVE:
            return RandomFill(HALF_NORMAL, scale / 16, scale)  # away from a pole at zero
        return RandomFill(NORMAL, 0, scale)

    def _ends(self, domain: Domain, number: int) -> tuple[float, float]:
        """Return unusually large values for the array's first and last elements.

        A kernel that skips either end then gives a clearly different output.
        """
        low, high, magnitude = self._summary
        if domain is Domain.IN_RANGE:
            largest = high - (high - low) / 128 if high >= -low else low + (high - low) / 128
            return largest - (largest - (low + high) / 2) / 8, largest
        spike = max(_SPIKE, 6 * magnitude) * (0.75 if number % 2 else 1)
        return (0.9 if domain is Domain.POSITIVE else -0.9) * spike, spike

    def _seed(self, seed: int) -> int:
        """Seed by name, so that each array gets other values, and the same ones every time."""
        return (zlib.crc32(self._array.name.encode()) % 2**20) * 8 + seed

    def _new_buffer(self) -> Buffer:
        return self._device.arrays.empty(len(self._array.initial), np.uint8)


def looks_like_mask(array: CheckedArray) -> bool:
    """Whether an input holds only zero and one other value, as masks of 0 and 1 or -inf do."""
    distinct = np.unique(sample_values(array.initial, array.dtype))
    return array.role == "in" and len(distinct) == 2 and 0 in distinct


def _summarize(array: CheckedArray, declared: Range | None) -> _Summary:
    values = sample_values(array.initial, array.dtype)
    values = values[np.isfinite(values)]
    sizes = np.abs(values[values != 0])
    # The median magnitude of a normal distribution is two thirds of its standard deviation.
    magnitude = 1.5 * float(np.median(sizes)) if len(sizes) else 1.0
    if len(sizes) and sizes.min() == sizes.max():
        is_mask = sizes[0] >= 1e4 and len(sizes) < len(values)  # such as 0 or -1e9
        magnitude = 1.0 if is_mask else float(sizes[0])
    if declared:
        return _Summary(*declared, magnitude)
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    if low == high:
        low, high = sorted((low / 2, low)) if low else (0.25, 0.75)
    return _Summary(low, high, magnitude)


class Extreme(Enum):
    """Values that ordinary tests never reach, and that kernels often treat in a separate branch."""

    LARGE = "very large values"
    SMALL = "very small values"
    SPECIAL = "zeros, infinities and NaNs"


def extreme_values(kind: Extreme, dtype: np.dtype, count: int, seed: int) -> np.ndarray:
    """Return `count` floats of both signs, with their exponents spread evenly over the kind."""
    import ml_dtypes  # whose `finfo` also knows bfloat16

    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    random = np.random.default_rng(seed)
    largest = float(limits.max)
    smallest = float(limits.smallest_subnormal)
    if kind is Extreme.SPECIAL:
        sizes = random.choice([0, 1, smallest, largest, np.inf, np.nan], count)
    else:
        exponents = (3, np.log2(largest) - 1) if kind is Extreme.LARGE else (np.log2(smallest), -6)
        # Half of the values lie near ordinary ones, where most thresholds are.
        shares = random.random(count) ** random.choice([1, 4], count)
        start, end = exponents if kind is Extreme.LARGE else exponents[::-1]
        sizes = np.exp2(start + shares * (end - start))
    values: np.ndarray = (sizes * random.choice([-1, 1], count)).astype(dtype)
    return values
