"""Tell who wrote a kernel, which decides what its user can change about the launch."""

import re
from functools import lru_cache

from gridstride.explore.audit.inputs import input_tensors
from gridstride.explore.audit.profile import LaunchCaller
from gridstride.kernels.names import bare_kernel_name

PYTORCH = "PyTorch"
INDUCTOR_KERNELS = r"^triton_(poi|red|per|tem|for|spl|unk)_"  # `torch.compile` generates these.
# Nsight Compute can leave out namespaces, so PyTorch's commonest kernels are also listed by name.
_PYTORCH_KERNELS = re.compile(
    rf"{INDUCTOR_KERNELS}|\bat::|\bnative::|^_ZN2at|at_cuda_detail|\bcudnn::|CatArrayBatchedCopy|"
    r"(vectorized|unrolled|index)_elementwise_kernel|multi_tensor_apply_kernel|\bcunn_|"
    r"\bbn_(fw|bw)_|nchwToNhwc|nhwcToNchw|conv_depthwise2d_|_out_(cuda_)?frame"
)
_OTHER_LIBRARIES = {
    "CUB": re.compile(r"\bcub::"),
    "FBGEMM": re.compile(r"\bfbgemm_gpu::"),
    "Transformer Engine": re.compile(r"\btransformer_engine::"),
    "vLLM": re.compile(r"\bvllm::"),
}
# Each of these operator namespaces belongs to a library, which launches the operator's kernels.
_OPERATOR_OWNERS = {"aten": PYTORCH, "fbgemm": "FBGEMM", "torchvision": "torchvision"}
# `benchmarks.regridding` found faster grids for these operators' kernels. Each operator has a part
# of its kernel's name, and the share of the GPU time that remained.
_REGRIDDED_OPERATORS = {
    "aten::cat": ("CatArrayBatchedCopy", 0.3),
    "aten::_softmax": ("SpatialSoftMaxForward", 0.6),
    "aten::_log_softmax": ("SpatialSoftMaxForward", 0.75),
    "aten::index_add": ("indexFuncLargeIndex", 0.65),
    "aten::index_add_": ("indexFuncLargeIndex", 0.65),
}
_MIN_CAT_IMBALANCE = 8  # A cat gains only if its largest input is this many times the mean.


def launch_owner(kernel: str, caller: LaunchCaller) -> str:
    """Name the library that chose a launch's grid and block, or return "" if the user may have."""
    namespace, separator, _ = caller.operator.partition("::")
    return (separator and _OPERATOR_OWNERS.get(namespace)) or _owner_by_name(kernel)


@lru_cache(maxsize=4096)
def _owner_by_name(kernel: str) -> str:
    # A user's kernel can take a library's types, so arguments are ignored.
    name = bare_kernel_name(kernel)
    if _PYTORCH_KERNELS.search(name):
        return PYTORCH
    return next((owner for owner, prefix in _OTHER_LIBRARIES.items() if prefix.search(name)), "")


def is_cpp_kernel(kernel: str) -> bool:
    """Tell whether a name is a C++ signature. A bare name may belong to a Triton kernel."""
    return kernel.startswith("_Z") or any(mark in kernel for mark in ("(", "<", "::"))


def remaining_share_after_regrid(kernel: str, caller: LaunchCaller) -> float:
    """Return the share of a launch's time that `regrid` is likely to leave, which is often 1."""
    name_part, remaining = _REGRIDDED_OPERATORS.get(caller.operator, ("", 1))
    if name_part not in kernel:
        return 1
    if caller.operator == "aten::cat":
        sizes = [tensor.bytes for tensor in input_tensors(caller)]
        if max(sizes, default=0) * len(sizes) <= _MIN_CAT_IMBALANCE * sum(sizes):
            return 1
    return remaining


def may_gain_from_regrid(kernel: str, caller: LaunchCaller) -> bool:
    """Tell whether `regrid` is known to help this kernel, unless its shapes rule that out."""
    if input_tensors(caller):
        return remaining_share_after_regrid(kernel, caller) < 1
    return any(name_part in kernel for name_part, _ in _REGRIDDED_OPERATORS.values())
