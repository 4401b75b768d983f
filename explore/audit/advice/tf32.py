"""Advise TF32 for float32 matrix multiplications that do not use the Tensor Cores."""

import re

import numpy as np

from gridstride.explore.audit.advice.advice import Advice
from gridstride.explore.audit.step_time import StepModel
from gridstride.kernels.units import format_latency

_FLOAT32_MATMULS = r"ampere_sgemm|simt_sgemm|xmma_gemm_f32f32_f32f32"
_CUDNN_OPERATORS = re.compile("conv|cudnn")  # cuDNN has its own setting, which allows TF32.
# On these data-centre GPUs, TF32 has several times the peak rate of float32.
_ARCHITECTURES = (80, 90, 100)
_REMAINING_GPU_SHARE = 0.3
_MIN_MATMUL_US = 20.0  # A shorter multiplication is not limited by arithmetic.


def advise_tf32(step: StepModel) -> Advice | None:
    is_matmul = ~step.where(lambda site: _CUDNN_OPERATORS.search(site.caller.operator))
    if (is_matmul & step.named("xmma_gemm_f32f32_tf32|tensorop_s1688gemm")).any():
        return None  # TF32 is already allowed, and cuBLAS chose not to use it everywhere.
    launches = is_matmul & step.named(_FLOAT32_MATMULS) & (step.durations_us > _MIN_MATMUL_US)
    launches &= step.where(lambda site: site.gpu and site.gpu.architecture in _ARCHITECTURES)
    if not launches.any():
        return None
    return Advice(
        "tf32",
        "Allow TF32 in matrix multiplications",
        f"The GPU spends {format_latency(step.per_step(step.gpu_us[launches]))} on float32 matrix "
        "multiplications that do not use its Tensor Cores.",
        step.saving_us(np.where(launches, _REMAINING_GPU_SHARE, 1)),
        'torch.set_float32_matmul_precision("high")',
        "TF32 rounds the inputs to about three decimal digits, so check your model's accuracy.",
    )
