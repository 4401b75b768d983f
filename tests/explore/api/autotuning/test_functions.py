"""`autotune` on plain functions, with NumPy arrays."""

import json
import pickle
import runpy
import subprocess
import sys
import time
import warnings
from types import ModuleType

import numpy as np
import pytest

import gridstride
from gridstride import InputError, autotune
from gridstride.explore.api.autotuning import picking
from gridstride.explore.api.autotuning.code_identity import _source_text
from gridstride.kernels.files import data_folder

pytestmark = [pytest.mark.usefixtures("store"), pytest.mark.filterwarnings("error::RuntimeWarning")]

WIDTHS = [{"width": width} for width in (4096, 1024, 256)]


def make_double(calls, configs=WIDTHS, **options):
    """Make a function that is faster with a smaller width, and wrong if that is too small."""

    @autotune(configs, key=["n"], **options)
    def double(x, out, n, width):
        calls.append(width)
        time.sleep(width * 1e-6)
        out[:width] = 2 * x[:width]

    return double


def call(function, n, dtype=np.float32):
    """Call a function from `make_double`, check its output, and return the width that it used."""
    x = np.random.default_rng(0).random(n).astype(dtype)
    out = np.zeros_like(x)
    function(x, out, n)
    np.testing.assert_array_equal(out, 2 * x)
    return function.best_config["width"]


def call_ignoring_warnings(function, n):
    with warnings.catch_warnings(action="ignore"):
        return call(function, n)


def test_each_key_and_dtype_is_tuned_once(store):
    calls = []
    double = make_double(calls)
    for n, dtype in [(100, np.float32), (200, np.float32), (100, np.float64)]:
        calls.clear()
        assert call(double, n, dtype) == 256
        assert set(calls) == {256, 1024, 4096}
        calls.clear()
        call(double, n, dtype)
        assert calls == [256]
    names = sorted(run.name for run in store.listing().summaries)
    assert names == [f"Autotune: double (n={n})" for n in (100, 100, 200)]


@pytest.mark.parametrize("configs", [WIDTHS, WIDTHS[::-1]])
def test_a_wrong_configuration_is_skipped_with_a_warning(configs):
    with pytest.warns(RuntimeWarning, match="skipped 1 of 3 .* width=256"):
        assert call(make_double([], configs), 1000) == 1024


def test_an_update_in_place_is_applied_once():
    @autotune([{"step": 8}, {"step": 64}], key=["x"])
    def accumulate(x, *, total, step):
        for start in range(0, len(x), step):
            total[start : start + step] += x[start : start + step]

    total = np.ones(512)
    accumulate(np.arange(512.0), total=total)
    np.testing.assert_array_equal(total, np.arange(512.0) + 1)


def test_a_method_returns_its_result():
    class Model:
        weights = np.arange(64.0)

        @autotune([{"order": "C"}, {"order": "F"}], key=["x"])
        def forward(self, x, order):
            return np.multiply(x, self.weights, order=order)

    np.testing.assert_array_equal(Model().forward(np.full(64, 3.0)), 3 * Model.weights)


def test_only_listed_combinations_are_tried_however_many_knobs_they_have():
    configs = [dict.fromkeys("abcdef", value) for value in range(1, 7)] + [{"a": 1}]
    seen = []

    @autotune(configs, key=[])
    def copy(x, **knobs):
        seen.append(knobs)
        return x.copy()

    copy(np.arange(9.0))
    assert {repr(knobs) for knobs in seen} == set(map(repr, configs))


def test_no_configuration_is_used_if_none_matches_the_reference():
    double = make_double([], reference=lambda x, out, n: 3 * x)
    with pytest.raises(InputError, match="No configuration gave correct output"):
        call(double, 100)


def test_a_call_that_cannot_be_checked_uses_the_first_configuration():
    @autotune([{"scale": 1}, {"scale": 2}], key=[])
    def noise(x, scale):
        return x + np.random.default_rng().random(len(x))

    with pytest.warns(RuntimeWarning, match="could not be tuned.*different outputs"):
        noise(np.zeros(100))
    assert noise.best_config == {"scale": 1}


def test_a_call_with_bad_arguments_raises_its_own_error_and_settles_nothing():
    double = make_double([])
    with pytest.raises(ValueError, match="broadcast"):
        double(np.ones(100, np.float32), np.ones(7, np.float32), 100)
    assert call(double, 100) == 256


def test_an_empty_call_does_not_settle_the_pick():
    @autotune(WIDTHS, key=[])
    def double(x, out, n, width):
        time.sleep(width * 1e-6)
        out[:] = 2 * x

    assert [call(double, n) for n in (0, 100)] == [4096, 256]


def test_a_pick_is_reused_until_the_code_changes_or_it_is_forgotten():
    call(make_double([]), 100)
    calls = []
    double = make_double(calls)
    call(double, 100)
    assert calls == [256]
    double.forget()
    call(double, 100)
    assert 4096 in calls

    def make_scaled(factor):
        @autotune(WIDTHS, key=[])
        def scaled(x, width):
            calls.append(width)
            return x * factor

        return scaled

    for factor, is_tuned in [(2, True), (2, False), (3, True)]:
        calls.clear()
        make_scaled(factor)(np.arange(9.0))
        assert (len(calls) > 1) == is_tuned


def test_a_damaged_pick_is_tuned_again(store):
    call(make_double([]), 100)
    for path in data_folder().glob("picks/*/*.json"):
        path.write_bytes(path.read_bytes()[:40])
    assert call(make_double([]), 100) == 256
    assert json.loads(path.read_text())["picks"][0]["config"] == {"width": 256}


SCRIPT = """
import sys, time, numpy as np, gridstride
calls = []

@gridstride.autotune([{"pause": 0.004}, {"pause": 0.0}], key=["x"])
def double(x, pause):
    calls.append(pause)
    time.sleep(pause)
    return 2 * x

double(np.arange(9.0))
print(len(calls) > 1, calls[-1], "gridstride.explore.api.tuner" in sys.modules)
"""


def test_of_several_processes_one_tunes_and_the_others_take_its_pick(tmp_path):
    (script := tmp_path / "train.py").write_text(SCRIPT)
    start = [sys.executable, script]
    processes = [subprocess.Popen(start, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    lines = sorted(process.communicate()[0].strip() for process in processes)
    assert lines == ["False 0.0 False", "False 0.0 False", "True 0.0 True"]


def test_nothing_is_tuned_during_a_capture(monkeypatch):
    calls = []
    double = make_double(calls)
    with monkeypatch.context() as patch:
        patch.setattr(picking, "is_capturing_graph", lambda: True)
        with pytest.warns(RuntimeWarning, match="before the capture"):
            call(double, 100)
    assert calls == [4096]
    assert call(double, 100) == 256


@pytest.fixture
def exported(tmp_path):
    """The paths of the picks for 200 and 1,000 elements, as JSON and as Python."""
    double = make_double([])
    assert [call_ignoring_warnings(double, n) for n in (200, 1000)] == [256, 1024]
    paths = double.export(tmp_path / "picks.json"), double.export(tmp_path / "picks.py")
    double.forget()
    return paths


def test_shipped_picks_serve_their_own_keys_without_any_check(exported):
    calls = []
    assert call(make_double(calls, picks=exported[0]), 1000) == 1024
    assert calls == [1024]


@pytest.mark.parametrize(
    ("n", "width", "is_tuned"), [(90, 256, 0), (300, 1024, 0), (2000, 4096, 1)]
)
def test_a_new_key_takes_the_nearest_shipped_pick_that_is_correct(
    exported, store, n, width, is_tuned
):
    runs = len(store.listing().summaries)
    assert call_ignoring_warnings(make_double([], picks=exported[0]), n) == width
    assert len(store.listing().summaries) - runs == is_tuned


def test_picks_that_were_exported_for_other_code_are_ignored(exported):
    @autotune(WIDTHS, key=["n"], picks=exported[0])
    def double(x, out, n, width):
        time.sleep(1 / width)
        out[:] = 2 * x

    with pytest.warns(RuntimeWarning, match="has changed"):
        assert call(double, 200) == 4096


def test_the_python_export_needs_no_gridstride_and_avoids_invalid_picks(exported):
    assert "import gridstride" not in exported[1].read_text()
    assert "from gridstride" not in exported[1].read_text()
    config_for = runpy.run_path(exported[1])["config_for"]
    widths = [config_for({"n": n})["width"] for n in (90, 200, 300, 1000)]
    assert widths == [256, 256, 1024, 1024]
    assert config_for({"n": 90}, is_valid=lambda config: config["width"] > 256) == {"width": 1024}
    for arguments in [({"n": 2000},), ({"n": 200}, {"x": np.dtype("float64")})]:
        with pytest.raises(LookupError, match="No pick"):
            config_for(*arguments)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: autotune({"width": [1, 2]}, []), "list of `triton.Config` objects or of dicts"),
        (lambda: autotune(WIDTHS, ["m"])(lambda n, width: 0), "`key` names 'm'"),
        (lambda: make_double([])(np.ones(3), np.ones(3), 3, width=4), "passes width"),
        (lambda: call(make_double([], rtol=-1), 9), "`rtol` is -1"),
        (lambda: call(make_double([], picks=__file__), 9), "not a picks file"),
        (lambda: make_double([]).export("picks.json"), "no picks"),
    ],
)
def test_a_mistake_is_named(action, cause):
    with pytest.raises(InputError, match=cause):
        action()


def test_tune_takes_an_autotuned_function_and_a_list_of_configurations():
    double = make_double([])
    x = np.arange(100.0)
    args = x, np.zeros(100), 100
    assert gridstride.tune(double, args).best == {"width": 256}
    assert gridstride.tune(double, args, {"width": [4096, 128]}).best == {"width": 128}
    assert gridstride.tune(double.fn, args, WIDTHS[:2]).best == {"width": 1024}
    rule = gridstride.tune(double, lambda n: (np.arange(float(n)), np.zeros(n), n), sizes=[99, 999])
    assert [rule(n) for n in (99, 999)] == [{"width": 256}, {"width": 1024}]


def make_sum(offset=0, **options):
    @autotune(WIDTHS[::-1], key=[], **options)
    def total(x, width):
        time.sleep(width * 1e-6)
        return x[:width].sum() + np.sum(offset)

    return total


def test_a_first_configuration_that_ignores_part_of_its_input_is_not_trusted():
    x = np.random.default_rng(0).random(1020)
    with pytest.warns(RuntimeWarning, match="width=256"):
        assert make_sum()(x) == x.sum()


@pytest.mark.parametrize("right", [np.max, np.min, np.median, lambda x: (abs(x) > 1e4).sum()])
def test_a_first_configuration_is_trusted_though_most_elements_do_not_affect_it(right):
    @autotune([{"is_right": True}, {"is_right": False}], key=[])
    def reduce(x, is_right):
        result = right(x)
        return result if is_right else (result + x[-1] * 9).astype(result.dtype)

    x = np.random.default_rng(0).normal(size=1000)
    with pytest.warns(RuntimeWarning, match="is_right=False"):
        assert reduce(x) == right(x)


def test_a_saved_pick_is_checked_again_on_shapes_that_the_key_does_not_cover():
    x = np.random.default_rng(0).random(1000)
    assert make_sum()(x[:100]) == x[:100].sum()
    with pytest.warns(RuntimeWarning, match="width=256"):
        assert make_sum()(x) == x.sum()


def test_closures_that_differ_do_not_share_picks():
    offsets = [0, [1], [2], np.float32(1), np.float32(2), {"n": 1}, {"n": 2}, np.sin, np.cos]
    identities = [make_sum(offset).code_identity for offset in offsets]
    assert all(len(set(hashes)) == len(offsets) for hashes in zip(*identities, strict=True))


def test_hashing_the_code_does_not_wake_a_lazily_imported_module(monkeypatch):
    class LazyModule(ModuleType):
        def __getattr__(self, name):
            raise AssertionError(f"{name} was read")

    double = make_double([])
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "lazy_module", LazyModule("lazy_module"))
        assert "out[" in _source_text(double.base_fn)


def test_a_helpers_code_counts_but_its_comments_and_file_time_do_not(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def identity(text):
        (tmp_path / "autotune_helper.py").write_text(text)
        helper = __import__("autotune_helper")
        del sys.modules["autotune_helper"]

        @autotune(WIDTHS, [])
        def wrapper(x, width):
            return helper.scale(x)

        return wrapper.code_identity

    first = identity("def scale(x):\n    return 2 * x\n")
    assert identity("def scale(x):\n    return 2 * x  # Double it.\n") == first
    assert not set(identity("def scale(x):\n    return 30 * x\n")) & set(first)


def test_the_callers_inputs_never_hold_test_values():
    x = np.arange(100.0)
    seen = set()

    @autotune(WIDTHS, key=[])
    def double(values, width):
        seen.add(x.tobytes())
        return 2 * values

    double(x)
    assert len(seen) == 1


def test_generated_inputs_can_be_turned_off():
    seen = set()

    @autotune(WIDTHS, key=[], check_inputs=[])
    def double(x, width):
        seen.add(x.tobytes())
        return 2 * x

    double(np.arange(100.0))
    assert len(seen) == 1


def test_the_picks_file_can_be_created_and_then_extended(tmp_path):
    path = tmp_path / "picks.json"
    double = make_double([], picks=path)
    with pytest.warns(RuntimeWarning, match="does not exist"):
        call(double, 100)
    double.export(path)
    call(double, 100, np.float64)
    double.export(path)
    assert len(json.loads(path.read_text())["picks"]) == 2


@autotune([{"order": "C"}, {"order": "F"}], key=[])
@autotune(WIDTHS, key=[])
def draws_a_number(x, order, width):
    np.random.random()
    return x.copy(order)


def test_stacked_decorators_pickle_and_leave_the_random_state_as_one_call_would():
    np.random.seed(0)
    expected = np.random.random(2)[1]
    np.random.seed(0)
    pickle.loads(pickle.dumps(draws_a_number))(np.arange(9.0))
    assert np.random.random() == expected
