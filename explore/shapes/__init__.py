"""Reading lists of shapes as people write them."""

import re

from explore.shapes.literals import literal_shapes
from explore.shapes.tables import table_shapes
from kernels.call import Shape
from kernels.errors import InputError, quoted
from kernels.units import format_bytes
from kernels.workload import MAX_TENSORS

MAX_TEXT_BYTES = 8_000_000

# A spreadsheet's #N/A or #VALUE! is a missing size, not a comment.
_COMMENT = re.compile(r"(?:#(?!N/A|[A-Z/0]{3,8}[!?]|[,;\t])|```)[^\r\n]*")


def read_shape_file(content: bytes) -> tuple[Shape, ...]:
    _check_length(len(content))
    try:
        return read_shapes(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(
            "The file is not UTF-8 text. Save it as CSV UTF-8 or plain text."
        ) from None


def read_shapes(text: str) -> tuple[Shape, ...]:
    _check_length(len(text))
    if "\0" in text:
        raise InputError("The shapes are not UTF-8 text. Save them as CSV UTF-8 or plain text.")
    lines = _COMMENT.sub("", text).splitlines()
    shapes = literal_shapes("\n".join(lines)) or table_shapes(lines)
    if not shapes:
        raise InputError("No shapes were found. Write one per line, such as 64x128 or [64, 128].")
    if len(shapes) > MAX_TENSORS:
        raise InputError(f"There are more than {MAX_TENSORS:,} shapes, the limit. Give fewer.")
    return tuple(shapes)


def read_shape(text: str) -> Shape:
    shapes = read_shapes(text)
    if len(shapes) > 1:
        raise InputError(f"{quoted(text)} holds {len(shapes):,} shapes. Give one at a time.")
    return shapes[0]


def _check_length(length: int) -> None:
    if length > MAX_TEXT_BYTES:
        raise InputError(
            f"A list of shapes is limited to {format_bytes(MAX_TEXT_BYTES)}. Give fewer."
        )
