"""The `--json` keys that docs/commands.md promises, with their types."""

from pathlib import Path

import pytest

from gridstride.explore.workloads import EXAMPLES
from tests.terminal import answer

STORED = Path(__file__).parents[1] / "runs" / "version_2"
NUMBER = (int, float)
NONE = type(None)
WORKLOAD = "fill --shape 5000"

# A dict gives some keys of an object, and a list gives the items of a list that is not empty.
VIOLATION = {"limit": str, "message": str}
CHECK = {"ok": bool, "complete": bool, "errors": (list, dict), "unchecked": list, "unknown": list}
FIXED_LAUNCH = {
    "grid": [int],
    "block": [int],
    "registers": (int, NONE),
    "static_shared": (int, NONE),
    "dynamic_shared": (int, NONE),
    "opt_in": bool,
}
LAUNCH = {
    "latency_us": NUMBER,
    "interval_us": [NUMBER],
    "verified": bool,
    "source": str,
    "results": [dict],
    "calls": [dict],
    "written": dict,
    "remarks": list,
}
SWEEP = {
    "best": {"knobs": dict, "latency_us": NUMBER},
    "evaluated": int,
    "plateau": [dict],
    "points": [dict],
    "written": dict,
    "remarks": list,
}
RULE = {
    "ranges": [{"up_to": (int, NONE), "setting": dict}],
    "sizes": [dict],
    "finished": bool,
    "disturbances": list,
}
AUDIT = {
    "advice": [{"kind": str, "text": str, "saving_us": NUMBER, "saving_is": str, "code": str}],
    "step": dict,
    "launches": int,
    "kernel_us": NUMBER,
    "graph_launches": int,
    "graph_us": NUMBER,
    "shares": {"communication": NUMBER, "underfilled": NUMBER},
    "kernels": [
        {"name": str, "launches": int, "total_us": NUMBER, "bound_us": NUMBER, "findings": list}
    ],
    "causes": dict,
    "changes": [dict],
    "changed_launches": list,
}
PROFILE = EXAMPLES / "profiled_step.json.gz"
CASES = {
    "plan": (
        [f"plan {WORKLOAD} --gpu h100"],
        {
            "ok": bool,
            "launches": [{"grid": [int], "block": [int]}],
            "blocks": int,
            "idle_blocks": int,
            "violations": list,
        },
    ),
    "estimate": (
        [f"estimate {WORKLOAD} --gpu h100"],
        {
            "latency_us": NUMBER,
            "source": str,
            "error_band_us": [NUMBER],
            "carried_from": (str, NONE),
        },
    ),
    "run": ([f"run {WORKLOAD} --device cpu --alone"], LAUNCH | {"run": str}),
    "tune": ([f"tune {WORKLOAD} --device cpu --sweep grid_cap=1,2"], SWEEP | {"run": str}),
    "tune by estimates": ([f"tune {WORKLOAD} --gpu h100 --sweep block"], SWEEP | {"run": NONE}),
    "tune a rule": ([f"tune {WORKLOAD} --gpu h100 --search block --sizes 1000,9000"], RULE),
    "check": (
        ["check --grid 8 --block 256 --registers 32 --gpu h100"],
        CHECK | {"violations": list, "fixes": list, "blocks_per_sm": int, "max_block_threads": int},
    ),
    "check a text": (
        ["check --gpu h100 --text", "k<<<8, 256>>>()"],
        CHECK | {"read": (list, dict, str), "causes": list, "next": (str, NONE)},
    ),
    "audit": (["audit", PROFILE, "--against", PROFILE], AUDIT),
    "compile": (
        ["compile --gpu h100", EXAMPLES / "saxpy.toml"],
        {
            "ok": bool,
            "messages": (list, str),
            "kernels": [{"name": str, "registers": int}],
            "registers": int,
            "max_block_threads": int,
        },
    ),
    "runs": (["runs --recordings"], {"runs": [{"id": str, "visitor": str}]}),
    "show a launch": (["runs show", STORED / "launch.json"], LAUNCH),
    "show a sweep": (["runs show", STORED / "sweep.json"], SWEEP),
    "show an import": (["runs show", STORED / "imported.json"], SWEEP | {"best": NONE}),
    "show a rule": (["runs show", STORED / "rule_op.json"], RULE),
    "compare": (
        ["compare", STORED / "sweep.json", STORED / "sweep.json"],
        {"ok": bool, "matched": [dict], "regressions": list, "undecided": list, "notes": [str]},
    ),
    "import": (
        ["import", STORED / "imported.json"],
        {"configs": int, "failed": int, "best_us": NUMBER, "run": str},
    ),
}


def assert_shape(value, shape, path="answer"):
    if isinstance(shape, dict):
        for key, inner in shape.items():
            assert key in value, f"{path} lacks {key}"
            assert_shape(value[key], inner, f"{path}.{key}")
    elif isinstance(shape, list):
        assert isinstance(value, list), path
        assert value, f"{path} is empty"
        for item in value:
            assert_shape(item, shape[0], f"{path}[]")
    else:
        assert isinstance(value, shape), path


@pytest.mark.parametrize("name", CASES)
def test_documented_keys(name, store, no_gpu):
    words, shape = CASES[name]
    assert_shape(answer(*words), shape)


def test_documented_keys_of_an_illegal_launch():
    shape = {"violations": [VIOLATION], "fixes": [{"text": str, "launches": [FIXED_LAUNCH]}]}
    assert_shape(answer("check --grid 1,128000,1 --block 256 --gpu h100", status=1), shape)


def test_documented_keys_of_doctor(no_gpu):
    assert_shape(answer("doctor", status=1), {"gpu": bool, "cpu": bool, "checks": [dict]})
