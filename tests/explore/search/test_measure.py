import os
import signal
import threading
from pathlib import Path

import pytest

from gridstride.explore.execution.executor import WorkerExecutor
from gridstride.explore.execution.jobs import Job, Progress
from gridstride.explore.execution.worker.messages import Batch
from gridstride.explore.execution.worker.process import Worker
from gridstride.explore.execution.worker.queue import QUEUES
from gridstride.explore.report.exports.t4 import t4_text
from gridstride.explore.report.findings import run_finding
from gridstride.explore.report.json_output import launch_json
from gridstride.explore.report.plots.latency import latency_figure
from gridstride.explore.request.request import Request
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.workload import Workload

CAT = Workload("cat", ((5000,), (5000,)))


def ask(kind, workload=CAT, choice=None, **more):
    more = {"libraries": [], "sampling": SamplingOptions(seconds=0.02), **more}
    return Request.launch(
        workload=workload, choice=choice or KernelChoice("after"), device=kind, **more
    )


def statuses(run):
    return {name: total.status for name, total in run.totals.items()}


def works_again(kind):
    return set(statuses(measure(ask(kind))).values()) == {"ok"}


@pytest.fixture
def sabotage(kind, monkeypatch):
    def install(how):
        monkeypatch.setenv("SABOTAGE", how)
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        QUEUES[kind].close()
        QUEUES[kind]._spare = Worker(kind, ["sabotage"])

    yield install
    QUEUES[kind].close()


def test_the_choice_runs_beside_the_presets_and_the_libraries(kind):
    run = measure(ask(kind, choice=KernelChoice("after", knobs={"grid_cap": 1}), libraries=None))
    library = "CuPy" if kind == "gpu" else "NumPy"
    assert list(run.totals)[:5] == ["yours", "before", "after", "best", library]
    for total in run.totals.values():
        assert 0 < total.latency_us.low <= total.latency_us.value <= total.latency_us.high
        assert total.samples >= 6
    assert (run.chosen, run.source) == ("yours", "measured")
    assert run.totals["yours"].launched.knobs["grid_cap"] == "1"
    assert bool(run.totals["yours"].registers) == (kind == "gpu")


def test_a_choice_that_is_a_preset_is_not_measured_twice():
    run = measure(ask("cpu", choice=KernelChoice("best", knobs={"grain": 100_000})))
    assert (run.chosen, list(run.totals)) == ("before", ["before", "after", "best"])


def test_each_shape_is_a_call_and_the_total_counts_repeats(kind):
    run = measure(ask(kind, Workload("fill", ((100,), (0,), (7000,), (100,))), KernelChoice()))
    calls = launch_json(run, {})["calls"]
    assert [(call["index"], call["repeats"]) for call in calls] == [(0, 2), (1, 1), (2, 1)]
    assert calls[1]["results"]["best"]["timing"] is None
    small, large = run.totals["best"].calls
    total = 2 * small.latency_us.value + large.latency_us.value
    assert run.totals["best"].latency_us.value == pytest.approx(total)


def test_an_empty_output_launches_nothing(kind):
    run = measure(ask(kind, Workload("cat", ((0,), (0,)))))
    assert run_finding(run) == "The output is empty, so nothing was launched."


@pytest.mark.gpu
def test_an_illegal_preset_says_why_and_the_rest_run():
    run = measure(ask("gpu", Workload("pad", ((1, 128_000, 10),))))
    assert statuses(run) == {"before": "illegal", "after": "ok", "best": "ok"}
    assert "grid.y is 128,000" in run.totals["before"].reason


def test_a_workload_that_does_not_fit_is_refused_with_both_sizes(kind):
    with pytest.raises(
        InputError, match=r"needs 17\.6 TB of memory .* but only [\d.,]+ [MG]B is free"
    ):
        measure(ask(kind, Workload("fill", ((10,), (2**40,))), KernelChoice()))


def test_a_wrong_output_is_never_timed_or_drawn(kind, sabotage):
    sabotage("wrong")
    run = measure(ask(kind, choice=KernelChoice("before")))
    assert statuses(run) == {"before": "wrong", "after": "ok", "best": "ok"}
    assert run.totals["before"].latency_us is None
    assert latency_figure(run).data[0]["y"] == ["after", "best"]
    assert run_finding(run).startswith("The `before` preset produced incorrect output. 10,000")
    assert "10,000 of the 10,000" in run_finding(run)


@pytest.mark.faults
def test_a_fault_costs_only_its_own_result(kind, sabotage):
    sabotage("fault")
    run = measure(ask(kind))
    assert statuses(run) == {"before": "failed", "after": "ok", "best": "ok"}
    cause = "illegal memory access" if kind == "gpu" else "SIGSEGV"
    assert cause in run.totals["before"].reason
    assert works_again(kind)


@pytest.mark.faults
def test_a_hang_is_stopped_at_the_time_limit(kind, sabotage):
    assert works_again(kind)  # with everything compiled, so that only the hang is slow
    sabotage("hang")
    run = measure(ask(kind, time_limit=3))
    assert statuses(run) == {"before": "failed", "after": "ok", "best": "ok"}
    assert "after 3 s, which is the time limit" in run.totals["before"].reason
    assert '"invalidity": "timeout"' in t4_text(run)


@pytest.mark.faults
def test_a_cancel_stops_a_long_batch(kind, sabotage):
    sabotage("hang")
    checking = threading.Event()

    def work(progress):
        progress.listener = lambda _, doing: doing == "Checking before" and checking.set()
        return measure(ask(kind, time_limit=600), progress)

    job = Job(work)
    assert checking.wait(120)
    job.wait(1)  # until the batch is under way
    job.cancel()
    job.wait(60)
    assert (job.running, job.result, job.error) == (False, None, None)
    assert works_again(kind)


@pytest.mark.faults
def test_a_worker_killed_between_launches_is_replaced_unnoticed(kind):
    assert works_again(kind)
    os.kill(pid := QUEUES[kind].worker.pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert works_again(kind)


@pytest.mark.faults
def test_a_worker_killed_in_mid_batch_says_so(kind):
    def kill_while_timing(_, doing):
        if doing == "Timing":
            threading.Timer(0.3, os.kill, (QUEUES[kind].worker.pid, signal.SIGKILL)).start()

    long = SamplingOptions(seconds=60, precision=0, floor_us=0)
    question = ask(
        kind,
        Workload("fill", ((2**28 if kind == "gpu" else 2**24,),)),
        KernelChoice(),
        sampling=long,
    )
    run = measure(question, Progress(listener=kill_while_timing))
    assert "ended by SIGKILL" in run.totals["best"].reason
    assert works_again(kind)


@pytest.mark.faults
def test_losing_a_worker_while_timing_loses_no_verdict_and_no_later_shape(kind, sabotage):
    sabotage("wrong")
    executor = WorkerExecutor(kind)

    def kill(step):
        if step.doing == "Timing":
            os.kill(QUEUES[kind].worker.pid, signal.SIGKILL)

    long = SamplingOptions(seconds=60, precision=0, floor_us=0)
    candidates = [KernelChoice("before"), KernelChoice("after")]
    timed = executor.time(Batch(target=OpTarget(CAT), candidates=candidates, sampling=long), kill)
    assert ([point.status for point in timed.points], timed.lost) == (["wrong", "failed"], [])


def test_concurrent_jobs_each_get_their_own_result():
    sizes = [1000, 2000, 3000]
    questions = [ask("cpu", Workload("fill", ((size,),))) for size in sizes]
    jobs = [Job(lambda progress, each=each: measure(each, progress)) for each in questions]
    for job in jobs:
        job.wait(120)
    assert [job.result.targets[0].output_elements for job in jobs] == sizes


@pytest.mark.faults
def test_a_sweep_attributes_a_fault_to_its_configuration_and_continues(sabotage, kind):
    sabotage("fault")
    knob, values = ("grain", [100_000, 100]) if kind == "cpu" else ("block", [128, 64])
    choice, axes = KernelChoice("before"), {knob: values}
    run = measure(Request(mix=Mix.of(CAT), choice=choice, device=kind, axes=axes, goal="sweep"))
    assert [point.status for point in run.points] == ["failed", "ok"]
