"""Labelling knob values, which may be any objects, with numbers and short strings."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from gridstride.kernels.errors import InputError, quoted, replace_unprintable
from gridstride.kernels.planning.knobs import PRESET, Value

_MAX_LABEL_LENGTH = 60
_SIMPLE_TYPES = (int, float, str, tuple)  # Values of other types are compared by identity.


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
        for row, value, label in zip(rows, column, _label_each(name, column), strict=True):
            if value is not ABSENT:
                row[name] = label
    return rows


def label_values(name: object, values: Any) -> dict[Value, Any]:
    """Return one knob's values by unique label, without duplicates. One bare value is accepted."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    values = values.tolist() if isinstance(values, np.ndarray) else list(values)
    value_by_label: dict[Value, Any] = {}
    for label, value in zip(_label_each(name, values), values, strict=True):
        value_by_label.setdefault(label, value)
    return value_by_label


def _label_each(name: object, values: Sequence[Any]) -> list[Value]:
    """Return a label for each of one knob's values. Only duplicates share a label."""
    if not isinstance(name, str):
        raise InputError(
            f"Knobs are passed by keyword, so their names must be strings. You gave {name!r}."
        )
    if not values:
        raise InputError(f"The knob {quoted(name)} has no values. Give it at least one.")
    labels = []
    used_labels = set[Value]()
    used_texts = {PRESET}  # A search gives this label a meaning of its own.
    # Each value is compared only with those that have the same plain label and the same hash.
    groups: dict[tuple[Value, int], dict[Value, Any]] = {}
    for value in values:
        label = _label(value)
        group = groups.setdefault((label, _duplicate_hash(value)), {})
        duplicates = [known for known, earlier in group.items() if _is_duplicate(value, earlier)]
        if duplicates:
            labels.append(duplicates[0])
            continue
        if label in used_labels or str(label) in used_texts:
            label = f"{label} #{len(used_labels) + 1}"
        group[label] = value
        used_labels.add(label)
        used_texts.add(str(label))
        labels.append(label)
    return labels


def _duplicate_hash(value: Any) -> int:
    """Return a number that is the same for any two values that are duplicates."""
    if not isinstance(value, _SIMPLE_TYPES):
        return id(value)
    try:
        return hash(value)
    except TypeError:  # A tuple may hold a list.
        return 0


def _is_duplicate(value: Any, earlier: Any) -> bool:
    """Return whether two values are the same object, or equal values of the same simple type."""
    is_comparable = type(value) is type(earlier) and isinstance(value, _SIMPLE_TYPES)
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
