"""The verdict on a regridding, which times a library call's kernels with other grid sizes."""

from dataclasses import replace

from gridstride.explore.formatting import format_ratio_with_interval, recorded_prefix
from gridstride.explore.report.regridding import (
    HOST_LIMIT_NOTE,
    describe_new_grids,
    explain_no_gain,
    regrid_summary,
)
from gridstride.explore.report.report import Metric
from gridstride.explore.report.verdict import Verdict
from gridstride.explore.search.regridding import Regridding
from gridstride.kernels.units import format_latency


def regrid_verdict(regridding: Regridding) -> Verdict:
    """Give the speed-up from better grids, or the reason why there is none."""
    name = regridding.target.name
    metrics = _latency_metrics(regridding)
    if gain := regridding.gain:
        verdict = Verdict(
            "good",
            f"{name} is {gain.value:,.2f}× as fast with {describe_new_grids(regridding)}.",
            metrics,
            HOST_LIMIT_NOTE if regridding.is_limited_by_host else "",
            [f"The speed-up and its 95% interval are {format_ratio_with_interval(gain)}."],
        )
    else:
        headline = f"No faster launch was found for {name}."
        verdict = Verdict("neutral", headline, metrics, explain_no_gain(regridding))
    prefix = recorded_prefix(regridding.source, regridding.device.spec.name, ".")
    verdict = replace(verdict, advice=f"{prefix}{verdict.advice}".strip())
    return verdict.with_details(regrid_summary(regridding))


def _latency_metrics(regridding: Regridding) -> list[Metric]:
    points = {
        "eager": ("Eager call", regridding.eager),
        "before": ("As a graph", regridding.before),
        "after": ("With new grids", regridding.after),
    }
    metrics = []
    for key, (label, point) in points.items():
        if point and point.latency_us:
            latency_us = point.latency_us.value
            full_label = f"{label} ({regridding.source})"
            metrics.append(Metric(f"{key}_us", full_label, latency_us, format_latency(latency_us)))
    return metrics
