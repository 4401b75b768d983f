"""Which columns of a table hold its shapes, going by their names."""

import re
from collections.abc import Sequence

# From the most telling name to the least: beside `shape`, `dims` is the number of axes.
_SHAPE_NAMES = (
    r"(input |tensor )?shapes?",
    r"(input |tensor )?sizes?|numel|elements",
    r"(input )?dims",
)
_SIZE_NAME = re.compile(r"sizes?|numel|elements")
_COUNT_NAME = re.compile(r"count|repeats?|times")
_LABEL_NAME = re.compile(
    r"|#|index|id|no\.?|row|name|tensor|layer|label|dtype|notes?|comments?|status|unnamed: 0"
)


class Header:
    def __init__(self, cells: Sequence[str]) -> None:
        self.cells = list(cells)
        names = [cell.lower() for cell in cells]
        self.is_table = sum(map(bool, names)) > 1 or (len(names) > 1 and not names[0])
        self.count_column = next(
            (i for i, name in enumerate(names) if _COUNT_NAME.fullmatch(name)), None
        )
        named = [
            i for kind in _SHAPE_NAMES for i, name in enumerate(names) if re.fullmatch(kind, name)
        ]
        axes = (i for i, name in enumerate(names) if not _LABEL_NAME.fullmatch(name))
        self.names_the_shape = bool(named)
        self.shape_columns = set(named[:1]) or set(axes) - {self.count_column}
        # Whether a cell is one size, so that a comma in it can only mark thousands.
        self.sizes_only = len(self.shape_columns) > 1 or any(
            _SIZE_NAME.fullmatch(names[i]) for i in self.shape_columns
        )
