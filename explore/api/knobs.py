"""The knobs that a user passes to `tune`.

A knob's values may be any Python objects, but a search and a saved run can hold only numbers and
short strings. So each value gets a label of that kind, and is looked up by its label when the
function is called. `where` is the user's optional filter on configurations.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice, product
from random import Random
from typing import Any

from gridstride.explore.api.labels import ABSENT, knob_columns, label_configs, label_values
from gridstride.explore.api.value_descriptions import describe_value
from gridstride.explore.request.axes import MAX_POINTS
from gridstride.explore.runs.records.knob_value import KnobValues
from gridstride.kernels.errors import InputError, first_line, quoted
from gridstride.kernels.planning.knobs import Knobs, Value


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
            value_by_label = label_values(name, values)
            self.axes[name] = list(value_by_label)
            self._values[name] = {str(label): value for label, value in value_by_label.items()}
            self.described[name] = {
                str(label): describe_value(value)
                for label, value in value_by_label.items()
                if isinstance(label, str) or type(value) is not type(label)
            }
        self.where = where
        # If the user listed whole configurations, these are their labels.
        self.listed: list[dict[str, Value]] | None = None
        self._where_knobs = _knobs_taken_by(where, list(knobs)) if where else []

    def values_for(self, labels: Mapping[str, Value]) -> dict[str, Any]:
        """Return the user's own values for a configuration that is given as labels."""
        return {name: self._values[name][str(labels[name])] for name in self._values}

    def labels(self, knobs: Knobs) -> dict[str, Value]:
        """Return a configuration's labels with the types that they have in `axes`.

        This undoes `as_knobs`, which turns a float label into a string.
        """
        return {name: labels[str(knobs[name])] for name, labels in self._labels_by_text.items()}

    @cached_property
    def _labels_by_text(self) -> dict[str, dict[str, Value]]:
        return {name: {str(label): label for label in axis} for name, axis in self.axes.items()}

    def allows(self, labels: Mapping[str, Value]) -> bool:
        """Return whether the user's `where` filter accepts a configuration."""
        if not self.where:
            return True
        arguments = {name: self._values[name][str(labels[name])] for name in self._where_knobs}
        try:
            return bool(self.where(**arguments))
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


class ListedKnobs(UserKnobs):
    """Knobs whose values may be combined only as they are in a list of configurations.

    `rows` has each configuration's labels, in the order of that list.
    """

    def __init__(
        self, configs: Sequence[Mapping[str, Any]], where: Callable[..., Any] | None
    ) -> None:
        super().__init__(knob_columns(configs), where)
        self.rows = [
            {name: row.get(name, str(ABSENT)) for name in self.axes}
            for row in label_configs(configs)
        ]
        self._indices: dict[tuple[str, ...], int] = {}
        for index, row in enumerate(self.rows):
            self._indices.setdefault(self._row_key(row), index)
        distinct = (self.rows[index] for index in self._indices.values())
        self.listed = list(filter(self.allows, distinct))

    def index_of(self, labels: Mapping[str, Value]) -> int:
        """Return a configuration's position in the user's list."""
        return self._indices[self._row_key(labels)]

    def values_for(self, labels: Mapping[str, Value]) -> dict[str, Any]:
        values = super().values_for(labels)
        return {name: value for name, value in values.items() if value is not ABSENT}

    def allows(self, labels: Mapping[str, Value]) -> bool:
        return self._row_key(labels) in self._indices and super().allows(labels)

    def varied_configs(self, limit: int) -> list[dict[str, Value]]:
        """Return up to `limit` configurations: the first, and then the rest from the last."""
        listed = self.listed or []
        return [*listed[:1], *reversed(listed[1:])][:limit]

    def _row_key(self, labels: Mapping[str, Value]) -> tuple[str, ...]:
        return tuple(str(labels[name]) for name in self.axes)


def as_knobs(labels: Mapping[str, Value]) -> Knobs:
    """Convert a configuration's labels to the Knobs type, which holds only ints and strings."""
    return {name: label if isinstance(label, int) else str(label) for name, label in labels.items()}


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
