import gzip
import json
import runpy

import pytest

from gridstride.explore.workloads import RECORDER
from gridstride.explore.workloads.mix import Case
from gridstride.explore.workloads.mix_file import mix_to_json, read_mix
from gridstride.kernels.errors import InputError
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.workload import Workload
from tests.terminal import answer, refusal

MIX = {
    "op": "cat",
    "workloads": [
        {"name": "dense", "weight": 3, "shapes": [[8, 4], [8, 2]], "settings": {"dim": 1}},
        {"distribution": {"name": "zipf", "size": 5000}, "draws": 2, "alignment": 4},
    ],
}


def cat(shapes, dim="0", at=0, lasting=1):
    arguments = {"Input Dims": [shapes, []], "Concrete Inputs": ["", dim]}
    return {"ph": "X", "name": "aten::cat", "ts": at, "dur": lasting, "args": arguments}


def test_a_mix_reads_back_as_it_was_written():
    mix = read_mix(json.dumps(MIX).encode("utf-8-sig"))
    assert [case.weight for case in mix.cases] == [3, 1, 1]
    assert "16-byte boundary" in mix.cases[1].cap_exemption
    assert read_mix(mix_to_json(mix).encode()) == mix


def test_a_trace_is_its_cats_weighted_by_count():
    pair = [[2, 3], [2, 5]]
    autocast = cat(pair, "1", at=-1, lasting=3)  # around the first, and the same call
    events = [
        autocast,
        cat(pair, "1"),
        cat(pair, "1", at=5),
        cat([], at=9),
        {"ph": "X", "name": "x"},
    ]
    mix = read_mix(gzip.compress(json.dumps({"traceEvents": events}).encode()), "float16")
    ((workload, weight),) = ((case.workload, case.weight) for case in mix.cases)
    assert (workload.shapes, workload.dtype, weight) == (((2, 3), (2, 5)), "float16", 2)
    assert "3 cat calls. The trace has no shapes for 1 of" in mix.notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"op": "own"}, "no op named 'own'"),
        ({"version": 2}, "Upgrade gridstride"),
        ({"workloads": [{"shapes": [4], "weight": 0}]}, r"workloads\[0\].weight"),
        (
            {"workloads": [{"shapes": [[2, 3], [4, 5]]}]},
            "Workload 1 of the mix: Input 2 has the shape",
        ),
    ],
)
def test_a_bad_mix_says_where(change, message):
    with pytest.raises(InputError, match=message):
        read_mix(json.dumps(MIX | change).encode())


def test_the_command_tunes_a_mix(tmp_path):
    (file := tmp_path / "mix.json").write_text(json.dumps(MIX))
    best = answer("tune", file, "--device", "cpu")["best"]
    assert best["workloads"][0]["name"] == "dense"


@pytest.mark.gpu
def test_densenet_gives_the_same_mix_by_trace_and_by_recorder(tmp_path):
    torch, vision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    model, image = vision.models.densenet121().eval(), torch.rand(4, 3, 64, 64)
    recorded, traced = tmp_path / "mix.json", tmp_path / "trace.json.gz"
    with torch.no_grad():
        with runpy.run_path(str(RECORDER))["Recorder"](str(recorded)):
            model(image)
        on_host = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=on_host, record_shapes=True) as profile:
            model(image)
    profile.export_chrome_trace(str(traced))
    ours, theirs = (read_mix(file.read_bytes()) for file in (recorded, traced))
    assert sum(case.weight for case in ours.cases) == 62
    assert {c.workload.shapes for c in ours.cases} == {c.workload.shapes for c in theirs.cases}
    assert sum("only one input" in case.cap_exemption for case in ours.cases) == 4
    found = answer("tune --preset after --skip-flagged --search grid-cap", recorded)
    assert len(found["best"]["workloads"]) == 58


def test_draws_are_held_to_the_limit_on_shapes():
    message = refusal("tune cat --distribution lognormal --count 100000 --draws 11 --device cpu")
    assert "1,100,000 shapes in total, but the limit is 1,000,000" in message


@pytest.mark.parametrize(
    ("shapes", "dtype", "flag"),
    [
        (((4, 32), (4, 17)), "uint8", "not a multiple of 16"),
        (((4, 32), (4, 16)), "uint8", None),
        (((4, 32), (4, 17)), "float16", None),
        (((1, 2**30), (1, 2**30)), "float16", "too large for 32-bit indices"),
    ],
)
def test_paths_that_pytorchs_cap_cannot_affect_are_flagged(shapes, dtype, flag):
    found = Case(OpTarget(Workload("cat", shapes, dtype, settings={"dim": 1}))).cap_exemption
    assert flag in found if flag else not found


def test_the_recorder_sees_through_higher_order_operators(tmp_path):
    torch = pytest.importorskip("torch", reason="the recorder needs PyTorch")
    x, file = torch.rand(4, 3), tmp_path / "mix.json"
    with runpy.run_path(str(RECORDER))["Recorder"](str(file)):
        torch.cond(x.sum() > 0, lambda a: torch.cat([a, a]), lambda a: torch.cat([a, -a]), (x,))
    assert [case.workload.shapes for case in read_mix(file.read_bytes()).cases] == [((4, 3),) * 2]
