import doctest
import json
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gridstride.explore.limits import prediction as prediction_module
from gridstride.explore.limits.mistakes import MISTAKES
from gridstride.explore.limits.parameters import build_probe
from gridstride.explore.limits.prediction import Prediction, error_texts
from gridstride.explore.report.plots.limits import (
    gauges_figure,
    last_waves_figure,
    occupancy_curves,
)
from gridstride.kernels.planning.geometry import Probe
from gridstride.kernels.planning.limits import find_violations
from gridstride.kernels.planning.occupancy import Resources
from gridstride.kernels.planning.specs import CAPABILITIES, GPUS
from tests.terminal import answer, refusal

H100, ONE = GPUS["h100"], (1, 1, 1)
USUAL = {name: gpu for name, gpu in CAPABILITIES.items() if name != "6.2"}  # half the registers
SAMPLES = Path(__file__).parents[4] / "shared" / "data"


def outside_samples(name):
    if not (SAMPLES / name).exists():
        pytest.skip(f"{name} is not part of the repository, and is not beside it")
    return json.loads((SAMPLES / name).read_text())


def limits(prediction):
    return [violation.limit for violation in prediction.violations]


def test_the_docstring_examples_are_correct():
    results = doctest.testmod(prediction_module)
    assert results.attempted
    assert not results.failed


def test_a_real_drivers_verdicts_and_blocks_per_sm():
    answers = outside_samples("driver_answers.json")
    for row in answers["launches"]:
        resources = Resources(
            row["registers"], row["static_smem"], row["dynamic_smem"], row["optin"]
        )
        probe = Probe(tuple(row["grid"]), tuple(row["block"]), resources)
        assert Prediction(H100, probe).status == row["driver"], row
    for row in answers["occupancy"]:
        resources = Resources(row["registers"], row["static_smem"], row["dynamic_smem"], True)
        occupancy = Prediction(H100, Probe(ONE, (row["block"], 1, 1), resources)).occupancy
        assert occupancy.blocks_per_sm == row["blocks_per_sm"], row


def test_launches_from_public_bug_reports():
    for case in outside_samples("launch_cases.json")["cases"]:
        resources = Resources(**{name: case[name] for name in vars(Resources()) if name in case})
        prediction = Prediction(
            GPUS[case["gpu"]], Probe(tuple(case["grid"]), tuple(case["block"]), resources)
        )
        assert limits(prediction) == case["violations"], case
        assert prediction.max_block_threads == case.get("max_block_threads", 1024), case


def test_a_real_drivers_verdicts_on_clusters_cooperative_launches_and_bounds():
    for row in outside_samples("driver_answers_clusters.json")["launches"]:
        asked = {name: value for name, value in row.items() if name != "driver" and value}
        assert Prediction(H100, build_probe(asked)).status == row["driver"], row


def test_launches_on_gpus_as_reports_name_them():
    for case in outside_samples("launch_cases_cards.json")["cases"]:
        flags = [
            f"--{name.replace('_', '-')}"
            + ("" if value is True else f"={str(value).strip('[]').replace(', ', ',')}")
            for name, value in case.items()
            if name not in ("what", "violations")
        ]
        result = answer("check", *flags, status=1 if case["violations"] else 0)
        assert [each["limit"] for each in result["violations"]] == case["violations"], case


@pytest.mark.parametrize(
    ("flags", "limit", "fix"),
    [
        ("h100 --grid 130 --cluster 4", "cluster.grid", "Round the grid up to 132"),
        ("h100 --grid 128 --cluster 16", "cluster.size", "NonPortableClusterSizeAllowed"),
        ("h100 --grid 128 --cluster 32 --non-portable", "cluster.size", "a cluster of 16"),
        ("a100 --grid 128 --cluster 2", "cluster.size", "Launch without clusters"),
        ("t4 --grid 161 --cooperative", "cooperative", "Launch 160 × 1 × 1 blocks"),
        ("t4 --grid 9 --launch-bounds 128", "launch_bounds", "at most 128 threads"),
        ("sm_86 --sms 10 --grid 61 --cooperative", "cooperative", "Launch 60 × 1 × 1 blocks"),
    ],
)
def test_each_kind_of_launch_has_its_limit_and_its_fix(flags, limit, fix):
    (broken,) = answer(f"check --block 256 --gpu {flags}", status=1)["violations"]
    assert broken["limit"] == limit
    assert fix in broken["message"]


@pytest.mark.parametrize("typed", ["96KB", "96 KiB", "96k", "0x18000", "98,304", "98304"])
def test_sizes_are_read_as_typed(typed):
    result = answer("check --gpu a100 --grid 1 --block 1 --dynamic-shared", typed, status=1)
    assert result["fixes"][0]["launches"][0]["dynamic_shared"] == 98_304


@pytest.mark.parametrize("gpu", USUAL.values(), ids=USUAL)
def test_each_classic_mistake_is_that_mistake_on_every_capability(gpu):
    predictions = [Prediction(gpu, mistake.probe) for mistake in MISTAKES.values()]
    broken = ["grid.y", "block.z", "block.threads", "grid.x", "registers", "shared"]
    assert list(map(limits, predictions)) == [*([limit] for limit in broken), [], []]
    assert [bool(each.index_warning) for each in predictions] == [False] * 6 + [True, False]
    assert [bool(each.fault) for each in predictions] == [False] * 7 + [True]


@pytest.mark.parametrize(
    ("probe", "fix"),
    [
        (Probe((1, 1, 200_000), ONE), "Launch 4 times (3 × 65,535 + 3,395), or move this axis"),
        (Probe((1, 131_070, 1), ONE), "Launch twice (65,535 + 65,535)"),
        (Probe((2**31, 1, 1), ONE), "Launch twice (2,147,483,647 + 1)."),
        (Probe((2**62, 1, 1), ONE), "The kernel needs a grid-stride loop"),
        (
            Probe(ONE, (1, 1, 128)),
            "1 × 1 × 64 with the grid multiplied by 1 × 1 × 2, or swap x and z",
        ),
        (Probe(ONE, (64, 64, 1)), "a block of 32 × 32 × 1 with the grid multiplied by 2 × 2 × 1."),
        (Probe((4, 4, 1), (32, 33, 1)), "32 × 32 × 1 in a grid of 4 × 5 × 1 (with a bounds check"),
        (Probe(ONE, (800, 1, 1), Resources(80)), "Use at most 768 threads: a block of 768 × 1"),
        (Probe(ONE, (800, 1, 1), Resources(80)), "or limit the kernel to 72"),
        (Probe(ONE, ONE, Resources(0, 16, 49_152)), "MaxDynamicSharedMemorySize, 49152)`."),
        (
            Probe(ONE, ONE, Resources(0, 50_000, 0, True)),
            "kernel's shared memory `extern __shared__`",
        ),
        (Probe(ONE, ONE, Resources(0, 0, 232_449, True)), "shared memory by 1 byte"),
        (Probe(ONE, ONE, Resources(0, 240_000, 0, True)), "At most 49,152 bytes can be static"),
    ],
)
def test_fixes_come_with_their_numbers(probe, fix):
    assert fix in Prediction(H100, probe).violations[0].fix


@pytest.mark.parametrize(
    ("blocks", "elements", "warning"),
    [
        (2**23, 2**31 - 1, None),
        (2**23 + 1, 2**31 - 1, "the last thread's index"),
        (1000, 2**31 - 1000, "`i += stride` reaches"),
        (1000, 2**31 - 256_000, None),
        (1000, 2**31, "elements, `int` indices"),
        (1000, 2**32, "`int` and `unsigned` indices"),
        (2**30, 0, None),
    ],
)
def test_index_overflow_is_warned_about(blocks, elements, warning):
    result = Prediction(H100, Probe((blocks, 1, 1), (256, 1, 1), elements=elements)).index_warning
    assert warning in result if warning else result is None


_sizes = st.sampled_from([1, 1, 1, 1, 2, 8, 32, 65, 1024, 1025, 65_536, 2**32 - 1, 0])
_bytes = st.sampled_from([0, 0, 0, 16, 49_152, 49_153, 70_000, 2**32 - 1])
_kinds = {
    "cluster": st.sampled_from(
        [None] * 6 + [(2, 1, 1), (3, 2, 1), (4, 4, 1), (0, 1, 1), (64, 1, 1)]
    ),
    "non_portable": st.booleans(),
    "cooperative": st.sampled_from([False, False, False, True]),
}
_probes = st.builds(
    Probe,
    st.tuples(_sizes, _sizes, _sizes),
    st.tuples(_sizes, _sizes, _sizes),
    st.builds(Resources, st.sampled_from([0, 1, 32, 80, 255, 256]), _bytes, _bytes, st.booleans()),
    **_kinds,
)


@settings(max_examples=300)
@given(st.sampled_from(list(CAPABILITIES.values())), _probes)
def test_gauges_and_errors_agree_with_the_verdict(gpu, probe):
    prediction = Prediction(gpu, probe)
    assert [gauge.limit for gauge in prediction.gauges if gauge.broken] == limits(prediction)
    assert bool(error_texts(prediction)) != prediction.ok


_awkward = st.builds(
    Probe,
    st.tuples(*[st.sampled_from([1, 1, 3, 16, 40_000, 65_535, 65_536, 200_000, 2**31])] * 3),
    st.tuples(*[st.sampled_from([1, 1, 4, 32, 33, 64, 128, 800, 2048])] * 3),
    st.builds(
        Resources,
        st.sampled_from([0, 32, 80, 168, 255]),
        *[st.sampled_from([0, 0, 0, 16, 50_000, 70_000, 240_000])] * 2,
        st.booleans(),
        st.sampled_from([0, 0, 0, 128]),
    ),
    **_kinds,
)


@settings(max_examples=600)
@given(st.sampled_from(list(CAPABILITIES.values())), st.one_of(_probes, _awkward))
@example(H100, Probe((16, 40_000, 1), (64, 64, 1)))
@example(H100, Probe((1, 65_535, 1), (32, 64, 1)))
@example(H100, Probe(ONE, (2048, 1, 1), Resources(80)))
@example(H100, Probe(ONE, (4, 4, 128)))
@example(H100, Probe(ONE, ONE, Resources(0, 240_000, 0, True)))
@example(GPUS["t4"], Probe(ONE, ONE, Resources(0, 70_000)))
def test_every_fix_is_legal_as_a_whole_and_covers_the_same_threads(gpu, probe):
    prediction, asked = Prediction(gpu, probe), probe.resources
    for fix in prediction.fixes:
        assert not any(find_violations(gpu, launch) for launch in fix.launches)
        assert {launch.resources.shared for launch in fix.launches} == {asked.shared}
        threads = sum(launch.blocks * launch.block_threads for launch in fix.launches)
        spare = threads - probe.blocks * probe.block_threads
        if "grid-stride loop" not in fix.instructions:
            assert spare > 0 if "bounds check" in fix.instructions else spare == 0
        assert fix.instructions[1:] in prediction.violations[0].fix
    is_fixable = asked.registers <= 255 and asked.shared <= gpu.shared_opt_in
    if prediction.violations and is_fixable and 0 < probe.blocks * probe.block_threads < 2**31:
        assert prediction.fixes
    if not is_fixable:
        assert not prediction.fixes


def test_the_command_gives_each_fix_as_launches():
    result = answer("check --gpu h100 --grid 16,40000 --block 64,64 --registers 40", status=1)
    rest = {"registers": 40, "static_shared": None, "dynamic_shared": 0, "opt_in": False}
    assert result["fixes"][0]["launches"] == [
        {"grid": [32, rows, 1], "block": [32, 32, 1], **rest} for rows in (65_535, 14_465)
    ]
    assert "launch twice along grid.y (65,535 + 14,465)" in result["fixes"][0]["text"]


@settings(max_examples=30)
@given(_probes)
def test_any_launch_can_be_drawn(probe):
    prediction = Prediction(H100, probe)
    assert all(
        plot.data for plot in (gauges_figure(prediction), *occupancy_curves(prediction).values())
    )


def test_the_largest_legal_grid_has_a_last_wave():
    prediction = Prediction(H100, Probe(H100.max_grid, (1024, 1, 1)))
    last = prediction.probe.blocks % 264 / 2
    assert last_waves_figure(prediction).data[0]["y"][-1] == last


def test_a_grid_is_read_as_other_sizes_are_unless_it_is_ambiguous():
    assert "65,536" in answer("check --block 1 --grid 1,2^16", status=1)["violations"][0]["message"]
    assert "hexadecimal" in refusal("check --block 1 --grid 0x100")
    assert answer("check --block 1 --grid 10x0x2", status=1)["violations"][0]["limit"] == "grid.y"


def test_launch_bounds_that_are_there_already_are_not_advised():
    result = answer("check --grid 1 --block 1024 --registers 80 --launch-bounds 1024", status=1)
    assert "--maxrregcount=64" in result["fixes"][-1]["text"]


@pytest.mark.parametrize(
    ("also", "status"),
    [
        ({}, "LAUNCH_OUT_OF_RESOURCES"),
        ({"dynamic_shared": 60_000}, "INVALID_VALUE"),
        ({"dynamic_shared": 60_000, "cooperative": True}, "COOPERATIVE_LAUNCH_TOO_LARGE"),
        ({"dynamic_shared": 60_000, "cluster": (3,)}, "INVALID_CLUSTER_SIZE"),
        ({"cluster": (3,), "launch_bounds": 256}, "INVALID_VALUE"),
        ({"cooperative": True, "grid": (4, 65_536)}, "INVALID_VALUE"),
    ],
)
def test_of_several_broken_limits_the_error_is_the_one_that_an_h100_gives(also, status):
    probe = build_probe({"grid": (4,), "block": (1024,), "registers": 80} | also)
    assert Prediction(H100, probe).status == f"CUDA_ERROR_{status}"


@pytest.mark.parametrize("registers", [40, 128])
def test_a_gauge_is_past_its_limit_only_where_that_is_broken(registers):
    probe = Probe((1, 1, 1), (2048, 1, 1), Resources(registers))
    assert all((x.value > x.maximum) == x.broken for x in Prediction(GPUS["t4"], probe).gauges)
