"""One size, or one shape, as text."""

import re
from decimal import Decimal

from kernels.call import Shape
from kernels.errors import InputError, quoted
from kernels.workload import MAX_ELEMENTS

_POWER = re.compile(r"(\d{1,13})(?:\^|\*\*)(\d{1,2})", re.ASCII)
_DECIMAL = re.compile(r"\+?\d{1,20}(\.\d{0,20})?(e\+?\d{1,2})?", re.ASCII | re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.' \u00a0\u202f])\d{3}(\1\d{3})*", re.ASCII)
_BETWEEN_AXES = re.compile(r"[x×,;\s]+|(?<!\*)\*(?!\*)", re.IGNORECASE)
_BRACKETED = re.compile(r"(?:torch\.Size)?[(\[]+([^()\[\]]*)[)\]]+")


def looks_grouped(text: str) -> bool:
    """Whether this could be one number with its thousands marked, such as 65,536."""
    return bool(_GROUPED.fullmatch(text))


def read_size(text: str) -> int:
    """`1024`, `1,024`, `1_024`, `2^10`, `2**10`, `1e3` or `1024.0`."""
    digits = text.strip().replace("_", "")
    if looks_grouped(digits):
        if digits.count(".") == 1:
            raise InputError(
                f"{quoted(text)} could be a decimal or {digits.replace('.', '')}. "
                "Write sizes as whole numbers, without separators."
            )
        digits = re.sub(r"\D", "", digits)
    if power := _POWER.fullmatch(digits):
        size: int = int(power[1]) ** int(power[2])
    elif _DECIMAL.fullmatch(digits) and (value := Decimal(digits)) == int(value):
        size = int(value)
    else:
        raise InputError(f"{quoted(text)} is not a size. Use a whole number from 0 up.")
    if size > MAX_ELEMENTS:
        raise InputError(f"{quoted(text)} is past the limit of {MAX_ELEMENTS:,}. Use less.")
    return size


def read_axes(text: str) -> Shape:
    """`64x128`, `64, 128`, `[64, 128]`, `(64,)` or `torch.Size([64, 128])`."""
    if text.isascii() and text.isdigit() and len(text) < 13:
        return (int(text),)
    inner = bracketed[1] if (bracketed := _BRACKETED.fullmatch(text.strip())) else text
    if re.search(r"[x×]", inner, re.IGNORECASE):
        # With an x between the axes, commas can only mark thousands.
        return tuple(map(read_size, re.split(r"[x×X]", inner)))
    axes = [axis for axis in _BETWEEN_AXES.split(inner) if axis]
    if not axes:
        raise InputError(f"{quoted(text)} has no axes. Give at least one size, such as [1].")
    if any(re.fullmatch(r"0\d\d", axis) for axis in axes[1:]):
        raise InputError(
            f"{quoted(text)} could be one size or several axes. "
            "Write sizes without thousands separators."
        )
    return tuple(map(read_size, axes))
