"""Check a user's compiled kernel against a GPU's limits, for the launch that is planned for it."""

import re
from dataclasses import dataclass
from functools import cached_property

from gridstride.explore.formatting import Row
from gridstride.explore.limits.prediction import Prediction
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.occupancy import max_block_threads
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.targets.source.building import BuildResult
from gridstride.kernels.targets.source.legality import (
    check_launchable,
    kernel_resources,
    launch_probe,
)
from gridstride.kernels.targets.source.source_unit import source_for_plan
from gridstride.kernels.units import count_noun, format_dimensions


@dataclass(frozen=True)
class KernelCheck:
    """The check of a one-launch plan, using the resources that the compiler reported."""

    plan: Plan
    built: BuildResult

    @cached_property
    def prediction(self) -> Prediction:
        return Prediction(self.plan.gpu, launch_probe(self.plan, self.built))

    @cached_property
    def problem(self) -> str:
        """The reason why the kernel cannot be launched as planned, or "" if it can."""
        try:
            check_launchable(self.plan, self.built)
        except InputError as error:
            return str(error)
        return ""

    @property
    def finding(self) -> str:
        """The headline: the problem if there is one, and otherwise the registers and occupancy."""
        if self.problem:
            return self.problem
        prediction = self.prediction
        registers_and_spills = count_noun(self.built.registers, "register")
        if self.built.spilled_bytes:
            registers_and_spills += f" and spills {count_noun(self.built.spilled_bytes, 'byte')}"
        return (
            f"On the {prediction.gpu.name} the kernel uses {registers_and_spills}. "
            f"{self._block_limit} With a block size of {self.plan.block_threads:,}, occupancy is "
            f"{prediction.occupancy.summary}."
        )

    @property
    def _block_limit(self) -> str:
        """A sentence about the largest block, which may differ between instances of a template."""
        threads = self.prediction.max_block_threads
        kernel = source_for_plan(self.plan).kernel
        has_numeric_argument = re.search(r"[<,]\s*\d", kernel)
        if has_numeric_argument and threads == self.built.max_threads:
            return (
                f"The `__launch_bounds__` of the instance `{kernel}` limits a block to "
                f"{threads:,} threads. Other template arguments may allow more."
            )
        return f"A block of this kernel can have up to {threads:,} threads."

    @property
    def rows(self) -> list[Row]:
        """A one-row table of the kernel's resources and its launch."""
        (launch,) = self.plan.launches
        return [
            {
                **compiled_resources_row(self.built, self.prediction.gpu),
                "dynamic shared": f"{launch.shared_bytes:,} B",
                "grid": format_dimensions(launch.grid),
                "block": format_dimensions(launch.block),
                "blocks per SM": f"{self.prediction.occupancy.blocks_per_sm}",
            }
        ]


def compiled_resources_row(built: BuildResult, gpu: GpuSpec) -> Row:
    """Return a table row of the kernel's figures that do not depend on a launch."""
    return {
        "registers": f"{built.registers}",
        "spilled": f"{built.spilled_bytes:,} B",
        "static shared": f"{built.static_shared:,} B",
        "legal block sizes": f"1 to {max_block_threads(gpu, kernel_resources(built)):,}",
    }
