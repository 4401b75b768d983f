"""Tuning and timing real `@cuda.jit` kernels on Numba's device arrays."""

from types import SimpleNamespace

import numpy as np
import pytest

import gridstride
from gridstride import InputError, measure, regrid, tune
from tests.explore.api.test_tune import wrong_ones

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.usefixtures("store"),
    pytest.mark.filterwarnings("ignore:.*Grid size"),
]
LENGTH = 1_000  # No block size divides this.


@pytest.fixture(scope="module")
def cuda():
    with pytest.MonkeyPatch.context() as patch:
        # NumPy 2.5 removed this name, and numba-cuda still uses it when it first compiles.
        patch.setattr(np, "row_stack", np.vstack, raising=False)
        yield pytest.importorskip("numba.cuda", reason="Numba is optional")


@pytest.fixture(scope="module")
def kernels(cuda):
    @cuda.jit
    def double(x, out, count):
        index = cuda.grid(1)
        if index < count:
            out[index] = 2 * x[min(index, x.size - 1)]

    @cuda.jit
    def double_2d(x, out, rows):
        row, column = cuda.grid(2)
        if row < rows and column < x.shape[1]:
            out[row, column] = 2 * x[min(row, x.shape[0] - 1), column]

    @cuda.jit
    def accumulate(x, total):
        index = cuda.grid(1)
        if index < x.size:
            cuda.atomic.add(total, 0, x[index])

    return SimpleNamespace(double=double, double_2d=double_2d, accumulate=accumulate)


def random_values(shape=LENGTH, seed=0, dtype=np.float32):
    return (100 * np.random.default_rng(seed).random(shape)).astype(dtype)


def reasons_by_extra(result):
    return {point.values["extra"]: point.reason for point in result.run.points}


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.complex64])
def test_short_and_long_launches_are_caught_and_the_arrays_restored(cuda, kernels, dtype):
    before = [random_values(seed=seed, dtype=dtype) for seed in range(2)]
    x, out = map(cuda.to_device, before)
    seen = set()

    def double(x, out, threads, extra):
        seen.add((type(out), out.__cuda_array_interface__["data"][0]))
        kernels.double[LENGTH // threads + 1, threads](x, out, x.size + extra)

    result = tune(double, (x, out), {"threads": [64, 256], "extra": [0, -1, 1]})
    assert wrong_ones(result) == {(64, -1), (64, 1), (256, -1), (256, 1)}
    assert not result.run.on_cpu
    assert "outside" in reasons_by_extra(result)[1]
    ((copy_type, copy_address),) = seen
    assert copy_type is type(out)
    assert copy_address != out.__cuda_array_interface__["data"][0]
    assert np.array_equal(x.copy_to_host(), before[0])
    assert np.array_equal(out.copy_to_host(), before[1])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("view", [np.s_[:50], np.s_[:50:2, 1::3], np.s_[3:50, 5:30]], ids=str)
def test_views_keep_their_strides(cuda, kernels, order, view):
    before = [np.asarray(random_values((60, 40), seed), order=order) for seed in range(2)]
    whole_x, whole_out = map(cuda.to_device, before)
    strides = set()

    def double(x, out, extra):
        strides.add(out.strides)
        kernels.double_2d[(4, 4), (16, 16)](x, out, x.shape[0] + extra)

    result = tune(double, (whole_x[view], whole_out[view]), {"extra": [0, -1, 1]})
    assert wrong_ones(result) == {(-1,), (1,)}
    assert strides == {before[1][view].strides}
    assert np.array_equal(whole_out.copy_to_host(), before[1])


def test_a_returned_array_is_poisoned_and_guarded(cuda, kernels):
    def double(x, extra):
        out = cuda.device_array_like(x)
        kernels.double[8, 128](x, out, x.size + extra)
        return out

    x = cuda.to_device(random_values())
    result = tune(double, (x,), {"extra": [0, -1, 1]}, reference=lambda x: 2 * x.copy_to_host())
    assert wrong_ones(result) == {(-1,), (1,)}
    assert "outside" in reasons_by_extra(result)[1]
    assert np.array_equal(double(x, 0).copy_to_host(), 2 * random_values())


def test_managed_arrays_are_timed_on_the_gpu(cuda, kernels):
    x, out = (cuda.managed_array(LENGTH, np.float32) for _ in range(2))
    x[:] = random_values()
    out[:] = 0

    def double(x, out, extra):
        kernels.double[8, 128](x, out, x.size + extra)

    result = tune(double, (x, out), {"extra": [0, -1]})
    assert (wrong_ones(result), result.run.on_cpu) == ({(-1,)}, False)
    assert not np.asarray(out).any()


def test_measure_restores_an_accumulator(cuda, kernels):
    total = cuda.to_device(np.array([7], np.float32))
    result = measure(kernels.accumulate[8, 128], cuda.to_device(random_values()), total)
    assert "cold L2" in result.provenance
    assert total.copy_to_host()[0] == 7


def test_autotune_resets_an_accumulator(cuda, kernels):
    configs = [{"threads": 64}, {"threads": 256}]

    @gridstride.autotune(configs=configs, key=[], reset_to_zero=["total"])
    def add_up(x, total, threads):
        kernels.accumulate[LENGTH // threads + 1, threads](x, total)

    x = random_values(dtype=np.int32)
    total = cuda.to_device(np.array([7], np.int32))
    add_up(cuda.to_device(x), total)
    assert total.copy_to_host()[0] == x.sum()


def test_regrid_points_to_tune(cuda, kernels):
    x = cuda.to_device(random_values())
    with pytest.raises(InputError, match=r"Numba array.*gridstride\.tune"):
        regrid(lambda x: kernels.double[8, 128](x, x, x.size), x)
