"""The error for a PTX instruction that the simulator does not have."""

from gridstride.kernels.simulator.ptx.syntax import Instruction
from gridstride.kernels.simulator.results import UnsupportedError

# Each key is a word of an opcode, and its value names the feature that the word belongs to.
UNSUPPORTED_FEATURES = {
    **dict.fromkeys(
        ("wmma", "mma", "wgmma", "tcgen05", "ldmatrix", "stmatrix", "movmatrix"), "tensor cores"
    ),
    **dict.fromkeys(("tex", "tld4", "txq"), "textures"),
    **dict.fromkeys(("suld", "sust", "sured", "suq"), "surfaces"),
    **dict.fromkeys(("cluster", "shared::cluster", "mapa", "getctarank"), "thread block clusters"),
    "mbarrier": "an asynchronous barrier (cuda::barrier or mbarrier)",
    "elect": "warp election for bulk asynchronous copies",
    "bulk": "bulk asynchronous copies (TMA)",
    "alloca": "alloca",
}


def unsupported(instruction: Instruction) -> UnsupportedError:
    """Return the error that refuses an instruction, naming its feature if that is well known."""
    feature = f"the PTX instruction {instruction.opcode}"
    for part in instruction.parts:
        if part in UNSUPPORTED_FEATURES:
            feature = f"{UNSUPPORTED_FEATURES[part]} (the PTX instruction {instruction.name})"
            break
    return UnsupportedError(feature, instruction.location)
