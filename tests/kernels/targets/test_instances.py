"""Compiling the instances of several kernel templates together."""

from dataclasses import replace

import pytest

from gridstride.kernels.runtime.nvcc import find_nvcc
from gridstride.kernels.runtime.nvrtc import CompileResult
from gridstride.kernels.targets.source import instances
from gridstride.kernels.targets.source.building import build_kernel
from gridstride.kernels.targets.source.source_unit import SourceUnit
from tests.terminal import answer, gridstride

TEMPLATES = """
template <class T> __device__ T first(T value) { return value.x; }
template <class T> __global__ void light(T* x) { *x = 1; }
namespace ops {
template <int N> __global__ void heavy(float* x) {
  float kept[N];
  for (int i = 0; i < N; i++) kept[i] = x[i];
  __syncthreads();
  for (int i = 0; i < N; i++) x[i] = kept[N - 1 - i];
}
}
namespace { template <int N> __global__ void asserts(float* x) { static_assert(N < 8, "N"); } }
template <class T> __global__ void uses_helper(T* x) { *x = first(*x); }
template <class T> __global__ void shares_helper(T* x) { x[1] = first(*x); }
template <int N> __global__ void too_large(float* x) {
  __shared__ float tile[N][N];
  tile[threadIdx.x][1] = *x;
  *x = tile[1][1];
}
template <template <class> class Box> __global__ void badly_named(float* x) {}
template <class T> __global__ void overloaded(T* x) { *x = 2; }
template <class T, int N> __global__ void overloaded(T* x, int) { x->y = N; }
"""
KERNELS = [
    *("light<float>", "asserts<8>", "ops::heavy<40>", "uses_helper<float>", "shares_helper<float>"),
    *("too_large<256>", "badly_named<8>", "overloaded<float, 8>", "overloaded<float>"),
]
needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="needs a toolkit's nvcc, or the extra")


def sources_of(code, kernels):
    return [replace(SourceUnit(code), kernel=kernel) for kernel in kernels]


def outcomes(builds):
    return [(built.registers, built.errors[:1]) for built in builds]


@pytest.mark.parametrize("host_code", ["", pytest.param("int main() {}", marks=needs_nvcc)])
def test_each_result_is_that_of_a_compile_of_its_own(host_code):
    sources = sources_of(TEMPLATES + host_code, KERNELS)
    together = instances.build_instances(sources, 90)
    assert outcomes(together) == outcomes(build_kernel(source, 90) for source in sources)
    compiled = [kernel for kernel, built in zip(KERNELS, together, strict=True) if built.registers]
    assert compiled == ["light<float>", "ops::heavy<40>", "overloaded<float>"]


def test_errors_in_many_templates_cost_one_more_compile(monkeypatch):
    bodies = ["*x = 1;", "x->y = 1;"] * 10
    code = "\n".join(
        f"template <class T> __global__ void k{number}(T* x) {{ {body} }}"
        for number, body in enumerate(bodies)
    )
    programs = []
    compile_cached = instances.compile_cached

    def counting_compile(program, architecture):
        programs.append(program)
        return compile_cached(program, architecture)

    monkeypatch.setattr(instances, "compile_cached", counting_compile)
    monkeypatch.setattr(instances, "build_kernel", None)
    builds = instances.build_instances(sources_of(code, [f"k{n}<float>" for n in range(20)]), 90)
    assert [built.errors[0].line for built in builds if built.errors] == [*range(2, 21, 2)]
    assert len(programs) == 2


def test_a_compiler_that_was_stopped_is_not_started_again(monkeypatch):
    results = [CompileResult("nvrtc: fatal: The compiler was stopped.")]
    monkeypatch.setattr(instances, "compile_cached", lambda *_: results.pop())
    builds = instances.build_instances(sources_of(TEMPLATES, KERNELS), 90)
    assert {built.errors[0].text for built in builds} == {"The compiler was stopped."}


def test_a_block_limit_from_a_template_argument_is_said_to_be_the_instances(tmp_path):
    (file := tmp_path / "k.cu").write_text(
        "template <int BLOCK> __global__ void __launch_bounds__(BLOCK) k(float* x) {"
        " x[blockIdx.x * BLOCK + threadIdx.x] = 1; }"
    )
    gridstride("init --gpu h100", file)
    finding = answer("compile --gpu h100", file.with_suffix(".toml"))["finding"]
    assert "the instance `k<256>` limits a block to 256 threads" in finding
