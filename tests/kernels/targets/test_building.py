import pytest

from gridstride.explore.request.source_request import starting_plan
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import ARCHITECTURES, GPUS
from gridstride.kernels.runtime import compiling, user_programs
from gridstride.kernels.targets.source.building import build_kernel
from gridstride.kernels.targets.source.legality import check_launchable
from gridstride.kernels.targets.source.source_unit import SourceUnit, source_for_plan
from tests.kernels.targets.describing import SAXPY, saxpy


def built(code, kernel="k", architecture=90, **constants):
    return build_kernel(SourceUnit(code).specialize(kernel, constants), architecture)


def check(description):
    plan = starting_plan(description, GPUS["h100"])
    check_launchable(plan, build_kernel(source_for_plan(plan), 90))


@pytest.mark.parametrize("architecture", [ARCHITECTURES[0], ARCHITECTURES[-1]])
def test_templates_halves_and_c_headers_compile(architecture):
    code = """
    #include <stdio.h>
    #include <stdint.h>
    #include <float.h>
    #include <cuda_fp16.h>
    template <class T, int N> __global__ void k(const T* in, T* out, size_t n, uint8_t flag) {
      __shared__ T kept[N];
      kept[threadIdx.x] = in[n];
      __syncthreads();
      out[0] = flag ? kept[n] : T(FLT_MAX);
    }"""
    result = built(code, "k<__half, SIZE>", architecture, SIZE=512)
    spellings = [parameter.type_text.strip("`") for parameter in result.parameters]
    assert spellings == ["const __half*", "__half*", "unsigned long long", "unsigned char"]
    assert result.static_shared == 1024


@pytest.mark.parametrize(
    ("statement", "has_atomics", "has_global_atomics"),
    [
        ("a[0] = __syncthreads_count(a[threadIdx.x])", False, False),
        ("__shared__ int total; a[0] = atomicAdd(&total, a[1])", True, False),
        ("atomicAdd(a, 1)", True, True),
        ('asm volatile("{red.global.add.s32 [%0], 1;}" :: "l"(a))', True, True),
    ],
)
def test_only_atomic_instructions_count_as_atomics(statement, has_atomics, has_global_atomics):
    result = built(f"__global__ void k(int* a) {{ {statement}; }}")
    assert not result.errors
    assert (result.has_atomics, result.has_global_atomics) == (has_atomics, has_global_atomics)


def test_spills_and_launch_bounds_are_reported():
    code = """__global__ void __launch_bounds__(1024, 2) k(volatile float* v) {
      float live[64];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) live[i] = v[i];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) v[i] = live[63 - i];
    }"""
    result = built(code)
    assert (result.registers, result.max_threads) == (32, 1024)
    assert result.spilled_bytes > 0


@pytest.mark.parametrize(
    ("code", "line", "fragment"),
    [
        (
            "__global__ void k(int* a) {\n  a[0] = TILE;\n}",
            2,
            "add the name and a value to the kernel's constants",
        ),
        ("template <class T> __global__ void k(T*) {}", None, "its template arguments"),
        ("\n__global__ void k(int* a) { if (a) {", 2, "never closed"),
        ("__global__ void k(int* a) {\n  a[0] = min(1, 2;\n}", 2, 'expected a ")"'),
        (
            "__global__ void k(int* a) { __shared__ volatile int s[20000]; a[0] = s[a[1]]; }",
            None,
            "extern __shared__",
        ),
    ],
)
def test_errors_come_with_their_line_and_a_fix(code, line, fragment):
    error = built(code).errors[0]
    assert error.line == line
    assert fragment in error.text


def test_an_included_file_is_not_quoted(tmp_path):
    (private := tmp_path / "private.txt").write_text("12345 67890 and more")
    assert "67890" not in repr(built(f'#include "{private}"\n__global__ void k() {{}}').messages)


def test_only_constants_that_the_source_uses_make_a_new_program():
    assert SourceUnit(SAXPY).specialize("saxpy", {"STEP": 1}) == SourceUnit(SAXPY).specialize(
        "saxpy", {"STEP": 2}
    )
    assert SourceUnit("STEP").specialize("k", {"STEP": 1}) != SourceUnit("STEP").specialize(
        "k", {"STEP": 2}
    )


@pytest.mark.parametrize(
    ("changed", "fragment"),
    [
        ({"a": None}, "4 parameters but its description lists 3 arguments"),
        (
            {"a": {"dtype": "int32"}},
            "parameter 2 is `float`, but the argument `a` is described as int32",
        ),
        ({"n": {"dtype": "int64"}}, "Change its dtype to int32"),
        ({"y": {"dtype": "float64"}}, "Change its dtype to float32"),
        ({"x": {"role": "out"}}, "cannot write through a const pointer"),
        ({"n": {"value": None, "length": 1, "role": "in"}}, "described as an array"),
        ({"n": {"value": "2^31"}}, "does not fit n"),
    ],
)
def test_arguments_that_do_not_match_are_refused(changed, fragment):
    check(saxpy())
    with pytest.raises(InputError, match=fragment):
        check(saxpy(changed))


def test_infinity_needs_only_the_header_that_the_message_names(monkeypatch, store):
    monkeypatch.setattr(user_programs, "find_nvcc", lambda: None)
    monkeypatch.setattr(compiling, "find_nvcc", lambda: None)
    # So that it compiles in this process, where the patches apply.
    monkeypatch.setattr("gridstride.kernels.runtime.compiling.is_compile_process", lambda: True)
    code = "__global__ void k(float* x) { *x = *x > M_PI ? -INFINITY : NAN; }"
    assert (
        "Include <cmath>" in build_kernel(SourceUnit(code).specialize("k", {}), 90).errors[0].text
    )
    assert not build_kernel(SourceUnit(f"#include <cmath>\n{code}").specialize("k", {}), 90).errors
