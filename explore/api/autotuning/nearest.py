"""Finding the saved pick whose key is nearest to a new key.

This file is copied into every Python export of picks, so it may use only the standard library.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypedDict

Labels = dict[str, int | float | str]  # A configuration, with each value as a number or as text.
Key = dict[str, int | float | str | list[int]]


class Pick(TypedDict):
    """The configuration that was chosen for one key, with one set of dtypes, on one device."""

    key: Key
    dtypes: dict[str, str]
    device: str
    config: Labels
    incorrect: list[Labels]  # These configurations gave incorrect output for this key.
    latency_us: float


def key_value(value: Any) -> int | float | str | list[int]:
    """Return what an argument adds to a key: an array's shape, a number, or else text."""
    if getattr(value, "shape", None):
        return [int(length) for length in value.shape]
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, tuple | list) and all(isinstance(item, Integral) for item in value):
        return [int(item) for item in value]
    if isinstance(value, tuple | list) and all(hasattr(item, "shape") for item in value):
        return [int(length) for item in value for length in item.shape]
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        name = str(getattr(value, "__name__", value))
        return f"lambda on line {value.__code__.co_firstlineno}" if name == "<lambda>" else name
    return int(value) if isinstance(value, Integral) else float(value)


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def by_distance(picks: Iterable[Pick], key: Key) -> list[Pick]:
    """Sort picks by the ratios between their sizes and the key's, nearest first.

    A pick is left out if its key differs in anything but its numbers.
    """

    def distance(pick: Pick) -> float:
        pairs = _size_pairs(pick["key"], key)
        return sum(abs(math.asinh(tuned) - math.asinh(wanted)) for tuned, wanted in pairs)

    return sorted((pick for pick in picks if _form(pick["key"]) == _form(key)), key=distance)


def is_known_valid(pick: Pick, key: Key, picks: Sequence[Pick]) -> bool:
    """Return whether the checks made during tuning support using a pick for another key.

    Once any configuration has been incorrect, correctness is known to depend on the sizes. A pick
    then serves only smaller sizes, and only if it has failed at none but larger ones.
    """
    if pick["key"] == key or not any(other["incorrect"] for other in picks):
        return True
    failed_at = [other["key"] for other in picks if pick["config"] in other["incorrect"]]
    return _is_within(key, pick["key"]) and all(_is_within(pick["key"], at) for at in failed_at)


def nearest_valid(
    picks: Iterable[Pick], key: Key, is_allowed: Callable[[Pick], bool]
) -> Pick | None:
    """Return the nearest pick that is allowed and known to be valid for the key, if any."""
    ordered = by_distance(picks, key)
    valid = (pick for pick in ordered if is_known_valid(pick, key, ordered) and is_allowed(pick))
    return next(valid, None)


def _form(key: Key) -> dict[str, object]:
    """Return the parts of a key that must match exactly: its text, and each shape's rank."""
    return {
        name: value if isinstance(value, str) else len(_numbers(value))
        for name, value in key.items()
    }


def _numbers(value: int | float | str | list[int]) -> Sequence[float]:
    if isinstance(value, str):
        return []
    return value if isinstance(value, list) else [value]


def _size_pairs(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[tuple[float, float]]:
    return [
        pair
        for name in first
        for pair in zip(_numbers(first[name]), _numbers(second[name]), strict=True)
    ]


def _is_within(smaller: Key, larger: Key) -> bool:
    return all(low <= high for low, high in _size_pairs(smaller, larger))
