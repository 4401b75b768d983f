import csv
import json
from pathlib import Path

import pytest

import gridstride
from gridstride.explore.audit.analysis import audit_profile
from gridstride.explore.audit.formats import read_profile
from gridstride.explore.report.audit_text import audit_finding
from gridstride.explore.report.verdicts.audit import audit_verdict
from tests.explore.audit.profiles import H100, T4, THREAD, kernel, operator, trace
from tests.explore.audit.test_reading import outside
from tests.terminal import answer

FULL = (132 * 8 * 20, 1, 1)
MATMUL = "nvjet_tst_256x128"
FLOAT32_MATMUL = "sm80_xmma_gemm_f32f32_f32f32_f32_tn"
TF32_MATMUL = "sm90_xmma_gemm_f32f32_tf32f32_f32_nn"
ADD = "void at::native::vectorized_elementwise_kernel<4, CUDAFunctor_add<float>>(int)"
BATCH_NORM = "void at::native::batch_norm_backward_kernel<float>(int)"
CONVERSION = "void cudnn::engines_precompiled::nchwToNhwcKernel<float>(int)"
FOREACH = "void at::native::multi_tensor_apply_kernel<PointwiseOpScalarListFunctor<float>>(int)"
FUSED = "void at::native::multi_tensor_apply_kernel<FusedAdamMathFunctor<float>>(int)"
CAT = "void at::native::CatArrayBatchedCopy<float>(int)"
ADAMW = "Optimizer.step#AdamW.step"


class Timeline:
    """A made-up trace, in which a kernel starts once it is launched and the GPU is free."""

    def __init__(self, host_us=10):
        self.host_us = host_us
        self.now = self.gpu_free = self.launches = 0
        self.events = []

    def host(self, category, name, duration, **args):
        event = {"cat": category, "name": name, "ts": self.now, "dur": duration, "args": args}
        self.events.append(THREAD | event)
        return self

    def launch(self, name, duration, count=1, by=("aten::op", {}), region=None, grid=FULL):
        if region:
            self.host("user_annotation", region, count * self.host_us - 1)
        for _ in range(count):
            self.launches += 1
            self.host("cpu_op", by[0], 5, **by[1])
            self.host("cuda_runtime", "cudaLaunchKernel", 4, correlation=self.launches)
            start = max(self.now, self.gpu_free)
            event = kernel(name, grid, dur=duration, ts=start, correlation=self.launches)
            self.events.append(event | {"ph": "X", "cat": "kernel"})
            self.gpu_free = start + duration
            self.now += self.host_us
        return self

    def spend(self, duration, name="other", category="user_annotation"):
        self.host(category, name, duration)
        self.now += duration + 1
        return self

    def synchronize(self):
        return self.spend(max(self.gpu_free - self.now, 1), "cudaStreamSynchronize", "cuda_runtime")

    def audit(self, gpu=H100):
        document = {"deviceProperties": [gpu], "traceEvents": self.events}
        return audit_profile(read_profile(json.dumps(document).encode()))

    def advice(self, gpu=H100):
        return {advice.kind: advice for advice in self.audit(gpu).advice}


def convolutions(host_us=10):
    return Timeline(host_us).launch(BATCH_NORM, 100, 50).launch(CONVERSION, 100, 10)


def test_channels_last_saves_time_only_if_the_gpu_sets_the_pace():
    advice = convolutions().advice()["channels_last"]
    assert advice.saving_us == pytest.approx(5000 * 0.6 + 1000 * 0.9, rel=0.01)
    assert advice.code == "model = model.to(memory_format=torch.channels_last)"
    assert list(convolutions(host_us=400).advice()) == ["compile"]


@pytest.mark.parametrize(
    ("name", "by"),
    [
        ("at::native::batch_norm_backward_reduce_channels_last_kernel", "aten::op"),
        (MATMUL, "aten::conv1d"),
        (MATMUL, "aten::conv3d"),
        (MATMUL, "aten::instance_norm"),
        ("at::native::GroupNormBackward", "aten::op"),
    ],
)
def test_channels_last_is_not_advised_where_it_is_in_use_or_does_not_fit(name, by):
    assert "channels_last" not in convolutions().launch(name, 6000, by=(by, {})).advice()


def test_an_older_gpu_gets_channels_last_only_if_it_converts_layouts():
    assert "channels_last" not in Timeline().launch(BATCH_NORM, 100, 50).advice(T4)
    assert "channels_last" in convolutions().advice(T4)


@pytest.mark.parametrize(
    ("name", "region", "optimizer"),
    [
        (FOREACH, ADAMW, "AdamW"),
        (ADD, "Optimizer.step#Adam.step", "Adam"),
        (FOREACH, None, "AdamW"),
        (FUSED, ADAMW, None),
        (FUSED, None, None),
        ("kOptimizer32bit2State", ADAMW, None),
        (FOREACH, "Optimizer.step#RMSprop.step", None),
    ],
)
def test_only_an_unfused_optimizer_that_has_a_fused_form_is_told_to_fuse(name, region, optimizer):
    advice = Timeline().launch(MATMUL, 100, 20).launch(name, 100, 10, region=region).advice()
    assert list(advice) == (["fused_optimizer"] if optimizer else [])
    if optimizer:
        assert f"optim.{optimizer}(" in advice["fused_optimizer"].code
        assert advice["fused_optimizer"].saving_us == pytest.approx(630, rel=0.01)


def test_cuda_graphs_are_advised_only_if_the_host_sets_the_pace():
    assert "reduce-overhead" in Timeline(40).launch(MATMUL, 3, 100).advice()["compile"].code
    assert (
        Timeline().launch(ADD, 100, 100).advice()["compile"].code == "model = torch.compile(model)"
    )


@pytest.mark.parametrize("name", ["aten::_log_softmax", "aten::nll_loss_backward"])
def test_compiling_the_model_is_not_advised_for_time_in_the_loss(name):
    assert "compile" not in Timeline().launch(ADD, 100, 100, by=(name, {})).advice()


def test_a_growing_cache_rules_out_cuda_graphs():
    timeline = Timeline(40)
    for length in (128, 129, 130):
        append = operator("aten::cat", [[[8, length, 64], [8, 1, 64]], []], ["", "1"])
        timeline.launch(CAT, 3, by=append).launch(ADD, 3, 30)
    assert "dynamic=True" in timeline.advice()["compile"].code


def test_a_compiled_model_is_not_told_to_compile():
    def compiled(duration):
        return Timeline(40).launch("triton_poi_fused_add_0", duration, 100)

    assert list(compiled(100).advice()) == []
    assert list(compiled(3).advice()) == ["cuda_graphs"]
    graphed = compiled(3)
    for event in graphed.events:
        event["name"] = event["name"].replace("cudaLaunchKernel", "cudaGraphLaunch")
    assert list(graphed.advice()) == []


def test_tf32_is_advised_unless_it_is_allowed_already_or_the_gpu_lacks_it():
    def multiplying():
        return Timeline().launch(FLOAT32_MATMUL, 1000, 10)

    assert multiplying().advice()["tf32"].saving_us == pytest.approx(7000, rel=0.01)
    assert not multiplying().advice(T4)
    assert not multiplying().launch(TF32_MATMUL, 100).advice()
    assert "tf32" in multiplying().launch(TF32_MATMUL, 100, by=("aten::_cudnn_rnn", {})).advice()


@pytest.mark.parametrize(("first_size", "is_advised"), [(2**25, True), (1024, False)])
def test_regrid_is_advised_for_a_cat_only_if_its_inputs_are_unequal(first_size, is_advised):
    cat = operator("aten::cat", [[[first_size]] + [[1024]] * 23, []], ["", "0"])
    assert ("regrid" in Timeline().launch(CAT, 325, by=cat).advice()) == is_advised


@pytest.mark.parametrize(
    ("launch", "is_offered"),
    [
        (kernel(CAT, by=operator("aten::cat", [[[2**25]] + [[1024]] * 23, []])), True),
        (kernel(CAT, by=operator("aten::cat", [[[1024]] * 24, []])), False),
        (kernel(CAT), True),
        (kernel("cunn_SpatialSoftMaxForward"), True),
        (kernel(ADD, by=operator("aten::add", [[9], [9]])), False),
        (kernel(MATMUL, (422_400, 1, 1)), False),
        (kernel("mine"), False),
        (kernel("mine", (422_400, 1, 1)), True),
    ],
)
def test_regrid_is_offered_only_for_kernels_that_it_may_help(launch, is_offered):
    (site,) = audit_profile(read_profile(trace([launch]))).sites
    assert site.suits_regrid == is_offered


def test_a_profile_of_kernels_that_are_not_analysed_is_not_called_good():
    audit = audit_profile(read_profile(trace([kernel("multimem_all_reduce_kernel")])))
    assert audit_verdict(audit).tone == "unknown"


def test_a_step_of_matrix_multiplications_has_little_to_gain():
    audit = Timeline().launch(MATMUL, 1000, 9).launch(ADD, 100, 10).audit()
    assert audit_finding(audit).startswith("There is little to gain")
    assert audit_verdict(audit).tone == "good"
    assert [advice.saving_us for advice in audit.advice] == [pytest.approx(400, rel=0.01)]


def test_savings_are_for_one_step_and_waiting_for_the_gpu_is_not_host_time():
    timeline = Timeline()
    for number in range(3):
        timeline.launch(ADD, 100, 50, region=f"ProfilerStep#{number}").synchronize()
    audit = timeline.audit()
    assert (audit.step.steps, audit.step.gpu_us) == (3, 5000)
    assert audit.step.host_us < 500
    assert audit.advice[0].saving_us == pytest.approx(2000, rel=0.01)


def test_a_slow_data_loader_hides_any_saving_on_the_gpu():
    timeline = Timeline()
    for _ in range(2):
        timeline.spend(50_000, "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__")
        timeline.launch(ADD, 100, 50)
    (advice,) = timeline.audit().advice
    assert (advice.kind, advice.is_upper_bound) == ("data_loading", True)


def test_a_pause_counts_only_if_it_recurs():
    timeline = Timeline().launch(ADD, 100, 50).spend(50_000).launch(ADD, 100, 50)
    assert list(timeline.advice()) == ["compile"]
    assert list(timeline.spend(50_000).launch(ADD, 100, 50).advice()) == ["host_pauses"]


def test_a_profile_of_the_first_step_is_not_taken_for_a_slow_host():
    timeline = Timeline().launch(MATMUL, 100).spend(1e6, "cudaMalloc", "cuda_runtime")
    audit = timeline.launch(MATMUL, 100).audit()
    assert (audit.step.includes_start_up, audit.advice) == (True, [])
    assert audit_verdict(audit).tone == "unknown"


def findings_of(launch):
    return audit_profile(read_profile(trace([launch]))).kernels[0].findings


@pytest.mark.parametrize(
    "launch",
    [
        kernel("void at::native::reduce_kernel<512>(int)"),
        kernel("void (anonymous namespace)::k<float>(int)", by=operator("aten::sum", [[9]])),
        kernel("triton_red_fused_sum_0"),
        kernel("void cub::DeviceScanKernel<int>(int)"),
        kernel("std::enable_if<((8)>(0)), void>::type vllm::norm_kernel<8>(int)"),
        kernel("void recat_copy<float>(int)", by=operator("fbgemm::recat", [[9]])),
    ],
)
def test_a_librarys_user_is_not_told_to_launch_more_blocks(launch):
    (finding,) = findings_of(launch)
    assert (finding.kind, "more blocks" in finding.advice) == ("underfilled", False)


def test_a_users_own_kernel_gets_its_finding_as_advice():
    audit = audit_profile(read_profile(trace([kernel("void mine<at::Half>(int)", dur=102)])))
    (advice,) = audit.advice
    assert (advice.kind, advice.is_upper_bound, audit.step) == ("underfilled", True, None)
    assert advice.saving_us == pytest.approx(audit.kernels[0].bound_us)


@pytest.mark.parametrize(("name", "is_cpp"), [("_attn_fwd", False), ("void mine(int)", True)])
def test_launch_bounds_are_advised_only_for_cpp(name, is_cpp):
    (finding,) = findings_of(kernel(name, FULL, registers_per_thread=130))
    assert ("__launch_bounds__" in finding.advice) == is_cpp


@pytest.mark.parametrize(("grid", "has_cap"), [((4224, 100, 1), False), ((422_400, 1, 1), True)])
def test_a_cap_is_named_only_for_a_grid_with_one_axis(grid, has_cap):
    (finding,) = findings_of(kernel(grid=grid, block=(128, 1, 1), dur=325))
    assert ("2,112" in finding.advice) == has_cap


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("multimem_all_reduce_kernel", "communication"),
        ("ep::internode::cached_notify", "communication"),
        ("void one_shot_all_reduce_kernel<float>(int)", "communication"),
        ("bmm_Bfloat16_t128x16x256_sm100f", "library"),
        ("void moe::dev::routing::routingIndicesOffsetsKernel<int>(int)", "library"),
        ("bmm_naive", "underfilled"),
        ("small_reduce_kernel", "underfilled"),
    ],
)
def test_newer_libraries_kernels_are_recognized(name, cause):
    assert list(audit_profile(read_profile(trace([kernel(name)]))).causes) == [cause]


def test_the_command_python_and_exports_give_the_same_advice(tmp_path):
    example = Path(gridstride.__file__).parent / "examples" / "profiled_step.json.gz"
    result = gridstride.audit(example)
    assert result.advice == answer("audit", example)["advice"]
    best = result.advice[0]
    assert (best["kind"], best["saving_is"]) == ("compile", "estimated")
    assert best["code"] in best["text"]
    assert best["code"] in repr(result)
    result.export(tmp_path / "audit.md")
    assert best["code"] in (tmp_path / "audit.md").read_text()
    result.export(tmp_path / "audit.csv")
    with (tmp_path / "audit.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(result.kernels)
    assert best["code"] in rows[0]["profile_advice"]


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("densenet121_train_h100", {"compile", "channels_last", "fused_optimizer"}),
        ("llama_generate_h100", {"compile"}),
        ("tracelens_vllm_b200", {"compile"}),
        ("hta_distributed_v100", set()),
        ("hta_no_kernels", set()),
    ],
)
def test_real_traces(name, kinds):
    result = answer("audit", outside(f"{name}.json.gz"))
    assert {advice["kind"] for advice in result["advice"]} == kinds
