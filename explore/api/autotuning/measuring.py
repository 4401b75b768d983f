"""Checking and timing the configurations of an autotuned function's call."""

from collections.abc import Sequence
from typing import NamedTuple

from gridstride.explore.api.autotuning.autotuned import ERRORS_SKIPPED_BY_TRITON
from gridstride.explore.api.autotuning.options import keywords_of
from gridstride.explore.api.autotuning.tunable_call import TunableCall
from gridstride.explore.api.knobs import ListedKnobs
from gridstride.explore.api.session import progress_line, releasing_gpu_memory
from gridstride.explore.api.tuner import FunctionTuner
from gridstride.explore.execution.point import Point
from gridstride.explore.request.axes import format_config
from gridstride.explore.runs.file import truncate_run_name
from gridstride.explore.runs.records.sweep_run import as_sweep
from gridstride.kernels.errors import InputError, replace_unprintable
from gridstride.kernels.units import count_noun


class Outcome(NamedTuple):
    """The result of tuning a call. A configuration is given as its index among the candidates."""

    best: int
    latency_us: float
    incorrect: list[int]
    warning: str


@releasing_gpu_memory()
def tune_call(call: TunableCall, run_name: str) -> Outcome:
    """Find the fastest correct configuration, and save the run. Raises InputError if none is."""
    knobs = _knobs_of(call)
    tuner = _tuner_for(call, knobs)
    with progress_line(run_name) as progress:
        name = truncate_run_name(replace_unprintable(run_name))
        saved = tuner.tune_once(call.values, name, progress)
    run = as_sweep(saved.run)
    if () not in run.ranking.winners:
        raise InputError(f"No configuration gave correct output. {run.points[0].reason}")
    winner = run.points[run.ranking.winners[()]]
    assert winner.latency_us
    skipped = [
        point
        for point in run.points
        if not point.latency_us
        and not any(name in point.reason for name in ERRORS_SKIPPED_BY_TRITON)
    ]
    return Outcome(
        best=knobs.index_of(winner.values),
        latency_us=winner.latency_us.value,
        incorrect=[knobs.index_of(point.values) for point in skipped],
        warning=_skipped_warning(skipped, len(run.points), saved.save_message) if skipped else "",
    )


@releasing_gpu_memory()
def correct_candidates(call: TunableCall, indices: Sequence[int]) -> list[int]:
    """Return those of some candidates that give correct output, in the order given."""
    knobs = _knobs_of(call)
    run = _tuner_for(call, knobs).try_only(call.values, [knobs.rows[index] for index in indices])
    correct = {knobs.index_of(point.values) for point in run.points if point.latency_us}
    return [index for index in indices if index in correct]


def _knobs_of(call: TunableCall) -> ListedKnobs:
    return ListedKnobs([keywords_of(config) for config in call.candidates], where=None)


def _tuner_for(call: TunableCall, knobs: ListedKnobs) -> FunctionTuner:
    options = {**call.autotuned.options.checking, **call.autotuned.options.searching}
    return FunctionTuner.validated(
        call.function(), knobs, reference=call.reference(), is_unattended=True, **options
    )


def _skipped_warning(skipped: Sequence[Point], total: int, save_message: str) -> str:
    example = skipped[0]
    return (
        f"gridstride skipped {len(skipped):,} of {count_noun(total, 'configuration')} for "
        f"incorrect output or an error. One of them is {format_config(example.values)}. "
        f"{example.reason} If that configuration is right, pass `reference` to say what the output "
        f"should be. {save_message}"
    )
