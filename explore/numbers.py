"""A few whole numbers typed into one field."""

import re

from kernels.errors import InputError, quoted


def whole_numbers(text: str, name: str) -> tuple[int, ...]:
    """`2,2`, `(2, 2)`, `dim3(2, 2)` or `6x6`."""
    inner = text.strip().lower().removeprefix("dim3").strip("()[]{}")
    parts = re.findall(r"[^\s,;x×]+", inner.replace("_", ""))
    if not all(re.fullmatch(r"[+-]?\d{1,15}", part, re.ASCII) for part in parts):
        raise InputError(
            f"{name} cannot be {quoted(text)}. Give whole numbers with commas between."
        )
    if any(re.fullmatch(r"0\d\d", part) for part in parts[1:]):
        raise InputError(
            f"{name} is {quoted(text)}, which could be one number or several. "
            "Write numbers without thousands separators."
        )
    return tuple(map(int, parts))
