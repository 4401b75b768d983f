import subprocess
import sys
from pathlib import Path

import pytest

from gridstride import InputError, audit, measure, regrid, tune
from gridstride.explore.execution.jobs import Progress
from gridstride.explore.search.regridding import tune_library_call_grids
from gridstride.explore.workloads import EXAMPLES
from gridstride.kernels.targets.graph.library_calls import LibraryChoice
from tests.explore.api import gpu_calls
from tests.explore.api.test_tune import doubling, values, wrong_ones

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("store")]


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch", "2.8", "PyTorch is optional")


@pytest.fixture(params=["cupy", "torch"])
def on_gpu(request):
    library = request.getfixturevalue(request.param)
    return library.asarray if request.param == "cupy" else lambda x: library.tensor(x).cuda()


@pytest.mark.parametrize("layout", [lambda a: a, lambda a: a.T, lambda a: a[::2, 1::3]])
def test_any_layout_of_either_library(on_gpu, layout):
    x, out = layout(on_gpu(values((60, 40)))), layout(whole := on_gpu(values((60, 40), seed=1)))
    result = tune(doubling, (x, out), {"chunk": [5, 7], "drops_tail": [False, True]})
    assert (wrong_ones(result), result.run.on_cpu) == ({(7, True)}, False)
    assert whole.tolist() == values((60, 40), seed=1).tolist()


def test_a_pools_stale_block_does_not_pass_for_an_answer(cupy):
    def allocating(x, name):
        return gpu_calls.launch(name, 8, x, cupy.empty_like(x))

    result = tune(allocating, (cupy.asarray(values()),), {"name": ["one_each", "looping"]})
    assert result.best == {"name": "looping"}


def test_indices_that_an_earlier_call_wrote_are_still_an_output(on_gpu):
    def first_largest(x, doubled, where, skips):
        doubled[...] = 2 * x
        if not skips:
            where[...] = x.argmax(1)

    x = values((300, 40))
    arguments = [on_gpu(each) for each in (x, 2 * x, x.argmax(1))]
    assert wrong_ones(tune(first_largest, arguments, {"skips": [False, True]})) == {(True,)}


def test_many_results_and_a_view_of_an_argument_are_all_checked(on_gpu):
    def rows(x, out, spoilt):
        out[...] = 2 * x
        out[-1] += spoilt == "the view"
        return out[:1], [x[k] + (spoilt == "a row" and k == 150) for k in range(200)]

    arguments = [on_gpu(values((200, 40), seed=seed)) for seed in range(2)]
    result = tune(rows, arguments, {"spoilt": ["nothing", "the view", "a row"]})
    assert wrong_ones(result) == {("the view",), ("a row",)}


def test_an_output_that_is_all_nan_is_refused(on_gpu):
    with pytest.raises(InputError, match="all NaN"):
        tune(lambda x, by: x * by, (on_gpu(values()) * float("nan"),), {"by": [1, 2]})


def test_it_times_on_the_callers_stream_and_refuses_another(torch):
    x, side = torch.ones(2**28, device="cuda"), torch.cuda.Stream()
    usual = measure(torch.sin, x).latency_us
    with torch.cuda.stream(side):
        assert usual / 2 < measure(torch.sin, x).latency_us < 2 * usual

    def elsewhere(x):
        with torch.cuda.stream(side):
            return x.sin()

    with pytest.raises(InputError, match="current stream"):
        measure(elsewhere, x)


def test_the_smallest_kernel_is_timed(cupy):
    x = cupy.zeros(1)
    assert all(0 < measure(lambda x: x.fill(1), x).latency_us < 5 for _ in range(20))


def test_a_call_that_waits_for_the_device_says_so(torch):
    assert "delays on the host" in repr(
        measure(lambda x: x.sum().item(), torch.ones(9999, device="cuda"))
    )


FAULTING = """
import cupy, numpy, gridstride
from tests.explore.api.gpu_calls import launch
def step(x, out, wild):
    launch("looping", 8, x, numpy.uint64(8) if wild == 2 else out)
def arrays(n):
    return cupy.arange(n, dtype="f"), cupy.zeros(n, "f")
print(gridstride.tune(step, {}))
"""


@pytest.mark.faults
@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("arrays(9999), dict(wild=range(4))", b"3 measured, 1 failed"),
        (
            "arrays, dict(wild=[2, 0, 1]), sizes=[2**10, 2**14]",
            b"With wild=2: This configuration faulted",
        ),
    ],
)
def test_after_a_fault_a_new_process_goes_on(asked, message):
    command = [sys.executable, "-c", FAULTING.format(asked)]
    first, second = (
        subprocess.run(command, capture_output=True, cwd=Path(__file__).parents[3])
        for _ in range(2)
    )
    assert b"Restart Python" in first.stderr
    assert message in second.stdout


def test_a_looping_kernel_is_free_and_replays_on_new_arrays(cupy):
    fast = regrid(gpu_calls.looping, cupy.asarray(values(2**22)))
    assert [each.is_free for each in fast.kernels] == [True]
    assert (fast(y := cupy.asarray(values(2**22, seed=3))) == 2 * y).all()


@pytest.mark.faults
@pytest.mark.parametrize("call", [gpu_calls.one_each, gpu_calls.partial_sums, gpu_calls.waiting])
def test_a_kernel_that_depends_on_its_grid_is_never_free(cupy, call):
    (x := cupy.asarray(values(2**20)))[100:] = 0
    found = regrid(call, x)
    assert [each.is_free for each in found.kernels if each.name == call.__name__] == [False]
    assert (found(y := cupy.asarray(values(2**20, seed=3))) == call(y)).all()


def test_pytorchs_cat_is_free_and_needs_no_copies(torch):
    def parts():
        return [torch.randn(size, device="cuda") for size in (2**22, *[1024] * 20)]

    fast = regrid(torch.cat, parts())
    assert fast.kernels[0].is_free
    assert "copies" not in repr(fast)
    assert torch.equal(fast(others := parts()), torch.cat(others))


def test_a_call_that_cannot_be_captured_gets_the_reason(torch):
    with pytest.raises(InputError, match="cannot be captured"):
        regrid(lambda x: x.nonzero(), torch.ones(999, device="cuda"))
    assert regrid(torch.neg, torch.ones(999, device="cuda")).kernels


def test_a_library_call_and_its_script():
    choice = LibraryChoice(name="cupy_arithmetic", shapes=((2**20,),))
    found = tune_library_call_grids(choice, True, Progress())
    assert all(each.is_free for each in found.kernels)
    assert b"cupy_arithmetic" in subprocess.check_output([sys.executable, "-c", found.script])


def test_the_script_from_an_audit_runs(torch):
    found = audit(EXAMPLES / "profiled_step.json.gz")
    row = next(n for n, each in enumerate(found.kernels) if "CatArray" in each["name"])
    printed = subprocess.check_output([sys.executable, "-c", found.script(row)], text=True)
    assert "Its grid can be changed" in printed
    assert regrid(torch.ops.aten.neg, torch.ones(999, device="cuda")).kernels
