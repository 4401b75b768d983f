"""The report of `gridstride estimate` on a user's kernel: its latency, and what to change."""

from dataclasses import dataclass
from typing import Any

from gridstride.explore.formatting import format_grid_and_block
from gridstride.explore.report.launch_estimate import LaunchEstimate
from gridstride.explore.report.problems import messages_table
from gridstride.explore.report.report import Report, make_notes
from gridstride.explore.report.simulation_report import (
    error_json,
    finding_json,
    findings_table,
    headline,
)
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.results import LaunchResult


@dataclass(frozen=True)
class EstimatedKernel:
    """One configuration of a kernel, with its estimate or the reason why it has none."""

    result: LaunchResult
    gpu: GpuSpec
    knobs: Knobs
    estimate: LaunchEstimate | None
    why_no_estimate: str = ""

    @property
    def reason(self) -> str:
        """Why there is no estimate, starting with any error. It is empty if there is one."""
        if self.result.errors:
            return f"{headline(self.result)} Its latency is therefore not estimated."
        return self.why_no_estimate

    @property
    def report(self) -> Report:
        """The report, which starts with anything that is wrong with the launch."""
        result = self.result
        estimate = self.estimate
        shape = format_grid_and_block(result.geometry.grid, result.geometry.block)
        knobs = ", ".join(f"{name}={value}" for name, value in self.knobs.items())
        launch = f"The simulated launch of {result.kernel} has {shape} ({knobs})."
        return Report(
            title=f"{result.kernel}: {shape}",
            finding=estimate.summary if estimate else self.reason,
            notes=[
                *make_notes("summary", [launch]),
                *make_notes("warning", result.notes),
                *make_notes("remark", [self._basis] if estimate else []),
            ],
            tables=[
                messages_table("errors", "Errors", result.errors),
                *([estimate.parts_table] if estimate else []),
                findings_table(result, self._estimate_for_savings),
            ],
        )

    def to_json(self) -> dict[str, Any]:
        result = self.result
        estimate = self.estimate
        figures = {"latency_us": None, "error_band_us": None, "parts_us": None}
        model = estimate.model if estimate else None
        return {
            "ok": not self.reason,
            **(estimate.to_json() if estimate else figures),
            "carried_from": (model.carried_from or None) if model else None,
            "source": "estimated",
            "gpu": self.gpu.name,
            "reason": self.reason or None,
            "kernel": result.kernel,
            "grid": list(result.geometry.grid),
            "block": list(result.geometry.block),
            "knobs": dict(self.knobs),
            "guessed_sizes": result.has_guessed_sizes,
            "sampled": result.sampled,
            "cut_short": result.is_cut_short,
            "errors": [error_json(error) for error in result.errors],
            "findings": [
                finding_json(item, self._estimate_for_savings) for item in result.findings
            ],
            "notes": result.notes,
        }

    @property
    def _estimate_for_savings(self) -> LaunchEstimate | None:
        """The findings of a simulation that was cut short have too few counts to give savings."""
        return None if self.result.is_cut_short else self.estimate

    @property
    def _basis(self) -> str:
        result = self.result
        if result.is_cut_short:
            return (
                "Nothing was measured. The estimate does not use the stopped simulation's totals. "
                "It comes from a second simulation, which ran a few iterations of each long loop "
                "and scaled up its counts. The savings from fixes are not estimated."
            )
        if result.sampled:
            basis = (
                f"a simulation of {result.simulated_blocks:,} of the {result.geometry.blocks:,} "
                "blocks, which can miss a bug or a slowdown in the others"
            )
        else:
            basis = "a simulation of every block"
        return f"Nothing was measured. The estimate comes from {basis}."
