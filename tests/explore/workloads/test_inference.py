"""Descriptions that are worked out from a program's launch, a launch line and simulations."""

import runpy
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from gridstride.explore.limits.compiled_file import compile_cuda_file, infer_from_source
from gridstride.explore.report.codegen.custom_script import custom_script
from gridstride.explore.request.source_request import source_tuning_request
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads.kernel_declarations import launch_warnings
from gridstride.explore.workloads.kernel_file import (
    description_to_toml,
    read_description,
    read_description_file,
    validate_description,
)
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.runtime.nvcc import find_nvcc
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.targets.source.simulation import simulate_description
from gridstride.kernels.targets.source.source_unit import SourceUnit
from gridstride.pages.widgets.kernel_form import description_from_form, form_from_description
from tests.terminal import gridstride, refusal

HERE = Path(__file__).parent
GPU = GPUS["h100"]
ALL_BLOCKS = ["32", "64", "128", "256", "512", "1024"]
needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="needs a toolkit's nvcc, or the extra")


@cache
def infer(kernel, file="inferred_kernels.cu"):
    return compile_cuda_file(HERE / file, [], [], GPU).infer_description(kernel)


def describe(kernel, file="inferred_kernels.cu"):
    inferred = infer(kernel, file)
    # These two are correct only for sizes or indices that the user is told about.
    assert len(inferred.problems) == (kernel in ("fixed_tile", "scatter"))
    return inferred.validate()


def summary(description):
    """Return each array's role and length, and each scalar's value."""
    return {
        item.name: f"{item.role} {item.length}" if item.role else item.value
        for item in description.arguments_and_globals
    }


def outputs(description, **knobs):
    """Simulate every block, and return the outputs by name."""
    simulated = simulate_description(description, GPU, SimulationOptions(), knobs)
    assert simulated.result.errors == []
    return {
        array.name: simulated.arrays[array.name].view(array.type.numpy).copy()
        for array in description.arrays
        if array.is_compared
    }


def test_the_launch_line_gives_the_sizes_and_scalars():
    box = describe("box", "box.cu")
    assert summary(box) == {"o": "both n", "a": "in n", "n": "n", "radius": "2", "decay": "0.9"}
    assert (box.values, box.grid) == ({"n": "2^20"}, ("ceil(n / block)",))
    assert box.sweep == {"block": ALL_BLOCKS}


def test_a_kernel_that_needs_its_block_shape_keeps_it():
    tile = describe("move", "tile.cu")
    assert (tile.grid, tile.block) == (("16", "16"), ("32", "8"))
    assert summary(tile) == {"o": "out 262144", "a": "in 262144"}
    assert source_tuning_request(tile, GPU).axes == {"grid_cap": ["none"]}


@pytest.mark.parametrize(
    ("kernel", "grid", "arrays"),
    [
        ("scale", "ceil(n / (block * grain))", {"x": "in n", "y": "out n"}),
        ("reverse_blocks", "ceil(n / block)", {"y": "out n"}),
        ("clear_then_add", "ceil(n / block)", {"y": "out n"}),
        ("flip", "ceil(cols / 32), ceil(rows / (block / 32))", {"in": "in rows * cols"}),
        ("fixed_tile", "ceil(width / 16), ceil(width / 16)", {"x": "out width * width"}),
        ("partial_sums", "ceil(n / block)", {"sums": "out blocks"}),
        ("stencil", "ceil(n / block)", {"o": "both n", "radius": "2"}),
        ("scatter", "ceil(n / block)", {"to": "in n", "y": "out n"}),
        ("count", "ceil(n / block)", {"bins": "both 8"}),
        ("advance", "ceil(n / block)", {"p": "both 6 * n"}),
        ("weigh", "ceil(s_length / block)", {"s.data": "both s_length", "shift.y": "0.5"}),
        ("unchecked", "ceil(n / block)", {"x": "both n"}),
        ("wrapped", "ceil(rows / (block / 32))", {"y": "out rows * width"}),
        ("layers", "ceil(batch * channels * height * width / block)", {"bias": "in channels"}),
        (
            "product",
            "ceil(N / 32), ceil(M / (block / 32))",
            {"a": "in M * K", "b": "in N * K", "c": "out M * N"},
        ),
    ],
)
def test_the_grid_roles_and_lengths_come_from_simulation(kernel, grid, arrays):
    description = describe(kernel)
    assert ", ".join(description.grid) == grid
    assert summary(description).items() >= arrays.items()
    assert ("grid_cap" in description.sweep and "grain" in description.sweep) == (kernel == "scale")


@pytest.mark.parametrize("kernel", ["scale", "flip", "stencil", "roots", "weigh", "wrapped"])
def test_every_swept_value_gives_the_same_finite_output_at_other_sizes(kernel):
    description = describe(kernel)
    sizes = {name: str(75 + 58 * number) for number, name in enumerate(description.values)}
    description = description.model_copy(update={"values": sizes})
    expected = outputs(description)
    assert all(np.isfinite(values).all() for values in expected.values())
    for knob, values in description.sweep.items():
        for value in values:
            np.testing.assert_equal(outputs(description, **{knob: value}), expected)


def test_outputs_that_depend_on_the_blocks_or_their_order_are_folded():
    sums = describe("partial_sums")
    assert (sums.arguments[1].fold, sums.shared) == ("sum", "4 * block")
    _, kept, count, _ = describe("keep_positive").arguments
    assert (kept.fold, kept.initial, count.fold, count.initial) == ("sum", "zeros", None, "zeros")


def test_a_launch_that_lacks_an_axis_of_the_kernel_gets_a_warning():
    description = describe("flip")
    assert launch_warnings(description) == []
    (warning,) = launch_warnings(description.model_copy(update={"grid": ("1",)}))
    assert "`blockIdx.y`" in warning


def test_a_bug_in_the_kernel_is_reported_with_its_line():
    (problem,) = infer("racy").problems
    assert "Line 76" in problem


def test_a_kernel_that_cannot_be_simulated_is_described_cautiously():
    code = """__global__ void k(cudaTextureObject_t t, const float* x, float* y) {
      y[threadIdx.x] = tex1Dfetch<float>(t, threadIdx.x) + x[0]; }"""
    inferred = infer_from_source(SourceUnit(code), "k", (), GPU)
    assert "textures" in inferred.problems[0]
    assert [array.role for array in inferred.validate().arrays] == ["in", "both"]


def test_a_struct_is_laid_out_as_the_compiler_does_and_survives_the_form_and_the_file():
    description = describe("weigh")
    changed = {"s.data": {"initial": "index"}, "s.weights.w": {"value": "3"}}
    arguments = [item.model_copy(update=changed.get(item.name)) for item in description.arguments]
    description = description.model_copy(
        update={"arguments": tuple(arguments), "values": {"s_length": "8"}}
    )
    assert outputs(description)["s.data"].tolist() == [3 * index + 0.5 for index in range(8)]
    assert description_from_form(form_from_description(description), {}) == description
    assert read_description(description_to_toml(description).encode(), None) == description

    without_padding = tuple(item for item in arguments if ".byte" not in item.name)
    with pytest.raises(InputError, match="total 40 bytes instead of the type's 48"):
        outputs(description.model_copy(update={"arguments": without_padding}))


def test_an_array_of_pointers_is_refused(tmp_path):
    (file := tmp_path / "k.cu").write_text("__global__ void k(float** rows) { rows[0][0] = 1; }")
    assert "`rows` holds pointers" in refusal("init --gpu h100", file)
    assert list(tmp_path.iterdir()) == [file]


def test_block_sizes_that_suit_only_a_tiny_launch_are_not_swept():
    code = """__global__ void k(float* x, int n) {
      int i = blockIdx.x * 256 + threadIdx.x;
      if (i < n) x[i] = i;
    }
    void launch(float* x) { k<<<1, 256>>>(x, 50); }"""
    keys = infer_from_source(SourceUnit(code), "k", (), GPU).keys
    assert keys["values"] == {"n": "50"}
    assert min(map(int, keys["sweep"].get("block", [256]))) == 256


HALO = """__global__ void k(const int* x, int* y) { y[threadIdx.x] = x[int(threadIdx.x) - 1]; }"""


@needs_nvcc
def test_a_pointer_into_the_middle_of_an_array_gets_an_offset(tmp_path):
    (file := tmp_path / "halo.cu").write_text(f"""{HALO} int main() {{
      int *x, *y;
      cudaMallocManaged(&x, 4 * 65), cudaMalloc(&y, 4 * 64);
      for (int i = 0; i < 65; ++i) x[i] = i;
      k<<<1, 64>>>(x + 1, y);
    }}""")
    assert "error" not in gridstride("init --gpu h100", file).stderr
    description = read_description_file(file.with_suffix(".toml"))
    assert [(array.length, array.offset) for array in description.arrays] == [
        ("65", "1"),
        ("64", "0"),
    ]
    assert outputs(description)["y"].tolist() == list(range(64))
    assert description_from_form(form_from_description(description), {}) == description


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(HERE / "inferred_program.cu", tmp_path / "sparse.cu"))


@needs_nvcc
def test_a_program_gives_its_real_launch_and_no_file_is_overwritten(program):
    (taken := program.with_name("sparse.gains.npy")).write_text("mine")
    result = gridstride("init --gpu h100", program, "--", 1000, "marker")
    assert result.exit_code == 0, result.output
    assert "Running sparse.cu" in result.stderr
    assert not program.with_name("marker").exists()
    assert taken.read_text() == "mine"

    description = read_description_file(program.with_suffix(".toml"))
    assert description.kernel == "multiply<double, block>"
    assert (description.start, description.sweep) == ({"block": "128"}, {"block": ALL_BLOCKS})
    assert summary(description) == {
        "m.rows": "1000",
        "m.starts": "in 1001",
        "m.columns": "in 1999",
        "m.values": "in 1999",
        "x": "in 1000",
        "y": "out 1000",
        "total": "both 1",
        "shift.x": "0.1",
        "shift.y": "3",
        "unused": "0",
        "gains": "in 4",
    }
    initial = {array.name: array.initial for array in description.arrays}
    assert (initial["m.starts"], initial["total"]) == ("offsets(1999)", "zeros")
    assert np.load(initial["m.columns"])[:4].tolist() == [0, 1, 2, 2]
    assert np.load(initial["gains"]).tolist() == [1, -2, 3, 0.25]
    assert len(np.unique(outputs(description)["y"])) > 500


def test_an_array_that_the_sampled_blocks_never_access_gets_a_length():
    code = """__global__ void mark(float* x, float* flags, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) x[i] *= 2;
      if (i == n / 3) flags[i] = 1;
    }
    void launch(float* x, float* flags) { mark<<<65536, 256>>>(x, flags, 1 << 24); }"""
    description = infer_from_source(SourceUnit(code), "mark", (), GPU).validate()
    assert summary(description) == {"x": "both n", "flags": "both ceil(n / 3)", "n": "n"}


@needs_nvcc
def test_native_code_runs_only_when_asked(program):
    marker = program.with_name("marker")
    code = program.read_text().replace(
        "  if (count < 2)", f'  fopen("{marker}", "w"); if (count < 2)'
    )
    program.write_text(code)
    assert "--no-run" in refusal("init --gpu h100 --no-run", program, "--", 5)
    assert gridstride("init --gpu h100 --no-run -o first.toml", program).exit_code == 0
    infer_from_source(SourceUnit(code), "never_launched", (), GPU)
    assert not marker.exists()

    result = gridstride("init --gpu h100 --kernel never_launched", program)
    assert marker.exists()
    assert "Give a size." in result.stderr
    assert read_description_file(program.with_suffix(".toml")).kernel == "never_launched"


@pytest.mark.gpu
@pytest.mark.parametrize(
    "kernel",
    ["scale", "flip", "partial_sums", "stencil", "scatter", "count", "weigh", "keep_positive"],
)
def test_tuning_calls_no_configuration_wrong(kernel):
    sweep = measure(source_tuning_request(describe(kernel), GPU))
    assert {point.status for point in sweep.points} == {"ok"}


@pytest.mark.gpu
@needs_nvcc
def test_a_programs_description_runs_tunes_and_verifies(program):
    gridstride("init", program, "--", 100_000)
    for command in (
        "run sparse.toml",
        "tune sparse.toml",
        "verify sparse.toml --against sparse.toml --fail-above 1000",
    ):
        result = gridstride(command)
        assert result.exit_code == 0, result.output


@pytest.mark.gpu
def test_an_exported_script_passes_structs(tmp_path):
    code = (HERE / "inferred_kernels.cu").read_text().partition("void launch(")[0]
    description = describe("weigh").model_copy(update={"code": code})
    best = recommend(measure(source_tuning_request(description, GPU)))
    (file := tmp_path / "script.py").write_text(custom_script(best))
    script = runpy.run_path(str(file))
    ((index, output),) = script["launch"](**script["TUNED"]).items()
    np.testing.assert_allclose(output, script["arguments"]()[index] * 0.5 + 0.5, atol=1e-6)


@pytest.mark.gpu
def test_an_offset_reaches_the_gpu_and_an_exported_script(tmp_path):
    x = {"name": "x", "dtype": "int32", "role": "in", "length": 65, "offset": 1, "initial": "index"}
    y = {"name": "y", "dtype": "int32", "role": "out", "length": 64}
    keys = {"kernel": "k", "code": HALO, "grid": 1, "block": 64, "arguments": [x, y]}
    description = validate_description({**keys, "sweep": {"grid_cap": "none"}})
    sweep = measure(source_tuning_request(description, GPU))
    assert sweep.outputs["y"] == list(range(64))
    (file := tmp_path / "script.py").write_text(custom_script(recommend(sweep)))
    script = runpy.run_path(str(file))
    assert script["launch"](**script["TUNED"])[1].tolist() == list(range(64))
