"""Labelling knob values, which may be any objects, with numbers and short strings."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from gridstride.kernels.errors import InputError, quoted, replace_unprintable
from gridstride.kernels.planning.knobs import PRESET, Value

_MAX_LABEL_LENGTH = 60


class _Absent:
    """The value of a knob in a listed configuration that does not set it."""

    def __str__(self) -> str:
        return "(not set)"


ABSENT = _Absent()


def knob_columns(configs: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Return each knob's value in each of some configurations."""
    names = dict.fromkeys(name for config in configs for name in config)
    return {name: [config.get(name, ABSENT) for config in configs] for name in names}


def label_configs(configs: Sequence[Mapping[str, Any]]) -> list[dict[str, Value]]:
    """Return each configuration with its values replaced by their labels."""
    rows: list[dict[str, Value]] = [{} for _ in configs]
    for name, column in knob_columns(configs).items():
        value_by_label = label_values(name, column)
        for row, value in zip(rows, column, strict=True):
            if value is not ABSENT:
                row[name] = next(
                    label for label, known in value_by_label.items() if _is_duplicate(value, known)
                )
    return rows


def label_values(name: object, values: Any) -> dict[Value, Any]:
    """Return one knob's values by unique label, without duplicates. One bare value is accepted."""
    if not isinstance(name, str):
        raise InputError(
            f"The knob name {name!r} must be a string, because knobs are passed by keyword."
        )
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    elif isinstance(values, np.ndarray):
        values = values.tolist()
    value_by_label: dict[Value, Any] = {}
    used_texts = {PRESET}  # A search gives this label a meaning of its own.
    for value in values:
        label = _label(value)
        is_label_taken = label in value_by_label or str(label) in used_texts
        if is_label_taken and any(_is_duplicate(value, known) for known in value_by_label.values()):
            continue
        if is_label_taken:
            label = f"{label} #{len(value_by_label) + 1}"
        value_by_label[label] = value
        used_texts.add(str(label))
    if not value_by_label:
        raise InputError(f"The knob {quoted(name)} has no values. Give it at least one.")
    return value_by_label


def _is_duplicate(value: Any, earlier: Any) -> bool:
    """Return whether two values are the same object, or equal values of the same simple type."""
    is_comparable = type(value) is type(earlier) and isinstance(value, int | float | str | tuple)
    return value is earlier or (is_comparable and value == earlier)


def _label(value: Any) -> Value:
    """Return a value's label: the number itself, or else a short name or text for the value."""
    if isinstance(value, Integral) and not isinstance(value, bool) and abs(int(value)) < 2**63:
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    text = str(value)
    if name := getattr(value, "__name__", None):
        text = str(name)
    elif " at 0x" in text:  # An address would differ from one process to the next.
        text = type(value).__name__
    return " ".join(replace_unprintable(text).split())[:_MAX_LABEL_LENGTH]
