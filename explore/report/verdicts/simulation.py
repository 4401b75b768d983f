"""The verdicts on a simulated launch and on a simulated program, and their figures."""

from dataclasses import replace

from gridstride.explore.formatting import format_grid_and_block
from gridstride.explore.report.launch_estimate import LaunchEstimate
from gridstride.explore.report.problems import describe_problem
from gridstride.explore.report.report import Metric
from gridstride.explore.report.simulation_report import headline, provenance, space_total
from gridstride.explore.report.terms import TERMS
from gridstride.explore.report.verdict import Verdict
from gridstride.kernels.planning.specs import WARP_SIZE, GpuSpec
from gridstride.kernels.simulator.program import ProgramResult
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.units import count_noun

_TRAFFIC = (
    (
        "global",
        "sectors",
        f"This is the launch's traffic in global memory. {TERMS['sector']}",
    ),
    (
        "shared",
        "wavefronts",
        (
            "A wavefront is one pass over the 32 banks of shared memory. A warp's access needs "
            "more than one wavefront if the warp's threads use different words in the same bank."
        ),
    ),
)
_FIGURE_OF_FINDING = {"bank_conflicts": "wavefronts", "divergence": "active_lanes"}
_MAX_FIGURES = 2  # No more fit beside the editor.


def launch_verdict(result: LaunchResult, gpu: GpuSpec, estimate: LaunchEstimate | None) -> Verdict:
    """Name a launch's first error, or else its most costly finding."""
    shape = format_grid_and_block(result.geometry.grid, result.geometry.block)
    details = [f"{provenance(gpu)} The launch has {shape}.", *result.notes]
    if result.sampled:
        details.append(
            f"Only {result.simulated_blocks:,} of the {result.geometry.blocks:,} blocks ran, and "
            "their counts are scaled up to the whole grid. A bug in another block can be missed. "
            "To simulate every block, use the Grid tab."
        )
    metrics = _figures(result)
    if estimate:
        metrics = [estimate.metric, *metrics]
        details.append(estimate.summary)
    verdict = Verdict("good", headline(result), metrics[:_MAX_FIGURES], details=details)
    if result.errors:
        return replace(verdict, tone="bad", advice=result.errors[0].message)
    if result.findings:
        finding = result.findings[0]
        saving = estimate.describe_saving(finding) if estimate else ""
        return replace(
            verdict, tone="warning", advice=finding.problem, fix=finding.advice, saving=saving
        )
    if result.is_cut_short:
        advice = "The simulation ran out of time before the blocks finished. Use smaller sizes."
        return replace(verdict, tone="unknown", advice=advice)
    return verdict


def program_verdict(
    program: ProgramResult,
    shown: LaunchResult | None,
    gpu: GpuSpec,
    estimate: LaunchEstimate | None,
) -> Verdict:
    """Judge a whole program. The figures are those of the launch that is being shown."""
    launches = count_noun(sum(launch.count for launch in program.launches), "launch")
    verdict = (
        launch_verdict(shown, gpu, estimate)
        if shown
        else Verdict("good", "", details=[provenance(gpu)])
    )
    verdict = verdict.with_details(*program.notes)
    if shown and shown.errors:
        return verdict
    kernel_errors = [error for launch in program.launches for error in launch.result.errors]
    if errors := [*program.errors, *kernel_errors]:
        text = f"The program has {describe_problem(errors[0])}."
        return replace(verdict, tone="bad", headline=text, advice=errors[0].message, fix="")
    if program.stopped:
        text = f"The program was stopped after {launches}."
        return replace(verdict, tone="unknown", headline=text, advice=program.stopped, fix="")
    if program.exit_status:
        text = f"The program failed with exit status {program.exit_status}."
        advice = "The simulator found no errors. The program's own output may say why it failed."
        return replace(verdict, tone="bad", headline=text, advice=advice, fix="")
    if shown and shown.findings:
        return verdict
    return replace(verdict, headline=f"The program made {launches}, and no errors were found.")


def _figures(result: LaunchResult) -> list[Metric]:
    """Return the simulated figures. The one that shows the first finding comes first."""
    metrics = []
    for space, noun, help_text in _TRAFFIC:
        total = space_total(result.lines, space)
        if total.transactions:
            ratio = total.transactions / total.fewest_transactions
            text = f"{total.transactions:,.0f} ({ratio:.1f}× ideal)"
            label = f"{noun.capitalize()} (simulated)"
            ideal = f"The minimum needed to move this data is {total.fewest_transactions:,.0f}."
            metrics.append(Metric(noun, label, total.transactions, text, f"{help_text} {ideal}"))
    if lanes := result.active_lanes:
        help_text = (
            "The average number of threads in a warp that are active for each instruction. "
            f"{TERMS['warp']}"
        )
        text = f"{lanes:.3g} of {WARP_SIZE}"
        metrics.append(Metric("active_lanes", "Active lanes (simulated)", lanes, text, help_text))
    shows_finding = _FIGURE_OF_FINDING.get(result.findings[0].kind) if result.findings else None
    return sorted(metrics, key=lambda metric: metric.id != shows_finding)
