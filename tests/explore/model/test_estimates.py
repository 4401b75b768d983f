import pytest

from gridstride.explore.execution.jobs import Progress
from gridstride.explore.model import estimate as estimating
from gridstride.explore.model.calibration import MeasuredWorkload, scaled_calibration
from gridstride.explore.model.fitting import ALL_KERNELS, accuracy_by_kernel, calibrate
from gridstride.explore.model.random_workloads import random_workloads
from gridstride.explore.model.replay import replay_search
from gridstride.explore.report.sweep_findings import sweep_finding
from gridstride.explore.report.sweep_tables import all_points_table
from gridstride.explore.request.request import Request
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.workloads.distributions import Lognormal, default_workload, make_workload
from gridstride.explore.workloads.mix import Mix
from gridstride.explore.workloads.plans import plan_workload
from gridstride.kernels.ops import all_ops
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.workload import Workload
from tests.explore.pretend_gpu import DEVICE, SPEC, true_latency
from tests.terminal import answer, gridstride, refusal


@pytest.fixture
def h100(store):
    return RecordingLibrary.for_store(store).calibration(GPUS["h100"], "cat")


def simulated_measurements(seed, workloads):
    for workload, choices in random_workloads(seed, workloads, SPEC):
        unmeasured = MeasuredWorkload(workload=workload, choices=choices, latencies_us=[])
        latencies = list(map(true_latency, unmeasured.plans(SPEC)))
        yield unmeasured.model_copy(update={"latencies_us": latencies})


def test_fitting_recovers_known_constants():
    calibration = calibrate(
        SPEC, list(simulated_measurements(0, 60)), list(simulated_measurements(1, 10))
    )
    assert calibration.device_costs["copy_rate"] == pytest.approx(DEVICE.copy_rate, rel=0.05)
    assert calibration.device_costs["block"] == pytest.approx(DEVICE.block, rel=0.05)
    assert calibration.accuracy[ALL_KERNELS].median_error < 0.02


def test_the_shipped_accuracy_is_that_of_this_model_on_workloads_it_was_not_fitted_to(h100):
    assert not any(a.workload == b.workload for a in h100.tested_on for b in h100.fitted_to)
    assert h100.accuracy[ALL_KERNELS].settings >= 300
    for op, accuracy in accuracy_by_kernel(h100).items():
        assert accuracy.median_error == pytest.approx(h100.accuracy[op].median_error, rel=0.02)


@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("cat --distribution giants --preset after", "starting blocks"),
        ("cat --distribution giants", "moving bytes"),
        ("cat --distribution giants --grid-cap 8", "too little work in flight"),
        ("tile --shape 131072,64 --preset before", "wasted sectors"),
        ("fill --distribution equal --count 500 --size 100", "launches"),
    ],
)
def test_the_largest_part_names_the_cause(store, line, part):
    result = answer(f"estimate {line} --gpu h100")
    assert max(result["parts_us"], key=result["parts_us"].get) == part
    assert sum(result["parts_us"].values()) == pytest.approx(result["latency_us"])
    assert result["error_band_us"][0] < result["latency_us"] < result["error_band_us"][1]
    assert result["source"] == ("recorded" if line.endswith(("after", "giants")) else "estimated")


@pytest.mark.parametrize("cap", ["8/sm", "1056"])
def test_a_recorded_point_wins_over_its_estimate(store, cap):
    result = answer("estimate cat --distribution giants --preset after --gpu h100 --grid-cap", cap)
    assert (result["source"], result["latency_us"]) == ("recorded", pytest.approx(90.8, rel=0.02))


@pytest.mark.parametrize("knob", ["--grid-cap 9/sm", "--grid-cap 8/sm --vector-bytes 8"])
def test_a_different_launch_does_not_match_a_recorded_point(store, knob):
    line = f"estimate cat --distribution giants --preset after --gpu h100 {knob}"
    assert answer(line)["source"] == "estimated"


def test_a_sweep_with_no_gpu_takes_each_point_from_the_recording_where_it_can(store, h100):
    request = Request(
        mix=Mix.of(default_workload(all_ops()["cat"])),
        choice=KernelChoice("after"),
        device="gpu",
        axes={"grid_cap": ["8/sm", "9/sm"]},
        goal="sweep",
    )
    sweep = replay_search(
        request, h100, RecordingLibrary.for_store(store).recorded_latency, Progress()
    )
    assert all_points_table(sweep).values("source") == ["recorded", "estimated"]
    assert sweep.points[0].latency_us.value == pytest.approx(90.8, rel=0.02)
    assert "µs (recorded), compared with 32" in sweep_finding(sweep)


def test_what_does_not_fit_in_gpu_memory_has_no_estimate(store):
    assert "4.4 TB but the H100 80GB HBM3 has 85.0 GB" in refusal(
        "estimate fill --shape 2^40 --gpu h100"
    )


def test_no_latency_is_invented(store):
    assert "cannot estimate" in refusal("estimate fill --shape 9 --gpu sm_86")
    illegal = answer("estimate pad --shape 1,128000,9 --preset before --gpu h100", status=1)
    assert illegal["latency_us"] is None


@pytest.mark.parametrize(
    "op", [op for op in all_ops().values() if not op.joins_shapes], ids=lambda op: op.name
)
def test_representatives_of_a_long_list_come_close_to_estimating_every_call(h100, op, monkeypatch):
    workload = make_workload(op, Lognormal(count=200), "float32", 256, op.settings_class())
    plans = plan_workload(workload, KernelChoice(), h100.gpu)
    quick = estimating.estimate(plans, h100).latency_us.value
    monkeypatch.setattr(estimating, "_MAX_CALLS_ESTIMATED_EXACTLY", 1000)
    assert quick == pytest.approx(estimating.estimate(plans, h100).latency_us.value, rel=0.03)


def test_each_kernel_is_within_12_percent_and_its_band_holds_nine_in_ten(h100):
    functions = {
        next(iter(k.entries())).partition("<")[0]
        for op in all_ops().values()
        for k in op.gpu_kernels
    }
    assert h100.accuracy.keys() == functions | {ALL_KERNELS}
    for name, accuracy in h100.accuracy.items():
        assert accuracy.median_error <= 0.12, name
        assert accuracy.within_band >= 0.9, name


@pytest.mark.parametrize(("cap", "recorded"), [(16, 199), (8, 91), (4, 107), (2, 155)])
def test_the_model_follows_the_opening_cat_through_its_caps(h100, cap, recorded):
    choice = KernelChoice("after", knobs={"grid_cap": f"{cap}/sm"})
    (plan,) = plan_workload(default_workload(all_ops()["cat"]), choice, h100.gpu).per_call
    low, high = h100.error_band([plan])
    assert low <= recorded / h100.latency_us(plan) <= high


def test_the_model_alone_finds_the_opening_cats_best_cap(h100):
    def latency(cap):
        choice = KernelChoice("after", knobs={"grid_cap": f"{cap}/sm"})
        return h100.latency_us(plan_workload(workload, choice, h100.gpu).per_call[0])

    workload = default_workload(all_ops()["cat"])
    assert min((1, 2, 3, 4, 6, 8, 12, 16, 32), key=latency) == 8


@pytest.mark.parametrize(("dtype", "wasteful"), [("uint8", True), ("float32", False)])
def test_plan_and_estimate_agree_on_whether_sectors_are_wasted(store, dtype, wasteful):
    line = f"cat --distribution equal --count 64 --dtype {dtype} --preset after --gpu h100"
    result = answer(f"estimate {line}")
    assert (result["parts_us"]["wasted sectors"] > 0.2 * result["latency_us"]) == wasteful
    assert ("of the sectors that they touch" in gridstride(f"plan {line}").stdout) == wasteful


@pytest.mark.parametrize(("gpu", "gigabytes_per_second"), [("t4", 320), ("rtx4090", 1008)])
def test_a_scaled_estimate_follows_bandwidth_and_has_no_band(store, gpu, gigabytes_per_second):
    result = answer(f"estimate cat --shape 268435456 --shape 1024 --gpu {gpu}")
    assert 1 < result["latency_us"] / (2 * 2**30 / gigabytes_per_second / 1e3) < 1.25
    assert (result["error_band_us"], result["carried_from"]) == (None, "H100")
    assert answer("estimate fill --shape 99999 --gpu h100")["carried_from"] is None


def test_every_gpu_has_estimates_and_they_are_never_under_its_bandwidth():
    (call,) = Workload("fill", ((2**28,),)).calls
    for gpu in GPUS.values():
        latency_us = scaled_calibration(gpu).latency_us(
            all_ops()["fill"].plan(call, KernelChoice(), gpu)
        )
        assert 0.85 < latency_us / (2**30 / gpu.gigabytes_per_second / 1e3) < 3, gpu.name


def test_tune_estimates_for_a_named_gpu_and_saves_nothing(store):
    line = "tune cat --distribution giants --preset after --gpu", "Tesla T4"
    result = answer(*line)
    assert (result["source"], result["run"]) == ("estimated", None)
    assert result["best"]["knobs"]["grid_cap"] != "none"
    assert "model of the H100" in gridstride(*line).stdout
    assert not store.listing().summaries


def test_an_estimate_beats_a_recorded_start_only_by_more_than_its_error():
    assert not answer("tune fill --distribution lognormal --count 16 --gpu h200")["best"]["gains"]
    assert answer("tune cat --distribution giants --preset after --gpu h200")["best"]["gains"]
