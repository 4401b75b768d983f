"""Comparing two runs, A (the baseline) and B: which configurations they share, and what changed."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import get_args

from gridstride.explore.execution.point import Point
from gridstride.explore.formatting import format_ratio
from gridstride.explore.request.axes import LAUNCH_AXIS, config_label
from gridstride.explore.runs.pair import PointPair, RunToRunNoise, Verdict
from gridstride.explore.runs.points import comparable_values
from gridstride.explore.runs.records.imported_run import ImportDetails, ImportedRun
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.native import NativeRun
from gridstride.explore.runs.records.run import Run, request_of
from gridstride.explore.runs.summary import main_point_of, summary_of
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.runtime.cpu.detection import BUSY_CPU_NOTE
from gridstride.kernels.runtime.libraries import LibraryName
from gridstride.kernels.units import count_noun, join_words

# A CPU shares its caches, memory and clock with other programs. `make bench-app` checks this.
_ON_CPU = RunToRunNoise(0.45, 0.7, on_cpu=True)
# Separate processes on an H100 differ by up to 3.3%, or by 0.6 µs for a short kernel, half of which
# the copy explains. The copy itself differs by up to 5%. `benchmarks.process_spread` tests these.
_ON_GPU = RunToRunNoise(0.04, 0.04, floor_us=0.4, floor_without_copy_us=0.8, copy_share=0.06)
_ON_DISTURBED_GPU = replace(_ON_GPU, share=0.05, share_without_copy=0.1)

_MAX_LABEL_LENGTH = 80  # A longer label is left out of the summary sentence.
_VERDICT_PHRASES: dict[Verdict, str] = {
    "broke": "correct only in A",
    "slower": "slower in B",
    "faster": "faster in B",
    "mended": "correct only in B",
    "undecided": "undecided (identical runs can differ by this much)",
    "no clear difference": "with no clear difference",
    "no interval": "without an interval",
    "no latency": "without a latency",
}


@dataclass(frozen=True)
class RunComparison:
    """Two runs, with a `PointPair` for each configuration that both have."""

    a: Run
    b: Run
    pairs: list[PointPair]
    unmatched: tuple[int, int]  # These count A's and B's configurations that are in no pair.
    unshared: tuple[int, int]  # These count the configurations that only A has, and only B has.

    def regressions(self, allowed: float) -> list[PointPair]:
        """Return the pairs in which B broke or is slower by more than the fraction `allowed`.

        If the output values changed, every pair counts. If the problem sizes differ, none does.
        """
        if self.changed_output_note:
            return [pair for pair in self.pairs if pair.can_regress]
        if self.different_sizes_note:
            return []
        return [pair for pair in self.pairs if pair.regressed(allowed)]

    def reasons_undecided(self, allowed: float) -> list[str]:
        """Return the reasons why B cannot pass, even if nothing in it has clearly regressed."""
        reasons = [self.different_sizes_note] if self.different_sizes_note else []
        only_in_a, only_in_b = self.unshared
        if not self.b.finished:
            reasons.append("Run B was interrupted before it finished. Repeat that run.")
        elif _import_details(self.b) and only_in_a and not only_in_b:
            missing = count_noun(only_in_a, "configuration")
            reasons.append(
                f"Run B lacks {missing} that run A has, so B may be incomplete. Repeat run B."
            )
        if busy := [name for name, run in self._named_runs if BUSY_CPU_NOTE in run.disturbances]:
            reasons.append(
                f"The CPU was busy during run {' and '.join(busy)}. Run again when the machine is "
                "idle."
            )
        undecided = [pair for pair in self.pairs if pair.is_undecided(allowed)]
        if skipped := [pair.label for pair in undecided if not pair.ratio]:
            reasons.append(
                f"Run B skipped {count_noun(len(skipped), 'configuration')} that run A timed. The "
                f"first skipped configuration is '{skipped[0]}'."
            )
        if noisy := [pair.label for pair in undecided if pair.ratio]:
            reasons.append(
                f"The timings of {count_noun(len(noisy), 'configuration')} are too noisy to tell "
                "whether run B is within the slowdown limit. The first noisy configuration is "
                f"'{noisy[0]}'. The noise is estimated from the variation within each run and "
                "between the runs. Repeat both runs, or raise the limit."
            )
            request = request_of(self.b)
            if request and request.target.closer_comparison_advice:
                reasons.append(request.target.closer_comparison_advice)
        return reasons

    def worst_first(self) -> list[PointPair]:
        """Return the pairs sorted by verdict, worst first, and then by the size of the change."""
        verdicts = get_args(Verdict)
        return sorted(self.pairs, key=lambda pair: (verdicts.index(pair.verdict), -pair.change))

    @property
    def finding(self) -> str:
        """A short summary: what differs between the runs, and how many pairs have each verdict."""
        sentences = [self._different_kernels_note]
        a_hash = _source_hash(self.a)
        b_hash = _source_hash(self.b)
        if a_hash and b_hash and a_hash != b_hash:
            sentences.append("The source has changed.")
        sentences.append(self.changed_output_note)

        counts = Counter(pair.verdict for pair in self.worst_first())
        tally = ", ".join(
            f"{count:,} {_VERDICT_PHRASES[verdict]}" for verdict, count in counts.items()
        )
        sentences.append(f"Of {count_noun(len(self.pairs), 'matched configuration')}: {tally}.")
        if changed := [pair for pair in self.pairs if pair.verdict in ("slower", "faster")]:
            largest = max(changed, key=lambda pair: pair.change)
            place = f" (in '{largest.label}')" if len(largest.label) < _MAX_LABEL_LENGTH else ""
            amount = format_ratio(largest.change)
            sentences.append(f"The largest change{place} is {amount} {largest.verdict}.")
        return " ".join(filter(None, sentences))

    @property
    def notes(self) -> list[str]:
        """Context for the finding: where each run came from, the noise, and what was left out."""
        notes = []
        for name, run in self._named_runs:
            title = quoted(summary_of("", run).title)
            notes.append(f"Run {name} ({title}) was {run.original_provenance}.")
            notes += [f"During run {name}: {disturbance}" for disturbance in run.disturbances]
            if not run.finished:
                notes.append(f"Run {name} was interrupted before it finished.")
        if drifts := [pair.drift for pair in self.pairs if pair.drift]:
            notes.append(
                f"A plain memory copy took {median(drifts):.2f}× as long in run B as in run A."
            )
        notes.append(self._noise_note)
        if any(self.unmatched):
            only_in_a, only_in_b = self.unmatched
            notes.append(
                f"Configurations that appear in only one run were left out: {only_in_a:,} only in "
                f"A, and {only_in_b:,} only in B."
            )
        a_hashes = _kernel_hashes(self.a)
        b_hashes = _kernel_hashes(self.b)
        changed = [
            name for name in a_hashes if name in b_hashes and a_hashes[name] != b_hashes[name]
        ]
        if changed:
            notes.append(f"The source of {join_words(changed)} differs between the two runs.")
        if self.different_sizes_note:
            notes.append(self.different_sizes_note)
        return notes

    @property
    def _named_runs(self) -> list[tuple[str, Run]]:
        return [("A", self.a), ("B", self.b)]

    @property
    def _noise_note(self) -> str:
        if self.a.on_cpu or self.b.on_cpu:
            return (
                f"Identical runs on a CPU differ by up to {_ON_CPU.share:.0%}, so a smaller "
                "change is not reported as faster or slower. That figure already allows for "
                "changes in the machine's speed, which each run measures by timing a plain "
                "memory copy."
            )
        noise = self.pairs[0].noise
        return (
            f"Identical GPU runs in separate processes differ by up to {noise.share:.0%}, or by up "
            f"to {_ON_GPU.floor_without_copy_us} µs per call. A change smaller than either figure "
            "may therefore be reported as undecided."
        )

    @cached_property
    def _different_kernels_note(self) -> str:
        """A sentence saying that the runs used different kernels, or "" if they did not."""
        a_kernel = _kernel_name(self.a)
        b_kernel = _kernel_name(self.b)
        if not a_kernel or not b_kernel or a_kernel == b_kernel:
            return ""
        # A file that gridstride exported names the op, whereas a run names the op's kernel.
        subject = summary_of("", self.a).subject
        if subject == summary_of("", self.b).subject and subject in (a_kernel, b_kernel):
            return ""
        return f"A and B ran different kernels: {quoted(a_kernel)} and {quoted(b_kernel)}."

    @cached_property
    def changed_output_note(self) -> str:
        """A sentence saying that a user's kernel gave different output values in B, or else "".

        It compares the output values that each run saved, and only if both had the same inputs.
        """
        if not (isinstance(self.a, NativeRun) and isinstance(self.b, NativeRun)):
            return ""
        if not (self.a.outputs and self.b.outputs):
            return ""
        changed = self.b.request.target.changed_outputs(
            self.b.outputs, self.a.request.target, self.a.outputs
        )
        return (
            f"The output has changed: `{changed[0]}` has different values in run B."
            if changed
            else ""
        )

    @property
    def different_sizes_note(self) -> str:
        """A sentence saying that two imported runs have different problem sizes, or else ""."""
        sizes = [run.imported.problem for run in (self.a, self.b) if isinstance(run, ImportedRun)]
        if len(set(filter(None, sizes))) < 2:
            return ""
        return f"The problem sizes differ: {sizes[0]} in A and {sizes[1]} in B."


def compare(a: Run, b: Run) -> RunComparison:
    """Match the configurations of two runs, and pair up their results.

    If the runs' main results are different configurations, those form an extra first pair. Raises
    InputError if the runs did different work or have nothing to compare.
    """
    _check_same_work(a, b)
    a_points = _points_by_config(a)
    b_points = _points_by_config(b)
    noise = _noise_between(a, b)
    imported = not (request_of(a) and request_of(b))
    pairs = [
        PointPair(
            _label(point),
            point,
            b_points[key],
            noise,
            can_regress=point.values.get(LAUNCH_AXIS) not in get_args(LibraryName),
            timed_fully=_timed_fully(a, point) and _timed_fully(b, b_points[key]),
            imported=imported,
        )
        for key, point in a_points.items()
        if key in b_points
    ]
    only_in_a = a_points.keys() - b_points.keys()
    only_in_b = b_points.keys() - a_points.keys()
    unshared = (len(only_in_a), len(only_in_b))

    a_main, a_label = _main_result(a)
    b_main, b_label = _main_result(b)
    # Imports with no configuration in common are comparable only if they name the same kernel.
    comparable = pairs or not imported or (_kernel_name(a) and _kernel_name(a) == _kernel_name(b))
    if a_main and b_main and comparable and _config_key(a_main) != _config_key(b_main):
        pairs.insert(
            0, PointPair(f"{a_label} → {b_label}", a_main, b_main, noise, imported=imported)
        )
        only_in_a.discard(_config_key(a_main))
        only_in_b.discard(_config_key(b_main))
    if not pairs:
        raise InputError(
            "These runs have no configuration in common. Compare runs of the same knobs, or of "
            "the same workload."
        )
    return RunComparison(a, b, pairs, (len(only_in_a), len(only_in_b)), unshared)


def _noise_between(a: Run, b: Run) -> RunToRunNoise:
    """Return how much two identical runs could differ under the conditions of these two."""
    disturbances = [*a.disturbances, *b.disturbances]
    if a.on_cpu or b.on_cpu:
        noise = _ON_CPU
    elif disturbances:
        noise = _ON_DISTURBED_GPU
    else:
        noise = _ON_GPU
    if request := request_of(a) or request_of(b):
        noise = noise.over_calls(sum(call.weighted_repeats for call in request.mix.calls))
    same_device = a.device_name == b.device_name
    return replace(noise, same_device=same_device, busy=BUSY_CPU_NOTE in disturbances)


def _timed_fully(run: Run, point: Point) -> bool:
    """Return whether a point has a full set of samples. In a search, only finalists do."""
    request = request_of(run)
    return not request or request.goal != "best" or point.finalist


def _check_same_work(a: Run, b: Run) -> None:
    """Raise InputError if the runs are known to have different workloads or weights."""
    a_request = request_of(a)
    b_request = request_of(b)
    if not a_request or not b_request:
        return
    a_work = [case.target.work for case in a_request.mix.cases]
    b_work = [case.target.work for case in b_request.mix.cases]
    if a_work != b_work:
        raise InputError(
            "These runs did different work, so their latencies cannot be compared. They differ in "
            "op, shapes, dtype, alignment or op options. To get two comparable runs, repeat one of "
            "the two with `gridstride runs again`."
        )
    if a_request.mix.weights != b_request.mix.weights:
        raise InputError(
            "The two runs give their workloads different weights, so their total latencies "
            "cannot be compared. Use the same workload mix for both runs."
        )


def _points_by_config(run: Run) -> dict[object, Point]:
    """Index a run's points by configuration. If one was tried twice, the last result counts."""
    points = (
        _comparable(run, point) for point in run.points if point.latency_us or point.status != "ok"
    )
    return {_config_key(point): point for point in points}


def _comparable(run: Run, point: Point) -> Point:
    """Return the point with axis values that mean the same thing in another run."""
    if not isinstance(run, LaunchRun):
        return point
    return replace(point, values=comparable_values(run, str(point.values[LAUNCH_AXIS])))


def _main_result(run: Run) -> tuple[Point | None, str]:
    """Return a run's main point and its label: a launch's own configuration, or the best."""
    if isinstance(run, LaunchRun):
        point = _comparable(run, run.totals[run.chosen])
        is_empty = not run.request.mix.calls
        return (None if is_empty else point), _label(point)
    winner = run.ranking.winners.get(())
    return (None if winner is None else run.points[winner]), "the best"


def _kernel_name(run: Run) -> str:
    """Return the name of the kernel behind a run's main result, or "" if it is unknown."""
    if imported := _import_details(run):
        return imported.kernel
    point = main_point_of(run)
    request = request_of(run)
    kernel = point.launched.kernel if point and point.launched else ""
    return request.target.kernel_name(kernel) if request else kernel


def _source_hash(run: Run) -> str:
    """Return a hash of the user's source that a run measured, if it measured any."""
    request = request_of(run)
    return request.target.source_hash if request else ""


def _import_details(run: Run) -> ImportDetails | None:
    return None if isinstance(run, NativeRun) else run.imported


def _kernel_hashes(run: Run) -> dict[str, str]:
    return {} if isinstance(run, ImportedRun) else run.kernel_hashes


def _config_key(point: Point) -> object:
    """Return a key that identifies a point's configuration, whichever tool wrote it.

    Tools differ in the order of the knobs, and in whether they write numbers as text.
    """
    return frozenset((name, str(value)) for name, value in point.values.items())


def _label(point: Point) -> str:
    if list(point.values) == [LAUNCH_AXIS]:
        return str(point.values[LAUNCH_AXIS])
    return config_label(point.values) or "the only configuration"
