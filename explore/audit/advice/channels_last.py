"""Advise the channels-last layout for a convolutional network that runs channels-first."""

import numpy as np

from gridstride.explore.audit.advice.advice import Advice
from gridstride.explore.audit.host import COMPILED
from gridstride.explore.audit.step_time import StepModel
from gridstride.kernels.units import format_latency, join_words

_CONVERSIONS = "nchwToNhwc|nhwcToNchw"
_DEPTHWISE = "conv_depthwise2d_"
_BATCH_NORM = (
    r"\bbn_(fw_tr|bw)_1C11|batch_norm_(backward|collect_statistics|transform_input)_kernel"
)
_CHANNELS_LAST_BATCH_NORM = r"batch_norm\w+channels_last|batchnorm_\w+_nhwc"
_GROUP_NORM = "GroupNorm|RowwiseMoments|ComputeInternalGradients"
# Each kind of channels-first kernel has a pattern, and the share of its time that remains.
_EFFECTS = {
    "batch norm": (_BATCH_NORM, 0.4),
    "depthwise convolutions": (_DEPTHWISE, 0.4),
    "layout conversions": (_CONVERSIONS, 0.1),
}
# In channels-last, cuDNN takes over depthwise convolutions, and its calls cost the host more.
_HOST_FACTOR_WITH_DEPTHWISE = 1.2
# These operators launch the same kernels, but reject the layout or convert it back.
_UNSUITED_OPERATORS = {
    "aten::conv1d",
    "aten::conv3d",
    "aten::conv_transpose1d",
    "aten::conv_transpose3d",
    "aten::group_norm",
    "aten::instance_norm",
}
_FIRST_ARCHITECTURE_WITH_TF32 = 80


def channels_last_gpu_factors(step: StepModel) -> np.ndarray:
    """Return the share of each launch's GPU time that would remain in channels-last."""
    factors = np.ones_like(step.gpu_us)
    if _suits_channels_last(step):
        for pattern, remaining in _EFFECTS.values():
            factors[step.named(pattern)] = remaining
    factors[step.inside(COMPILED)] = 1  # The compiler chooses its own layouts.
    return factors


def _suits_channels_last(step: StepModel) -> bool:
    operators = step.host.operators
    if operators & _UNSUITED_OPERATORS or step.named(_GROUP_NORM).any():
        return False
    has_conversions = step.named(_CONVERSIONS).any()
    if "aten::batch_norm" in operators and not any("conv" in name for name in operators):
        return False
    channels_last_us = step.gpu_us[step.named(_CHANNELS_LAST_BATCH_NORM)].sum()
    if channels_last_us > step.gpu_us[step.named(_BATCH_NORM)].sum():
        return False
    # Only Tensor Cores prefer channels-last. An older GPU uses them only in half precision, and
    # cuDNN's conversions then show it.
    is_older_gpu = any(
        site.gpu and site.gpu.architecture < _FIRST_ARCHITECTURE_WITH_TF32 for site in step.sites
    )
    return bool(has_conversions or not is_older_gpu)


def advise_channels_last(step: StepModel) -> Advice | None:
    factors = channels_last_gpu_factors(step)
    costs = [
        f"{format_latency(time_us)} on {label}"
        for label, (pattern, _) in _EFFECTS.items()
        if (time_us := step.per_step(step.gpu_us[step.named(pattern) & (factors < 1)]))
    ]
    if not costs:
        return None
    evidence = f"The model runs channels-first, and the GPU spends {join_words(costs)}."
    if step.summary.is_host_bound:
        evidence += " The saving is less than that, because the GPU also waits for the host."
    has_depthwise = step.named(_DEPTHWISE).any()
    return Advice(
        "channels_last",
        "Convert the model to `channels_last`",
        evidence,
        step.saving_us(factors, _HOST_FACTOR_WITH_DEPTHWISE if has_depthwise else 1),
        "model = model.to(memory_format=torch.channels_last)",
        "If a call to `view` then fails, use `reshape` there.",
    )
