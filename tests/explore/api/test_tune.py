import gc
import json
import os
import re
import subprocess
import sys
import time
import weakref
from contextlib import nullcontext
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import gridstride
from gridstride import InputError, tune
from gridstride.explore.api import session
from gridstride.explore.api.checkpoint import open_checkpoint
from gridstride.explore.runs.autosave import why_run_cannot_repeat
from gridstride.kernels.runtime.cpu.device import HostDevice
from gridstride.kernels.targets.function.arguments import Arguments
from gridstride.kernels.targets.function.libraries import Layout
from gridstride.kernels.verify.host_checker import HostChecker
from tests.terminal import answer

pytestmark = pytest.mark.usefixtures("store")

N = 5_000
CHUNKS = {"chunk": [50, 1024, N], "drops_tail": [False, True]}


def doubling(x, out, chunk, drops_tail=False):
    for start in range(0, len(x) // chunk * chunk if drops_tail else len(x), chunk):
        out[start : start + chunk] = 2 * x[start : start + chunk]


def values(shape=N, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def statuses(result):
    knobs = result.run.axes
    return {
        tuple(row[each] for each in knobs): row["status"] for _, row in result.table().iterrows()
    }


def wrong_ones(result):
    return {setting for setting, status in statuses(result).items() if status != "ok"}


@pytest.mark.parametrize("reference", [None, lambda x, out: 2 * x])
@pytest.mark.parametrize("holds_the_answer", [False, True])
@pytest.mark.parametrize("wrong_first", [False, True])
def test_a_dropped_tail_is_never_ranked(reference, holds_the_answer, wrong_first):
    x = values()
    out = 2 * x if holds_the_answer else np.zeros_like(x)
    before = x.copy(), out.copy()
    knobs = {"chunk": [1024, 50], "drops_tail": [wrong_first, not wrong_first]}
    result = tune(doubling, (x, out), knobs, reference=reference)
    assert wrong_ones(result) == {(1024, True)}
    assert result.best == {"chunk": 1024, "drops_tail": False}
    assert result.interval_us[0] <= result.latency_us <= result.interval_us[1]
    assert "904 were never written" in repr(result)
    assert np.array_equal([x, out], before)


def test_stale_memory_does_not_pass_as_output():
    def allocating(x, **setting):
        doubling(x, out := np.empty_like(x), **setting)
        return out

    assert wrong_ones(tune(allocating, (values(),), CHUNKS)) == {(1024, True)}


@pytest.mark.parametrize("keeps_the_last", [False, True])
def test_many_stale_memory_blocks_do_not_pass_as_output(keeps_the_last):
    last = {}

    def allocating(x, **setting):
        doubling(x, out := np.empty_like(x), **setting)
        last["out"] = out if keeps_the_last else None
        return out

    for seed in range(10):
        x = values(seed=seed)
        _apart = [2 * x for _ in range(14)][::2]  # so that the freed ones do not merge
        assert wrong_ones(tune(allocating, (x,), {**CHUNKS, "chunk": [1024]})) == {(1024, True)}


def test_arrays_that_only_some_configs_keep_are_right_and_left_alone():
    x, last = values(), [values(seed=1)]
    table, padded, turns = 2 * x, np.zeros(N, np.float32), cycle([2 * x, 2 * x])
    x[-9:] = table[-9:] = next(turns)[-9:] = next(turns)[-9:] = 0

    def keeping(x, how):
        padded[:-9] = 2 * x[:-9] if how == "padded" else padded[:-9]
        last[0] = 2 * x + 0 * last[0] if how == "warm" else last[0]
        kept = {"table": table[:], "padded": padded, "warm": last[0], "turns": next(turns)}
        return kept.get(how, 2 * x)

    knobs = {"how": ["new", "table", "padded", "warm", "turns"]}
    assert not wrong_ones(tune(keeping, (x,), knobs, check_inputs=[]))  # the tables suit only x
    assert all(np.array_equal(each, 2 * x) for each in (table, padded, *last, next(turns)))


def test_a_buffer_that_only_some_configs_reuse_does_not_pass_on_an_earlier_answer():
    kept = 2 * values()

    def reusing(x, reuses, drops_tail):
        doubling(x, out := kept if reuses else np.empty_like(x), 1024, drops_tail)
        return out

    result = tune(reusing, (values(),), {"reuses": [False, True], "drops_tail": [False, True]})
    assert wrong_ones(result) == {(False, True), (True, True)}


def test_a_buffer_that_every_call_returns_is_poisoned_too():
    kept = np.empty(N, np.float32)
    result = tune(lambda x, **setting: doubling(x, kept, **setting) or kept, (values(),), CHUNKS)
    assert wrong_ones(result) == {(1024, True)}


def test_a_change_in_place_is_timed_from_the_callers_values_every_time(monkeypatch):
    seen, timer = set(), HostDevice.time
    monkeypatch.setattr(HostDevice, "time", lambda *args: seen.clear() or timer(*args))

    def adding(x, y, chunk, drops_tail):
        seen.add(float(y[0]))
        y[: N - drops_tail * 100] += np.float32(1e-5) * x[: N - drops_tail * 100]

    x, y = values(), values(seed=1)
    result = tune(adding, (x, y), {"chunk": [1], "drops_tail": [False, True]})
    assert wrong_ones(result) == {(1, True)}
    assert seen == {float(y[0])}
    assert np.array_equal(y, values(seed=1))


@pytest.mark.parametrize(
    "layout",
    [lambda a: a.T, lambda a: a[::2, 1::3], lambda a: a[::-1], lambda a: a.astype(np.complex64)],
    ids=["transposed", "strided", "reversed", "complex"],
)
def test_any_layout_is_checked_and_its_gaps_are_left_alone(layout):
    whole = values((60, 40), seed=1)
    x, out = layout(values((60, 40))), layout(whole)
    result = tune(doubling, (x, out), {"chunk": [5, 7], "drops_tail": [False, True]})
    assert wrong_ones(result) == {(7, True)}
    assert np.array_equal(whole, values((60, 40), seed=1))


def test_integers_alone_are_found_to_be_outputs():
    x = np.arange(N)
    assert wrong_ones(tune(doubling, (x, 2 * x), CHUNKS)) == {(1024, True)}


def test_indices_are_never_given_values_that_are_out_of_range():
    def gathering(table, rows, out, chunk):
        assert 0 <= rows.min() <= rows.max() < len(table)
        out[:] = table[rows]

    rows = np.random.default_rng(0).integers(N, size=N)
    assert not wrong_ones(tune(gathering, (values(), rows, values(seed=1)), {"chunk": [1, 2]}))


def test_nested_arguments_numbers_and_read_only_inputs():
    def summing(parts, way):
        total = sum(each.sum() for each in parts["all"][: 2 if way != "short" else 1])
        return {"total": float(total if way != "wide" else np.sum(parts["all"], dtype=float))}

    (x := values()).flags.writeable = False
    result = tune(summing, ({"all": [x, values(seed=1)]},), {"way": ["plain", "wide", "short"]})
    assert wrong_ones(result) == {("short",)}


def test_sums_in_another_order_pass_near_zero_and_a_dropped_element_does_not():
    def centred(x, way):
        mean = {
            "pairs": x.mean(1),
            "running": x.cumsum(1)[:, -1] / 512,
            "short": x[:, 1:].sum(1) / 512,
        }
        return x - mean[way][:, None]

    result = tune(centred, (values((200, 512)),), {"way": ["pairs", "running", "short"]})
    assert wrong_ones(result) == {("short",)}
    assert 0 < result.table().set_index("way").error["running"] < 1e-6


def test_a_reference_may_work_in_place_or_in_another_dtype():
    for reference in (lambda x, out: doubling(x, out, N), lambda x, out: 2 * x.astype(float)):
        result = tune(doubling, (values(), values(seed=1)), CHUNKS, reference=reference)
        assert wrong_ones(result) == {(1024, True)}


def test_when_every_config_is_wrong_there_is_no_best():
    result = tune(doubling, (values(), values()), {"chunk": [5, 9]}, reference=lambda x, out: 3 * x)
    assert (result.best, result.latency_us, result.speed_up) == (None, None, None)
    assert repr(result).startswith("No configuration produced correct output. 5,000 of the")


def test_scratch_is_distinguished_from_outputs_by_name():
    def using(x, scratch, out, mark):
        scratch[:], out[:] = mark, x

    args = values(), np.zeros(8, np.float32), np.zeros(N, np.float32)
    assert "If `scratch` is only scratch" in repr(tune(using, args, {"mark": [1, 2]}))
    assert not wrong_ones(tune(using, args, {"mark": [1, 2]}, outputs="out"))
    assert not args[1].any()


def test_a_config_that_changes_an_input_or_its_results_shape_is_wrong():
    def erring(x, how):
        if how == "writes":
            x[3] = 0
        return np.ones(4 if how != "grows" else 5) * x[:1]

    result = tune(erring, (x := values(),), {"how": ["right", "writes", "grows"]})
    reasons = result.table().set_index("how").reason
    assert "but x is an input" in reasons["writes"]
    assert "result is float64 [5], but should be float64 [4]" in reasons["grows"]
    assert np.array_equal(x, values())


def test_a_config_that_raises_is_a_failed_point_even_if_it_is_first():
    result = tune(doubling, (values(), values()), {"chunk": [0, 100]})
    assert result.best == {"chunk": 100}
    assert "ValueError: range() arg 3 must not be zero" in result.table().reason[1]


def test_knobs_may_have_any_names_and_values():
    knobs = {"size": [(2, 2), None], "block": [np.sin, 0.5], "grid_cap": ["preset", 1, True]}
    given = set()
    result = tune(lambda x, **setting: given.add(repr(setting)) or x + 1, (values(),), knobs)
    assert len(given) == len(result.table()) == 12
    assert repr(result.best) in given


def test_where_leaves_configs_out():
    result = tune(doubling, (values(), values()), CHUNKS, where=lambda drops_tail: not drops_tail)
    assert (result.run.configurations, wrong_ones(result)) == (3, set())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fn": 3}, "Give the function itself"),
        ({"args": values()}, "not in a tuple"),
        ({"knobs": {}}, "gridstride.measure"),
        ({"knobs": {"chunk": []}}, "has no values"),
        ({"knobs": {"chnuk": [1]}}, "No configuration ran. The function raised TypeError.*chnuk"),
        ({"where": lambda size: True}, "has a parameter named 'size', but the knobs are chunk"),
        ({"where": lambda chunk: False}, "allows none"),
        ({"reference": lambda x: x}, "The reference function raised TypeError"),
        ({"reference": lambda x, out: x[:7]}, "matches no output.*out with 5,000 elements"),
        ({"outputs": ["y"]}, "The arrays are: x, out"),
        ({"rtol": -1}, "from 0 up"),
        ({"fn": lambda x, out, chunk: None}, "nothing could be checked"),
        ({"fn": lambda x, out, chunk: np.random.rand(9)}, "random numbers, set a fixed seed"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    usual = {"fn": doubling, "args": (values(), values()), "knobs": {"chunk": [100]}}
    with pytest.raises(InputError, match=message):
        tune(**usual | change)


def test_the_result_is_a_run(store, tmp_path):
    first, second = (tune(doubling, (values(), values()), CHUNKS, name=name) for name in "ab")
    assert [each["name"] for each in answer("runs")["runs"]] == ["b", "a"]
    assert len(answer("compare", first.id, second.id)["matched"]) >= 6
    assert store.open(first.id).points == first.run.points
    assert "does not save the function's code" in why_run_cannot_repeat(store.open(first.id))
    assert len(first.export(tmp_path / "a.csv").read_text().splitlines()) == 7
    assert len(json.loads(first.export(tmp_path / "a.t4.json").read_text())["results"]) == 6
    assert "x: float32 [5000]" in first.export(tmp_path / "a.html").read_text()
    with pytest.raises(InputError, match="exists"):
        first.export(tmp_path / "a.csv")
    assert {"heatmap", "scatter"} >= {each.type for each in first.plot().data} > set()
    assert "Tied with the best" in first._repr_html_()


class Interrupting:
    """It counts its calls by chunk, and is interrupted at the first with a fifth one."""

    def __init__(self):
        self.calls, self.is_armed = [], True

    def __call__(self, x, chunk):
        if self.is_armed and len({*self.calls, chunk}) == 5:
            self.is_armed = False
            raise KeyboardInterrupt
        self.calls.append(chunk)
        return x + 1


@pytest.mark.parametrize(("seed", "resume", "runs"), [(0, True, 1), (1, True, 2), (0, False, 2)])
def test_after_ctrl_c_the_same_call_goes_on(store, seed, resume, runs):
    knobs, function = {"chunk": range(12)}, Interrupting()
    with pytest.raises(KeyboardInterrupt):
        tune(function, (values(),), knobs)
    (cut,) = store.listing().summaries
    assert not cut.finished
    assert len(store.open(cut.id).points) >= 3
    result = tune(function, (values(seed=seed),), knobs, resume=resume)
    assert (len(store.listing().summaries), result.id == cut.id) == (runs, runs == 1)
    assert sorted(result.table().chunk) == list(range(12))


CRASHING = """
import os, sys, numpy, gridstride
def step(x, chunk):
    if chunk == 3:
        os._exit(9)
    return x + {}
print(gridstride.tune(step, (numpy.random.rand(99),), dict(chunk=range(6))))
"""


def test_a_config_that_ends_the_process_is_skipped_until_the_function_changes():
    def outcome(constant):
        done = subprocess.run(
            [sys.executable, "-c", CRASHING.format(constant)], capture_output=True
        )
        return done.returncode, bool(re.search(rb"chunk 3 +The Python process ended", done.stdout))

    assert list(map(outcome, (1, 1, 1, 2))) == [(9, False), (9, False), (0, True), (9, False)]


def test_with_sizes_a_config_that_ends_the_process_is_found_once_even_if_it_is_the_first():
    program = CRASHING.format(1).replace(
        "(numpy.random.rand(99),), dict(chunk=range(6))",
        "lambda n: (numpy.arange(n),), dict(chunk=[3, 4, 5]), sizes=[64, 128]",
    )
    calls = [subprocess.run([sys.executable, "-c", program], capture_output=True) for _ in range(3)]
    assert [each.returncode for each in calls] == [9, 9, 0]
    assert b"chunk=3: The Python process ended while this configuration" in calls[-1].stdout


@pytest.mark.parametrize(
    ("ending", "statuses"),
    [
        (
            "sys._getframe(1).f_code.co_name == '_time_once' and os._exit(9)",
            [9, 9, 9, 0],
        ),  # as it is timed
        ("sys.exit(9)", [9, 9, 0]),
    ],
)
def test_a_config_that_exits_during_timing_or_through_sys_exit_is_skipped_too(ending, statuses):
    program = CRASHING.format(1).replace("os._exit(9)", ending)
    program = program.replace("range(6)", "[3, 4]")
    calls = [subprocess.run([sys.executable, "-c", program], capture_output=True) for _ in statuses]
    assert [each.returncode for each in calls] == statuses
    assert re.search(rb"failed +1 +chunk 3 +The Python process ended while this", calls[-1].stdout)


def test_safe_mode_stays_on_until_a_call_finishes():
    with pytest.raises(KeyboardInterrupt), open_checkpoint("key", resume=True) as checkpoint:  # noqa: PT012
        checkpoint.update(safe_mode=True)
        raise KeyboardInterrupt
    for expected in (True, False):
        with open_checkpoint("key", resume=True) as checkpoint:
            assert checkpoint.safe_mode == expected


def test_a_reference_shows_integers_to_be_an_output_however_they_are_written(kind):
    arrays = pytest.importorskip("cupy") if kind == "gpu" else np

    def both(x, doubled, counts, halved, skips):
        doubled[...] = 2 * x
        if not skips:
            halved[...] = counts // 2

    x, counts = values(), np.arange(N)
    # As with another library's memory, a write to this one cannot be refused to find it out.
    halved = np.frombuffer(bytearray(counts // 2), counts.dtype)
    arguments = [arrays.asarray(each) for each in (x, 2 * x, counts, halved)]
    result = tune(
        both, arguments, {"skips": [False, True]}, reference=lambda x, _, n, __: (2 * x, n // 2)
    )
    assert wrong_ones(result) == {(True,)}


def test_integers_that_hold_the_answer_already_are_still_an_output():
    def counting(indices, counts, idle):
        if not idle:
            counts[:] = np.bincount(indices, minlength=10)
        return indices / 2

    indices, whole = np.arange(999) % 10, np.zeros(12, int)
    counting(indices, counts := whole[1:-1], idle=False)
    assert wrong_ones(tune(counting, (indices, counts), {"idle": [False, True]})) == {(True,)}
    assert indices.flags.writeable
    assert counts.flags.writeable


@pytest.mark.parametrize("habit", ["none", "scratch", "ctypes"])
def test_integers_that_are_only_read_are_never_replaced(habit):
    def following(links, seen, way):
        assert links.tolist() == [3, 2, 0, 1] or pytest.fail("other links could loop for ever")
        if habit == "scratch":
            seen[:] = 0
        if habit == "ctypes":
            np.ctypeslib.as_ctypes(links)
        return links[links]

    assert tune(following, (np.array([3, 2, 0, 1]), np.zeros(4, int)), {"way": [0, 1]}).best


@pytest.mark.parametrize("reference", [None, lambda x: x, lambda x: np.ma.masked_greater(x, 0.5)])
def test_a_results_mask_is_compared(reference):
    def masking(x, hides):
        return np.ma.masked_greater(x, 0.5) if hides else np.ma.array(x.copy())

    result = tune(masking, (values(),), {"hides": [True, False]}, reference=reference)
    assert wrong_ones(result) == {(False,)}


def test_a_masked_reference_serves_a_function_that_changes_no_mask():
    def doubling(x, way):
        x *= 2

    x = np.ma.masked_greater(values(), 0.9)
    assert tune(doubling, (x,), {"way": [0]}, reference=lambda x: x * 2).best


def test_a_list_of_unlike_numbers_keeps_its_whole_ones_exact_and_a_tuple_is_a_list():
    x, knobs = (values().astype("float32"),), {"k": [0, 1]}
    assert wrong_ones(tune(lambda x, k: [100_000 + k] * 19 + [0.5], x, knobs)) == {(1,)}
    assert not wrong_ones(tune(lambda x, k: (list, tuple)[k](range(20)), x, knobs))


def test_a_reference_that_ends_the_process_is_attributed_to_no_config():
    program = """
import os, numpy, gridstride
def reference(x):
    return os._exit(9) if len(x) > 100 and os.environ["DIES"] else x + 1
arguments, knobs = lambda n: (numpy.arange(n),), dict(k=[0, 1])
print(gridstride.tune(lambda x, k: x + 1, arguments, knobs, sizes=[64, 128], reference=reference))
"""
    command = [sys.executable, "-c", program]
    *_, last = (
        subprocess.run(command, capture_output=True, env=os.environ | {"DIES": dies})
        for dies in ("yes", "yes", "")
    )
    assert (last.returncode, b"The Python process ended" in last.stdout) == (0, False)


def test_arguments_that_take_only_round_sizes():
    asked = lambda x, k: x + 1, lambda n: (np.arange(n).reshape(-1, 16),), {"k": [0]}
    assert gridstride.tune(*asked, sizes=[64, 128])(64) == {"k": 0}
    with pytest.raises(InputError, match="At size=70: `args` raised ValueError"):
        gridstride.tune(*asked, sizes=[70, 128])


def test_an_arguments_mask_is_checked_and_restored():
    def hiding(x, every):
        x.mask[::every] = True

    x = np.ma.masked_greater(values(), 0.9)
    before = x.mask.copy()
    assert wrong_ones(tune(hiding, (x,), {"every": [2, 3]})) == {(3,)}
    assert np.array_equal(x.mask, before)


def test_a_long_list_of_numbers_is_one_output_with_its_inputs_precision():
    def listing(x, way):
        return {"sums": {0: 3 * x, 1: x * 0.3 * 10, 2: 4 * x}[way].tolist()}

    result = tune(listing, (values().astype("float32"),), {"way": [0, 1, 2]})
    assert wrong_ones(result) == {(2,)}
    assert "5,000 elements of result['sums']" in result.table().reason.iloc[-1]


def test_many_arrays_cost_no_more_than_in_proportion(monkeypatch):
    def lookups(count):
        counted, bytes_of, inspect = [], Layout.bytes_of, HostChecker.differences
        with monkeypatch.context() as patch:
            patch.setattr(Layout, "bytes_of", lambda *x: counted.append(0) or bytes_of(*x))
            patch.setattr(HostChecker, "differences", lambda *x: counted.append(0) or inspect(*x))
            arrays = [values(seed=seed)[:8].copy() for seed in range(count)]
            tune(doubled, (arrays,), {"way": [0]}, reference=doubled)
        return len(counted)

    def doubled(arrays, way=0):
        return [2 * each for each in arrays]

    assert lookups(200) < 16 * lookups(25)


def test_an_output_that_is_all_nan_is_refused():
    with pytest.raises(InputError, match="all NaN"):
        tune(lambda x, k: x * np.nan, (values(),), {"k": [0, 1]})
    assert tune(lambda x, k: np.where(x == x.max(), x, np.nan), (values(),), {"k": [0, 1]}).best


def test_wrong_bytes_that_match_their_poison_by_chance_are_not_called_unwritten():
    result = tune(lambda x, k: x + np.uint8(k), (np.arange(2**14).astype("u1"),), {"k": [0, 1]})
    assert wrong_ones(result) == {(1,)}
    assert "never written" not in repr(result)


CRASHING_COMPILER = """
import contextlib, os, sys, types, numpy, gridstride
compiling = []
def crash_if_due():
    if 2 in compiling:
        os._exit(9)
class Kernel:
    def run(self, x, block, warmup=False):
        crash_if_due()  # ahead of its launch, a compile crashes in the next call, or after the last
        compiling.append(block)
        if not warmup:
            crash_if_due()
        return x + 1
@contextlib.contextmanager
def mode(pool, ignore_errors):
    yield
    crash_if_due()
sys.modules["triton"] = types.SimpleNamespace(JITFunction=Kernel, AsyncCompileMode=mode)
def launch(x, block):
    return Kernel().run(x, block)
result = gridstride.tune(launch, (numpy.random.rand(99),), dict(block=range(1, {})))
print(*(x.values["block"] for x in result.run.points if x.status != "ok"))
"""


@pytest.mark.parametrize("last", [2, 5])
def test_a_config_that_crashes_the_compiler_is_found_and_no_other_is_blamed(last):
    program = CRASHING_COMPILER.format(last + 1)
    calls = [subprocess.run([sys.executable, "-c", program], capture_output=True) for _ in range(4)]
    assert [each.returncode == 0 for each in calls] == [False, False, False, True]
    assert calls[-1].stdout.split() == [b"2"]


def test_progress_is_shown_in_a_terminal_and_then_cleared(capsys, monkeypatch):
    tune(doubling, (values(), values()), CHUNKS)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    tune(doubling, (values(), values()), CHUNKS)
    first, *_, last, _ = capsys.readouterr().err[1:].split("\r")
    assert (first.split(), last.strip()) == (["doubling:", "0%", "Compiling"], "")


def test_measure_times_each_call_from_the_callers_values():
    seen, x = set(), values()

    def sorting(x):
        seen.add(float(x[0]))
        x.sort()
        time.sleep(0.002)

    latency = gridstride.measure(sorting, x, seconds=0.05)
    assert 2000 < latency.interval_us[0] <= float(latency) <= latency.interval_us[1]
    assert "measured on" in repr(latency)
    assert seen == {float(values()[0])} == {float(x[0])}


def test_check():
    refused = gridstride.check(grid=(4, 128000), block=256, gpu="a100")
    assert (refused.ok, [each.limit for each in refused.violations]) == (False, ["grid.y"])
    assert "Launch twice (65,535 + 62,465)" in repr(refused)
    assert gridstride.check(np.int64(9), [768], gpu="T4", registers=80).ok
    with pytest.raises(InputError, match="`//`"):
        gridstride.check(1000 / 256, 256, gpu="t4")


def test_pytorchs_tensors_on_the_cpu():
    torch = pytest.importorskip("torch", reason="PyTorch is optional")
    for dtype in (torch.float32, torch.bfloat16, torch.int8):
        x, out = (9 * torch.randn(40, 60)).to(dtype).T, torch.zeros(60, 80, dtype=dtype)[:, ::2]
        knobs = {"chunk": [5, 7], "drops_tail": [False, True]}
        result = tune(doubling, (x, out), knobs, reference=lambda x, out: x + x)
        assert wrong_ones(result) == {(7, True)}
        assert not out.any()


@pytest.mark.parametrize("launches", [1, 2])
def test_a_fault_while_compiling_ahead_is_attributed_to_its_own_config(monkeypatch, launches):
    faults = []

    class Kernel:
        def run(self, x, out, block, warmup=False):
            if not warmup:
                faults.extend([block] if block == 1 else [])
                out[:] = 2 * x

    def mode(pool, ignore_errors):
        return nullcontext()

    def synchronize(_):
        if faults:
            raise RuntimeError("an illegal address")

    def launch(x, out, block):
        for _ in range(launches):
            Kernel().run(x, out, block)

    triton = SimpleNamespace(JITFunction=Kernel, AsyncCompileMode=mode)
    monkeypatch.setitem(sys.modules, "triton", triton)
    monkeypatch.setattr(HostDevice, "synchronize", synchronize)
    asked = launch, (values(), values(seed=1)), {"block": [1, 2, 3]}
    with pytest.raises(gridstride.DeviceError, match="Restart Python"):
        tune(*asked)
    faults.clear()
    assert statuses(tune(*asked)) == {(1,): "failed", (2,): "ok", (3,): "ok"}


def test_sampling_is_not_planned_from_a_call_that_compiled(monkeypatch):
    compiled, timed, timer = set(), [], HostDevice.time

    def compiling(x, out, chunk):
        time.sleep(0 if chunk in compiled else 0.5)
        compiled.add(chunk)
        doubling(x, out, chunk)

    monkeypatch.setattr(HostDevice, "time", lambda *args: timed.extend(args[1]) or timer(*args))
    tune(compiling, (values(), values(seed=1)), {"chunk": [N, N - 1]})
    assert max(each.host_seconds for each in timed) < 0.5


def test_a_table_can_be_returned_in_a_process_that_uses_a_gpu(monkeypatch):
    monkeypatch.setattr(session, "_has_cuda_context", lambda: True)
    assert tune(lambda x, k: (2 * x, pd.Series(x)), (values(),), {"k": [1]}).best == {"k": 1}


def test_its_copies_are_freed_with_no_help_from_the_collector(monkeypatch):
    alive, add = weakref.WeakSet(), Arguments.add
    monkeypatch.setattr(Arguments, "add", lambda self, view: alive.add(self) or add(self, view))
    gc.disable()
    try:
        result = tune(doubling, (values(), values(seed=1)), {"chunk": [0, 50]})
        assert (wrong_ones(result), len(alive)) == ({(0,)}, 0)
    finally:
        gc.enable()


def test_tuning_imports_neither_the_reports_nor_the_simulator():
    script = (
        "import sys, gridstride, numpy as np\n"
        "gridstride.tune(lambda x, k: 2 * x, (np.arange(8.0),), {'k': [1, 2]})\n"
        "print(*sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    slow = ("gridstride.explore.report.run_report", "gridstride.kernels.simulator", "plotly")
    assert not set(slow) & set(result.stdout.decode().split())
