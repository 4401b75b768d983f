"""The headline and the summary paragraph of a sweep's report.

A sweep may vary knobs, workloads or both. A mix is a weighted set of workloads that is tuned as
one. `after` is the preset that matches current PyTorch.
"""

from collections import Counter
from collections.abc import Sequence

from gridstride.explore.execution.point import Point
from gridstride.explore.formatting import (
    describe_difference,
    describe_error_band,
    format_ratio,
    format_ratio_with_interval,
)
from gridstride.explore.report.check_notes import tolerance_hint, unwritten_warning
from gridstride.explore.report.diagnosis import diagnosis_verdict
from gridstride.explore.report.sweep_tables import describe_worst_regression
from gridstride.explore.report.views import separately_plotted_axes
from gridstride.explore.request.axes import axis_label, format_config
from gridstride.explore.runs.records.ranked import RankedRun
from gridstride.explore.runs.records.ranking import workload_latencies
from gridstride.explore.runs.records.recommendation import Recommendation, recommend
from gridstride.explore.runs.records.sweep_run import START, SweepRun
from gridstride.kernels.ops.op import KernelChoice, name_in_sentence
from gridstride.kernels.runtime.cpu.detection import BUSY_CPU_NOTE
from gridstride.kernels.units import count_noun, format_latency, format_percent

_MAX_AXES_IN_HEADLINE = 3
_MIN_NOTED_SAVING = 0.1


def sweep_finding(sweep: RankedRun) -> str:
    """Return a sweep's headline, followed by what its checks and the simulator found."""
    headline = _headline(sweep)
    if not isinstance(sweep, SweepRun):
        return headline
    hint = tolerance_hint(sweep) if sweep.finished else ""
    return " ".join(
        filter(None, [headline, unwritten_warning(sweep), hint, diagnosis_verdict(sweep)])
    )


def _headline(sweep: RankedRun) -> str:
    """Choose the headline that suits what the sweep varied and what it found."""
    if not sweep.ranking.groups:
        return _no_result_headline(sweep)
    if best := recommend(sweep):
        return _estimated_headline(best) if sweep.is_estimated else _measured_headline(best)
    has_single_workload = () in sweep.ranking.winners
    if has_single_workload:
        return _fastest_headline(sweep)
    if separately_plotted_axes(sweep):
        return _benchmarks_headline(sweep)
    headline = _workloads_headline(sweep)
    if sweep.is_estimated:
        return f"The model estimates that {headline[0].lower()}{headline[1:]}"
    return headline


def _no_result_headline(sweep: RankedRun) -> str:
    """Explain why no configuration has a latency."""
    for point in sweep.points:
        if point.status != "illegal":
            return f"No configuration produced correct output. {point.reason}"
    if not sweep.finished and len(sweep.points) < sweep.configurations:
        return "Nothing has been measured yet."
    if not sweep.points:
        return "No configuration can launch."
    return f"No configuration can launch. {sweep.points[0].reason}"


def _measured_headline(best: Recommendation) -> str:
    """Say which knob values to use and what they gain, or that tuning gained nothing."""
    sweep = best.sweep
    knobs = format_config(best.swept_knobs)
    latency = sweep.describe_latency(best.point)
    if not sweep.finished:
        return f"The best so far is {knobs or 'the starting configuration'}, at {latency}."
    start_name = _start_name(best)
    if not best.changes_anything:
        if best.had_no_alternative:
            return f"Keep {start_name}, which takes {latency}. There was no other to try."
        if BUSY_CPU_NOTE in sweep.disturbances:
            return (
                f"Keep {start_name}: the CPU was too busy to tell which configuration is faster. "
                "Tune again when the CPU is idle."
            )
        return f"Keep {start_name}, which takes {latency}. Nothing tested is clearly faster."
    if best.point.cases_us:
        return f"Use {knobs}. {_describe_mix_slowdown(best)}"
    if best.start and best.start.latency_us:
        gain = describe_difference(workload_latencies(best.point)[0], best.start.latency_us)
        return f"Use {knobs}. It takes {latency}, which is {gain} than {start_name}."
    return f"Use {knobs}. It takes {latency}."


def _estimated_headline(best: Recommendation) -> str:
    """Say which knob values the model favours. Some of the latencies may be recorded."""
    sweep = best.sweep
    start = best.start if best.start and best.start.latency_us else None
    latency = sweep.describe_latency(best.point)
    sources = [sweep.source_of(point) for point in (best.point, start) if point]
    opening = "The model estimates that"
    if "recorded" in sources:
        opening = "Recordings and estimates suggest that"
    check = output_check_note(best)
    if not best.changes_anything:
        return (
            f"{opening} no configuration is clearly faster than {_start_name(best)}, "
            f"which takes {latency}. {check} {near_miss_note(best)}"
        ).strip()
    knobs = format_config(best.swept_knobs)
    headline = f"{opening} the best configuration is {knobs}. It takes {latency}"
    if start:
        headline += f", compared with {sweep.describe_latency(start)} for {_start_name(best)}"
    return f"{headline}. {check}".strip()


def output_check_note(best: Recommendation) -> str:
    """Say how the simulator checked an estimated recommendation, or "" for a built-in op."""
    return best.point.reason if best.request.target.can_be_simulated else ""


def near_miss_note(best: Recommendation) -> str:
    """Name a configuration whose estimated gain over the start is too small to be trusted."""
    sweep = best.sweep
    winner = sweep.points[sweep.ranking.winners[()]]
    is_near_miss = best.request.target.can_be_simulated and not best.changes_anything
    if not is_near_miss or not winner.finalist:
        return ""
    saved_share = (
        1 - sweep.ranking.slowdown(winner).value / sweep.ranking.slowdown(best.point).value
    )
    if saved_share < _MIN_NOTED_SAVING:
        return ""
    return (
        f"With {format_config(winner.values)}, the estimate is {format_percent(saved_share)} "
        "lower. That is within the model's error, so measure it before you switch."
    )


def _fastest_headline(sweep: RankedRun) -> str:
    """Give the fastest and the median latency of an imported sweep of one workload.

    The fastest configuration is named only if it has few enough knobs to fit in a headline.
    """
    ranked = [sweep.points[index] for index in sweep.ranking.groups[()]]
    (fastest,) = workload_latencies(ranked[0])
    (median,) = workload_latencies(ranked[len(ranked) // 2])
    if len(ranked) == 1:
        return f"The only correct configuration took {format_latency(fastest.value)}."
    knobs = ""
    if 0 < len(sweep.axes) <= _MAX_AXES_IN_HEADLINE:
        knobs = f" ({format_config(ranked[0].values)})"
    return (
        f"The fastest of {len(ranked):,} correct configurations{knobs} took "
        f"{format_latency(fastest.value)}. The median configuration took "
        f"{format_latency(median.value)}."
    )


def _benchmarks_headline(sweep: RankedRun) -> str:
    """Give the range of latencies in an import that holds several benchmarks or devices."""
    latencies = [point.latency_us.value for point in sweep.points if point.latency_us]
    counts = []
    for axis in separately_plotted_axes(sweep):
        distinct_values = {point.values.get(axis) for point in sweep.points}
        counts.append(count_noun(len(distinct_values), axis))
    return (
        f"This run covers {' on '.join(counts)}. The latencies of its {len(latencies):,} timed "
        f"configurations range from {format_latency(min(latencies))} to "
        f"{format_latency(max(latencies))}."
    )


def _start_name(best: Recommendation) -> str:
    """Name the configuration that tuning started from, by its preset if it is an unchanged one."""
    choice = best.request.choice
    target = best.request.target
    if choice == KernelChoice(choice.preset) and choice.preset in target.presets(best.device):
        return name_in_sentence(choice.preset)
    return target.start_name


def comparison_with_upstream(best: Recommendation) -> str:
    """Compare the recommendation with the `after` preset, unless tuning started from `after`."""
    after = best.sweep.references.get("after")
    if not after or after.is_start or not after.latency_us or not best.point.latency_us:
        return ""
    if difference := describe_difference(best.point.latency_us, after.latency_us):
        return f"The recommended configuration is {difference} than the `after` preset."
    return "The recommended configuration is tied with the `after` preset."


def _describe_mix_slowdown(best: Recommendation) -> str:
    """Compare the recommendation for a mix with tuning each of its workloads separately."""
    ranking = best.sweep.ranking
    statistic = "on average" if best.request.objective == "mean" else "at worst"
    text = (
        f"Over {len(best.point.cases_us):,} workloads, this configuration takes {statistic} "
        f"{ranking.slowdown(best.point).value:,.2f}× as long as the best configuration for each "
        "workload"
    )
    if best.start and best.start.latency_us:
        text += (
            f". For {_start_name(best)}, that ratio is {ranking.slowdown(best.start).value:,.2f}×"
        )
    return f"{text}."


def _workloads_headline(sweep: RankedRun) -> str:
    """Give the range of best latencies in a sweep that varies the workload, such as its size."""

    def describe(point: Point) -> str:
        workload = _describe_values(point, sweep.workload_axes)
        return f"{sweep.describe_latency(point)} at {workload}"

    winners = [sweep.points[index] for index in sweep.ranking.winners.values()]
    timed = [(point.latency_us.value, point) for point in winners if point.latency_us]
    timed.sort(key=lambda pair: pair[0])
    shortest_us, fastest = timed[0]
    longest_us, slowest = timed[-1]
    if len(winners) == 1:
        return f"The best latency is {describe(fastest)}."
    lowest = describe(fastest)
    highest = describe(slowest)
    knobs = [axis for axis in sweep.axes if axis not in sweep.workload_axes]
    if knobs:
        winner = _describe_overall_winner(sweep, knobs)
        return f"The best latency ranges from {lowest} to {highest}. {winner}"
    if longest_us > shortest_us:
        ratio = format_ratio(longest_us / shortest_us)
        return f"Latency ranges from {lowest} to {highest} ({ratio} slower)."
    return f"Latency ranges from {lowest} to {highest}."


def _describe_overall_winner(sweep: RankedRun, knobs: Sequence[str]) -> str:
    """Name the knob values that are tied with the best on every workload, if there are any."""
    # Duplicates sort last, so that equal counts favour a configuration with its own table row.
    tie_counts = Counter(
        _describe_values(point, knobs)
        for point in sorted(sweep.points, key=lambda point: point.alike)
        if sweep.ranking.is_tied(point)
    )
    configuration, tie_count = tie_counts.most_common(1)[0]
    if tie_count >= len(sweep.ranking.winners):
        return f"On every workload, {configuration} is tied with the best."
    return f"No single choice of {' and '.join(map(axis_label, knobs))} is best on every workload."


def _describe_values(point: Point, axes: Sequence[str]) -> str:
    """List a point's values on these axes."""
    return format_config({axis: point.values[axis] for axis in axes if axis in point.values})


def sweep_summary(sweep: RankedRun) -> str:
    """Return the paragraph that follows a sweep's headline.

    It gives what was tried, the worst regression, the number of ties, and the speed-ups.
    """
    best = recommend(sweep)
    sentences = [_count_outcomes(sweep)]
    if best and best.point.cases_us:
        sentences.append(describe_worst_regression(best))
    if isinstance(sweep, SweepRun) and sweep.is_estimated:
        sentences.append(describe_error_band(sweep.error_band))
    elif sweep.finished:
        sentences.append(_count_ties(sweep))
        if best:
            sentences += _describe_speed_ups(best)
    return " ".join(filter(None, sentences))


def _count_outcomes(sweep: RankedRun) -> str:
    """Count a sweep's configurations by what happened to them."""
    distinct_points = [point for point in sweep.points if not point.alike]
    statuses = Counter(point.status for point in distinct_points)
    timed_by_source: Counter[str] = Counter(
        sweep.source_of(point) for point in distinct_points if point.latency_us
    )
    counts: dict[str, int] = {
        **timed_by_source,
        "with the same launch as another configuration": len(sweep.points) - len(distinct_points),
        "unable to launch": statuses["illegal"],
        "with incorrect output": statuses["wrong"],
        "failed": statuses["failed"],
        "skipped": statuses["unavailable"],
        "not tried" if sweep.finished else "not reached": sweep.configurations - len(sweep.points),
    }
    listed = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
    duration = f" in {sweep.seconds:,.1f} s" if sweep.seconds else ""
    return f"{count_noun(sweep.configurations, 'configuration')}{duration}: {listed}."


def _count_ties(sweep: RankedRun) -> str:
    """Say how many configurations are tied with the fastest, or return "" if none is fastest."""
    plateau = sweep.ranking.winner_and_ties()
    if not plateau:
        return ""
    other_count = len(plateau) - 1
    if other_count > 1:
        return f"{other_count} other configurations are tied with the fastest."
    if other_count:
        return "1 other configuration is tied with the fastest."
    return "No other configuration is tied with the fastest."


def _describe_speed_ups(best: Recommendation) -> list[str]:
    """Give the speed-up, with its interval, over `after` and over the starting configuration."""
    reference_names = {"after": name_in_sentence("after")}
    after = best.sweep.references.get("after")
    if not (after and after.is_start):
        reference_names[START] = _start_name(best)
    sentences = []
    for reference, name in reference_names.items():
        ratio = best.speed_up_over(reference)
        if ratio and ratio.half_width:
            sentences.append(f"Speed-up over {name}: {format_ratio_with_interval(ratio)}.")
    return sentences
