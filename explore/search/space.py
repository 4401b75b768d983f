"""The configurations that a search may try."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gridstride.explore.request.axes import Axes, iter_configs
from gridstride.kernels.planning.knobs import Value

Config = dict[str, Value]
Position = tuple[int, ...]  # This is a configuration, as the index of each knob's value.


@dataclass(frozen=True)
class SearchSpace:
    """The product of the axes, less the configurations that a restriction rules out."""

    axes: Axes
    allows: Callable[[Mapping[str, Value]], bool]
    # The configurations to try first: the starting one, and any that an earlier call measured.
    first: Sequence[Mapping[str, Value]] = ()
    subset: Sequence[Config] | None = None  # If given, it takes the place of the product.

    @property
    def lengths(self) -> list[int]:
        """The number of values on each axis."""
        return [len(values) for values in self.axes.values()]

    @property
    def size(self) -> int:
        """The size of the product, before restrictions."""
        return math.prod(self.lengths)

    def configs(self) -> list[Config]:
        """List every allowed configuration."""
        listed = (
            iter_configs(self.axes)
            if self.subset is None
            else filter(self._is_on_axes, self.subset)
        )
        return list(filter(self.allows, listed))

    def config_at(self, position: Position) -> Config:
        return {
            name: self.axes[name][index] for name, index in zip(self.axes, position, strict=True)
        }

    def position_of(self, config: Mapping[str, Value]) -> Position:
        """Return a configuration's position. A value that is not on its axis gets index 0."""
        return tuple(
            indices.get(str(config.get(name)), 0) for name, indices in self._indices.items()
        )

    @cached_property
    def _indices(self) -> dict[str, dict[str, int]]:
        return {
            name: {str(value): index for index, value in enumerate(values)}
            for name, values in self.axes.items()
        }

    @cached_property
    def _value_sets(self) -> dict[str, set[Value]]:
        return {name: set(values) for name, values in self.axes.items()}

    def _is_on_axes(self, config: Config) -> bool:
        return all(value in self._value_sets[name] for name, value in config.items())
