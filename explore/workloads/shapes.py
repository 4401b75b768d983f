"""Reading lists of shapes. docs/explore.md states the grammar, and nothing else is accepted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from gridstride.explore.reading.documents import decoded
from gridstride.explore.workloads.shape_tables import without_headings
from gridstride.kernels.errors import InputError, found_in, quoted
from gridstride.kernels.numbers import looks_grouped, read_size, refuse_thousands
from gridstride.kernels.planning.call import Shape
from gridstride.kernels.units import counted, dimensions, format_bytes
from gridstride.kernels.workload import MAX_TENSORS

MAX_TEXT_BYTES = 8_000_000

# Not a spreadsheet's #N/A, nor a column headed #.
_COMMENT = re.compile(r"(?:(?<![^\d\s)\],])#(?![,;\t]|N/A|[A-Z/0]{3,8}[!?])|^```).*", re.MULTILINE)
_LABEL = re.compile(r"^ *[A-Za-z_][\w.]* *[:=](?=.*[(\[x×])")
_AXES, _SIZE = r"""[(\[][^()\[\]x×X"']*[)\]]""", r"""[^\s,;"'()\[\]x×X]++"""
_TOKEN = re.compile(
    rf"(?P<axes>{_AXES})|(?P<open>(torch\.Size|(\w+\.)?(array|tensor))?[(\[])|(?P<close>[)\]])"
    rf"""|[\s,;"']+|(?P<crossed>{_SIZE}( *[x×X] *{_SIZE})+)|(?P<stray>[^\s,;"'()\[\]]+)"""
)


@dataclass(frozen=True)
class ShapeList:
    shapes: tuple[Shape, ...]
    summary: str  # what was read, and what was passed over


def read_shapes(source: str | bytes) -> ShapeList:
    if len(source) > MAX_TEXT_BYTES:
        raise InputError(f"Shapes are limited to {format_bytes(MAX_TEXT_BYTES)}. Give fewer.")
    text = "\n".join((source if isinstance(source, str) else decoded(source)).splitlines())
    if "\0" in text:
        raise InputError("The shapes are not text. Save them as CSV or plain text.")
    lines, notes = without_headings(_COMMENT.sub("", text).split("\n"))
    shapes = tuple(islice(_shapes_in("\n".join(lines)), MAX_TENSORS + 1))
    if not shapes:
        raise InputError("No shapes were found. Write one per line, such as 64x128 or [64, 128].")
    if len(shapes) > MAX_TENSORS:
        raise InputError(f"There are more than {MAX_TENSORS:,} shapes, the limit. Give fewer.")
    if shapes[1:] and all(shape[1:] and shape[0] == row for row, shape in enumerate(shapes)):
        raise InputError("The first axis counts 0, 1, … as a row number does. Head it `index`.")
    first = "; ".join(map(dimensions, shapes[:4])) + ("; …" if shapes[4:] else ".")
    return ShapeList(shapes, " ".join([f"Read {counted(len(shapes), 'shape')}: {first}", *notes]))


def read_shape(text: str) -> Shape:
    if len(shapes := list(_shapes_in(text))) != 1:
        raise InputError(f"{quoted(text)} holds {len(shapes):,} shapes. Give one at a time.")
    return shapes[0]


def _shapes_in(text: str) -> Iterator[Shape]:
    # A shape whose axes run over several lines moves to the first of them.
    text = re.sub(_AXES, lambda axes: axes[0].replace("\n", " ") + "\n" * axes[0].count("\n"), text)
    opened = list[int]()  # the line of each bracket that is still open
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip(' \t,;"'):
            continue
        with found_in(f"Line {number:,}"):
            if opened or re.search(r"[()\[\]x×X]", line):
                yield from _marked(_LABEL.sub("", line), opened, number)
            else:
                yield _axes(line.rstrip(" \t,;"))
    if opened:
        raise InputError(f"Line {opened[-1]:,}: A bracket is never closed. Close it.")


def _marked(line: str, opened: list[int], number: int) -> Iterator[Shape]:
    for token in _TOKEN.finditer(line):
        match token.lastgroup:
            case "axes":
                yield _axes(token[0][1:-1].strip().removesuffix(","))
            case "crossed":
                refuse_thousands(["", *(parts := re.split(" *[x×X] *", token[0]))], line.strip())
                yield tuple(map(read_size, parts))
            case "open":
                opened.append(number)
            case "close" if opened:
                opened.pop()
            case "close" | "stray":
                cause = f"{quoted(token[0])} is no part of a shape."
                raise InputError(f"{cause} Write each one out, as 64x128 or [64, 128].")


def _axes(text: str) -> Shape:
    if (cell := re.search(r'"([^"]*,[^"]+)"(?![^,;\t])', text)) and looks_grouped(cell[1]):
        one, several = cell[1].replace(",", ""), cell[1].replace(",", "x")
        raise InputError(f"{cell[0]} could be one size or several axes. Write {one} or {several}.")
    parts = re.split(
        r" *[;\t] *" if ";" in text else r" *[,\t] *| +", text.replace('"', "").strip()
    )
    if not all(parts):
        raise InputError("An axis is missing. Fill it in, or write a single element as [1].")
    refuse_thousands(parts, text)
    return tuple(map(read_size, parts))
