"""The arrays that a checked call may touch, with their references and guard regions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gridstride.kernels.planning.dtypes import DType
from gridstride.kernels.runtime.device import Buffer

# "in" is only read. "out" is written in full and never read. "both" is read and written, or
# written only in part. "scratch" may hold anything afterwards.
Role = Literal["in", "out", "both", "scratch"]


@dataclass(frozen=True)
class Guard:
    """Memory beside an array that holds a fixed byte, so that a stray write is seen."""

    memory: Buffer
    byte: int = 0xA5
    # For the gaps in a strided array: one byte for each of `memory`, nonzero where it is a guard.
    mask: Buffer | None = None


def guard_byte(array_number: int) -> int:
    """Give each array its own guard byte, so that copying one guard onto another leaves a mark."""
    return 0x81 + array_number % 126


@dataclass(frozen=True)
class LocalScale:
    """The usual magnitude of an array's values around each element.

    The flat array is cut into windows of `window` elements, and into rows of `columns` elements.
    The scale at an element is its window's scale times its column's factor, and at least `floor`.
    """

    window: int
    columns: int
    window_scales: Buffer  # float64, on the array's device
    column_factors: Buffer  # likewise
    floor: float
    min_counted: int  # a window's mean error is taken over at least this many elements


@dataclass(frozen=True)
class Tolerance:
    """How far an array may be from its reference. By default the bits must match.

    An element is right within atol + rtol × (|reference| + local scale). With a local scale there
    are two tighter limits on relative errors, for mistakes too small to show in any one element.
    """

    rtol: float = 0.0
    atol: float = 0.0
    scale: LocalScale | None = None
    group_rtol: float = 0.0  # on the errors of a whole window or column
    bias_rtol: float = 0.0  # on the mean signed error of the whole array

    @property
    def is_exact(self) -> bool:
        return not (self.rtol or self.atol)


@dataclass(frozen=True)
class CheckedArray:
    """An array that a call may touch, and what it should hold afterwards."""

    name: str
    role: Role
    dtype: DType
    values: Buffer
    reference: Buffer
    guards: Sequence[Guard] = ()
    initial: Buffer = None  # copied in before a launch, unless the role is "out"
    shape: tuple[int, ...] = ()  # empty if it is not known
    tolerance: Tolerance = field(default_factory=Tolerance)
    reference_name: str = "the reference"
    expected_updates: int = 0  # the elements in which the reference differs from `initial`
    # The dtype in which the values were computed, if that is coarser than their own.
    precision: DType | None = None

    @property
    def elements(self) -> int:
        return len(self.values) // self.dtype.size

    @property
    def is_output(self) -> bool:
        return self.role in ("out", "both")

    @property
    def is_float(self) -> bool:
        return bool(self.dtype.c_float)


_SAMPLE_RUNS = 7
_SAMPLE_RUN_BYTES = 2**15


def on_host(array: Buffer) -> np.ndarray:
    """Return a NumPy array as it is, and a copy of a CuPy array."""
    host: np.ndarray = array if isinstance(array, np.ndarray) else array.get()
    return host


def sample_bytes(buffer: Buffer) -> np.ndarray:
    """Copy a few evenly spaced runs of a buffer to the host, or all of a small buffer."""
    if len(buffer) <= _SAMPLE_RUNS * _SAMPLE_RUN_BYTES:
        return on_host(buffer)
    last_start = len(buffer) - _SAMPLE_RUN_BYTES
    starts = np.linspace(0, last_start, _SAMPLE_RUNS, dtype=np.int64) // 8 * 8
    runs = [on_host(buffer[start : start + _SAMPLE_RUN_BYTES]) for start in starts.tolist()]
    return np.concatenate(runs)


def sample_values(buffer: Buffer, dtype: DType, most: int = 4096) -> np.ndarray:
    """Return up to `most` of a buffer's values as float64, always from the same positions."""
    values = random_sample(sample_bytes(buffer).view(dtype.numpy), most)
    with np.errstate(invalid="ignore"):
        return values.astype(float)


def random_sample(values: np.ndarray, most: int = 4096) -> np.ndarray:
    """Return up to `most` values. The positions are random, since a step could hit one column."""
    if len(values) <= most:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=most)]


def is_constant(buffer: Buffer, dtype: DType) -> bool:
    """Whether the buffer seems to hold only one value, judging by a sample of it."""
    words = sample_bytes(buffer).view(dtype.word)
    return bool((words == words[:1]).all())


def copy_of(array: Buffer) -> Buffer:
    """Copy an array without the kernel that CuPy would compile for its own `copy`."""
    copy = np.empty_like(array, order="C")
    copy[...] = array
    return copy


def shifted(buffer: Buffer, dtype: DType, places: int = 1) -> Buffer:
    """Return a copy with the elements moved towards the start, and the last ones repeated.

    These values are as safe to run on as the originals: indices stay in range, offsets in order.
    """
    moved = copy_of(buffer)
    step = places * dtype.size
    if step < len(buffer):
        moved[:-step] = buffer[step:]
    return moved
