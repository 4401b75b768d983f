import re

import pytest

from gridstride.explore.limits.compiled_file import infer_from_source
from gridstride.explore.request.source_request import source_tuning_request
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads import EXAMPLES
from gridstride.explore.workloads.kernel_declarations import find_kernel_declarations
from gridstride.explore.workloads.kernel_file import (
    description_to_toml,
    read_description,
    read_description_file,
)
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.targets.source.building import build_kernel
from gridstride.kernels.targets.source.source_unit import SourceUnit
from gridstride.pages.widgets.kernel_form import description_from_form, form_from_description
from tests.kernels.targets.describing import SAXPY, saxpy
from tests.terminal import answer, refusal

FILES = sorted(EXAMPLES.glob("*.toml"))


def inferred(code, kernel):
    return infer_from_source(SourceUnit(code), kernel, (), GPUS["h100"]).keys


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_example_compiles_and_survives_the_form_and_the_file(file):
    found = answer("compile --gpu t4", file)
    assert found["registers"]
    assert "LDG" in found["sass"]
    description = read_description_file(file)
    assert description_from_form(form_from_description(description), {}) == description
    saved_on_windows = description_to_toml(description).replace("\n", "\r\n").encode("utf-8-sig")
    assert read_description(saved_on_windows, lambda _: None) == description


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"changed": {"y": {"role": "in"}}}, "has no output to check"),
        ({"changed": {"x": {"dtype": "float"}}}, r"argument 3 \(x\): dtype should be one of"),
        ({"changed": {"x": {"initial": "noise"}}}, "values: random, uniform"),
        ({"changed": {"y": {"expected": "y.npy"}}}, "'y.npy', which was not provided"),
        ({"sweep": {"TILE": [1]}}, "`TILE`, which is not a knob. The knobs are"),
        ({"sweep": {"grain": [1, 2]}}, "Sweeping `grain` would have no effect"),
        ({"values": {"block": 4}}, "`block`, but that name is reserved"),
        ({"grid": "rows"}, "grid size: .*`rows` has no value"),
        ({"grid": ["4", ""]}, "grid size: A value is missing"),
        ({"block": "3 2"}, "block size: '3 2' is not arithmetic"),
        ({"shared": "abc"}, "shared memory size: .*`abc` has no value"),
        ({"values": {"n": "2 +"}}, "value of n: .*is not arithmetic"),
        ({"changed": {"x": {"length": "n +"}}}, "length of x: .*is not arithmetic"),
    ],
)
def test_a_bad_description_says_what_to_fix(more, message):
    with pytest.raises(InputError, match=message):
        source_tuning_request(saxpy(**more), GPUS["h100"])


def test_outputs_of_another_length_are_not_compared_with_the_baseline(pretend_gpu):
    partials = saxpy({"y": {"length": "ceil(n / block)"}}, sweep={"block": [128, 256]})
    sweep = measure(source_tuning_request(partials, pretend_gpu.spec))
    assert [point.status for point in sweep.points] == ["illegal", "ok"]


def test_pasted_source_is_described_well_enough_to_compile():
    code = """// __global__ void old(int);
    template <typename T> __global__ void __launch_bounds__(max(128, 256))
    scale(const T* __restrict__ from, T* to, T by, unsigned count) {
      unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < count) to[i] = by * from[i];
    }"""
    (found,) = find_kernel_declarations(code)
    keys = inferred(code.replace("max(128, 256)", "256"), found.kernel)
    arguments = keys["arguments"]
    described = [(each.name, each.dtype, each.role or each.value) for each in arguments]
    assert (found.kernel, keys["values"]) == ("scale<float>", {"count": "2^24"})
    assert described == [
        ("from", "float32", "in"),
        ("to", "float32", "out"),
        ("by", "float32", "0.5"),
        ("count", "uint32", "count"),
    ]


@pytest.mark.parametrize(
    ("head", "kernel", "side"),
    [
        ("#define N 16\n", "k", "16"),
        ("template <int N>", "k<8>", "8"),
        ("const int N = 4;", "k", "4"),
    ],
)
def test_a_guessed_block_is_as_wide_as_the_tile_that_the_source_steps_by(head, kernel, side):
    code = f"""{head} __global__ void k(float* x, int width, int height) {{
    x[(blockIdx.y * N + threadIdx.y) * width + N * blockIdx.x + threadIdx.x] = 1; }}"""
    launch = inferred(code, kernel)
    assert (launch["block"], launch["grid"][0]) == ([side, side], f"ceil(width / {side})")


def test_it_never_runs_on_the_cpu(no_gpu):
    assert "never on the CPU" in refusal("tune --device cpu", FILES[0])
    assert "--gpu" in refusal("tune", FILES[0])


def test_a_kernel_inside_namespaces_is_found_and_compiles():
    code = """namespace outer { namespace { struct S { int a; }; } namespace a::b {
    __global__ void inner(float* out) { if (out) { *out = 1; } } } }
    extern "C" { __global__ void plain(int* out) {} }"""
    assert [each.kernel for each in find_kernel_declarations(code)] == [
        "outer::a::b::inner",
        "plain",
    ]
    assert inferred(code, "outer::a::b::inner")["arguments"][0].name == "out"


def test_a_parameter_declared_in_both_branches_of_an_ifdef_can_be_described():
    code = """__global__ void k(
    #ifdef WIDE
        double* x,
    #else
        float* x,
    #endif
        int n) { x[0] = n; }"""
    arguments = inferred(code, "k")["arguments"]
    assert [argument.dtype for argument in arguments] == ["float32", "int32"]


def test_a_missing_bracket_has_a_line():
    code = "// scale\n__global__ void k(float* x, int n {\n  x[0] = n;\n}"
    (found,) = find_kernel_declarations(code)
    assert build_kernel(SourceUnit(code).specialize(found.kernel, {}), 90).errors[0].line == 2


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (
            {"changed": {"x y": {"dtype": "int32", "value": 1}}},
            "only letters, digits and underscores",
        ),
        ({"values": {"2n": 4}}, "values.2n should contain only letters"),
        ({"rtol": "tiny"}, "rtol should be a number."),
        ({"grid": [1, 1, 1, 1]}, "grid has 4 items, past the limit of 3."),
        ({"kernel": ""}, "kernel is empty."),
    ],
)
def test_no_validators_wording_is_shown(more, message):
    with pytest.raises(InputError, match=re.escape(message)):
        saxpy(**more)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_source_and_description_saved_on_windows_are_read(encoding):
    description = saxpy(code=f"// 5 µs\n{SAXPY}")
    assert read_description(description_to_toml(description).encode(encoding), None) == description
