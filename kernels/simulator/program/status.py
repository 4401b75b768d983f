"""The CUDA runtime's error codes."""

from enum import IntEnum

from gridstride.kernels.simulator.results import ErrorKind


class Status(IntEnum):
    """A `cudaError_t` that the simulated runtime can return."""

    cudaSuccess = 0
    cudaErrorInvalidValue = 1
    cudaErrorMemoryAllocation = 2
    cudaErrorInvalidConfiguration = 9
    cudaErrorInvalidPitchValue = 12
    cudaErrorInvalidSymbol = 13
    cudaErrorInvalidMemcpyDirection = 21
    cudaErrorInvalidDeviceFunction = 98
    cudaErrorNoDevice = 100
    cudaErrorInvalidDevice = 101
    cudaErrorUnsupportedLimit = 215
    cudaErrorInvalidResourceHandle = 400
    cudaErrorNotReady = 600
    cudaErrorIllegalAddress = 700
    cudaErrorLaunchOutOfResources = 701
    cudaErrorLaunchTimeout = 702
    cudaErrorAssert = 710
    cudaErrorHostMemoryAlreadyRegistered = 712
    cudaErrorHostMemoryNotRegistered = 713
    cudaErrorMisalignedAddress = 716
    cudaErrorLaunchFailure = 719
    cudaErrorCooperativeLaunchTooLarge = 720
    cudaErrorNotSupported = 801
    cudaErrorUnknown = 999


# These are what `cudaGetErrorString` returns.
DESCRIPTIONS = {
    Status.cudaSuccess: "no error",
    Status.cudaErrorInvalidValue: "invalid argument",
    Status.cudaErrorMemoryAllocation: "out of memory",
    Status.cudaErrorInvalidConfiguration: "invalid configuration argument",
    Status.cudaErrorInvalidPitchValue: "invalid pitch argument",
    Status.cudaErrorInvalidSymbol: "invalid device symbol",
    Status.cudaErrorInvalidMemcpyDirection: "invalid copy direction for memcpy",
    Status.cudaErrorInvalidDeviceFunction: "invalid device function",
    Status.cudaErrorNoDevice: "no CUDA-capable device is detected",
    Status.cudaErrorInvalidDevice: "invalid device ordinal",
    Status.cudaErrorUnsupportedLimit: "limit is not supported on this architecture",
    Status.cudaErrorInvalidResourceHandle: "invalid resource handle",
    Status.cudaErrorNotReady: "device not ready",
    Status.cudaErrorIllegalAddress: "an illegal memory access was encountered",
    Status.cudaErrorLaunchOutOfResources: "too many resources requested for launch",
    Status.cudaErrorLaunchTimeout: "the launch timed out and was terminated",
    Status.cudaErrorAssert: "device-side assert triggered",
    Status.cudaErrorHostMemoryAlreadyRegistered: (
        "part or all of the requested memory range is already mapped"
    ),
    Status.cudaErrorHostMemoryNotRegistered: (
        "pointer does not correspond to a registered memory region"
    ),
    Status.cudaErrorMisalignedAddress: "misaligned address",
    Status.cudaErrorLaunchFailure: "unspecified launch failure",
    Status.cudaErrorCooperativeLaunchTooLarge: "too many blocks in cooperative launch",
    Status.cudaErrorNotSupported: "operation not supported",
    Status.cudaErrorUnknown: "unknown error",
}


class CallFailedError(Exception):
    """A runtime call fails with `status`.

    `reason` tells the user why. If it is empty, the failure is reported elsewhere. `kind` is the
    kind of error to list, or None for a failure that correct programs also meet, which gets a note.
    """

    def __init__(
        self, status: Status, reason: str = "", kind: ErrorKind | None = "invalid_call"
    ) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.kind = kind


def invalid_value(reason: str, kind: ErrorKind | None = "invalid_call") -> CallFailedError:
    return CallFailedError(Status.cudaErrorInvalidValue, reason, kind)
