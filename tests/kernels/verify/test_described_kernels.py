"""The same policy on a described CUDA kernel, with NumPy standing in for the kernel."""

import numpy as np
import pytest

from gridstride.explore.report.findings import run_finding
from gridstride.explore.report.json_output import launch_json
from gridstride.explore.report.run_report import run_report
from gridstride.explore.request.source_request import source_launch_request
from gridstride.explore.runs.file import read_run, serialize_run
from gridstride.explore.search.measuring import measure
from gridstride.kernels.errors import InputError
from tests.kernels.targets.standing_in import GPU, bench_with
from tests.kernels.targets.test_verdicts import N, kernel, statuses, tuned

WRONG_AT_128 = {(128,): "wrong", (256,): "ok"}
ALL_RIGHT = {(128,): "ok", (256,): "ok"}


def rectifying_at_128(plan, x, y):
    y[:] = (np.maximum(x, 0) if plan.block_threads == 128 else x) * np.arange(N)


@pytest.mark.parametrize(
    ("initial", "more", "expected"),
    [
        ("ones", {}, WRONG_AT_128),
        ("index", {}, WRONG_AT_128),
        ("ones", {"fixed_inputs": ["x"]}, ALL_RIGHT),
        ("uniform(0, 1)", {}, ALL_RIGHT),  # which says that the kernel needs positive inputs
    ],
)
def test_inputs_are_varied_as_far_as_the_description_allows(initial, more, expected):
    assert statuses(tuned(kernel(x={"initial": initial}, **more), rectifying_at_128)) == expected


def test_a_fixed_input_must_exist():
    with pytest.raises(InputError, match="fixed_inputs"):
        kernel(fixed_inputs=["z"])


@pytest.mark.parametrize("initial", ["uniform(0, 1)", "uniform(0.5, 1.5)", "random"])
def test_a_long_sum_without_its_tail(initial):
    def summing(plan, x, y):
        y[0] = x[: -67 if plan.block_threads == 128 else None].sum()

    description = kernel(x={"initial": initial}, y={"length": 1}, values={"n": 1_000_003})
    assert statuses(tuned(description, summing)) == WRONG_AT_128


def test_a_small_column_of_a_flat_array():
    def moving(plan, x, y):
        sign = -1 if plan.block_threads == 128 else 1
        y[:] = (x.reshape(-1, 3) / 100 + [5e4, 4e4, 0.1 * sign]).ravel()

    assert statuses(tuned(kernel(values={"n": 30_000}), moving)) == WRONG_AT_128


def launched(body, dtype="float32"):
    kind = "float" if dtype == "float32" else "int"
    description = kernel(x={"dtype": dtype}, y={"role": "both", "dtype": dtype}, kind=kind)
    return read_run(
        serialize_run(measure(source_launch_request(description, GPU), executor=bench_with(body)))
    )


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("reads", [False, True])
def test_a_partly_written_output_is_reported_and_has_no_bandwidth(dtype, reads):
    def quarter(plan, x, y):
        y[: N // 4] = x[: N // 4] + 1 + (y[: N // 4] if reads else 0)

    run = launched(quarter, dtype)
    answer = launch_json(run, {})
    assert answer["written"] == {"y": {"elements": N, "written": N // 4}}
    assert (answer["gigabytes_per_second"], answer["share_of_copy"]) == (None, None)
    assert "only 25% of `y`" in run_finding(run)
    report = run_report(run)
    assert report.table("results").values("bandwidth")[0] is None
    assert [picture.id for picture in report.pictures] == ["latency"]


@pytest.mark.parametrize(
    ("body", "arrays_moved"),
    [
        (lambda plan, x, y: np.copyto(y, x), 2),  # y is marked `both`, but never read
        (lambda plan, x, y: np.add(x, y, y), 3),
        (lambda plan, x, y: np.maximum(x, y, out=y), 3),  # which changes only half of y
    ],
)
def test_bandwidth_counts_only_the_bytes_that_moved(body, arrays_moved):
    run = launched(body)
    latency = run.points[0].latency_us
    assert run.gigabytes_per_second(latency) * latency.value * 1e3 == pytest.approx(
        arrays_moved * 4 * N
    )
