"""The knobs that a user passes to `tune`.

A knob's values may be any Python objects, but a search and a saved run can hold only numbers and
short strings. So each value gets a label of that kind, and is looked up by its label when the
function is called. `where` is the user's optional filter on configurations.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice, product
from numbers import Integral
from random import Random
from typing import Any

import numpy as np

from gridstride.explore.api.value_descriptions import describe_value
from gridstride.explore.request.axes import MAX_POINTS, PRESET
from gridstride.explore.runs.records.knob_value import KnobValues
from gridstride.kernels.errors import InputError, first_line, quoted, replace_unprintable
from gridstride.kernels.planning.knobs import Knobs, Value

_MAX_LABEL_LENGTH = 60


class UserKnobs:
    """The user's knob values and their labels.

    `axes` lists each knob's labels. `described` says how to rebuild each value that is not simply
    its own label.
    """

    def __init__(
        self, knobs: Mapping[str, Iterable[Any]], where: Callable[..., Any] | None
    ) -> None:
        if not isinstance(knobs, Mapping) or not knobs:
            raise InputError(
                "The knobs must be a dict with at least one entry. Map each knob's name to a list "
                'of values, such as {"BLOCK": [256, 1024]}. To time one call, use '
                "`gridstride.measure`."
            )
        self.axes: dict[str, list[Value]] = {}
        self.described: KnobValues = {}
        self._values: dict[str, dict[str, Any]] = {}  # The keys are a knob's name, then str(label).
        for name, values in knobs.items():
            value_by_label = _label_values(name, values)
            self.axes[name] = list(value_by_label)
            self._values[name] = {str(label): value for label, value in value_by_label.items()}
            self.described[name] = {
                str(label): describe_value(value)
                for label, value in value_by_label.items()
                if isinstance(label, str) or type(value) is not type(label)
            }
        self._where = where
        self._where_knobs = _knobs_taken_by(where, list(knobs)) if where else []

    def values_for(self, labels: Mapping[str, Value]) -> dict[str, Any]:
        """Return the user's own values for a configuration that is given as labels."""
        return {name: self._values[name][str(labels[name])] for name in self._values}

    def labels(self, knobs: Knobs) -> dict[str, Value]:
        """Return a configuration's labels with the types that they have in `axes`.

        This undoes `as_knobs`, which turns a float label into a string.
        """
        labels = {}
        for name, axis in self.axes.items():
            labels[name] = next(label for label in axis if str(label) == str(knobs[name]))
        return labels

    def allows(self, labels: Mapping[str, Value]) -> bool:
        """Return whether the user's `where` filter accepts a configuration."""
        if not self._where:
            return True
        arguments = {name: self._values[name][str(labels[name])] for name in self._where_knobs}
        try:
            return bool(self._where(**arguments))
        except Exception as error:
            raise InputError(
                f"The `where` function raised an exception for {arguments}: {first_line(error)}."
            ) from error

    def varied_configs(self, limit: int) -> list[dict[str, Value]]:
        """Return up to `limit` distinct configurations that `where` allows, as labels.

        The first allowed configuration comes first and the last one second. The rest are in a
        seeded random order, so that a short prefix of the list varies every knob.
        """
        axes = list(self.axes.values())
        random = Random(0)
        if math.prod(map(len, axes)) <= limit:
            combinations = list(product(*axes))
            shuffled = random.sample(combinations, len(combinations))
        else:
            shuffled = [tuple(map(random.choice, axes)) for _ in range(MAX_POINTS)]
        reversed_axes = [axis[::-1] for axis in axes]
        from_the_end = islice(product(*reversed_axes), MAX_POINTS)
        first = islice(self._allowed_configs(product(*axes)), 1)
        last = islice(self._allowed_configs(from_the_end), 1)
        distinct: dict[str, dict[str, Value]] = {}
        for config in chain(first, last, self._allowed_configs(shuffled)):
            distinct[repr(config)] = config
            if len(distinct) == limit:
                break
        return list(distinct.values())

    def _allowed_configs(self, rows: Iterable[tuple[Value, ...]]) -> Iterator[dict[str, Value]]:
        """Turn tuples of labels into configurations, and yield those that `where` allows."""
        return filter(self.allows, (dict(zip(self.axes, row, strict=True)) for row in rows))


def as_knobs(labels: Mapping[str, Value]) -> Knobs:
    """Convert a configuration's labels to the Knobs type, which holds only ints and strings."""
    return {name: label if isinstance(label, int) else str(label) for name, label in labels.items()}


def _label_values(name: object, values: Any) -> dict[Value, Any]:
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
        if label in value_by_label and _is_duplicate(value, value_by_label[label]):
            continue
        if label in value_by_label or str(label) in used_texts:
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


def _knobs_taken_by(where: Callable[..., Any], knob_names: list[str]) -> list[str]:
    """Return the knobs to pass to `where`, whose signature may name only some of them."""
    parameters = inspect.signature(where).parameters.values()
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        return knob_names
    for parameter in parameters:
        if parameter.name not in knob_names and parameter.default is parameter.empty:
            raise InputError(
                f"The `where` function has a parameter named {quoted(parameter.name)}, but the "
                f"knobs are {', '.join(knob_names)}. Each parameter of `where` must have the name "
                "of a knob."
            )
    return [parameter.name for parameter in parameters if parameter.name in knob_names]
