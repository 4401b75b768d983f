import json
from dataclasses import replace

import pytest

from gridstride.explore.execution.point import Point
from gridstride.explore.request.request import Request
from gridstride.explore.runs.file import serialize_run
from gridstride.explore.search.measuring import measure
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.runtime.cpu.detection import BUSY_CPU_NOTE
from gridstride.kernels.runtime.statistics import Interval, median_interval
from gridstride.kernels.workload import Workload
from tests.explore.runs import samples
from tests.terminal import answer, gridstride, refusal

SWEEP = "tune cat --distribution giants --preset after --sweep block"


def run_at(pretend_gpu, line, latency):
    pretend_gpu.latency = latency
    return answer(line)["run"]


@pytest.mark.parametrize(
    ("factor", "status", "verdict"),
    [
        (1, 0, "no clear difference"),
        (1.03, 0, "undecided"),
        (1.045, 0, "slower"),
        (1.1, 1, "slower"),
        (0.8, 0, "faster"),
    ],
)
def test_the_gate_fails_only_on_a_clear_slowdown_past_its_limit(
    pretend_gpu, factor, status, verdict
):
    pretend_gpu.noise = 0.002
    a = run_at(pretend_gpu, SWEEP, lambda plan: plan.block_threads)
    b = run_at(pretend_gpu, SWEEP, lambda plan: plan.block_threads * factor)
    result = answer("compare --fail-above 5%", a, b, status=status)
    assert len(result["matched"]) == 5
    assert result["matched"][0]["verdict"] == verdict
    assert result["matched"][0]["ratio"]["value"] == pytest.approx(factor, rel=0.01)


def test_a_configuration_that_is_no_longer_right_fails_the_gate(pretend_gpu):
    wrong = Point(status="wrong", reason="It differs.")
    a = run_at(pretend_gpu, SWEEP, lambda plan: 10.0)
    b = run_at(pretend_gpu, SWEEP, lambda plan: wrong if plan.block_threads == 64 else 10.0)
    assert "block size 64" in answer("compare --fail-above 50%", a, b, status=1)["regressions"]
    assert answer("compare --fail-above 50%", b, a)["ok"]


def test_two_kernels_on_one_workload_are_compared(pretend_gpu):
    a, b = (
        answer(f"run tile --shape 64,4096 --alone --preset {p}")["run"] for p in ("before", "best")
    )
    ((pair),) = answer("compare", a, b)["matched"]
    assert (pair["configuration"], pair["verdict"]) == ("before → best", "faster")


def test_runs_of_different_work_are_not_compared(pretend_gpu):
    a, b = (answer(f"run fill --shape {size}")["run"] for size in (1000, 2000))
    assert "did different work" in refusal("compare", a, b)
    assert "Write the percentage with a %" in refusal("compare --fail-above 0.05", a, a)


def test_files_compare_without_being_imported(tmp_path, store):
    for name, seconds in (("a", 0.002), ("b", 0.0023)):
        (tmp_path / name).write_text(json.dumps(samples.nvbench(seconds)))
    result = answer("compare --fail-above 10%", tmp_path / "a", tmp_path / "b", status=1)
    assert result["regressions"] == ["copy, BlockSize 64, Elements 10"]
    assert not store.listing().summaries


def test_mixes_with_other_weights_are_not_compared(pretend_gpu, tmp_path):
    def tuned(weight):
        mix = {"op": "fill", "workloads": [{"shapes": [9000], "weight": weight}, {"shapes": [7]}]}
        (file := tmp_path / "mix.json").write_text(json.dumps(mix))
        return answer("tune --sweep block", file)["run"]

    assert "different weights" in refusal("compare", tuned(3), tuned(5))


def test_a_run_that_was_cut_off_cannot_pass_the_gate(tmp_path):
    (whole := tmp_path / "a.json").write_text(json.dumps(samples.CACHE))
    (cut := tmp_path / "b.json").write_text(samples.unclosed_cache()[:-25])
    assert "B was interrupted" in refusal("compare --fail-above 5%", whole, cut)
    assert answer("compare", whole, cut)["only_in_a"] == 1


def cache_with(tmp_path, name, times, **more):
    record = {"block_size_x": 32, "time": sum(times) / len(times), "times": times}
    cache = {"tune_params_keys": ["block_size_x"], "cache": {"32": record}, **more}
    (tmp_path / name).write_text(json.dumps(cache))
    return tmp_path / name


@pytest.mark.parametrize(
    ("times", "status"), [([2] * 6 + [9], 1), ([1] * 6 + [9], 0), ([1] * 4 + [3] * 3, 2)]
)
def test_an_outlier_neither_hides_a_slowdown_nor_makes_one(tmp_path, times, status):
    a, b = cache_with(tmp_path, "a", [1] * 7), cache_with(tmp_path, "b", times)
    assert answer("compare --fail-above 5%", a, b, status=status)["ok"] == (not status)


def test_states_that_b_skipped_cannot_pass(tmp_path):
    skipped = samples.nvbench()
    for state in skipped["benchmarks"][0]["states"]:
        state |= {"is_skipped": True, "summaries": None}
    for name, document in (("a", samples.nvbench()), ("b", skipped)):
        (tmp_path / name).write_text(json.dumps(document))
    message = refusal("compare --fail-above 5%", tmp_path / "a", tmp_path / "b")
    assert (
        "do not show whether B is slower than A. Run B skipped 3 configurations that run A timed"
        in message
    )


def test_a_cut_off_run_cannot_pass_as_t4_either(tmp_path):
    (whole := tmp_path / "a.json").write_text(json.dumps(samples.CACHE))
    (cut := tmp_path / "b.json").write_text(samples.unclosed_cache()[:-25])
    gridstride("export", cut, "-o", exported := tmp_path / "b.t4.json")
    assert "B was interrupted" in refusal("compare --fail-above 5%", whole, exported)
    exported.write_text(json.dumps({"results": json.loads(exported.read_text())["results"]}))
    assert "B lacks 1 configuration" in refusal("compare --fail-above 5%", whole, exported)


def test_the_finding_names_kernels_that_differ(tmp_path, pretend_gpu):
    a, b = (cache_with(tmp_path, name, [1] * 7, kernel_name=name) for name in ("add", "gemm"))
    assert "different kernels: 'add' and 'gemm'" in answer("compare", a, b)["finding"]
    ours, other = (answer(SWEEP.replace("after", preset))["run"] for preset in ("after", "best"))
    assert "'per_tensor' and 'balanced'" in answer("compare", ours, other)["finding"]
    assert "different kernels" not in answer("compare", ours, ours)["finding"]


@pytest.fixture(scope="module")
def cpu_run():
    workload = Workload("fill", ((200_000,),))
    return measure(
        Request.launch(workload=workload, choice=KernelChoice(), device="cpu", libraries=[])
    )


def retimed(run, file, kernel_us, copy_us, disturbances=()):
    samples_us = tuple(kernel_us * (1 + n / 1000) for n in range(9))
    figures = {"latency_us": median_interval(samples_us), "copy": Interval(*[copy_us] * 3)}
    points = [replace(point, samples_us=samples_us, **figures) for point in run.points]
    file.write_bytes(serialize_run(run.with_changes(points=points, disturbances=[*disturbances])))
    return file


@pytest.mark.parametrize("form", ["json", "t4"])
@pytest.mark.parametrize(
    ("kernel_us", "copy_us", "disturbances", "status"),
    [
        (30, 30, [], 0),
        (34, 34, [], 0),  # the machine was a little slower
        (60, 60, [], 2),  # or so much slower that it would hide anything
        (36, 30, [], 2),
        (60, 30, [], 1),
        (45, 22, [], 1),  # twice the work on a machine that was quicker
        (8000, 30, [BUSY_CPU_NOTE], 2),
        (30, 30, [BUSY_CPU_NOTE], 2),
    ],
)
def test_on_a_cpu_the_copy_tells_the_machines_change_from_the_kernels(
    cpu_run, tmp_path, kernel_us, copy_us, disturbances, status, form
):
    a = retimed(cpu_run, tmp_path / "a", 30, 30)
    b = retimed(cpu_run, tmp_path / "b", kernel_us, copy_us, disturbances)
    for file in (a, b):
        file.write_bytes(gridstride("export", file, "--format", form).stdout_bytes)
    result = answer("compare --fail-above 5%", a, b, status=status)
    assert (f"During run B: {BUSY_CPU_NOTE}" in result["notes"]) == bool(disturbances)


def test_a_configuration_is_either_matched_or_left_out(pretend_gpu):
    a, b = (
        answer(f"run tile --shape 64,4096 --alone --preset {p}")["run"] for p in ("before", "best")
    )
    result = answer("compare", a, b)
    assert (len(result["matched"]), result["only_in_a"], result["only_in_b"]) == (1, 0, 0)


def test_a_run_that_lacks_the_baselines_best_configuration_is_incomplete(tmp_path):
    def cache_of(name, times):
        records = {
            str(block): {"block_size_x": block, "time": time, "times": [time] * 9}
            for block, time in times.items()
        }
        cache = {"tune_params_keys": ["block_size_x"], "cache": records}
        (tmp_path / name).write_text(json.dumps(cache))
        return tmp_path / name

    a = cache_of("a.json", {32: 1.0, 64: 0.999})
    b = cache_of("b.json", {32: 1.0})
    result = answer("compare --fail-above 50%", a, b, status=2)
    assert result["only_in_a"] == 0
    assert len(result["undecided"]) == 1


def test_the_users_own_runs_are_called_measured_and_imports_recorded(pretend_gpu, tmp_path):
    own = answer("run fill --shape 1000")["run"]
    result = answer("compare", own, own)
    assert [source.split()[0] for source in result["sources"]] == ["measured", "measured"]
    assert result["sources"][0] in result["notes"][0]
    imported = cache_with(tmp_path, "a.json", [1.0] * 9)
    assert answer("compare", imported, imported)["sources"][0].split()[0] == "recorded"
