"""Through a real worker, on a driver that runs its kernels on the host."""

import ast
import gc
import os
import sys
import weakref
from types import ModuleType
from unittest import mock

import numpy as np
import pytest

import gridstride
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.queue import QUEUES
from gridstride.explore.report.regridding import regrid_finding
from gridstride.explore.search.regridding import may_need_original_grid
from gridstride.kernels.files import private_folder
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.targets.function.libraries import Layout, Torch
from gridstride.kernels.targets.graph.capture import capture
from gridstride.kernels.targets.graph.nodes import Executable
from gridstride.kernels.targets.graph.serialization import load_call, serialized_call
from gridstride.kernels.units import format_latency
from tests.pretend_cuda import calls
from tests.pretend_cuda.library import empty, given

N = 4096


def fresh(seed=0, count=N):
    return given(np.random.default_rng(seed).normal(size=count).astype(np.float32))


def verdicts(found):
    return {each.name: each.is_free for each in found.kernels}


@pytest.fixture(scope="module")
def fast():
    return gridstride.regrid(calls.cubed_and_doubled, fresh())


def test_only_the_looping_kernel_is_free_and_it_gets_fewer_blocks(fast):
    assert verdicts(fast) == {"one_each": False, "looping": True}
    fixed, free = fast.table().itertuples()
    assert (
        "At grid.x=7, the output is incorrect. On random positive and negative values:"
        in fixed.evidence
    )
    assert (free.grid, fixed.grid_x) == ((128, 1, 1), 128)
    assert 4 <= free.grid_x <= 64
    assert fast.interval[0] > 1
    assert f"with grid.x={free.grid_x} instead of grid.x=128" in repr(fast)
    assert fast.plot().layout.xaxis.title.text.startswith("kernel 2 grid.x")


def test_each_call_gives_arrays_of_its_own_that_match_the_original(fast):
    inputs = [fresh(seed) for seed in range(20)]
    for x, made in zip(inputs, [fast(x) for x in inputs], strict=True):
        due = calls.cubed_and_doubled(x)
        assert all(np.array_equal(made[name], due[name]) for name in ("cubed", "both"))


def test_an_array_with_another_alignment_is_copied(fast):
    x = fresh(count=N + 1)[1:]
    assert np.array_equal(fast(x)["both"], 2 * x**3)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (
            lambda: [fresh(count=N + 1)],
            r"x is a numpy array of float32 \[4097\].*captured with.*\[4096\]",
        ),
        (lambda: [given(np.zeros(N))], "float64"),
        (lambda: [fresh(count=2 * N)[::2]], r"with strides \[2\]"),
        (lambda: [3], "x is 3"),
        (lambda: [fresh(), fresh()], "The captured arguments were: x"),
    ],
)
def test_other_arguments_are_refused(fast, args, message):
    with pytest.raises(gridstride.InputError, match=message):
        fast(*args())


def test_its_markdown_has_the_evidence_and_a_script(fast):
    text = fast.markdown()
    script = text.partition("```python\n")[2].partition("```")[0]
    assert "| 2. looping | 128 blocks of 32 threads | free |" in text
    assert "# To be filled in: cubed, doubled." in script.replace(
        "doubled, cubed", "cubed, doubled"
    )
    assert "regrid(cubed_and_doubled, *args)" in ast.unparse(ast.parse(script))
    assert "Kernels</h4>" in fast._repr_html_()


def test_an_output_argument_is_written_and_only_by_the_result():
    x, out = fresh(), fresh(1)
    fast = gridstride.regrid(calls.doubled_into, x, out, 2)
    assert np.array_equal(out, fresh(1))
    assert fast(y := fresh(2), other := empty(N), 2) is other
    assert np.array_equal(other, 2 * y)
    with pytest.raises(
        gridstride.InputError, match="factor is 3, but the graph was captured with 2"
    ):
        fast(x, out, 3)
    with pytest.raises(gridstride.InputError, match="writes to out, which shares memory with x"):
        fast(x, x, 2)


@pytest.mark.parametrize(
    ("call", "count", "copies"),
    [(calls.added_to_a_clone, 2, False), (calls.by_a_hidden_address, 1, True)],
)
def test_arrays_are_copied_only_if_their_addresses_are_hidden(call, count, copies):
    fast, others = gridstride.regrid(call, *map(fresh, range(count))), [fresh(8), fresh(9)][:count]
    assert ("including copying its arrays" in repr(fast)) == copies
    assert np.array_equal(fast(*others), call(*others))


def zero_tail():
    (x := fresh())[100:] = 0
    return x


@pytest.mark.parametrize(
    ("call", "x", "kernel", "evidence"),
    [
        (calls.cubed_onto_zeros, zero_tail, "one_each", "is incorrect"),
        (calls.cubed_through_a_global, fresh, "one_each", "is incorrect"),
        (calls.plus_its_index, fresh, "counting", "is incorrect"),
        (calls.clamped, fresh, "clamping", "is incorrect"),
        (calls.caching, fresh, "one_each", "even without this kernel"),
        (calls.summed, fresh, "partial_sums", "is incorrect"),
        (calls.after_a_barrier, fresh, "waiting", "still running"),
        (calls.cooperative, fresh, "waiting", "No other grid was tried"),
        (calls.out_of_bounds, fresh, "crashing", "exited with status 3"),
        (calls.zeroed_and_overwritten, fresh, "zeroing", "even without this kernel"),
        (calls.beside_its_weights, fresh, "overrunning", "At grid.x=3, the output is incorrect"),
        (
            calls.counting_its_steps,
            fresh,
            "vectorized_elementwise_kernel",
            "No other grid was tried",
        ),
    ],
)
def test_a_kernel_that_depends_on_its_grid_is_never_free(call, x, kernel, evidence):
    found = gridstride.regrid(call, x())
    (fooling,) = (each for each in found.kernels if each.name == kernel)
    assert not fooling.is_free
    assert evidence in fooling.evidence
    assert np.array_equal(found(y := fresh(5)), call(y))
    assert QUEUES["cpu"].worker.pid != os.getpid()


@pytest.mark.parametrize("kind", range(len(calls.RARE_VALUES)))
def test_a_kernel_that_handles_rare_values_outside_its_loop_is_not_free(kind):
    assert verdicts(gridstride.regrid(calls.doubled_unless_rare, fresh(), kind)) == {
        "branching": False
    }


@pytest.mark.parametrize(
    ("eager_us", "eager_host_us", "gain"),
    [(400, 5, 2), (150, 5, 1.5), (90, 5, None), (90, 900, None), (400, 900, 2)],
)
def test_a_gain_is_one_that_the_caller_gets_over_the_eager_call(
    fast, eager_us, eager_host_us, gain
):
    def point(latency, host=20):
        return Point(latency_us=Interval(latency, latency, latency), host_us=host)

    timings = {"before": point(200), "after": point(100), "eager": point(eager_us, eager_host_us)}
    found = fast._regridding.model_copy(update=timings)
    assert (found.gain and found.gain.value) == gain
    assert bool(found.grids) == bool(gain)
    assert f"{format_latency(eager_us)} in eager mode" in regrid_finding(found)
    slow_replay = found.model_copy(update={"after": point(100, host=1000)})
    assert slow_replay.gain is None


def test_an_input_that_requires_gradients_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(gridstride.InputError, match=r"x requires gradients.*torch.no_grad"):
        gridstride.regrid(lambda x: 2 * x, torch.ones(9, requires_grad=True))


def test_the_asynchronous_allocator_is_named(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.cuda, "get_allocator_backend", lambda: "cudaMallocAsync", False)
    with pytest.raises(gridstride.InputError, match=r"cudaMallocAsync.*PYTORCH_CUDA_ALLOC_CONF"):
        capture(lambda: None, Torch())


def test_with_no_free_grid_it_says_that_nothing_is_gained():
    found = gridstride.regrid(calls.cubed, fresh())
    assert (found.gain, found.interval) == (1, None)
    assert repr(found).startswith("No faster launch was found for cubed")


@pytest.mark.parametrize(
    ("call", "args", "message"),
    [
        (calls.waits_for_the_device, lambda: [fresh()], "cannot be captured.*not permitted"),
        (
            calls.works_on_the_host,
            lambda: [fresh()],
            "graph and the original call give different results",
        ),
        (calls.boxed, lambda: [fresh()], r"result\.out is stored in an object's attribute"),
        (np.sin, lambda: [np.ones(4)], "`x` is in host memory"),
        (np.ones, lambda: [4], "None of the call's arguments is an array"),
    ],
)
def test_what_cannot_be_regridded_gets_the_reason(call, args, message):
    with pytest.raises(gridstride.InputError, match=message):
        gridstride.regrid(call, *args())
    assert not list(private_folder().glob("*.pickle"))


@pytest.mark.parametrize("token", ["", "../token", "0" * 32])
def test_a_stored_run_cannot_name_a_file_to_load(token):
    with pytest.raises(gridstride.InputError, match="does not save the function's code"):
        load_call(token)


def test_a_grid_is_not_cut_down_to_the_length_that_happened_to_be_given():
    fast = gridstride.regrid(calls.first_of, fresh(), given(np.array([20])))
    assert np.array_equal(fast(x := fresh(1), given(np.array([N]))), x)


def test_the_function_and_its_weights_live_as_long_as_the_result():
    alive = weakref.ref(model := calls.Model())
    fast = gridstride.regrid(model, fresh())
    del model
    gc.collect()
    assert alive()
    assert np.array_equal(fast(x := fresh(1)), x + 1)


def test_a_call_after_an_interrupted_one_writes_only_its_own_arrays(monkeypatch):
    fast = gridstride.regrid(calls.doubled_into, fresh(), fresh(1))
    earlier, x, out = fast(fresh(2), empty(N)), fresh(3), empty(N)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Executable, "_apply", interrupt)
        with pytest.raises(KeyboardInterrupt):
            fast(x, out)
    assert np.array_equal(fast(x, out), 2 * x)
    assert np.array_equal(earlier, 2 * fresh(2))


def test_strides_of_0_are_taken_and_those_of_an_axis_of_1_do_not_count():
    def spread(step):
        return np.lib.stride_tricks.as_strided(fresh(), (1, 4, 8), (step, 0, 4), subok=True)

    fast = gridstride.regrid(calls.cubed_beside, fresh(), spread(32))
    assert np.array_equal(fast(x := fresh(1), spread(64)), x**3)


def test_no_other_grid_is_tried_on_a_kernel_that_may_wait_for_its_own():
    assert all(
        map(may_need_original_grid, ["my_sgemm", "marlin_kernel", "nvshmem_put", "FMHA_fwd"])
    )
    assert not any(map(may_need_original_grid, ["saxpy_persistent", "CatArrayBatchedCopy"]))


def test_a_function_can_use_a_module_of_a_class_of_its_own(monkeypatch):
    """As `torch.ops` is, which the lines that an audit hands out go through."""
    module = type("Operators", (ModuleType,), {})("json.operators")
    monkeypatch.setitem(sys.modules, "json.operators", module)
    with serialized_call(lambda: module, ()) as token:
        assert load_call(token)[0]() is module


def test_an_empty_array_at_address_0_gives_no_negative_address():
    """As cuDNN's reserve space does, in PyTorch."""
    library = mock.Mock(address=lambda _: 0)
    assert Layout(library, np.dtype("u1"), (0,), (1,), 0).bytes_of(None).start == 0
