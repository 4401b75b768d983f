"""Parse the list of values that a user types for an axis of a sweep or search.

In these functions `name` is the axis: a built-in knob, a workload axis, or a knob of the user's own
kernel. Commas can separate values or thousands, so an ambiguous list is rejected.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from gridstride.explore.request.axes import AXES, MAX_POINTS, axis_label, values_as_text
from gridstride.kernels.errors import InputError, error_context, quoted
from gridstride.kernels.numbers import is_grouped_number, parse_size, reject_split_thousands
from gridstride.kernels.planning.knobs import KNOBS, PRESET, Value, parse_knob_value

# The groups are the first value, the last value, the step and the unit, as in `1..16:3/sm`.
_RANGE = re.compile(r"(.+?)\.\.(.+?)(?::(.+?))?(/sm)?")
_MAX_DOUBLINGS = 40


def read_values(name: str, text: str) -> list[Value]:
    """Parse an axis's values, and drop duplicates. Raises InputError for invalid text.

    The text is a list such as `64, 128, 256` or `1/sm 2/sm none`. It may include ranges such as
    `32..1024:32` and `1..16/sm`.
    """
    label = axis_label(name)
    values: dict[Value, None] = {}  # A dict serves as an ordered set.
    with error_context(f"The {label} values"):
        items = split_value_list(name, text)
        if name == "grid_cap" and (counts := _counts_that_may_be_per_sm(items)):
            raise InputError(_ambiguous_unit_message(items, counts))
        for item in items:
            for value_text in expand_range(item):
                values[_read_value(name, value_text)] = None
            if len(values) > MAX_POINTS:
                raise InputError(
                    f"The list has more than {MAX_POINTS:,} values, which is the limit. Shorten it."
                )
    if not values:
        raise InputError(f"There are no {label} values. Give a list such as 2, 4, 8.")
    return list(values)


def split_value_list(name: str, text: str) -> list[str]:
    """Split a typed list into its values and ranges. Raises InputError if a comma is ambiguous."""
    without_brackets = text.strip().strip("[]()")
    compact = re.sub(r"\s*(/|\.\.|:)\s*", r"\1", without_brackets)
    # The values of a user's own knob may be C++ names, so they keep their case.
    items = re.findall(r"""[^\s,;"']+""", compact.lower() if name in AXES else compact)
    reject_split_thousands(items, text)
    if ambiguous := _find_ambiguous_number(name, compact):
        as_one_number = ambiguous.replace(",", "")
        as_list = ambiguous.replace(",", ", ")
        raise InputError(
            f"{quoted(ambiguous)} could be one number or several. For one number, write "
            f"{as_one_number}. For several, put a space after each comma: {as_list}."
        )
    return items


def _find_ambiguous_number(name: str, text: str) -> str:
    """Return the first part of a list that could be one number with thousands separators, or "".

    For example, `32,768` is ambiguous. `64,128` is not, because it is a list of powers of two.
    """
    for digit_groups in re.findall(r"\d+(?:,\d+)+", text):
        numbers = digit_groups.split(",")
        # The only likely block size with a thousands separator is 1,024, which is caught below.
        could_be_one_number = is_grouped_number(digit_groups) and name != "block"
        if could_be_one_number and not all(map(_is_power_of_two, numbers)):
            return str(digit_groups)
        for pair in map(",".join, pairwise(numbers)):
            if is_grouped_number(pair) and _is_power_of_two(pair.replace(",", "")):
                return pair
    return ""


def _counts_that_may_be_per_sm(items: Sequence[str]) -> list[str]:
    """Return the block counts that a later `/sm` may be meant to cover, as in `1,2,8/sm`.

    That reading is plausible only if `/sm` appears once, and follows the largest number so far.
    """
    per_sm = [item for item in items if item.endswith("/sm")]
    if len(per_sm) != 1:
        return []
    counts = [item for item in items[: items.index(per_sm[0])] if _first_number(item)]
    if all(_first_number(count) < _first_number(per_sm[0]) for count in counts):
        return counts
    return []


def _first_number(item: str) -> float:
    """Return the number with which a value or a range starts, or 0 if it starts with a word."""
    match = re.match(r"\d+(\.\d+)?", item)
    return float(match[0]) if match else 0


def _ambiguous_unit_message(items: Sequence[str], counts: Sequence[str]) -> str:
    all_per_sm = ",".join(f"{item}/sm" if item in counts else item for item in items)
    return (
        f"It is unclear whether /sm also applies to {quoted(','.join(counts))}. If it does, write "
        f"{quoted(all_per_sm)}. If it does not, put the /sm value first: "
        f"{quoted(','.join(_per_sm_first(items)))}."
    )


def _per_sm_first(items: Sequence[str]) -> list[str]:
    return sorted(items, key=lambda item: not item.endswith("/sm"))


def format_value_list(name: str, values: Sequence[Value]) -> str:
    """Format values so that `read_values` reads them back. Spaces are added only if needed."""
    items = [str(value) for value in values]
    if _counts_that_may_be_per_sm(items):
        values = _per_sm_first(items)
    without_spaces = values_as_text(values, ",")
    if _find_ambiguous_number(name, without_spaces):
        return values_as_text(values)
    return without_spaces


def _is_power_of_two(digits: str) -> bool:
    return int(digits).bit_count() == 1


def expand_range(item: str, doubling: bool = False) -> list[str]:
    """Expand a range such as `2..8:2` into its values. Any other text is returned as one value.

    A range with no step counts up by 1. With `doubling` it doubles instead, and always includes
    its last value. A very long range is cut off just past `MAX_POINTS`.
    """
    match = _RANGE.fullmatch(item)
    if not match:
        return [item]
    first_text, last_text, step_text, unit = match.groups(default="")
    first = parse_size(first_text)
    last = parse_size(last_text)
    step = parse_size(step_text or "1")
    if first > last or not step:
        raise InputError(f"{quoted(item)} is an empty range. Write low..high or low..high:step.")
    values: Sequence[int]
    if doubling and not step_text:
        doubled = (first * 2**power for power in range(_MAX_DOUBLINGS + 1))
        values = [*(value for value in doubled if value < last), last]
    else:
        values = range(first, last + 1, step)[: MAX_POINTS + 1]
    return [f"{value}{unit}" for value in values]


def _read_value(name: str, text: str) -> Value:
    """Parse one value of the named axis. Raises InputError if it is invalid."""
    if text == PRESET and name in KNOBS:
        return text
    if name == "grid_cap" or name not in AXES:
        return parse_knob_value(name, text)
    value = parse_size(text)
    if value == 0:
        raise InputError("0 is too small. Every value must be at least 1.")
    return value
