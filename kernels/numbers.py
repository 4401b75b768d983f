"""Parsing numbers as people type them.

A comma may separate the items of a list or mark thousands. Ambiguous input is rejected with an
InputError.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

from gridstride.kernels.errors import InputError, quoted

MAX_PARSED_SIZE = 2**40

_POWER = re.compile(r"(\d{1,13})(?:\^|\*\*)(\d{1,2})", re.ASCII)
_DECIMAL = re.compile(r"\+?\d{1,20}(\.\d{0,20})?(e\+?\d{1,2})?", re.ASCII | re.IGNORECASE)
_THOUSANDS_GROUPING = re.compile(
    r"[1-9]\d{0,2}([,.'\u2019 \u00a0\u2009\u202f])\d{3}(\1\d{3})*", re.ASCII
)
_INDIAN_GROUPING = re.compile(r"[1-9]\d?(,\d\d)+,\d{3}", re.ASCII)  # An example is 12,34,567.


def is_grouped_number(text: str) -> bool:
    """Return whether the text could be one number with thousands separators, such as 65,536."""
    return bool(_THOUSANDS_GROUPING.fullmatch(text))


def parse_size(text: str, maximum: int = MAX_PARSED_SIZE) -> int:
    """Parse a whole number from 0 to `maximum`, or raise InputError.

    It may be written as `1024`, `1,024`, `1_024`, `2^10`, `2**10`, `1e3`, `0x400` or `1024.0`.
    """
    digits = text.strip().replace("_", "")
    if is_grouped_number(digits) or _INDIAN_GROUPING.fullmatch(digits):
        if digits.count(".") == 1:
            raise InputError(
                f"{quoted(text)} is ambiguous: it could be a decimal fraction or the whole number "
                f"{digits.replace('.', '')}. Write sizes as whole numbers, without separators."
            )
        digits = re.sub(r"\D", "", digits)
    if power := _POWER.fullmatch(digits):
        size: int = int(power[1]) ** int(power[2])
    elif re.fullmatch(r"0x[0-9a-f]{1,16}", digits, re.IGNORECASE):
        size = int(digits, 16)
    elif _DECIMAL.fullmatch(digits) and Decimal(digits) == int(Decimal(digits)):
        size = int(Decimal(digits))
    elif "*" in text:
        raise InputError(
            f"{quoted(text)} is not a size. Separate the axes of a shape with `x`, as in 8x1024. "
            "For a single size, write one number, such as 8192."
        )
    else:
        raise InputError(f"{quoted(text)} is not a size. Use a whole number, 0 or greater.")
    if size > maximum:
        raise InputError(f"{quoted(text)} is past the limit of {maximum:,}. Use a smaller number.")
    return size


def parse_signed_integer(text: str) -> int:
    """Parse a whole number as `parse_size` does, but allow a leading minus sign."""
    digits = re.sub("^[-−]", "", text.strip())
    magnitude = parse_size(digits, 2**63)
    is_negative = digits != text.strip()
    return -magnitude if is_negative else magnitude


def parse_byte_count(text: str) -> int:
    """Parse a byte count such as `96KB`, `48 KiB`, `0x18000` or `49152 bytes`.

    As in CUDA's documentation, a KB is 1,024 bytes.
    """
    if scaled := re.fullmatch(r"\s*(\d{1,9}(?:\.\d{1,6})?) *([km])(?:i?b)?\s*", text, re.I | re.A):
        number, prefix = scaled.groups()
        unit = 2**10 if prefix.lower() == "k" else 2**20
        return math.ceil(Decimal(number) * unit)
    if "x" in text.lower():  # In hexadecimal, a final b is a digit and not a unit.
        return parse_signed_integer(text)
    return parse_signed_integer(re.sub(r"(?i) *b(ytes?)?\s*$", "", text))


def parse_decimal(text: str) -> float:
    """Parse a finite floating-point number, or raise InputError."""
    with suppress(ValueError):
        number = float(text)
        if math.isfinite(number):
            return number
    raise InputError(f"{quoted(text)} is not a number. Use a decimal point, as in 1.5.")


def has_split_thousands(parts: Sequence[str]) -> bool:
    """Return whether a list that was split at commas seems to contain a thousands separator.

    The sign of one is a three-digit item with a leading zero, such as the `024` of `1,024`.
    """
    return any(re.match(r"0\d\d\b", part) for part in parts[1:])


def reject_split_thousands(parts: Sequence[str], text: str) -> None:
    """Raise InputError if `text`, which was split into `parts`, has a thousands separator."""
    if has_split_thousands(parts):
        raise InputError(
            f"{quoted(text)} could be one number or several. "
            "Write numbers without thousands separators."
        )


def parse_integer_list(text: str, name: str) -> tuple[int, ...]:
    """Parse a short list of integers, such as `2,2`, `(2, 2)`, `dim3(2, 2)` or `6x6`.

    `name` identifies the field in error messages.
    """
    inner = text.strip().lower().removeprefix("dim3").strip("()[]{}")
    if re.search(r"(?<![\dx])0x(?!0\b)[\da-f]+(?![\dx])", inner):
        raise InputError(
            f"{name} cannot be {quoted(text)}: `0x` is ambiguous. It could be a hexadecimal "
            "prefix, or a 0 followed by the separator x. Write decimal numbers separated by "
            "commas."
        )
    parts = re.findall(r"[^\s,;x×]+", inner)
    reject_split_thousands(parts, text)
    try:
        return tuple(map(parse_signed_integer, parts))
    except InputError:
        raise InputError(
            f"{name} cannot be {quoted(text)}. Give whole numbers separated by commas."
        ) from None


def split_at_commas(text: str) -> list[str]:
    """Split text at the commas that are outside all parentheses and braces."""
    parts = [""]
    depth = 0
    for character in text:
        if character in "({":
            depth += 1
        elif character in ")}":
            depth -= 1
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts
