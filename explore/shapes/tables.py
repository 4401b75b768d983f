"""A shape per line, or a table of them as a spreadsheet or pandas saves it."""

import csv
import re
from collections.abc import Iterator, Sequence

from explore.shapes.numbers import looks_grouped, quoted, read_axes, read_size
from kernels.call import Shape
from kernels.errors import InputError
from kernels.workload import MAX_TENSORS

_LONGEST_LINE = 10_000
_MOST_TITLE_LINES = 10
_SHAPE_COLUMN = re.compile(r"(input |tensor )?(shape|size|dim)s?|numel|elements")
_COUNT_COLUMN = re.compile(r"count|repeats?|times")
_LABEL_COLUMN = re.compile(r"|index|id|no\.?|row|name|tensor|layer|label|dtype|notes?|unnamed: 0")
_BRACKETS = re.compile(r"(?:torch\.Size)?[(\[]+[^()\[\]]*[)\]]+")
_STARTS_A_SHAPE = re.compile(r"(torch\.Size)?[(\[\s]*[-+]?\d")
_SEVERAL_AXES = re.compile(r"[x×(\[]", re.IGNORECASE)


def table_shapes(lines: Sequence[str]) -> list[Shape]:
    """Stops soon after the limit on shapes, which the caller then refuses."""
    shapes: list[Shape] = []
    header: list[str] = []
    titles, comma_separated = 0, not any(";" in line or "\t" in line.strip() for line in lines)
    for number, line in enumerate(lines, 1):
        if not line.strip(' \t,;"'):
            continue
        try:
            cells = _cells(line, comma_separated)
            if not shapes and not any(map(_STARTS_A_SHAPE.match, cells)):
                if (titles := titles + 1) > _MOST_TITLE_LINES:
                    return []
                header = [cell.lower() for cell in cells]
            elif [cell.lower() for cell in cells] != header:
                shapes += _row_shapes(cells, header)
        except InputError as error:
            raise InputError(f"Line {number:,}: {error}") from None
        if len(shapes) > MAX_TENSORS:
            break
    return shapes


def _cells(line: str, comma_separated: bool) -> list[str]:
    if len(line) > _LONGEST_LINE:
        raise InputError(f"It is longer than {_LONGEST_LINE:,} characters. Put a shape on each line.")
    delimiter = "," if comma_separated else ";" if ";" in line else "\t" if "\t" in line else ","
    # Commas inside brackets belong to the shape, quoted or not.
    line = _BRACKETS.sub(lambda match: match[0].replace(",", "\0"), line)
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.replace("\0", ",").strip() for cell in cells]


def _row_shapes(cells: list[str], header: list[str]) -> Iterator[Shape]:
    while not cells[-1]:
        cells = cells[:-1]
    named = [i for i, name in enumerate(header) if _SHAPE_COLUMN.fullmatch(name)]
    counts = [i for i, name in enumerate(header) if _COUNT_COLUMN.fullmatch(name)]
    is_table = sum(map(bool, header)) > 1 or (len(header) > 1 and not header[0])
    if not is_table:
        yield from _shapes_in(cells, sizes_only=header[:1] in (["size"], ["numel"], ["elements"]))
        return
    if len(cells) > len(header):
        raise InputError(
            f"It has {len(cells)} cells but the header has {len(header)}. "
            "Put quotes or brackets around a shape that holds commas."
        )
    columns = named[:1] or [
        i for i, name in enumerate(header) if not _LABEL_COLUMN.fullmatch(name) and i not in counts
    ]
    cells += [""] * (len(header) - len(cells))
    sizes_only = len(columns) > 1 or all(header[i] in ("size", "numel", "elements") for i in columns)
    for shape in _shapes_in([cells[i] for i in columns], sizes_only):
        yield from [shape] * min(read_size(cells[counts[0]]) if counts else 1, MAX_TENSORS + 1)


def _shapes_in(cells: Sequence[str], sizes_only: bool) -> list[Shape]:
    cells = [cell for cell in cells if cell]
    if not cells:
        raise InputError("The shape is missing. Fill it in, or remove the line.")
    if all(map(_SEVERAL_AXES.search, cells)):
        return [read_axes(part) for cell in cells for part in _BRACKETS.findall(cell) or [cell]]
    if len(cells) > 1:
        if any(re.fullmatch(r"0\d\d", cell) for cell in cells[1:]):
            return [read_axes(",".join(cells))]  # says why this is ambiguous
        return [tuple(map(read_size, cells))]
    (cell,) = cells
    if looks_grouped(cell) and (sizes_only or re.search(r"\D0\d\d|[.'\u00a0\u202f]", cell)):
        return [(read_size(cell),)]
    if looks_grouped(cell) and "," in cell:
        raise InputError(
            f"{quoted(cell)} could be one size or several axes. Write {cell.replace(',', '')} "
            f"or {cell.replace(',', 'x')}."
        )
    return [read_axes(cell)]
