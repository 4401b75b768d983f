"""The element types. Copy ops move them as unsigned words; only arithmetic needs the real type."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np


@dataclass(frozen=True)
class DType:
    name: str
    numpy: np.dtype
    c_float: str | None = None

    @property
    def size(self) -> int:
        return self.numpy.itemsize

    @property
    def word(self) -> np.dtype:
        return np.dtype(f"u{self.size}")

    @property
    def c_word(self) -> str:
        return f"u{8 * self.size}"


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("uint8", np.dtype(np.uint8)),
        DType("float16", np.dtype(np.float16), "f16"),
        DType("bfloat16", np.dtype(ml_dtypes.bfloat16), "bf16"),
        DType("int32", np.dtype(np.int32)),
        DType("float32", np.dtype(np.float32), "float"),
        DType("int64", np.dtype(np.int64)),
        DType("float64", np.dtype(np.float64), "double"),
    )
}
FLOAT_DTYPES = {name: dtype for name, dtype in DTYPES.items() if dtype.c_float}
