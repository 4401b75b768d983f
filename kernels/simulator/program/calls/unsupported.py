"""The message for a call that the simulator does not provide."""

import re

from gridstride.kernels.simulator.program.results import ProgramStoppedError

_WRITE_A_KERNEL = "Replace the call with a kernel or with host code."
# A call gets the family and the advice of the first pattern that it matches.
_FAMILIES = {
    r"^cublas": ("cuBLAS", _WRITE_A_KERNEL),
    r"^cudnn": ("cuDNN", _WRITE_A_KERNEL),
    r"^cufft": ("cuFFT", _WRITE_A_KERNEL),
    r"^cusolver": ("cuSOLVER", _WRITE_A_KERNEL),
    r"^cusparse": ("cuSPARSE", _WRITE_A_KERNEL),
    r"^curand": (
        "cuRAND's host API",
        "Generate the random numbers on the host and copy them to the GPU.",
    ),
    r"^nccl": ("NCCL", "Simulate only the single-GPU part of the program."),
    r"^cu[A-Z]": ("the driver API", "Use the equivalent runtime API call instead."),
    r"Graph|Capture": ("CUDA graphs", "Launch the kernels directly."),
    r"Texture|Surface|Array|Channel": (
        "textures, surfaces and CUDA arrays",
        "Keep the data in global memory.",
    ),
}


def unsupported_call(name: str, place: str) -> ProgramStoppedError:
    """Return the reason to stop a program. `place` is a phrase such as " on line 12", or ""."""
    call = f"The program calls {re.sub(r'_(v2|ptsz|ptds)', '', name)}{place}"
    for pattern, (family, advice) in _FAMILIES.items():
        if re.search(pattern, name):
            message = f"{call}, but the simulator does not support {family}. {advice}"
            return ProgramStoppedError("unsupported", message)
    message = f"{call}, which the simulator does not support. Remove that call, or use a GPU."
    return ProgramStoppedError("unsupported", message)
