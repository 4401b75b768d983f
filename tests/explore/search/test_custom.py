import pytest

from gridstride.explore.execution.devices import installed_gpu
from gridstride.explore.execution.worker.process import WorkerLostError
from gridstride.explore.request.source_request import source_tuning_request
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads import EXAMPLES
from gridstride.kernels.errors import InputError
from gridstride.kernels.runtime.nvcc import find_nvcc
from tests.kernels.targets.describing import SAXPY, saxpy
from tests.terminal import answer

pytestmark = pytest.mark.gpu

BODY = "y[i] = a * x[i] + y[i];"
LOOP = "for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)"
MISTAKES = {
    "just outside y": "if (i == n - 1) y[n] = 0;",
    "not a multiple of its size": "if (i == 1) *(float4*)(y + i) = *(const float4*)(x + i);",
    "far outside its arrays": "if (i == 0) y[1ll << 40] = 0;",
    "which is the time limit": "while (*(volatile float*)x < 2) {}",
}


def swept(description):
    return measure(source_tuning_request(description, installed_gpu(), time_limit=1)).points


@pytest.mark.parametrize("name", sorted(each.stem for each in EXAMPLES.glob("*.toml")))
def test_each_example_tunes_and_nothing_in_it_is_wrong(name):
    found = answer("tune", EXAMPLES / f"{name}.toml")
    assert {point["status"] for point in found["points"]} <= {"ok", "illegal"}
    assert found["best"]["speed_up_over_start"]["value"] >= 1


def test_a_kernel_with_no_loop_is_wrong_under_a_cap():
    code = SAXPY.replace(LOOP, "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n)")
    run = measure(
        source_tuning_request(saxpy(code=code, sweep={"grid_cap": ["1/sm"]}), installed_gpu())
    )
    assert [(point.values["grid_cap"], point.status) for point in run.points] == [("none", "ok")]
    assert "no grid-stride loop" in run.remarks[0]


@pytest.mark.faults
@pytest.mark.parametrize("said", MISTAKES)
def test_a_mistake_gets_its_own_message_and_the_sweep_goes_on(said):
    code = SAXPY.replace(BODY, f"{{ {BODY} if (blockDim.x == 64) {MISTAKES[said]} }}")
    broken, *rest = swept(saxpy(code=code, sweep={"block": [64, 128]}))
    assert said in broken.reason
    assert [point.status for point in rest] == ["ok", "ok"]


@pytest.mark.faults
def test_a_baseline_that_faults_is_reported_and_the_next_launch_works():
    code = SAXPY.replace(BODY, MISTAKES["far outside its arrays"])
    with pytest.raises(WorkerLostError, match="The baseline"):
        swept(saxpy(code=code))
    assert swept(saxpy(sweep={"block": [256]}))[0].status == "ok"


def test_mismatched_arguments_are_refused():
    with pytest.raises(InputError, match="Change its dtype to float32"):
        swept(saxpy({"y": {"dtype": "float64"}}))


def test_halves_constants_and_opting_in_to_shared_memory():
    code = """#include <cuda_fp16.h>
    template <class T> __global__ void saxpy(int n, T a, const T* x, T* y) {
      static_assert(SLOT >= 0, "no such slot");
      extern __shared__ T kept[];
      LOOP { kept[SLOT + threadIdx.x] = a * x[i]; y[i] += kept[SLOT + threadIdx.x]; }
    }""".replace("LOOP", LOOP)
    halves = {name: {"dtype": "float16"} for name in "axy"}
    more = {
        "constants": {"SLOT": 0},
        "sweep": {"SLOT": [-1, 30_000]},
        "shared": "2 * (max(SLOT, 0) + block)",
    }
    points = swept(saxpy(halves, code=code, kernel="saxpy<__half>", **more))
    assert [point.status for point in points] == ["illegal", "ok", "ok"]
    assert "no such slot" in points[0].reason


PLANTED = {
    "a dropped tail": ("partial_sums", "i < n;", "i < n - 1;"),
    "a missing barrier": ("matmul", "    __syncthreads();\n    for (int d", "    for (int d"),
    "a wrong stride": ("layer_norm", "i += 32) out[i]", "i += 64) out[i]"),
}


@pytest.mark.parametrize("bug", [None, *PLANTED])
def test_verify_catches_a_planted_bug(bug, tmp_path, store):
    name, right, wrong = PLANTED.get(bug, ("layer_norm", "// A warp", "// One warp"))
    (tmp_path / f"{name}.cu").write_text(
        (EXAMPLES / f"{name}.cu").read_text().replace(right, wrong)
    )
    (file := tmp_path / "k.toml").write_text((EXAMPLES / f"{name}.toml").read_text())
    found = answer("verify --against", EXAMPLES / f"{name}.cu", file, status=bool(bug))
    assert found["output_changed"] == bool(bug)


@pytest.mark.parametrize("host", ["", "int main() { saxpy<<<1, 1>>>(0, 0, 0, 0); }"])
def test_constants_are_filled_whichever_compiler_built_them(host):
    if host and not find_nvcc():
        pytest.skip("host code needs nvcc")
    code = "static __constant__ float by[3];" + SAXPY.replace("a * x[i]", "by[i % 3] * x[i]") + host
    by = {"name": "by", "dtype": "float32", "length": 3}
    points = swept(saxpy(code=code, globals=[by], sweep={"block": [128]}))
    assert [point.status for point in points] == ["ok", "ok"]
