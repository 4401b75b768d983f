"""Parse tensor shapes that a user typed, pasted or uploaded.

Shapes can be written as `64x128`, `[64, 128]`, `torch.Size([64, 128])`, bare numbers with one shape
per line, or a CSV table. docs/explore.md gives the grammar. Anything else, and anything ambiguous,
raises InputError with its line number.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from gridstride.explore.reading.documents import decode_text
from gridstride.explore.workloads.shape_tables import table_to_shape_lines
from gridstride.kernels.errors import InputError, error_context, quoted
from gridstride.kernels.numbers import is_grouped_number, parse_size, reject_split_thousands
from gridstride.kernels.planning.call import Shape
from gridstride.kernels.units import count_noun, format_bytes, format_dimensions
from gridstride.kernels.workload import MAX_TENSORS

MAX_TEXT_BYTES = 8_000_000
_SHAPES_IN_SUMMARY = 4

# This matches a `#` comment or a Markdown code fence. It does not match a spreadsheet error such as
# #N/A, or a column whose heading is `#`.
_COMMENT = re.compile(r"(?:(?<![^\d\s)\],])#(?![,;\t]|N/A|[A-Z/0]{3,8}[!?])|^```).*", re.MULTILINE)
# This matches a name before a shape, such as `weight:` or `shapes =`.
_LABEL = re.compile(r"^ *[A-Za-z_][\w.]* *[:=](?=.*[(\[x×])")
_BRACKET_OR_CROSS = re.compile(r"[()\[\]x×X]")
_BRACKETED_SHAPE = r"""[(\[][^()\[\]x×X"']*[)\]]"""
_SIZE = r"""[^\s,;"'()\[\]x×X]++"""
_TOKEN = re.compile(
    rf"(?P<bracketed>{_BRACKETED_SHAPE})"
    r"|(?P<open>(torch\.Size|(\w+\.)?(array|tensor))?[(\[])"
    r"|(?P<close>[)\]])"
    r"""|[\s,;"']+"""  # Separators match no named group, and are skipped.
    rf"|(?P<crossed>{_SIZE}( *[x×X] *{_SIZE})+)"
    r"""|(?P<stray>[^\s,;"'()\[\]]+)"""
)
_QUOTED_CELL_WITH_COMMA = re.compile(r'"([^"]*,[^"]+)"(?![^,;\t])')


@dataclass(frozen=True)
class ShapeList:
    """Parsed shapes, with a summary that tells the user what was read and what was skipped."""

    shapes: tuple[Shape, ...]
    summary: str


def read_shapes(source: str | bytes) -> ShapeList:
    """Parse a list or table of shapes from text, or from the contents of a text file."""
    if len(source) > MAX_TEXT_BYTES:
        raise InputError(
            f"A list of shapes is limited to {format_bytes(MAX_TEXT_BYTES)}. Give fewer shapes."
        )
    text = source if isinstance(source, str) else decode_text(source)
    text = "\n".join(text.splitlines())
    if "\0" in text:
        raise InputError(
            "The file of shapes is not a text file. Save the shapes as CSV or plain text."
        )
    lines, notes = table_to_shape_lines(_COMMENT.sub("", text).split("\n"))
    shapes = tuple(islice(_parse_shapes("\n".join(lines)), MAX_TENSORS + 1))
    if not shapes:
        raise InputError("No shapes were found. Write one per line, such as 64x128 or [64, 128].")
    if len(shapes) > MAX_TENSORS:
        raise InputError(
            f"The list has more than {MAX_TENSORS:,} shapes, which is the limit. Remove some "
            "shapes."
        )
    if _starts_with_row_numbers(shapes):
        raise InputError(
            "The first column holds 0, 1, …, so it looks like row numbers rather than axis "
            "lengths. Give that column the heading `index`, so that gridstride ignores it."
        )
    preview = "; ".join(map(format_dimensions, shapes[:_SHAPES_IN_SUMMARY]))
    preview += "; …" if len(shapes) > _SHAPES_IN_SUMMARY else "."
    summary = " ".join([f"Read {count_noun(len(shapes), 'shape')}: {preview}", *notes])
    return ShapeList(shapes, summary)


def read_shape(text: str) -> Shape:
    """Parse text that must hold exactly one shape."""
    shapes = list(_parse_shapes(text))
    if len(shapes) != 1:
        raise InputError(
            f"{quoted(text)} holds {len(shapes):,} shapes, but exactly one shape is expected."
        )
    return shapes[0]


def _starts_with_row_numbers(shapes: tuple[Shape, ...]) -> bool:
    """Return whether the first axes are 0, 1, 2, …, as when a table's index is read as an axis."""
    if len(shapes) < 2:
        return False
    return all(len(shape) > 1 and shape[0] == row for row, shape in enumerate(shapes))


def _parse_shapes(text: str) -> Iterator[Shape]:
    """Yield the shapes in text that has no comments or headings."""
    text = re.sub(_BRACKETED_SHAPE, _join_onto_first_line, text)
    open_bracket_lines: list[int] = []
    for line_number, line in enumerate(text.split("\n"), 1):
        if not line.strip(' \t,;"'):
            continue
        with error_context(f"Line {line_number:,}"):
            if open_bracket_lines or _BRACKET_OR_CROSS.search(line):
                yield from _parse_tokens(_LABEL.sub("", line), open_bracket_lines, line_number)
            else:
                yield _parse_axes(line.rstrip(" \t,;"))
    if open_bracket_lines:
        raise InputError(f"Line {open_bracket_lines[-1]:,}: A bracket is never closed. Close it.")


def _join_onto_first_line(shape: re.Match[str]) -> str:
    """Put a shape that spans several lines on the first of them, and keep later line numbers."""
    return shape[0].replace("\n", " ") + "\n" * shape[0].count("\n")


def _parse_tokens(line: str, open_bracket_lines: list[int], line_number: int) -> Iterator[Shape]:
    """Yield the shapes on a line that writes them in brackets or with an x between the axes.

    `open_bracket_lines` holds the line number of each bracket that is still open, such as that of
    an enclosing list. It is updated in place.
    """
    for token in _TOKEN.finditer(line):
        match token.lastgroup:
            case "bracketed":
                yield _parse_axes(token[0][1:-1].strip().removesuffix(","))
            case "crossed":
                sizes = re.split(" *[x×X] *", token[0])
                # The empty first item makes the first size be checked too, as in `1,024x3`.
                reject_split_thousands(["", *sizes], line.strip())
                yield tuple(map(parse_size, sizes))
            case "open":
                open_bracket_lines.append(line_number)
            case "close" if open_bracket_lines:
                open_bracket_lines.pop()
            case "close" | "stray":
                raise InputError(
                    f"{quoted(token[0])} is not part of a shape. Write each shape in full, such "
                    "as 64x128 or [64, 128]."
                )


def _parse_axes(text: str) -> Shape:
    """Parse one shape from sizes that are separated by commas, semicolons, tabs or spaces."""
    cell = _QUOTED_CELL_WITH_COMMA.search(text)
    if cell and is_grouped_number(cell[1]):
        as_one_size = cell[1].replace(",", "")
        as_axes = cell[1].replace(",", "x")
        raise InputError(
            f"{cell[0]} could be one number with thousands separators, or several axis lengths. "
            f"Write {as_one_size} for one number, or {as_axes} for several axes."
        )
    separator = r" *[;\t] *" if ";" in text else r" *[,\t] *| +"
    sizes = re.split(separator, text.replace('"', "").strip())
    if not all(sizes):
        raise InputError(
            "An axis is missing from this shape. Fill in the axis length. For a tensor with a "
            "single element, write [1]."
        )
    reject_split_thousands(sizes, text)
    return tuple(map(parse_size, sizes))
