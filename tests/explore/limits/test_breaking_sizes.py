"""`gridstride check FILE` finds the GPUs and the exact sizes on which a kernel breaks."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from gridstride.explore.limits.breaking_sizes import check_sizes
from gridstride.explore.workloads import EXAMPLES
from gridstride.explore.workloads.builtin.describing import describe_plan
from gridstride.explore.workloads.kernel_file import description_to_toml
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.workload import Workload
from tests.explore.limits.breaking_kernels import INDEX, KERNELS, Kernel
from tests.terminal import answer, gridstride, refusal

BREAKING = [name for name, kernel in KERNELS.items() if kernel.breaks]


def breaks_of(description):
    (check,) = check_sizes(description, GPUS["h100"], {})
    assert check.last > 2**26, check.note
    return [(item.at, item.failure.limit, item.failure.line) for item in check.breaks]


@pytest.mark.parametrize("name", KERNELS)
def test_the_first_size_that_breaks_is_found_exactly(name):
    kernel = KERNELS[name]
    assert breaks_of(kernel.description()) == ([kernel.breaks] if kernel.breaks else [])


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.faults
@pytest.mark.parametrize("name", BREAKING)
def test_a_gpu_is_correct_just_below_that_size_and_broken_at_it(name):
    size, _, _ = KERNELS[name].breaks
    for tried, is_correct in ((size - 1, True), (size, False)):
        command = [sys.executable, "-m", "tests.explore.limits.breaking_kernels", name, str(tried)]
        result = subprocess.run(
            command, cwd=Path(__file__).parents[3], capture_output=True, timeout=120
        )
        assert result.stdout.startswith(b"started"), result.stderr
        assert b"OutOfMemory" not in result.stderr
        assert (result.returncode == 0) == is_correct, (tried, result.stderr[-500:])


UNGUARDED = Kernel(f"int i = {INDEX};\ny[i] = x[i] + 1;", ["ceil(n / 256)"], None)
ROUNDED_DOWN = Kernel(f"int i = {INDEX};\nif (i < n) y[i] = x[i] + 1;", ["n / 256"], None)


def test_awkward_sizes_show_a_missing_guard_and_a_skipped_tail():
    too_large = (2**31, "index_overflow", None)
    assert breaks_of(UNGUARDED.description()) == [(1, "out_of_bounds", 3), too_large]
    assert breaks_of(ROUNDED_DOWN.description()) == [
        (1, "grid.x", None),
        (257, "incomplete_output", None),
        too_large,
    ]


def test_sizes_that_the_restrictions_rule_out_are_not_tried():
    description = UNGUARDED.description().model_copy(update={"restrictions": ("n % 256 == 0",)})
    assert breaks_of(description) == [(2**31, "index_overflow", None)]


def write(folder, kernel):
    path = folder / "kernel.toml"
    path.write_text(description_to_toml(kernel.description()))
    return path


def test_replication_pad_breaks_at_65536_planes():
    result = answer(
        "check --gpu h100 --sizes planes=1..100000", EXAMPLES / "replication_pad.toml", status=1
    )
    (found,) = result["breaks"]
    assert (found["size"], found["at"], found["limit"], found["line"]) == (
        "planes",
        65_536,
        "grid.y",
        None,
    )
    assert found["fits_in_memory"]


def test_the_pad_ops_own_kernel_breaks_at_65536_planes():
    plan = OpTarget(Workload("pad", ((1, 64, 1000),), "float32")).plan(
        KernelChoice("before"), GPUS["h100"]
    )
    described = describe_plan(plan)
    by_planes = {
        "in": {"length": "planes * 1000"},
        "out": {"length": "planes * 1004"},
        "planes": {"value": "planes"},
    }
    arguments = tuple(
        item.model_copy(update=by_planes.get(item.name)) for item in described.arguments
    )
    grid = "ceil(1004 / block)", "planes"
    description = described.model_copy(
        update={"grid": grid, "values": {"planes": "64"}, "arguments": arguments}
    )
    assert breaks_of(description) == [(65_536, "grid.y", None)]


def test_a_range_decides_the_exit_status(tmp_path):
    path = write(tmp_path, KERNELS["rows on grid.y"])
    assert answer("check --gpu h100", path)["breaks"][0]["at"] == 65_536
    assert answer("check --gpu h100 --sizes n=1..65535", path)["breaks"] == []
    assert (
        answer("check --gpu h100 --sizes 70000..80000", path, status=1)["breaks"][0]["at"] == 70_000
    )
    assert "65,536" in gridstride("check --gpu h100", path).stdout
    assert "n" in refusal("check --sizes rows=1..5", path)
    assert "smaller end first" in refusal("check --sizes n=9..5", path)
    assert "--gpu" in refusal("check --grid 4", path)
    assert "FILE" in refusal("check --sizes n=1..5")


def test_a_kernel_that_fails_as_described_gives_exit_status_1(tmp_path):
    assert not answer("check --gpu h100", write(tmp_path, replace(UNGUARDED, n=1000)), status=1)[
        "ok"
    ]


def test_each_generation_has_its_own_shared_memory_limit(tmp_path):
    path = write(tmp_path, replace(KERNELS["a row in shared memory"], n=120_000))
    gpus = {item["capability"]: item for item in answer("check --gpu h100", path)["gpus"]}
    assert [gpus[name]["ok"] for name in ("7.5", "8.0", "8.6", "8.9", "9.0")] == [
        False,
        True,
        False,
        False,
        True,
    ]
    assert (gpus["8.6"]["limits"], gpus["9.0"]["occupancy"]) == (["shared"], 0.125)
    assert "RTX 3060" in gpus["8.6"]["names"]
    assert not answer("check --gpu rtx3060", path, status=1)["ok"]
