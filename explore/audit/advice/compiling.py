"""Advise `torch.compile`, which fuses kernels, and its CUDA graphs, which save the host's time."""

import re

import numpy as np

from gridstride.explore.audit.advice.advice import Advice
from gridstride.explore.audit.advice.channels_last import channels_last_gpu_factors
from gridstride.explore.audit.advice.fused_optimizer import optimizer_launches
from gridstride.explore.audit.host import COMPILED, CUDA_GRAPH
from gridstride.explore.audit.inputs import input_tensors
from gridstride.explore.audit.origins import INDUCTOR_KERNELS
from gridstride.explore.audit.rules import TINY_KERNEL_US
from gridstride.explore.audit.step_time import StepModel
from gridstride.kernels.units import count_noun, format_latency, format_percent

# The compiler generates its own code for these kernels' operators.
_FUSABLE_KERNELS = (
    r"elementwise_kernel|\breduce_kernel|CatArray|[nN]orm|\bbn_[fb]w|[sS]oft[mM]ax|GammaBeta|"
    "RowwiseMoments|ComputeInternalGradients|_pool|upsample_|_pad|dropout"
)
# The compiler leaves these operators to eager mode.
_EAGER_OPERATORS = re.compile("rnn|lstm|gru|ctc_loss|nonzero|unique|masked_select|sparse")
# A loss is usually computed outside the model, so compiling the model does not change it.
_LOSS_OPERATORS = re.compile("_loss|cross_entropy|log_softmax")
# These are the shares of a launch's time that remain after compiling.
_FUSED_GPU_SHARE = 0.6
_FUSED_TINY_GPU_SHARE = 0.4
_FUSED_HOST_SHARE_IN_INFERENCE = 0.35
_HOST_SHARE_IN_TRAINING = 0.92
_HOST_SHARE_IN_CUDA_GRAPH = 0.3
_MIN_GAIN_FROM_GRAPHS = 0.05  # Graphs restrict a program, so they must save this share of the step.
_MAX_SYNCHRONIZATIONS_FOR_GRAPHS = 8  # Each synchronization inside a model splits its graph.
_MIN_COMPILED_SHARE = 0.1  # A model counts as compiled if this share of its launches is.
_GRAPH_CAVEAT = (
    "The mode `reduce-overhead` replays CUDA graphs. It needs input shapes that seldom change, and "
    "each call overwrites the previous call's outputs."
)
_GRAPH_CODE = 'model = torch.compile(model, mode="reduce-overhead")'
_WARM_UP_CAVEAT = "The first steps are slow while the model compiles."


def advise_compiling(step: StepModel) -> Advice | None:
    in_model = ~optimizer_launches(step)
    in_model &= ~step.where(lambda site: _EAGER_OPERATORS.search(site.caller.operator))
    in_model &= ~step.where(lambda site: _LOSS_OPERATORS.search(site.caller.operator))
    if not in_model.any():
        return None
    is_training = _is_training(step)
    has_growing_cache = not is_training and _may_have_growing_cache(step)
    can_use_graphs = not has_growing_cache and _could_add_graphs(step, in_model)
    graph_host_factors = np.where(in_model, _HOST_SHARE_IN_CUDA_GRAPH, 1)
    is_compiled = step.inside(COMPILED) | step.named(INDUCTOR_KERNELS)
    if is_compiled[in_model].mean() >= _MIN_COMPILED_SHARE:
        return _advise_graphs(step, graph_host_factors) if can_use_graphs else None

    is_fusable = in_model & step.named(_FUSABLE_KERNELS)
    is_fusable &= step.where(lambda site: site.is_from_pytorch)
    gpu_factors = _fused_gpu_factors(step, is_fusable)
    if is_training:
        host_factors = np.where(in_model, _HOST_SHARE_IN_TRAINING, 1)
    else:
        host_factors = np.where(is_fusable, _FUSED_HOST_SHARE_IN_INFERENCE, 1)
    saving_us = step.saving_us(gpu_factors, host_factors)
    saving_with_graphs_us = step.saving_us(gpu_factors, graph_host_factors)
    gain_from_graphs_us = saving_with_graphs_us - saving_us
    code = "model = torch.compile(model)"
    caveat = _WARM_UP_CAVEAT
    if has_growing_cache:
        # Methods such as `generate` would bypass a compiled wrapper, but they do call `forward`.
        code = "model.forward = torch.compile(model.forward, dynamic=True)"
        caveat += " CUDA graphs may save more, but a key-value cache then needs a fixed size."
    elif can_use_graphs and gain_from_graphs_us > _MIN_GAIN_FROM_GRAPHS * step.summary.wall_us:
        saving_us = saving_with_graphs_us
        code = _GRAPH_CODE
        caveat += f" {_GRAPH_CAVEAT}"
    action = "Compile the model with `torch.compile`"
    if any(site.owner == "vLLM" for site in step.sites):
        action = "Let vLLM compile the model"
        code = ""
        caveat = (
            "Do not call `torch.compile` yourself. vLLM compiles the model and replays CUDA graphs "
            "by default, so remove `enforce_eager` or any other option that turns those off."
        )
    evidence = _describe_waiting(step) + _describe_fusable(step, is_fusable)
    return Advice("compile", action, evidence.strip(), saving_us, code, caveat)


def _advise_graphs(step: StepModel, host_factors: np.ndarray) -> Advice:
    """Advise CUDA graphs for a model that is already compiled."""
    return Advice(
        "cuda_graphs",
        "Replay the compiled model as CUDA graphs",
        f"{_describe_waiting(step)}The model is compiled, but each kernel is launched on its own.",
        step.saving_us(issue=host_factors),
        _GRAPH_CODE,
        f"Use this in place of your call to `torch.compile`. {_GRAPH_CAVEAT}",
    )


def _fused_gpu_factors(step: StepModel, is_fusable: np.ndarray) -> np.ndarray:
    """Return the share of each launch's GPU time that would remain after compiling."""
    is_tiny = step.durations_us < TINY_KERNEL_US
    fused_shares = np.where(is_tiny, _FUSED_TINY_GPU_SHARE, _FUSED_GPU_SHARE)
    # The compiler converts a convolutional network to channels-last by itself. It also chooses its
    # own grids, which removes most of the time that a poor launch wastes.
    wasted_shares = step.bounds_us / np.maximum(step.durations_us, 1e-3)
    layout_factors = channels_last_gpu_factors(step)
    fused_factors = np.minimum(layout_factors * fused_shares, 1 - 0.8 * wasted_shares)
    return np.where(is_fusable, fused_factors, layout_factors)


def _is_training(step: StepModel) -> bool:
    has_autograd = any(name.startswith("autograd::") for name in step.host.operators)
    return bool(has_autograd or step.host.optimizers or step.named("[bB]ackward|bn_bw|wgrad").any())


def _may_have_growing_cache(step: StepModel) -> bool:
    """Tell whether `cat` extends its own earlier result, as it does for a key-value cache.

    If the profile has no shapes, or the `cat` is compiled, any `cat` may be doing so.
    """
    if step.named(rf"{INDUCTOR_KERNELS}\w*_cat_").any():
        return True
    first_sizes = set()
    result_sizes = set()
    cat_sites = [site for site in step.sites if "CatArray" in site.launch.name]
    for site in cat_sites:
        tensors = input_tensors(site.caller)
        if len(tensors) == 2 and tensors[0].bytes > 2 * tensors[1].bytes:
            first_sizes.add(tensors[0].bytes)
            result_sizes.add(tensors[0].bytes + tensors[1].bytes)
    has_shapes = any(input_tensors(site.caller) for site in step.sites)
    return bool(first_sizes & result_sizes if has_shapes else cat_sites)


def _could_add_graphs(step: StepModel, in_model: np.ndarray) -> bool:
    synchronizations = len(step.host.synchronizations) / step.steps
    has_graphs = step.inside(CUDA_GRAPH)[in_model].mean() >= _MIN_COMPILED_SHARE
    return not has_graphs and synchronizations <= _MAX_SYNCHRONIZATIONS_FOR_GRAPHS


def _describe_waiting(step: StepModel) -> str:
    """Return a sentence and a space if the GPU is left waiting for the host, or else ""."""
    summary = step.summary
    if not summary.is_host_bound:
        return ""
    launches = count_noun(round(len(step.gpu_us) / step.steps), "launch")
    return (
        f"The GPU is idle for an estimated {format_percent(1 - summary.gpu_us / summary.wall_us)} "
        f"of the time, while the host issues {launches}. "
    )


def _describe_fusable(step: StepModel, is_fusable: np.ndarray) -> str:
    if not is_fusable.any():
        return ""
    launches = count_noun(max(round(step.per_step(is_fusable)), 1), "launch")
    return (
        f"The GPU spends {format_latency(step.per_step(step.gpu_us[is_fusable]))} in {launches} "
        "of kernels that the compiler can fuse, such as elementwise operators and norms."
    )
