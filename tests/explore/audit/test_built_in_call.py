"""Opening a profiled call as a built-in op, and repeating it in a script."""

import pytest

from gridstride.explore.audit.built_in_call import built_in_call_for, estimate_tuned_us
from gridstride.explore.audit.inputs import regrid_script_for_caller
from gridstride.explore.report.report import Metric
from gridstride.explore.report.verdict import Verdict
from gridstride.explore.report.verdicts.profiled_call import tuning_outlook, with_profiled_time
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.runs.store import Store
from gridstride.kernels.planning.specs import GPUS
from tests.explore.audit.profiles import kernel, operator
from tests.explore.audit.test_findings import audit_of

IMAGE = [8, 16, 32, 32]
CONTIGUOUS = [16384, 1024, 32, 1]
CHANNELS_LAST = [16384, 1, 512, 16]
SLICED = [32768, 2048, 64, 1]


def site_of(by, name="k", dur=100):
    return audit_of(kernel(name, by=by, dur=dur)).kernels[0].sites[0]


def with_strides(name, strides):
    shapes, values, all_strides = {
        "fill_": ([IMAGE], [""], [strides]),
        "cat": ([[IMAGE, IMAGE], []], ["", "1"], [[strides, strides], []]),
        "upsample_bilinear2d": ([IMAGE, [], []], ["", "[64, 64]", "False"], [strides, [], []]),
    }[name]
    name, inputs = operator(f"aten::{name}", shapes, values)
    return name, inputs | {"Input Strides": all_strides}


@pytest.mark.parametrize(
    ("name", "strides", "has_same_layout", "is_permuted"),
    [
        ("cat", CONTIGUOUS, True, False),
        ("cat", CHANNELS_LAST, True, True),
        ("cat", SLICED, False, False),
        ("fill_", CHANNELS_LAST, True, False),
        ("fill_", SLICED, False, False),
        ("upsample_bilinear2d", CONTIGUOUS, True, False),
        ("upsample_bilinear2d", CHANNELS_LAST, False, False),
    ],
)
def test_tuning_is_offered_only_for_the_same_layout(name, strides, has_same_layout, is_permuted):
    call = built_in_call_for(site_of(with_strides(name, strides)))
    assert (call.has_same_layout, call.is_permuted) == (has_same_layout, is_permuted)
    assert tuning_outlook(call, lambda: 1.0)[0] == has_same_layout


@pytest.mark.parametrize(("profiled_us", "can_help"), [(3, False), (31, False), (300, True)])
def test_tuning_is_offered_only_if_it_beats_the_profile(profiled_us, can_help):
    call = built_in_call_for(site_of(operator("aten::fill_", [[25_000_000]]), dur=profiled_us))
    library = RecordingLibrary.for_store(Store.of_owner())
    assert call.choice.preset == "best"
    outlook = tuning_outlook(call, lambda: estimate_tuned_us(call, GPUS["h100"], library))
    assert outlook[0] == can_help


@pytest.mark.parametrize(
    ("profiled_us", "tone", "values"), [(25, "neutral", [25, 40]), (120, "good", [120, 40, 3])]
)
def test_a_gain_is_measured_against_the_profile(profiled_us, tone, values):
    figures = {"start_us": 80, "latency_us": 40, "speed_up": 2}
    metrics = [Metric(key, key, value, "") for key, value in figures.items()]
    verdict = with_profiled_time(Verdict("good", "Try block 256.", metrics), profiled_us)
    assert (verdict.tone, [metric.value for metric in verdict.metrics]) == (tone, values)


def test_cats_dtype_comes_from_an_older_kernels_name():
    name = "void at::native::CatArrayBatchedCopy<c10::Half, unsigned int, 4>(c10::Half*)"
    call = built_in_call_for(site_of(with_strides("cat", CONTIGUOUS), name))
    assert call.workload.dtype == "float16"


@pytest.mark.parametrize(
    ("name", "shapes", "types", "values", "expected"),
    [
        ("div", [[64], []], ["float", "long int"], ["", ""], ["torch", "..."]),
        ("div", [[64], []], ["float", "long int"], ["", "1024"], ["torch", "1024"]),
        ("mul", [[], [64]], ["double", "float"], ["", ""], ["...", "torch"]),
        ("add_", [[], []], ["long int", "long int"], ["", ""], ["torch", "..."]),
        ("eq", [[], []], ["long int", "Scalar"], ["", "0"], ["torch", "0"]),
    ],
)
def test_a_script_never_invents_a_scalars_value(name, shapes, types, values, expected):
    inputs = {"Input Dims": shapes, "Input type": types, "Concrete Inputs": values}
    script = regrid_script_for_caller(site_of((f"aten::{name}", inputs)).caller, "k")
    arguments = [line.strip() for line in script.splitlines() if line.startswith("    ")]
    assert len(arguments) == len(expected)
    assert all(map(str.startswith, arguments, expected))
