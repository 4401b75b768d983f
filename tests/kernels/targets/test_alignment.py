"""The alignment of a described kernel's arrays, in the simulator and on a GPU."""

import runpy

import numpy as np
import pytest

import gridstride
from gridstride.explore.report.codegen.custom_script import custom_script
from gridstride.explore.request.source_request import source_tuning_request
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads.kernel_file import (
    description_to_toml,
    read_description,
    validate_description,
)
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.targets.source.arrays import initial_bytes
from gridstride.kernels.targets.source.simulation import simulate_description
from tests.kernels.targets.standing_in import bench_with
from tests.terminal import gridstride as run_command

GPU = GPUS["h100"]
COPY = """
// Each thread copies one T, from `skip` ints into the arrays. Thread 0 also writes y[stray].
template <class T> __global__ void copy(const int* x, int* y, int skip, int count, int stray) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) ((T*)(y + skip))[i] = ((const T*)(x + skip))[i];
  if (i == 0 && stray) y[stray] = 7;
}"""
LOW_BITS = """
__global__ void low_bits(char* a, float* b, double* c, int* y) {
  y[0] = (size_t)a % 256, y[1] = (size_t)b % 256, y[2] = (size_t)c % 256, y[3] = (size_t)y % 256;
}"""
# A short array is stored whole, and in a sampled run a long one is stored in pages.
DENSE_AND_PAGED = pytest.mark.parametrize("length", [1024, 2**20])


def copy(element="int", length=1024, skip=0, count=1024, stray=0, **keys):
    scalars = {"skip": skip, "count": count, "stray": stray}
    arguments = [
        {"name": "x", "dtype": "int32", "role": "in", "length": length},
        {"name": "y", "dtype": "int32", "role": "out", "length": length},
        *({"name": name, "dtype": "int32", "value": value} for name, value in scalars.items()),
    ]
    launch = {"kernel": f"copy<{element}>", "code": COPY, "grid": f"ceil({count} / block)"}
    return validate_description({**launch, "arguments": arguments, **keys})


def low_bits(alignment):
    arguments = [
        {"name": "a", "dtype": "int8", "role": "scratch", "length": 9},
        {"name": "b", "dtype": "float32", "role": "scratch", "length": 9},
        {"name": "c", "dtype": "float64", "role": "scratch", "length": 9},
        {"name": "y", "dtype": "int32", "role": "out", "length": 4, "alignment": 64},
    ]
    launch = {"kernel": "low_bits", "code": LOW_BITS, "grid": 1, "block": 1}
    keys = {"arguments": arguments, "alignment": alignment, "sweep": {"grid_cap": "none"}}
    return validate_description(launch | keys)


def simulate(description):
    return simulate_description(description, GPU, SimulationOptions(sample=True))


def errors_of(description):
    return [(error.kind, error.array, error.index) for error in simulate(description).result.errors]


LOW_BITS_CASES = pytest.mark.parametrize(
    ("alignment", "expected"), [(1, [1, 4, 8, 64]), (16, [16, 16, 16, 64]), (256, [0, 0, 0, 64])]
)


@LOW_BITS_CASES
def test_arrays_have_exactly_the_alignment_but_at_least_an_elements(alignment, expected):
    assert simulate(low_bits(alignment)).arrays["y"].read(0, 16).view("i4").tolist() == expected


@DENSE_AND_PAGED
@pytest.mark.parametrize(("alignment", "sectors"), [(4, 5), (16, 5), (32, 4), (256, 4)])
def test_a_misaligned_warp_touches_another_sector(length, alignment, sectors):
    result = simulate(copy(length=length, alignment=alignment)).result
    assert not result.errors
    assert result.counts["load_sectors"] == result.counts["store_sectors"] == 32 * sectors
    assert {access.request(0).misalignment for access in result.trace} == {alignment % 256}


@DENSE_AND_PAGED
def test_a_vector_access_needs_an_aligned_address(length):
    assert errors_of(copy("int4", length, count=64, alignment=16)) == []
    assert ("misaligned", "x", 0) in errors_of(copy("int4", length, count=64, alignment=8))
    assert errors_of(copy("int4", length, skip=3, count=64, alignment=4)) == []


@DENSE_AND_PAGED
def test_bounds_and_races_are_exact(length):
    def stray_write(index):
        return errors_of(copy("int4", length, skip=3, count=64, stray=index, alignment=4))

    assert stray_write(2) == stray_write(259) == stray_write(length - 1) == []
    assert stray_write(-1) == [("out_of_bounds", "y", -1)]
    assert stray_write(length) == [("out_of_bounds", "y", length)]
    assert stray_write(7) == [("race", "y", 7)]
    assert stray_write(258) == [("race", "y", 258)]


def test_wide_accesses_move_the_right_elements():
    description = copy("longlong2", skip=3, count=255, alignment=4)
    expected = initial_bytes(description.arguments[0], 1024, description)[12:-4]
    assert simulate(description).arrays["y"].read(12, 4080).tobytes() == expected.tobytes()


def test_a_paged_array_holds_the_same_values_at_any_alignment():
    def copied(alignment):
        description = copy(length=2**20, alignment=alignment)
        short_output = description.arguments[1].model_copy(update={"length": "1024"})
        arguments = description.arguments[0], short_output, *description.arguments[2:]
        arrays = simulate(description.model_copy(update={"arguments": arguments})).arrays
        return arrays["y"].read(0, 4096).tobytes()

    assert copied(4) == copied(256)


@pytest.mark.parametrize("alignment", [0, -4, 3, 512, 2.5, "wide"])
def test_a_bad_alignment_is_refused(alignment):
    with pytest.raises(InputError, match="alignment"):
        copy(alignment=alignment)


def test_alignment_is_written_to_toml_only_if_it_is_set():
    assert "alignment" not in description_to_toml(copy())
    assert read_description(description_to_toml(low_bits(4)).encode(), {}.get) == low_bits(4)


def test_a_numpy_view_keeps_its_offset_from_its_base():
    x = np.arange(40, dtype=np.int32)
    y = np.zeros((2, 20), np.int32)

    def run(source, skip):
        arguments = source, y.ravel()[1:], skip, 4, 0
        return gridstride.simulate(COPY, 1, 32, arguments, kernel="copy<int4>", gpu="h100")

    assert {error.kind for error in run(x[1:], 0).errors} == {"misaligned"}
    assert run(x[2:][3:], 3).ok
    assert y.ravel().tolist() == [0] * 4 + list(range(8, 24)) + [0] * 20


@LOW_BITS_CASES
def test_a_measured_launch_gets_the_alignment(alignment, expected):
    def write_low_bits(plan, **arrays):
        arrays["y"][:] = [array.ctypes.data % 256 for array in arrays.values()]

    request = source_tuning_request(low_bits(alignment), GPU)
    assert measure(request, executor=bench_with(write_low_bits)).outputs["y"] == expected


@pytest.mark.gpu
@LOW_BITS_CASES
def test_the_gpu_and_an_exported_script_get_the_alignment(alignment, expected, tmp_path):
    sweep = measure(source_tuning_request(low_bits(alignment), GPU))
    assert sweep.outputs["y"] == expected
    (file := tmp_path / "script.py").write_text(custom_script(recommend(sweep)))
    script = runpy.run_path(str(file))
    assert script["launch"](**script["TUNED"])[3].tolist() == expected


@pytest.mark.gpu
@pytest.mark.parametrize(("stray", "status"), [(0, "ok"), (-1, "wrong"), (1024, "wrong")])
def test_guards_touch_both_ends_of_a_misaligned_array(stray, status):
    description = copy(stray=stray, alignment=4, sweep={"block": [128, 256]})
    points = measure(source_tuning_request(description, GPU)).points
    assert {point.status for point in points} == {status}


@pytest.mark.gpu
def test_misaligned_arrays_run_and_verify(tmp_path, store):
    (file := tmp_path / "copy.toml").write_text(description_to_toml(copy(alignment=4)))
    for command in (("run", file), ("verify", file, "--against", file, "--fail-above", 1000)):
        result = run_command(*command)
        assert result.exit_code == 0, result.output
