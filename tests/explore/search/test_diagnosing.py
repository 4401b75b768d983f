"""`run FILE` and `tune FILE` show what the simulator finds beside the measured latency."""

import json

import pytest

from gridstride.explore.execution.point import Point
from gridstride.explore.report.exports.html import report_html
from gridstride.explore.report.run_report import run_report
from gridstride.explore.runs.file import read_run, serialize_run
from gridstride.explore.search import diagnosing
from gridstride.explore.workloads import EXAMPLES
from gridstride.explore.workloads.kernel_file import description_to_toml
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import find_gpu
from gridstride.kernels.targets.source.target import SourceTarget
from tests.kernels.targets.describing import SAXPY, saxpy
from tests.terminal import answer, gridstride

BODY = "y[i] = a * x[i] + y[i];"
STRIDED = SAXPY.replace(BODY, "y[i] = a * x[i % 256 * (n / 256) + i / 256] + y[i];")
RACING = SAXPY.replace(BODY, "y[0] += a * x[i];")
LARGE = {"values": {"n": 2**22}}


@pytest.fixture
def describe(tmp_path, pretend_gpu, store, monkeypatch):
    """Write a description of a variant of SAXPY. A busy test machine gets time to simulate it."""
    monkeypatch.setattr(diagnosing, "SIMULATION_SECONDS", 30)
    monkeypatch.setattr(diagnosing, "WAIT_SECONDS", 60)

    def write(code, **fields):
        (tmp_path / "k.cu").write_text(code)
        path = tmp_path / "k.toml"
        path.write_text(description_to_toml(saxpy(code=code, **LARGE, **fields), "k.cu"))
        return path

    return write


def kinds_and_lines(problems):
    return [(problem["kind"], problem["line"]) for problem in problems]


@pytest.mark.parametrize("command", ["run", "tune"])
def test_every_view_of_a_run_has_the_same_findings(describe, store, command):
    printed = answer(command, describe(STRIDED, sweep={"block": [128, 256]}))
    simulated = printed["simulated"]
    assert kinds_and_lines(simulated["findings"]) == [("uncoalesced", 4)]
    assert simulated["sampled"]
    assert not simulated["findings"][0]["is_about_launch"]
    assert "not the launch" in printed["finding"]

    message = simulated["findings"][0]["message"]
    report = run_report(store.open(printed["run"]))
    assert report.table("findings").values("message") == [message]
    assert message in report_html(report)
    assert message in gridstride("runs show", printed["run"]).stdout
    assert answer("runs show", printed["run"])["simulated"] == simulated


def test_a_race_is_reported_although_the_output_passed(describe):
    printed = answer("run", describe(RACING))
    assert printed["verified"]
    assert kinds_and_lines(printed["simulated"]["errors"]) == [("race", 4)]
    assert "race" in printed["finding"]


def test_a_wrong_output_gets_the_line_of_its_bug(describe, pretend_gpu):
    pretend_gpu.latency = lambda plan: Point({}, "wrong", "It wrote outside y.")
    printed = answer("run", describe(SAXPY.replace("i < n", "i <= n")), status=1)
    assert ("out_of_bounds", 4) in kinds_and_lines(printed["simulated"]["errors"])


def test_a_launch_that_tuning_fixes_is_not_reported(describe, pretend_gpu):
    pretend_gpu.latency = lambda plan: 20 + 3000 / plan.block_threads
    path = describe(SAXPY, block="threads", constants={"threads": 8}, sweep={"threads": [8, 256]})
    (finding,) = answer("run", path)["simulated"]["findings"]
    assert (finding["kind"], finding["is_about_launch"]) == ("underfilled", True)
    tuned = answer("tune", path)
    assert tuned["best"]["knobs"]["threads"] == 256
    assert tuned["simulated"]["findings"] == []


def test_a_kernel_that_cannot_be_simulated_is_still_measured(describe):
    matrix_move = 'asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(n));'
    printed = answer("run", describe(SAXPY.replace("  for (", f"{matrix_move} for (")))
    assert printed["latency_us"]
    assert printed["simulated"] is None


@pytest.mark.parametrize("limit", ["SIMULATION_SECONDS", "WAIT_SECONDS"])
def test_a_simulation_that_takes_too_long_is_left_out(describe, monkeypatch, limit):
    monkeypatch.setattr(diagnosing, "START_SECONDS", 0)
    monkeypatch.setattr(diagnosing, limit, 0)
    long_loop = "for (int k = 0; k < 100000; ++k) y[i] = a * x[i] + y[i] * y[i];"
    printed = answer("run", describe(SAXPY.replace(BODY, long_loop)))
    assert printed["latency_us"]
    assert printed["simulated"] is None


def test_a_crashed_simulation_costs_neither_the_run_nor_a_new_process(describe, monkeypatch):
    started = []

    class KilledSubprocess(diagnosing.Subprocess):
        def __init__(self, **environment):
            super().__init__(**environment)
            started.append(self)
            self.kill()

    monkeypatch.setattr(diagnosing, "Subprocess", KilledSubprocess)
    printed = answer("tune", describe(STRIDED, sweep={"block": [64, 1024]}))
    assert printed["best"]["gains"]
    assert printed["simulated"] is None
    assert len(started) == 1


def test_a_long_loop_is_not_reported_as_a_hang_or_as_good():
    search = "while (sqrtf(k++) < 1e4f * a) {}"
    target = SourceTarget(saxpy(code=SAXPY.replace(BODY, f"{{ int k = 0; {search} y[i] = k; }}")))
    diagnosis = target.diagnose(KernelChoice(), find_gpu("H100"), seconds=0.3)
    assert diagnosis is None


def test_a_run_that_was_saved_without_a_simulation_opens(describe, store):
    run = store.open(answer("run", describe(STRIDED))["run"])
    document = json.loads(serialize_run(run))
    del document["simulated"]
    older = read_run(json.dumps(document).encode())
    assert older.points == run.points
    assert "findings" not in [table.id for table in run_report(older).tables]


@pytest.mark.gpu
@pytest.mark.parametrize("command", ["run", "tune"])
def test_a_measured_transpose_gets_its_finding(store, command):
    printed = answer(command, EXAMPLES / "findings" / "uncoalesced_slow.toml")
    assert kinds_and_lines(printed["simulated"]["findings"]) == [("uncoalesced", 7)]
