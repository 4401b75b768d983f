"""Tuning a user's kernel with no GPU."""

from dataclasses import replace

import pytest

from gridstride.explore.execution.jobs import Progress
from gridstride.explore.model import simulation_pool
from gridstride.explore.model.calibration import reference_calibration
from gridstride.explore.model.simulated_search import simulated_search
from gridstride.explore.report.sweep_findings import near_miss_note
from gridstride.explore.request.source_request import source_tuning_request
from gridstride.explore.runs.records.recommendation import clear_estimated_ratio, recommend
from gridstride.explore.workloads.kernel_file import description_to_toml
from gridstride.kernels.errors import InputError
from gridstride.kernels.targets.simulating import SimulatedVerdict
from gridstride.kernels.targets.source.simulator import SourceSimulator
from tests.kernels.targets.describing import SAXPY, saxpy
from tests.terminal import answer, refusal

MODEL = reference_calibration().for_simulations()
ONE_EACH = SAXPY.replace("; i < n; i += gridDim.x * blockDim.x)", "; i < n; i = n)")
# This is fast with a STEP above 1, because it then skips elements.
SKIPS = SAXPY.replace("for (", "if (blockIdx.x % STEP == 0) for (")


def small_blocks(**fields):
    """Describe a saxpy that starts with blocks so small that starting them limits it."""
    defaults = {"values": {"n": "2^24"}, "start": {"block": 32}, "sweep": {"block": [32, 64, 512]}}
    return saxpy(**defaults | fields)


def search(description, model=MODEL, **options):
    request = source_tuning_request(description, model.gpu)
    return simulated_search(request, model, Progress(), **options)


def test_a_clearly_faster_configuration_is_checked_and_recommended():
    run = search(small_blocks())
    best = recommend(run)
    assert (run.source, run.error_band) == ("estimated", MODEL.error_band)
    assert best.point.values == {"block": 512}
    assert best.point.finalist
    assert best.speed_up_over("start").value > 3


def test_the_start_is_kept_unless_the_gain_exceeds_the_error_band():
    speed_up = recommend(search(small_blocks())).speed_up_over("start").value
    for high, changes in ((0.99 * speed_up, True), (1.01 * speed_up, False)):
        best = recommend(search(small_blocks(), replace(MODEL, error_band=(0.9, high))))
        assert best.changes_anything == changes
        assert ("512" in near_miss_note(best)) != changes


def test_an_untested_gpu_needs_at_least_the_gain_that_a_tested_one_does():
    assert clear_estimated_ratio(None) >= clear_estimated_ratio(MODEL.error_band)


def test_a_configuration_that_is_fast_because_it_is_wrong_is_never_ranked():
    sweep = {"STEP": [1, 2, 4], "block": [32, 512]}
    run = search(small_blocks(code=SKIPS, constants={"STEP": 1}, sweep=sweep))
    best = recommend(run)
    assert best.point.values == {"STEP": 1, "block": 512}
    statuses = {tuple(point.values.values()): point.status for point in run.points}
    assert statuses[2, 512] == statuses[4, 512] == "wrong"


def test_grid_caps_are_dropped_for_a_kernel_with_no_grid_stride_loop():
    run = search(small_blocks(code=ONE_EACH, sweep={"grid_cap": ["1/sm", "8/sm", "none"]}))
    assert [point.values for point in run.points] == [{"grid_cap": "none"}]


def test_a_configuration_that_could_not_be_checked_does_not_replace_the_start(monkeypatch):
    check = SourceSimulator.check

    def check_only_the_start(simulator, knobs):
        is_start = knobs.get("block", 32) == 32
        return check(simulator, knobs) if is_start else SimulatedVerdict("unchecked", "Too big.")

    monkeypatch.setattr(SourceSimulator, "check", check_only_the_start)
    run = search(small_blocks())
    assert not recommend(run).changes_anything
    assert any("Too big." in remark for remark in run.remarks)


def test_subprocesses_give_the_same_estimates(monkeypatch):
    def latencies(run):
        return {point.values["block"]: point.latency_us for point in run.points}

    local = latencies(search(small_blocks()))
    assert latencies(search(small_blocks(), is_isolated=True)) == local
    monkeypatch.setattr(simulation_pool, "_WORTH_SUBPROCESSES_SECONDS", 0)
    monkeypatch.setattr(simulation_pool, "_MIN_TIMED_COUNTS", 1)
    assert latencies(search(small_blocks())) == local


def test_arrays_that_do_not_fit_in_the_gpu_are_refused():
    huge = {"x": {"length": "2^35"}}
    with pytest.raises(InputError, match="of memory"):
        search(small_blocks(changed=huge))


def test_the_command_claims_an_error_band_only_for_a_tested_gpu(tmp_path):
    path = tmp_path / "saxpy.toml"
    path.write_text(description_to_toml(small_blocks()))
    tested = answer("tune --gpu h100", path)
    assert (tested["source"], tested["run"]) == ("estimated", None)
    assert tested["best"]["knobs"]["block"] == 512
    low, high = tested["error_band"]
    assert 0.5 < low < 1 < high < 2
    untested = answer("tune --gpu t4", path)
    assert untested["error_band"] is None
    assert untested["best"]["latency_us"] > 5 * tested["best"]["latency_us"]
    assert "--sizes" in refusal("tune --gpu h100 --sizes n=2^10..2^12", path)
    assert "bandwidth" in refusal("tune --gpu sm_86", path)
