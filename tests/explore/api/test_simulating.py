"""`gridstride.simulate`: its arguments, its refusals and how its result is displayed."""

import numpy as np
import pytest

import gridstride
from gridstride.explore.report.exports.html import report_html

SCALE = """__global__ void scale(const float* x, float* y, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i];
}"""
X = np.arange(100, dtype=np.float32)
Y = np.zeros(100, np.float32)


def simulate(source, grid, block, arguments, **options):
    return gridstride.simulate(source, grid, block, arguments, gpu="h100", **options)


@pytest.mark.parametrize("scalars", [(2, 100), (2.0, np.int64(100)), (np.float64(2), np.int8(100))])
def test_scalars_are_converted_to_the_parameters_types(scalars):
    y = np.zeros((10, 10), np.float32)
    assert simulate(SCALE, 1, 128, (X, y, *scalars)).ok
    np.testing.assert_array_equal(y.ravel(), 2 * X)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((X, Y, 2), "4 parameters"),
        (X, "tuple"),
        ((X.astype(float), Y, 2, 100), "float64"),
        ((X.tolist(), Y, 2, 100), "list"),
        ((X[::2], Y, 2, 50), "contiguous"),
        ((X, Y, 2, 100.5), "whole number"),
        ((X, Y, "2", 100), "number"),
        ((X, Y, 2, 2**31), "int32"),
        ((X, np.frombuffer(bytes(400), np.float32), 2, 100), "read-only"),
    ],
)
def test_an_argument_that_does_not_fit_is_refused(arguments, named):
    with pytest.raises(gridstride.InputError, match=named):
        simulate(SCALE, 1, 128, arguments)


@pytest.mark.parametrize("grid", [100 / 128, -1, (), (1, 1, 1, 1), "4"])
def test_a_grid_that_is_not_whole_numbers_is_refused(grid):
    with pytest.raises(gridstride.InputError, match="grid"):
        simulate(SCALE, grid, 128, (X, Y, 2, 100))


def test_a_null_pointer_and_an_empty_grid_are_errors_of_the_launch():
    assert simulate(SCALE, 1, 32, (None, Y.copy(), 2, 9)).errors[0].kind == "out_of_bounds"
    assert simulate(SCALE, 0, 32, (X, Y, 2, 9)).errors[0].kind == "illegal_launch"


def test_a_template_a_constant_and_variables():
    source = """__constant__ int table[2];
    __device__ int calls;
    template <class T> __global__ void k(T* y) {
      y[threadIdx.x] = table[threadIdx.x] + OFFSET;
      atomicAdd(&calls, 1);
    }"""
    y = np.zeros(2)
    variables = {"table": np.array([3, 4], np.int32), "calls": np.array([5], np.int32)}
    with pytest.raises(gridstride.InputError, match="kernel="):
        simulate(source, 1, 2, (y,))
    simulate(source, 1, 2, (y,), kernel="k<double>", constants={"OFFSET": 10}, variables=variables)
    assert (y.tolist(), variables["calls"].tolist()) == ([13, 14], [7])


def test_a_large_launch_is_computed_in_full_unless_a_sample_is_asked_for():
    x = np.ones(5_000_000, np.float32)
    y = np.zeros_like(x)
    launch = SCALE, len(x) // 250, 250, (x, y, 3, len(x))
    assert simulate(*launch, sample=True).sampled
    assert not y.any()
    assert not simulate(*launch).sampled
    assert (y == 3).all()


def test_the_result_draws_itself_and_escapes_the_source():
    source = """__global__ void k(float* x) {
      __shared__ float tile[1024];
      tile[threadIdx.x * 32] = x[threadIdx.x];  // <script>alert(1)</script>
      __syncthreads();
      if (blockIdx.x) x[32 + threadIdx.x] = tile[(31 - threadIdx.x) * 32];
    }"""
    result = simulate(source, 2, 32, (X.copy(),))
    assert "[bank_conflicts]" in repr(result)
    assert "<script>alert" not in result._repr_html_()
    report = result._build_report()
    assert [picture.id for picture in report.pictures] == ["warp", "lines", "blocks", "time"]
    assert max(report.pictures[0].draw().data[0]["base"]) == 31
    assert "simulated" in report_html(report)


@pytest.mark.parametrize(
    "option", [{"time_limit": None}, {"options": [3]}, {"kernel": 3}, {"variables": [1]}]
)
def test_an_option_of_the_wrong_type_is_refused(option):
    with pytest.raises(gridstride.InputError, match=next(iter(option))):
        simulate(SCALE, 1, 128, (X, Y, 2, 100), **option)


def test_what_the_kernel_prints_is_shown():
    result = simulate('__global__ void k() { printf("hi %d\\n", threadIdx.x); }', 1, 2, ())
    assert "hi 1" in repr(result)
    assert "hi 1" in result._repr_html_()


def test_a_compile_error_names_its_line_even_at_the_end_of_the_source():
    with pytest.raises(gridstride.InputError, match=r"Line [13]"):
        simulate(SCALE.rstrip("}"), 1, 128, (X, Y, 2, 100))
