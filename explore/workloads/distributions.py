"""Distributions of tensor sizes, and the workloads that are drawn from them.

Page controls and command-line flags are generated from the fields of these classes, so each field's
description is also its help text.
"""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from gridstride.kernels.errors import InputError
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import Op
from gridstride.kernels.planning.call import MAX_ALIGNMENT, MAX_ELEMENTS, OpSettings, Shape
from gridstride.kernels.workload import (
    Workload,
    check_shape_count,
    validate_op_settings,
    validate_settings,
)

Count = Annotated[int, Field(ge=1, description="The number of tensors.")]
Size = Annotated[int, Field(ge=0, le=MAX_ELEMENTS)]
Seed = Annotated[
    int,
    Field(
        ge=0,
        le=2**32,
        description="The random seed. The same seed always generates the same tensor sizes.",
    ),
]


class SizeDistribution(OpSettings):
    """A rule that generates the sizes of `count` tensors. The same fields give the same sizes."""

    name: ClassVar[str]  # Flags, links and files identify the distribution by this name.
    label: ClassVar[str]  # Pages show this label.
    count: Count = 16

    @abstractmethod
    def sizes(self) -> np.ndarray:
        """Return the number of elements in each tensor."""

    def shapes(self, op: Op, settings: OpSettings) -> tuple[Shape, ...]:
        """Draw the sizes, and turn each into a shape that the op accepts under its `settings`."""
        check_shape_count(op, self.count)
        sizes = self.sizes()
        if sizes.max() > MAX_ELEMENTS:
            raise InputError(
                f"The distribution generated a tensor of {sizes.max():.3g} elements, but the "
                f"limit is {MAX_ELEMENTS:,}. Lower the distribution's size, or its spread "
                "(`sigma`) if it has one."
            )
        return tuple(op.shape_for_size(size, settings) for size in sizes.astype(np.int64).tolist())


class Equal(SizeDistribution):
    name = "equal"
    label = "Equal"
    size: Size = Field(default=2**20, description="The number of elements in each tensor.")

    def sizes(self) -> np.ndarray:
        return np.full(self.count, self.size)


class Uniform(SizeDistribution):
    name = "uniform"
    label = "Uniform"
    size: Size = Field(
        default=2**20,
        description=(
            "The largest tensor size, in elements. Each tensor's size is drawn uniformly between "
            "1 and this value."
        ),
    )
    seed: Seed = 0

    def sizes(self) -> np.ndarray:
        generator = np.random.default_rng(self.seed)
        return generator.integers(min(self.size, 1), self.size, self.count, endpoint=True)


class Lognormal(SizeDistribution):
    name = "lognormal"
    label = "Lognormal"
    size: Size = Field(default=2**18, description="The median size, in elements.")
    sigma: float = Field(
        default=2.0, ge=0, le=10, description="The standard deviation of the sizes' logarithms."
    )
    seed: Seed = 0

    def sizes(self) -> np.ndarray:
        generator = np.random.default_rng(self.seed)
        return np.ceil(self.size * generator.lognormal(0, self.sigma, self.count))


class Zipf(SizeDistribution):
    """Sizes that fall off as a power of their rank, in a shuffled order."""

    name = "zipf"
    label = "Zipf"
    size: Size = Field(default=2**22, description="The largest size, in elements.")
    exponent: float = Field(
        default=1.2,
        ge=0,
        le=10,
        description="The k-th largest tensor has (size / k^exponent) elements.",
    )
    seed: Seed = 0

    def sizes(self) -> np.ndarray:
        ranks = np.random.default_rng(self.seed).permutation(self.count) + 1.0
        return np.asarray(np.ceil(self.size / ranks**self.exponent))


class Giants(SizeDistribution):
    """A few very large tensors, followed by many small ones."""

    name = "giants"
    label = "A few giants among many small"
    count: Count = 100
    size: Size = Field(default=1024, description="The number of elements in each small tensor.")
    giants: int = Field(
        default=1,
        ge=0,
        description="The number of very large tensors. They come first in the list.",
    )
    giant_size: Size = Field(
        default=2**25, description="The number of elements in each very large tensor."
    )

    def sizes(self) -> np.ndarray:
        if self.giants > self.count:
            raise InputError(
                f"You asked for {self.giants:,} giant tensors, but only {self.count:,} tensors in "
                "total. Lower `giants` or raise `count`."
            )
        return np.repeat([self.giant_size, self.size], [self.giants, self.count - self.giants])


DISTRIBUTIONS: dict[str, type[SizeDistribution]] = {
    kind.name: kind for kind in (Equal, Uniform, Lognormal, Zipf, Giants)
}


def make_distribution(name: str, parameters: Mapping[str, Any]) -> SizeDistribution:
    """Build a distribution by name. Raises InputError for an unknown name or a bad parameter."""
    if name not in DISTRIBUTIONS:
        raise InputError(
            f"There is no distribution named {name!r}. Use one of {', '.join(DISTRIBUTIONS)}."
        )
    return validate_settings(DISTRIBUTIONS[name], parameters, f"The {name} distribution")


def make_workload(
    op: Op,
    source: tuple[Shape, ...] | SizeDistribution,
    dtype: str,
    alignment: int,
    settings: OpSettings,
) -> Workload:
    """Build an op's workload from a list of shapes, or from a distribution of sizes.

    A workload from a distribution records the distribution's name and parameters in `drawn_from`.
    """
    if not isinstance(source, SizeDistribution):
        return Workload(op.name, source, dtype, alignment, settings.model_dump())
    shapes = source.shapes(op, settings)
    drawn_from = {"name": source.name, **source.model_dump()}
    return Workload(op.name, shapes, dtype, alignment, settings.model_dump(), drawn_from)


def default_distribution(op: Op) -> type[SizeDistribution]:
    """Return the distribution that the pages select by default for an op."""
    return Giants if op.joins_shapes else Lognormal


def default_workload(op: Op) -> Workload:
    """Return the workload that the pages show for an op until the user changes a control."""
    distribution_type = default_distribution(op)
    return make_workload(op, distribution_type(), "float32", MAX_ALIGNMENT, op.settings_class())


def draw_with_consecutive_seeds(workload: Workload, draws: int) -> list[Workload]:
    """Return `draws` workloads: this one, and more from its distribution with the next seeds.

    Raises InputError if more than one is asked for and the workload's shapes are not random.
    """
    if draws == 1:
        return [workload]
    parameters = dict(workload.drawn_from or {})
    if "seed" not in parameters:
        seeded = (name for name, kind in DISTRIBUTIONS.items() if "seed" in kind.model_fields)
        raise InputError(
            "You asked for several random draws of the shapes, but the shapes do not come from a "
            "random distribution. Every draw would be identical. Use one of these random "
            f"distributions: {', '.join(seeded)}."
        )
    op = built_in_op(workload.op)
    settings = validate_op_settings(op, workload.settings)
    distribution_name = parameters.pop("name")
    workloads = []
    for offset in range(draws):
        seed = parameters["seed"] + offset
        distribution = make_distribution(distribution_name, parameters | {"seed": seed})
        workloads.append(
            make_workload(op, distribution, workload.dtype, workload.alignment, settings)
        )
    return workloads


def example_shapes(op: Op) -> str:
    """Return three shapes that the op accepts, as text with one shape per line."""
    return shapes_as_text(
        op.shape_for_size(size, op.settings_class()) for size in (2**22, 2**18, 2**14)
    )


def workload_parameters(workload: Workload) -> dict[str, Any]:
    """Return a workload's parameters, under the names that flags and links use for them.

    The result has the distribution, if there is one, the op's settings, the dtype and the
    alignment. It never has the shapes themselves.
    """
    values: dict[str, Any] = {}
    if workload.drawn_from:
        parameters = dict(workload.drawn_from)
        values["distribution"] = parameters.pop("name")
        values.update(parameters)
    return {**values, **workload.settings, "dtype": workload.dtype, "alignment": workload.alignment}


def shapes_as_text(shapes: Iterable[Shape]) -> str:
    """Format shapes with one per line, such as `64x128`."""
    return "\n".join("x".join(map(str, shape)) for shape in shapes)
