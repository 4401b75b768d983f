"""The search on made-up noisy surfaces, whose optima are known."""

import math
import random

import pytest

from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.messages import Batch
from gridstride.explore.execution.worker.process import CancelledError
from gridstride.explore.report.run_report import run_report
from gridstride.explore.report.sweep_findings import sweep_finding, sweep_summary
from gridstride.explore.request.default_values import build_search_axes
from gridstride.explore.request.request import Request
from gridstride.explore.runs.autosave import measure_and_save
from gridstride.explore.runs.records.ranking import Ranking
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.search.measuring import measure
from gridstride.explore.search.recorder import Listeners
from gridstride.explore.workloads.mix import Case, Mix
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.runtime.cpu.detection import BUSY_CPU_NOTE
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.workload import Workload

SKEWED = Workload("cat", ((2**24,), *[(1024,)] * 15))
OTHER = Workload("cat", ((2**23,), *[(1024,)] * 7))
CAPS = [f"{n}/sm" for n in (1, 2, 4, 8, 16, 32, 64)]
BLOCKS = [64, 128, 256, 512, 1024]


def question(mix=None, **more):
    given = {"axes": {"grid_cap": CAPS, "block": BLOCKS}, "choice": KernelChoice("after")} | more
    return Request(mix=mix or Mix.of(SKEWED), device="gpu", **given)


def bowl(blocks, threads, steepness=0.08):
    def latency(plan):
        off = math.log2(plan.launches[0].grid[0] / blocks), math.log2(plan.block_threads / threads)
        return 100 * (1 + steepness * math.hypot(*off))

    return latency


@pytest.mark.parametrize("seed", range(8))
def test_it_finds_the_optimum_through_noise_and_hiccups(pretend_gpu, seed):
    chance = random.Random(seed)
    cap, block = chance.choice([1, 2, 4, 8, 16]), chance.choice(BLOCKS)
    pretend_gpu.latency, pretend_gpu.noise = bowl(100 * cap, block), 0.03
    pretend_gpu.random.seed(seed)
    best = recommend(measure(question()))
    assert (best.knobs["grid_cap"], best.knobs["block"]) == (f"{cap}/sm", block)
    assert best.point.finalist
    assert best.speed_up_over("after").low > 1


def test_clear_losers_get_few_samples_and_identical_plans_none(pretend_gpu):
    pretend_gpu.latency = bowl(400, 256, steepness=0.5)
    mix, choice = Mix.of(SKEWED), KernelChoice("after")
    sweep = measure(question(axes=build_search_axes(mix, choice, pretend_gpu.spec)))
    measured = [point for point in sweep.points if point.samples_us]
    assert sum(point.samples <= 3 for point in measured) > 0.8 * len(measured)
    timed = {repr(c) for r in pretend_gpu.requests if isinstance(r, Batch) for c in r.candidates}
    assert len(timed) <= sweep.evaluated + 1 < sweep.configurations / 3


def test_a_lucky_start_does_not_win_once_it_is_timed_afresh(pretend_gpu):
    true = bowl(400, 256)

    def lucky_in_the_heats(plan):
        racing = pretend_gpu.requests[-1].sampling.rounds
        return true(plan) * (0.92 if racing and plan.block_threads == 512 else 1)

    pretend_gpu.latency = lucky_in_the_heats
    assert recommend(measure(question())).knobs["block"] == 256


@pytest.mark.parametrize(("block", "is_only_one"), [(128, True), (256, False)])
def test_it_says_when_the_start_was_the_only_configuration(pretend_gpu, block, is_only_one):
    pretend_gpu.latency = lambda plan: 50.0
    sweep = measure(question(axes={"block": [block]}))
    assert ("no other to try" in sweep_finding(sweep)) == is_only_one


def test_on_a_flat_surface_it_says_that_tuning_gains_nothing(pretend_gpu):
    pretend_gpu.latency, pretend_gpu.noise = lambda plan: 50.0, 0.005
    sweep = measure(question())
    assert "Nothing tested is clearly faster" in sweep_finding(sweep)
    assert len(sweep.ranking.winner_and_ties()) > 25


def test_a_wrong_or_illegal_point_is_shown_and_never_ranked(pretend_gpu):
    wrong = Point(status="wrong", reason="3 elements differ.")
    pretend_gpu.latency = lambda plan: wrong if plan.block_threads == 64 else plan.block_threads
    sweep = measure(question(axes={"block": [64, 128, 256, 2048]}, goal="sweep"))
    assert [point.status for point in sweep.points] == ["wrong", "ok", "ok", "illegal"]
    assert "block.x is 2,048" in sweep.points[3].reason
    assert recommend(sweep).knobs["block"] == 128


@pytest.mark.parametrize(("objective", "cap"), [("mean", "2/sm"), ("worst", "4/sm")])
def test_a_mix_gets_the_least_mean_or_worst_slowdown(pretend_gpu, objective, cap):
    wants = {16: bowl(200, 128, 0.3), 8: bowl(800, 128, 0.3)}
    pretend_gpu.latency = lambda plan: wants[len(plan.call.shapes)](plan)
    mix = Mix((Case(OpTarget(SKEWED), weight=9), Case(OpTarget(OTHER))))
    best = recommend(measure(question(mix, axes={"grid_cap": CAPS}, objective=objective)))
    assert best.knobs["grid_cap"] == cap
    slowdowns = [each.value for each in best.sweep.ranking.case_slowdowns(best.point)]
    assert slowdowns == pytest.approx([1, 1.6] if cap == "2/sm" else [1.3, 1.3], rel=0.03)


def test_a_cancel_keeps_what_was_measured(pretend_gpu):
    progress = Progress()
    sweep = measure(question(goal="sweep"), progress, Listeners(lambda _: progress.cancelled.set()))
    assert not sweep.finished
    assert 0 < len(sweep.points) < 35
    assert "so far" in sweep_finding(sweep)


def test_points_of_different_sizes_never_compete(pretend_gpu):
    sweep = measure(question(axes={"size": [2**16, 2**24], "block": [128, 256]}, goal="sweep"))
    assert len(sweep.ranking.groups) == 2
    assert recommend(sweep) is None


def test_a_space_past_the_limit_is_refused_before_anything_runs(pretend_gpu):
    with pytest.raises(InputError, match="the limit is 10,000"):
        measure(question(axes={"block": list(range(1, 1025)), "grid_cap": list(range(1, 11))}))
    assert not pretend_gpu.requests


def test_over_many_calls_points_finish_early_and_no_empty_run_is_kept(pretend_gpu, store):
    many = Mix.of(Workload("fill", tuple((2**20 + n,) for n in range(16))))
    asked = question(many, choice=KernelChoice(), axes={"block": BLOCKS}, goal="sweep")

    def cancelled_at(words):
        progress = Progress(listener=lambda _, doing: words in doing and progress.cancelled.set())
        return measure_and_save(asked, store, "", progress)

    with pytest.raises(CancelledError):
        cancelled_at("Measuring: 0 of 5")
    assert not store.listing().summaries
    assert cancelled_at("Measuring: 3 of 5").run.evaluated == 3


def test_a_wide_interval_does_not_tie_a_slow_point_with_the_best():
    intervals = [Interval(10, 9, 11), Interval(11, 10, 12), Interval(280, 10, 300)]
    points = [Point({"block": n}, "ok", latency_us=each) for n, each in enumerate(intervals)]
    assert Ranking(points).winner_and_ties() == [0, 1]


@pytest.mark.parametrize(
    ("start", "disturbances", "changes"),
    [
        (Interval(20, 19, 21), [], True),
        (Interval(20, 9, 40), [], False),
        (Interval(20, 19, 21), [BUSY_CPU_NOTE], False),
    ],
)
def test_only_a_clear_and_undisturbed_gain_is_recommended(
    pretend_gpu, start, disturbances, changes
):
    swept = measure(question(axes={"block": [256]}))
    points = [Point({"block": 256}, "ok", latency_us=Interval(10, 9.5, 10.5), finalist=True)]
    references = {"start": Point({}, "ok", latency_us=start, is_start=True)}
    more = {"points": points, "references": references, "disturbances": disturbances}
    sweep = swept.with_changes(**more)
    assert recommend(sweep).changes_anything == changes
    assert ("too busy to tell" in sweep_finding(sweep)) == bool(disturbances)


def test_a_mixs_latency_is_called_a_weighted_sum(pretend_gpu):
    pretend_gpu.latency = lambda plan: 50.0
    sweep = measure(question(Mix((Case(OpTarget(SKEWED), weight=9), Case(OpTarget(OTHER))))))
    assert "(a weighted sum over 2 workloads)" in sweep_finding(sweep)
    assert "weighted sum" in run_report(sweep).table("tied").headings


@pytest.mark.parametrize("seed", range(4))
def test_an_ops_large_space_is_searched_around_its_leaders_and_a_mixs_whole(pretend_gpu, seed):
    chance = random.Random(seed)
    due = {"grid_cap": chance.choice(CAPS[:4]), "block": chance.choice(BLOCKS), "vector_bytes": 8}
    true = bowl(100 * int(due["grid_cap"][:-3]), due["block"])
    pretend_gpu.latency = lambda plan: true(plan) * (1 + (plan.knobs["vector_bytes"] != 8) / 10)
    axes = build_search_axes(Mix.of(SKEWED), KernelChoice("after"), pretend_gpu.spec)
    sweep = measure(question(axes=axes))
    assert recommend(sweep).knobs.items() >= due.items()
    assert recommend(sweep).knobs["grain"] == 4  # which changes no launch here, so it is kept
    assert sweep.finished
    assert f"{sweep.configurations - len(sweep.points):,} not tried" in sweep_summary(sweep)
    assert len(sweep.points) < sweep.configurations / 2
    if not seed:
        mixed = measure(question(Mix((Case(OpTarget(SKEWED)), Case(OpTarget(OTHER)))), axes=axes))
        assert len(mixed.points) == mixed.configurations


def test_a_partial_search_shows_progress_and_leaves_most_of_two_long_axes(pretend_gpu):
    pretend_gpu.latency, shares = bowl(400, 256, 0.3), []
    axes = {"grid_cap": [f"{n}/sm" for n in range(1, 65)], "block": [*range(32, 1025, 32)]}
    sweep = measure(question(axes=axes), Progress(listener=lambda share, _: shares.append(share)))
    assert len(sweep.points) < sweep.configurations / 2
    assert shares == sorted(shares)
    assert len({each for each in shares if 0 < each < 0.9}) > 3


def test_a_partial_search_in_which_nothing_can_launch_says_why(pretend_gpu):
    axes = {"grid_cap": [*range(1, 30)], "block": [*range(2000, 2030)]}
    assert "No configuration can launch. block.x" in sweep_finding(measure(question(axes=axes)))
