"""Real GPU kernels, from PyTorch, Triton and CUDA C++, that once got the wrong verdict."""

import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest

from gridstride import InputError, regrid, tune
from gridstride.explore.execution.devices import installed_gpu
from gridstride.explore.report.findings import run_finding
from gridstride.explore.request.source_request import source_launch_request, source_tuning_request
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads.kernel_file import validate_description
from gridstride.kernels.planning.dtypes import FLOAT_DTYPES
from gridstride.kernels.runtime.cpu.device import HostDevice
from gridstride.kernels.verify.arrays import CheckedArray
from gridstride.kernels.verify.checker import NORMAL, RandomFill
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.tolerance import PerturbedOutput, UserTolerance, tolerance_for
from tests.explore.api import gpu_calls
from tests.explore.api.test_tune import values, wrong_ones

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("store")]


@pytest.fixture
def torch():
    return pytest.importorskip("torch", "2.8", "PyTorch is optional")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def triton_kernels(torch):
    pytest.importorskip("triton")
    from tests.kernels.verify import triton_kernels

    return triton_kernels


@pytest.mark.parametrize("kind", ["gpu"])
@pytest.mark.parametrize("shape", [(3,), (1000, 3), (70_001,), (40, 5000)])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES.values(), ids=lambda dtype: dtype.name)
def test_both_checkers_measure_the_same(device, dtype, shape):
    random = np.random.default_rng(0)
    exact = random.normal(size=shape) * random.choice([0, 1, 1, 30], shape[-1])
    noisy = [exact * (1 + random.normal(0.004, 0.02, shape)) for _ in range(2)]
    noisy[0].flat[1] = np.nan
    buffers = [x.astype(dtype.numpy).ravel().view(np.uint8) for x in (exact, *noisy)]

    def differences(device):
        reference, found, perturbed = map(device.arrays.asarray, buffers)
        array = CheckedArray("x", "out", dtype, found, reference, shape=shape)
        tolerance = tolerance_for(
            device, array, UserTolerance(0.02), PerturbedOutput(perturbed, 0.05)
        )
        return asdict(checker_for(device).differences(replace(array, tolerance=tolerance)))

    on_gpu, on_host = differences(device), differences(HostDevice())
    del on_gpu["worst_column"], on_host["worst_column"]  # of which there may be several
    assert on_gpu["nans"] == 1
    assert on_gpu == pytest.approx(on_host, rel=1e-3)


@pytest.mark.parametrize("kind", ["gpu"])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES.values(), ids=lambda dtype: dtype.name)
def test_the_gpu_draws_normal_values(device, dtype):
    buffer = device.allocate(2**20 * dtype.size)
    checker_for(device).fill_random(buffer, dtype, RandomFill(NORMAL, 0, 2), seed=1)
    drawn = buffer.get().view(dtype.numpy).astype(float)
    assert (drawn.mean(), drawn.std()) == pytest.approx((0, 2), abs=0.01)
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 0.01


@pytest.mark.parametrize("has_reference", [True, False])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_pytorchs_own_attention_kernels_are_right(torch, dtype, has_reference):
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention

    def attention(q, k, v, backend):
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return scaled_dot_product_attention(q, k, v, is_causal=True)

    def in_float32(*qkv):
        return attention(*(x.float() for x in qkv), "MATH")

    qkv = [torch.randn(4, 16, 2048, 128, device="cuda").to(getattr(torch, dtype)) for _ in range(3)]
    knobs = {"backend": ["FLASH_ATTENTION", "CUDNN_ATTENTION", "EFFICIENT_ATTENTION"]}
    result = tune(attention, qkv, knobs, reference=in_float32 if has_reference else None)
    assert not wrong_ones(result), repr(result)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_attentions_gradients_are_right_although_some_rows_cancel(torch, dtype):
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention

    def gradients(q, k, v, upstream, backend):
        qkv = [x.detach().requires_grad_() for x in (q, k, v)]
        with sdpa_kernel(getattr(SDPBackend, backend)):
            out = scaled_dot_product_attention(*qkv, is_causal=True)
        return torch.autograd.grad(out, qkv, upstream)

    args = [torch.randn(8, 16, 512, 64, device="cuda").to(getattr(torch, dtype)) for _ in range(4)]
    backends = ["MATH", "EFFICIENT_ATTENTION", *["FLASH_ATTENTION"] * (dtype != "float32")]
    result = tune(gradients, args, {"backend": backends})
    assert not wrong_ones(result), repr(result)


@pytest.mark.parametrize("has_reference", [True, False])
def test_a_triton_softmax_that_leaves_its_tail_out(torch, triton_kernels, has_reference):
    x = torch.randn(64, 50_304, device="cuda", dtype=torch.bfloat16)
    result = tune(
        triton_kernels.softmax[(64,)],
        (x, torch.empty_like(x), 50_304),
        {"BLOCK": [128, 1024, 32_768], "SKIPS_TAIL": [False, True]},
        reference=(lambda x, *_: x.double().softmax(-1)) if has_reference else None,
    )
    assert wrong_ones(result) == {(1024, True), (32_768, True)}, repr(result)


@pytest.mark.parametrize("allocates", [False, True])
def test_a_triton_store_past_the_end(torch, triton_kernels, allocates):
    def doubling(x, given, EXTRA):
        out = torch.empty_like(x) if allocates else given
        triton_kernels.doubling[(x.numel() // 256 + 1,)](x, out, x.numel(), EXTRA=EXTRA)
        return out

    whole = torch.zeros(2048, device="cuda")
    result = tune(doubling, (torch.randn(1024, device="cuda"), whole[:1024]), {"EXTRA": [1, 0]})
    assert wrong_ones(result) == {(1,)}, repr(result)
    assert not whole.any()


@pytest.mark.parametrize("allocates", [False, True])
def test_a_cuda_store_past_the_end(cupy, allocates):
    def doubling(x, given, extra):
        out = cupy.empty_like(x) if allocates else given
        kernel = cupy.RawKernel(gpu_calls.SOURCE, "looping")
        kernel((8,), (256,), (x, out, np.int32(x.size + extra)))
        return out

    x, whole = cupy.asarray(values(1024)), cupy.zeros(2048, np.float32)
    assert wrong_ones(tune(doubling, (x, whole[:1024]), {"extra": [1, 0]})) == {(1,)}
    assert not whole.any()


def test_an_integer_output_that_holds_the_answer_is_found_with_no_help(torch):
    def both(x, doubled, counts, halved, skips):
        torch.mul(x, 2, out=doubled)
        if not skips:
            halved.copy_(counts // 2)

    x, counts = torch.randn(999, device="cuda"), torch.arange(999, device="cuda")
    result = tune(both, (x, 2 * x, counts, counts // 2), {"skips": [False, True]})
    assert wrong_ones(result) == {(True,)}


def test_tf32_misses_narrowly_and_is_told_so(torch):
    def matmul(a, b, precision):
        torch.set_float32_matmul_precision(precision)
        try:
            return a @ b
        finally:
            torch.set_float32_matmul_precision("highest")

    args = [torch.randn(512, 512, device="cuda") for _ in range(2)]
    asked = matmul, args, {"precision": ["high"]}
    result = tune(*asked, reference=lambda a, b: a.double() @ b.double())
    assert "the tolerance may be too tight" in repr(result)
    rtol = result.run.points[0].sufficient_rtol
    assert tune(*asked, reference=lambda a, b: a.double() @ b.double(), rtol=rtol).best


ASSERTING = """
import torch, gridstride
from torch.nn.functional import binary_cross_entropy as loss
p, target = torch.rand(2, 4096, device="cuda")
print(gridstride.tune(lambda p, t, k: loss(p, t, reduction="none"), (p, target), dict(k=[0, 1])))
"""


@pytest.mark.faults
def test_a_kernel_that_asserts_on_generated_inputs_is_tuned_by_the_next_call(torch):
    command = [sys.executable, "-c", ASSERTING]
    first, second = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))
    assert "Restart Python" in first.stderr
    assert "2 measured" in second.stdout, second.stderr[-2000:]


LOOP = "for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)"
C_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}


def description(body, dtype="float32", x=None, y=None, n=1_000_003):
    kind = C_TYPES[dtype]
    out = C_TYPES[(y or {}).get("dtype", dtype)]
    code = f"""#include <cuda_fp16.h>
    #include <cuda_bf16.h>
    __global__ void k(const {kind}* x, {out}* y, int n) {{ {body} }}"""
    arguments = [
        {"name": "x", "dtype": dtype, "length": "n", "role": "in"} | (x or {}),
        {"name": "y", "dtype": dtype, "length": "n", "role": "out"} | (y or {}),
        {"name": "n", "dtype": "int32", "value": "n"},
    ]
    return validate_description(
        {"kernel": "k", "code": code, "grid": "min(ceil(n / block), 512)", "values": {"n": n}}
        | {"arguments": arguments, "sweep": {"block": [128, 256, 512]}}
    )


SUM = (
    f"float sum = 0; if (blockDim.x == 128) n -= 67; {LOOP} sum += float(x[i]); atomicAdd(y, sum);"
)
TOTAL = {"length": 1, "role": "both", "initial": "zeros", "dtype": "float32"}
WRONG_AT_128 = {
    "3% high": (f"{LOOP} y[i] = float(x[i]) * (blockDim.x == 128 ? 1.03f : 1);", {}, {}),
    "offset": (f"{LOOP} y[i] = float(x[i]) + (blockDim.x == 128 ? 0.02f : 0);", {}, {}),
    "ReLU on ones": (
        f"{LOOP} y[i] = (blockDim.x == 128 ? fmaxf(x[i], 0) : float(x[i])) * (1 + i % 7);",
        {"initial": "ones"},
        {},
    ),
    "a sum's tail": (SUM, {"initial": "uniform(0, 1)"}, TOTAL),
    "a signed sum's tail": (SUM, {}, TOTAL),
}


@pytest.mark.parametrize("dtype", C_TYPES)
@pytest.mark.parametrize("mistake", WRONG_AT_128)
def test_a_cuda_file_is_held_to_the_same_policy(mistake, dtype):
    body, x, y = WRONG_AT_128[mistake]
    run = measure(source_tuning_request(description(body, dtype, x, y), installed_gpu()))
    assert [point.status for point in run.points] == ["wrong", "ok", "ok"], run.points


def test_a_partly_written_output_is_reported_and_has_no_bandwidth():
    quarter = description(f"n /= 4; {LOOP} y[i] = x[i];", y={"role": "both"}, n=2**20)
    run = measure(source_launch_request(quarter, installed_gpu()))
    assert "writes only 25% of `y`" in run_finding(run)
    assert (run.copy_us, run.gigabytes_per_second(run.points[0].latency_us)) == (None, None)


@pytest.mark.parametrize("name", gpu_calls.BRANCHING)
def test_regrid_finds_values_that_are_handled_outside_the_loop(cupy, name):
    found = regrid(gpu_calls.branching, cupy.asarray(values(2**22)), name)
    assert [kernel.is_free for kernel in found.kernels] == [False]


def test_regrid_refuses_to_drop_gradients(torch):
    x, weight = torch.randn(2**20, device="cuda"), torch.ones((), device="cuda", requires_grad=True)
    with pytest.raises(InputError, match="requires gradients"):
        regrid(torch.sin, x.clone().requires_grad_())
    with pytest.raises(InputError, match="result requires gradients"):
        regrid(lambda x: x * weight, x)
    fast = regrid(torch.sin, x)
    with pytest.raises(InputError, match="requires gradients"):
        fast(x.clone().requires_grad_())
    with torch.no_grad():
        fast = regrid(lambda x: x * weight, x)
        assert torch.equal(fast(x), x)
    with pytest.raises(InputError, match="result requires gradients"):
        fast(x)
    assert fast.eager_latency_us > 0


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("backend:cudaMallocAsync", "`cudaMallocAsync` allocator"),
        ("expandable_segments:True", "True"),
    ],
)
def test_regrid_under_another_allocator(torch, monkeypatch, setting, said):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", setting)
    program = """import torch, gridstride
x = torch.randn(9999, device="cuda")
print(torch.equal(gridstride.regrid(torch.neg, x)(x), -x))"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert said in (done.stdout or done.stderr).splitlines()[-1]
