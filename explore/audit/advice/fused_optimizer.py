"""Advise `fused=True` for an optimizer that makes several passes over its tensors."""

import numpy as np

from gridstride.explore.audit.advice.advice import Advice
from gridstride.explore.audit.host import COMPILED, OPTIMIZER_PREFIX
from gridstride.explore.audit.step_time import StepModel
from gridstride.kernels.units import count_noun, format_latency

# These optimizers have a fused CUDA kernel. Each has the share of its GPU time that remains.
_REMAINING_GPU_SHARE = {"Adam": 0.37, "AdamW": 0.37, "SGD": 0.7}
_REMAINING_HOST_SHARE = {"Adam": 0.25, "AdamW": 0.25, "SGD": 0.7}
_FUSED_KERNELS = "Fused(Adam|Sgd|Optimizer)|AdamFunctor"
_FOREACH_KERNELS = "multi_tensor_apply_kernel"
_ADAM_UPDATE = "multi_tensor_apply_kernel.*PointwiseOpScalarList"  # This is `_foreach_addcdiv_`.


def optimizer_launches(step: StepModel) -> np.ndarray:
    """Return a mask of the launches that any optimizer made."""
    if step.host.optimizers:
        return step.inside(*step.host.optimizers)
    return step.named(_FOREACH_KERNELS)


def advise_fused_optimizer(step: StepModel) -> Advice | None:
    if step.host.optimizers:
        candidates = {
            name: step.inside(f"{OPTIMIZER_PREFIX}{name}.step") for name in _REMAINING_GPU_SHARE
        }
    elif step.named(_ADAM_UPDATE).any():
        candidates = {"AdamW": optimizer_launches(step)}
    else:
        return None
    name = max(candidates, key=lambda name: step.gpu_us[candidates[name]].sum())
    # Other libraries' optimizers use the same class names, but launch their own kernels.
    launches = candidates[name] & step.named(f"{_FOREACH_KERNELS}|elementwise_kernel")
    launches &= ~step.inside(COMPILED)
    is_fused = (candidates[name] & step.named(_FUSED_KERNELS)).any()
    if is_fused or 2 * launches.sum() <= candidates[name].sum():
        return None
    launch_count = count_noun(round(step.per_step(launches)), "launch")
    caveat = "Keep the optimizer's other arguments, such as `lr`."
    if not step.host.optimizers:
        caveat += " The profile does not name the optimizer, so keep its class too."
    return Advice(
        "fused_optimizer",
        "Pass `fused=True` to the optimizer",
        f"The optimizer makes {launch_count}, which take "
        f"{format_latency(step.per_step(step.gpu_us[launches]))} on the GPU. A fused optimizer "
        "updates each tensor in one pass, and gives the host less to do.",
        step.saving_us(
            np.where(launches, _REMAINING_GPU_SHARE[name], 1),
            np.where(launches, _REMAINING_HOST_SHARE[name], 1),
        ),
        f"optimizer = torch.optim.{name}(model.parameters(), fused=True)",
        caveat,
    )
