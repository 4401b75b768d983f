"""Kernels of the kinds that once got wrong verdicts."""

import numpy as np
import pytest

from gridstride.explore.report.version_comparison import judge_versions, with_earlier_version
from gridstride.explore.request.source_request import source_launch_request, source_tuning_request
from gridstride.explore.runs.comparison import compare
from gridstride.explore.runs.file import read_run, serialize_run
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads.kernel_file import validate_description
from gridstride.kernels.errors import InputError
from gridstride.kernels.targets.source.arrays import initial_bytes
from tests.kernels.targets.standing_in import GPU, bench_with

N = 2**16
LOOP = "for (int i = threadIdx.x; i < 99; i += gridDim.x) y[i] = x[i];"
X = {"name": "x", "dtype": "float32", "length": "n", "role": "in"}
Y = {"name": "y", "dtype": "float32", "length": "n", "role": "out"}


def kernel(code=LOOP, x=None, y=None, before="", kind="float", **more):
    usual = {"kernel": "k", "grid": "ceil(n / block)", "values": {"n": N}}
    source = f"{before}\n__global__ void k(const {kind}* x, {kind}* y) {{ {code} }}"
    arguments = [X | (x or {}), Y | (y or {})]
    return validate_description(
        usual | {"code": source, "arguments": arguments, "sweep": {"block": [128, 256]}} | more
    )


def tuned(description, body):
    return measure(source_tuning_request(description, GPU), executor=bench_with(body))


def statuses(run):
    return {tuple(point.values.values()): point.status for point in run.points}


def partial_sums(plan, x, y):
    owners = np.arange(len(x)) // plan.block_threads % plan.blocks
    kept = len(x) - (plan.block_threads == 128)  # which drops the last element
    y[:] = np.bincount(owners[:kept], x[:kept], plan.blocks)


@pytest.mark.parametrize("n", [N, 2**22])
def test_partial_sums_are_compared_after_their_fold(n):
    sweep = {"block": [128, 256], "grid_cap": ["2/sm", "none"]}
    description = kernel(y={"length": "blocks", "fold": "sum"}, sweep=sweep, values={"n": n})
    assert statuses(tuned(description, partial_sums)) == {
        (128, "2/sm"): "wrong",
        (128, "none"): "wrong",
        (256, "2/sm"): "ok",
        (256, "none"): "ok",
    }


def histograms(plan, x, y):
    owners = np.arange(len(x)) // plan.block_threads % plan.blocks
    y[: plan.blocks * 16] = np.bincount(owners * 16 + x, minlength=plan.blocks * 16)


def test_a_histogram_per_block_folds_to_its_bins_and_is_never_told_that_it_has_no_loop():
    x, y = {"dtype": "int32", "initial": "uniform(0, 16)"}, {"dtype": "int32", "length": "n / 16"}
    more = {"kind": "int", "sweep": {"grid_cap": ["1/sm"]}}
    (remark,) = tuned(kernel(x=x, y=y, **more), histograms).remarks
    assert "give that array a `fold`" in remark
    assert "no grid-stride loop" not in remark
    y |= {"length": "16 * blocks", "fold": "sum", "to": 16}
    assert statuses(tuned(kernel(x=x, y=y, **more), histograms)) == {
        ("1/sm",): "ok",
        ("none",): "ok",
    }


@pytest.mark.parametrize("fold", ["sum", "max", "min"])
def test_a_part_that_is_never_written_spoils_any_fold(fold):
    def parts(plan, x, y):
        written = len(y) - (plan.block_threads == 128)
        y[:written] = getattr(x.reshape(len(y), -1), fold)(1)[:written]

    description = kernel(x={"initial": "normal"}, y={"length": "blocks", "fold": fold})
    assert statuses(tuned(description, parts)) == {(128,): "wrong", (256,): "ok"}


def test_a_kernel_with_no_loop_is_found_out_once():
    def one_each(plan, x, y):
        covered = plan.blocks * plan.block_threads
        y[:covered] = x[:covered]

    run = tuned(kernel("y[blockIdx.x] = *x;", sweep={"grid_cap": "1..8/sm"}), one_each)
    assert statuses(run) == {("none",): "ok"}
    assert "never reads gridDim.x, so it has no grid-stride loop" in run.remarks[0]
    assert read_run(serialize_run(run)).remarks == run.remarks


def test_a_layer_norm_passes_near_zero_in_any_order_but_not_without_its_tail():
    def normed(plan, x, y):
        rows, threads = x.reshape(-1, 1024), plan.block_threads
        parts = (
            rows[:, : 1024 - (threads == 64)]
            if threads == 64
            else rows.reshape(64, -1, threads).sum(1)
        )
        centred = rows - parts.cumsum(1)[:, -1:] / np.float32(1024)
        y[:] = (centred / centred.std(1, keepdims=True)).ravel()

    wrong, *right = tuned(kernel(sweep={"block": [64, 128, 512]}), normed).points
    assert (wrong.status, {each.status for each in right}) == ("wrong", {"ok"})
    assert "largest error is 0.00" in wrong.reason
    assert 0 < right[0].error < 1e-5


@pytest.mark.parametrize("has_atomics", [True, False])
def test_launches_that_differ_a_little_are_a_race_only_without_atomics(has_atomics):
    random = np.random.default_rng(0)

    def unsteady(plan, x, y):
        y[:] = x + random.uniform(-2e-4, 2e-4, len(x))

    if has_atomics:
        assert set(statuses(tuned(kernel("atomicAdd(y, *x);"), unsteady)).values()) == {"ok"}
    else:
        with pytest.raises(InputError, match=r"by up to 0\.000.* a race"):
            tuned(kernel(), unsteady)


def test_a_constant_filter_must_be_given_and_then_is():
    def filtered(plan, x, y, taps):
        y[:] = np.convolve(x, taps, "same")

    more = {"code": "*y = *x * taps[threadIdx.x];", "before": "__constant__ float taps[5];"}
    with pytest.raises(InputError, match="`__constant__` variable `taps`, which has not been set"):
        tuned(kernel(**more), filtered)
    taps = {"name": "taps", "dtype": "float32", "length": 5}
    assert set(statuses(tuned(kernel(**more, globals=[taps]), filtered)).values()) == {"ok"}
    with pytest.raises(InputError, match="the same value to every element of `y`"):
        tuned(kernel(**more, globals=[taps | {"initial": "zeros"}]), filtered)
    with pytest.raises(InputError, match="has 20 bytes in the source"):
        tuned(kernel(**more, globals=[taps | {"length": 6}]), filtered)


def test_an_input_that_never_matters_is_refused_unless_it_is_scratch():
    def counting(plan, x, y):
        y[:] = np.arange(len(y))

    with pytest.raises(InputError, match="array `x` did not change the output"):
        tuned(kernel(), counting)
    assert tuned(kernel(x={"role": "scratch"}), counting).ranking.groups


@pytest.mark.parametrize("index", [0, 7, -1])
@pytest.mark.parametrize(
    ("initial", "dtype"),
    [("random", "float32"), ("uniform(2, 3)", "float32"), ("uniform(0, 2)", "int32")],
)
def test_an_input_matters_even_if_only_one_element_is_read(initial, dtype, index):
    def shifted(plan, x, y):
        y[:] = np.arange(len(y)) + x[index]

    kind = "int" if dtype == "int32" else "float"
    description = kernel(x={"initial": initial, "dtype": dtype}, y={"dtype": dtype}, kind=kind)
    assert set(statuses(tuned(description, shifted)).values()) == {"ok"}


@pytest.mark.parametrize("index", [0, -1])
def test_offsets_matter_even_if_only_one_end_is_read(index):
    def shifted(plan, x, y):
        assert np.diff(x).min() >= 0
        y[:] = np.arange(len(y)) + x[index]

    x = {"initial": "offsets(n)", "dtype": "int32"}
    description = kernel(x=x, y={"dtype": "int32"}, kind="int")
    assert set(statuses(tuned(description, shifted)).values()) == {"ok"}


def test_a_broadcast_of_one_element_is_checked():
    def broadcast(plan, x, y):
        y[: len(y) - (plan.block_threads == 128)] = x[0]

    assert statuses(tuned(kernel(), broadcast)) == {(128,): "wrong", (256,): "ok"}


def copying(plan, x, y):
    y[:] = x


def test_restrictions_leave_settings_out_and_may_count_the_sms():
    more = {"constants": {"ROWS": 2}, "before": "const int ROWS = 1;", "code": "*y = x[ROWS];"}
    more["sweep"] = {"block": [64, 256], "ROWS": [1, 2, 3]}
    restrictions = ["block % ROWS == 0 && !(block == 64 and ROWS == 1)", "blocks >= sms"]
    run = tuned(kernel(**more, restrictions=restrictions), copying)
    assert list(statuses(run)) == [(64, 2), (256, 1), (256, 2)]
    with pytest.raises(InputError, match="break the restriction 'blocks < sms'"):
        source_tuning_request(kernel(**more, restrictions="blocks < sms"), GPU)


@pytest.mark.parametrize(
    ("initial", "dtype", "holds"),
    [
        ("random", "float32", lambda x: -1 <= x.min() < -0.99 < 0.99 < x.max() <= 1),
        ("uniform(5, n)", "int32", lambda x: x.min() >= 5 and N - 99 < x.max() < N),
        ("normal(3, 0.5)", "float16", lambda x: abs(x.astype(float).std() - 0.5) < 0.01),
        ("permutation", "int64", lambda x: sorted(x) == list(range(N)) != list(x)),
        ("offsets(9 * n)", "int32", lambda x: (x[0], x[-1]) == (0, 9 * N) and min(np.diff(x)) >= 0),
    ],
)
def test_initial_contents(initial, dtype, holds):
    description = kernel(x={"initial": initial, "dtype": dtype})
    assert holds(initial_bytes(description.arguments[0], N, description).view(dtype))


@pytest.mark.parametrize(
    "initial", ["uniform(3)", "uniform(4, 4)", "uniform(0, 300)", "normal(", "any"]
)
def test_contents_that_cannot_be_are_refused(initial):
    with pytest.raises(InputError):
        source_tuning_request(kernel(x={"initial": initial, "dtype": "uint8"}), GPU)


def by_its_source(plan, x, y):
    code = plan.kernel.version(plan.call).code
    y[:] = x + ("CHANGED" in code)
    for _ in range(40 * ("SLOW" in code)):
        y[:] = x


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ("SLOW", "The current version is slower by more than 50%"),
        ("CHANGED", "The output has changed"),
    ],
)
def test_a_new_version_fails_on_a_slowdown_or_a_changed_output(edit, said):
    both = with_earlier_version(kernel(before=f"struct {edit};"), kernel())
    run = measure(source_launch_request(both, GPU), executor=bench_with(by_its_source))
    outcome = judge_versions(read_run(serialize_run(run)), 0.5)
    assert (outcome.ok, outcome.output_changed) == (False, edit == "CHANGED")
    assert outcome.finding.startswith(said)


def test_versions_with_other_arrays_are_not_compared():
    with pytest.raises(InputError, match="differ in the array `x`"):
        with_earlier_version(kernel(), kernel(x={"initial": "normal"}))


def test_compare_notices_a_changed_source_and_a_changed_output():
    first, same, changed = (
        measure(
            source_launch_request(kernel(before=f"struct {edit};"), GPU),
            executor=bench_with(by_its_source),
        )
        for edit in ("A", "B", "CHANGED")
    )
    assert compare(first, same).finding.startswith("The source has changed. Of 1")
    assert "The output has changed: `y` has different values" in compare(first, changed).finding
    assert compare(first, changed).regressions(allowed=1e9)
