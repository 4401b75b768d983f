"""The words in which each library reports a predicted error, for those who came with only them."""

from explore.limits.prediction import (
    COMPILE_ERROR,
    INVALID_VALUE,
    MISALIGNED,
    OUT_OF_RESOURCES,
    Prediction,
)

_DESCRIPTIONS = {
    INVALID_VALUE: "invalid argument",
    OUT_OF_RESOURCES: "too many resources requested for launch",
}


def error_texts(prediction: Prediction) -> dict[str, str]:
    probe, status = prediction.probe, prediction.status
    if prediction.ok:
        return {}
    if status == COMPILE_ERROR:
        sizes = f"{probe.resources.static_shared:#x} bytes, {prediction.gpu.shared_default:#x} max"
        return {"The compiler": f"ptxas error: Entry function uses too much shared data ({sizes})"}
    if status == MISALIGNED:
        return {
            "CuPy": "CUDARuntimeError: cudaErrorMisalignedAddress: misaligned address",
            "PyTorch": "CUDA error: misaligned address",
        }
    # The runtime API, which PyTorch uses, has words of its own for bad dimensions.
    dimensions = any(each.limit.startswith(("grid", "block")) for each in prediction.violations)
    runtime = "invalid configuration argument" if dimensions else _DESCRIPTIONS[status]
    cupy = f"CUDADriverError: {status}: {_DESCRIPTIONS[status]}"
    if 0 in (*probe.grid, *probe.block):
        cupy = "No error: RawKernel takes a zero dimension without a word."
    return {"CuPy": cupy, "PyTorch": f"CUDA error: {runtime}"}
