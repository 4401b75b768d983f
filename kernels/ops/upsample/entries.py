"""The names under which upsample's fast kernels are compiled."""

from collections.abc import Iterator

from kernels.arguments import INDEX_TYPES, IndexType
from kernels.dtypes import FLOAT_DTYPES, DType
from kernels.knobs import VECTOR_WIDTHS


def entry_of(kernel: str, dtype: DType, lanes: int, index: IndexType) -> str:
    return f"upsample_{kernel}<{dtype.c_float}, {lanes}, {index.c_name}>"


def entries_of(kernel: str) -> Iterator[str]:
    for dtype in FLOAT_DTYPES.values():
        for lanes in (width // dtype.size for width in VECTOR_WIDTHS if width >= dtype.size):
            yield from (entry_of(kernel, dtype, lanes, index) for index in INDEX_TYPES)
