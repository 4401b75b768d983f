"""Convert a table of shapes, as a spreadsheet or pandas saves it, to lines of plain shapes.

Each column is given a role from its heading:

- "shape" and "dims" hold a whole shape, and "numel" holds a number of elements.
- "size" can hold either of those, so its cells decide.
- "count" says how many times the row's shape is repeated.
- "label" is ignored.
- Any other column is an "axis", which holds the length of one axis.

Lines are passed around as dicts keyed by their index in the user's text, so that an error can give
the original line number.
"""

import csv
import math
import re
from collections.abc import Iterable
from itertools import islice, zip_longest

from gridstride.kernels.errors import InputError, error_context, quoted
from gridstride.kernels.numbers import has_split_thousands, is_grouped_number, parse_size
from gridstride.kernels.workload import MAX_TENSORS

_HEADING_PATTERN_BY_ROLE = {
    "shape": r"(\w+[ _])?(shapes?|dimensions)",
    "size": r"(tensor[ _]|input[ _])?sizes?",
    "numel": r"numel|((n|num|total)[ _]?)?(elements|params)|total",
    "dims": r"(input[ _])?dims",
    "count": r"count|repeats?|times",
    "label": r"|#|idx|index|id|no\.?|row|unnamed: \d+|name|tensor|layer|label|dtype|device|bytes"
    r"|notes?|comments?|status",
}
# This matches a cell that starts like a shape, contains a shape, or looks like a mistyped or
# missing size. A line with such a cell must be parsed or rejected, and never skipped as a heading.
_DATA_CELL = re.compile(
    r"[(\[?]|[-+.]?\d|(.\d[\dx]+|nan|inf|n/?a|null|none|#[\w/]+[!?]?)$"
    r"|.{0,200}([(\[].{0,50}\b\d|[=:] *[\w.]*[(\[]|\b(\d+|\w|none) *[x×] *\d\d)",
    re.IGNORECASE,
)
# This matches a cell that starts with a word, unless the word stands for an unknown size.
_TEXT_CELL = re.compile(r"(?!none|null|nan|inf|batch|dynamic)[^\W\d]{3}", re.IGNORECASE)
_EMPTY_LINE = re.compile(r'[\s,;"]*')
_TOTAL_LINE = re.compile(r'[\s,;"]*(grand |sub-?)?totals?:?"?\s*([,;\t].*)?', re.IGNORECASE)
_MAX_HEADING_LINES = 10


def table_to_shape_lines(lines: list[str]) -> tuple[list[str], list[str]]:
    """Remove titles, headings and totals from a list of shapes, and convert a table's rows.

    Returns the new lines, and notes for the user on what was skipped. A removed line becomes
    empty, so every line keeps its number.
    """
    rows = {index: line for index, line in enumerate(lines) if not _EMPTY_LINE.fullmatch(line)}
    headings = _find_heading_lines(rows)
    header_index = _find_header(headings)
    title_indices = [index for index in headings if header_index is None or index < header_index]
    notes = [
        f"Line {index + 1:,}, {quoted(lines[index].strip())}, was skipped because it looks like a "
        "title."
        for index in title_indices
    ]
    rows = {
        index: line
        for index, line in rows.items()
        if index not in title_indices and (index in headings or not _TOTAL_LINE.fullmatch(line))
    }
    if header_index is not None:
        header = lines[header_index]
        body = {index: line for index, line in rows.items() if line != header}
        rows, table_notes = _convert_table(header, body)
        notes += table_notes
    # A sheet need not start in column A, so empty leading columns are dropped.
    while rows and all(line.startswith((",", ";")) for line in rows.values()):
        rows = {index: line[1:] for index, line in rows.items()}
    return [rows.get(index, "") for index in range(len(lines))], notes


def _find_heading_lines(rows: dict[int, str]) -> dict[int, list[str]]:
    """Return the cells of each title or header line that comes before the first line of data."""
    headings = {}
    for index, line in islice(rows.items(), _MAX_HEADING_LINES):
        cells = _split_cells(line, _guess_delimiter(line))
        # For columns that have no names, pandas writes the header ",0,1,2".
        is_pandas_header = cells == ["", *map(str, range(len(cells) - 1))]
        if is_pandas_header or not any(map(_DATA_CELL.match, cells)):
            headings[index] = cells
        elif not _TOTAL_LINE.fullmatch(line):
            break
    return headings


def _find_header(headings: dict[int, list[str]]) -> int | None:
    """Return the index of the line that names the columns, or None if all the lines are titles.

    The line that looks most like a header wins, and the later line wins a tie.
    """
    scores = {index: _header_score(cells) for index, cells in headings.items()}
    if not any(scores.values()):
        return None
    return max(scores, key=lambda index: (scores[index], index))


def _header_score(cells: list[str]) -> int:
    """Score how much a line looks like a header. A title, one unrecognised cell, scores 0."""
    score = sum(1 for cell in cells if _column_role(cell) not in ("axis", "label"))
    has_several_columns = any(cells[1:])
    return score + 1 if has_several_columns else score


def _convert_table(header: str, body: dict[int, str]) -> tuple[dict[int, str], list[str]]:
    """Convert each row of a table to shape text. Also returns a note on any ignored columns."""
    delimiter = _guess_delimiter(header)
    names = _split_cells(header, delimiter)
    if len(names) > 1:
        rows = {index: _split_cells(line, delimiter) for index, line in body.items()}
    else:
        rows = {index: [line.strip(' "')] for index, line in body.items()}
    roles = _assign_roles(names, rows.values())
    shape_role, shape_columns = _choose_shape_columns(roles)
    if shape_role == "size":
        (column,) = shape_columns
        shape_role = _resolve_size_role([row[column] for row in rows.values() if column < len(row)])

    shape_lines = {}
    # Repeats stop just past the limit on shapes, so that a huge count cannot exhaust memory.
    shapes_allowed = MAX_TENSORS + 1
    for index, row in rows.items():
        with error_context(f"Line {index + 1:,}"):
            if any(row[len(names) :]):
                raise InputError(
                    f"The row has {len(row)} cells but the header has {len(names)}. Put quotes or "
                    "brackets around a shape that contains commas."
                )
            padded_row = row + [""] * len(names)
            cell_by_role = dict(zip(roles, padded_row, strict=False))
            shape_cells = [padded_row[column] for column in shape_columns]
            shape = _shape_text(shape_cells, shape_role, cell_by_role.get("numel", ""))
            repeats = min(parse_size(cell_by_role.get("count", "1")), shapes_allowed)
            shapes_allowed -= repeats
            shape_lines[index] = shape * repeats

    ignored = [
        quoted(name)
        for column, name in enumerate(names)
        if name and column not in shape_columns and roles[column] != "count"
    ]
    notes = [f"These columns were ignored: {', '.join(ignored)}."] if ignored else []
    return shape_lines, notes


def _assign_roles(names: list[str], rows: Iterable[list[str]]) -> list[str]:
    """Return each column's role. A column of words under an unknown heading is a label."""
    roles = [_column_role(name) for name in names]
    for column, cells in enumerate(islice(zip_longest(*rows), len(names))):
        filled_cells = [cell for cell in cells if cell]
        if roles[column] == "axis" and filled_cells and all(map(_TEXT_CELL.match, filled_cells)):
            roles[column] = "label"
    return roles


def _choose_shape_columns(roles: list[str]) -> tuple[str, list[int]]:
    """Return the role and the indices of the columns from which shapes are read.

    A column of whole shapes is preferred. Next come two or more axis columns, then a number of
    elements, and then a single axis column.
    """
    for role in ("shape", "size", "dims"):
        if role in roles:
            return role, [roles.index(role)]
    axis_columns = [column for column, role in enumerate(roles) if role == "axis"]
    if len(axis_columns) < 2 and "numel" in roles:
        return "numel", [roles.index("numel")]
    return "axis", axis_columns


def _resolve_size_role(cells: list[str]) -> str:
    """Decide whether a column headed `size` holds shapes or numbers of elements.

    A comma in its cells may separate axes or thousands. Returns "shape" or "numel", or "size" if
    the cells do not settle the matter.
    """
    split_cells = [cell.split(",") for cell in cells if "," in cell]
    for parts in split_cells:
        # Equal last parts, as in 3,224,224, suggest a square image rather than a number.
        is_square = parts[-1] == parts[-2] and parts[-1] != "000"
        if is_square or not is_grouped_number(",".join(parts)):
            return "shape"
    if any(map(has_split_thousands, split_cells)) or all(len(parts) == 2 for parts in split_cells):
        return "numel"
    return "size"


def _shape_text(cells: list[str], role: str, numel: str) -> str:
    """Convert a row's shape cells to text that the shape parser accepts, even when repeated.

    `role` is the role of those cells' columns. `numel` is the row's number of elements, if it has
    one, which axis columns must agree with.
    """
    filled_cells = [cell for cell in cells if cell]
    text = " ".join(filled_cells).strip()
    # Empty cells are allowed only at the end, where they mean that the shape has fewer axes.
    if not text or "" in cells[: len(filled_cells)]:
        raise InputError(
            "An axis is missing from this shape. Fill in the axis length, or remove the line."
        )
    if role == "size" and is_grouped_number(text):
        raise InputError(
            f"{quoted(text)} could be one number with thousands separators, or several axis "
            "lengths. If it is one number, change the column's heading to `numel`. Otherwise, "
            "change the heading to `shape`."
        )
    if len(cells) == 1 and not _is_single_number(text, role):
        has_shape_syntax = re.search(r"[(\[x×X]", text)
        return f"{text} " if has_shape_syntax else f"[{text}]"
    sizes = [parse_size(cell) for cell in filled_cells]
    if role == "axis" and numel and parse_size(numel) != math.prod(sizes):
        raise InputError(
            f"The element count {quoted(numel)} is not the product of the axis lengths in this "
            "row. If one of the columns is not an axis length, change that column's heading to "
            "`notes` so that it is ignored."
        )
    return str(sizes)


def _is_single_number(text: str, role: str) -> bool:
    """Return whether any commas in a cell are part of one number, and do not separate axes."""
    # In a number of elements, a comma always groups digits or marks decimals.
    if role == "numel" and re.fullmatch(r"[\d.,]+", text):
        return True
    return role in ("numel", "axis") and is_grouped_number(text)


def _column_role(heading: str) -> str:
    for role, pattern in _HEADING_PATTERN_BY_ROLE.items():
        if re.fullmatch(pattern, heading.lower()):
            return role
    return "axis"


def _guess_delimiter(line: str) -> str:
    """Return whichever of comma, semicolon and tab occurs most often in the line."""
    return max(",;\t", key=line.count)


def _split_cells(line: str, delimiter: str) -> list[str]:
    """Split a CSV line into cells. Commas inside brackets never split a cell, even if unquoted."""
    # Those commas are hidden from the CSV reader as NUL characters, and restored afterwards.
    line = re.sub(r"[(\[][^()\[\]]*[)\]]", lambda match: match[0].replace(",", "\0"), line)
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # The line is too long to be a CSV cell, so it must be a list of shapes.
        return [line]
    return [cell.replace("\0", ",").strip() for cell in cells]
