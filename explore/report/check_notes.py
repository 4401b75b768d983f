"""Warnings and hints that the correctness checks add to a run's report.

The baseline is the untuned kernel, whose output every other configuration must match.
"""

from gridstride.explore.runs.records.native import NativeRun
from gridstride.kernels.units import format_percent

_MAX_LISTED_OUTPUTS = 5


def unwritten_warning(run: NativeRun) -> str:
    """Warn if the baseline left a significant part of an output unwritten, or return ""."""
    partial = {name: out for name, out in run.coverage.items() if not out.is_nearly_complete}
    if not partial:
        return ""
    name, output = next(iter(partial.items()))
    share = format_percent(output.written / output.elements)
    verb = "changes" if output.is_read else "writes"
    return (
        f"The baseline {verb} only {share} of `{name}` ({output.written:,} of {output.elements:,} "
        "elements). If the kernel is meant to write the whole array, the kernel has a bug. "
        "Comparing outputs with the baseline cannot reveal that bug, because the baseline has it "
        "too."
    )


def coverage_notes(run: NativeRun) -> list[str]:
    """Return a note on how much of each output the baseline wrote, if that was checked."""
    descriptions = []
    for name, output in run.coverage.items():
        if output.is_complete:
            descriptions.append(f"all of {name}")
        else:
            descriptions.append(f"{output.written:,} of the {output.elements:,} elements of {name}")
    if not descriptions:
        return []
    listed = ", ".join(descriptions[:_MAX_LISTED_OUTPUTS])
    if len(descriptions) > _MAX_LISTED_OUTPUTS:
        listed += f" and {len(descriptions) - _MAX_LISTED_OUTPUTS:,} more outputs"
    return [f"The baseline writes {listed}."]


def tolerance_hint(run: NativeRun) -> str:
    """Suggest an rtol if every configuration that was compared missed the tolerance narrowly."""
    points = [point for point in run.points if point.status in ("ok", "wrong") and not point.alike]
    # The baseline matches itself, whatever the tolerance.
    compared = [point for point in points if not (point.is_start and point.status == "ok")]
    rtols = [point.sufficient_rtol for point in compared]
    if not rtols or not all(rtols):
        return ""
    subject = "Every other configuration" if len(points) > len(compared) else "Every configuration"
    suggested_rtol = max(filter(None, rtols))
    return (
        f"{subject} failed the check only narrowly, so the tolerance may be too tight. If small "
        f"errors are acceptable (for example, with TF32), set `rtol` to {suggested_rtol:g}."
    )
