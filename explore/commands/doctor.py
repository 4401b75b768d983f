"""`gridstride doctor`: check the driver, CUDA packages and compilers, and say how to fix them."""

import ctypes
import importlib.metadata
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass

import click

from gridstride.explore.commands.terminal.options import EXIT_FAILURE, json_flag
from gridstride.explore.commands.terminal.output import print_json, print_text
from gridstride.explore.execution.devices import installed_gpu, unavailable_reason
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.runs.store import Store
from gridstride.kernels.errors import DeviceError
from gridstride.kernels.planning.sources import Program
from gridstride.kernels.runtime.compiling import compile_or_raise
from gridstride.kernels.runtime.cpu.build import find_compiler
from gridstride.kernels.runtime.gpu.driver import driver_library
from gridstride.kernels.runtime.listings import disassemble
from gridstride.kernels.runtime.nvcc import NVCC_INSTALL_HINT, nvcc_version
from gridstride.kernels.runtime.nvrtc import nvrtc_version

_OLDEST_CUDA = 12
_NEWEST_CUDA = 13
_FIRST_CUPY_WITH_BINDINGS = [14, 3]
_LABEL_WIDTH = 15


@dataclass(frozen=True)
class Diagnosis:
    """The result of checking one component. The field names are keys of the JSON output."""

    what: str  # The component's name.
    found: str  # The installed version, or "none".
    fix: str = ""  # This is empty if nothing is wrong.


@dataclass(frozen=True)
class Installation:
    """The CUDA software on a machine."""

    platform: str
    driver_cuda: tuple[int, int] | None  # The newest CUDA version that the driver supports.
    packages: Mapping[str, str]  # Each Python package's version, by its normalized name.
    nvrtc: str = ""  # The version of NVRTC that is loaded, or "" if none can be.


def detect_installation() -> Installation:
    encoded_version = ctypes.c_int()  # The driver writes 1000 * major + 10 * minor here.
    try:
        driver_library().cuDriverGetVersion(ctypes.byref(encoded_version))
    except DeviceError:
        driver_cuda = None
    else:
        major, remainder = divmod(encoded_version.value, 1000)
        driver_cuda = (major, remainder // 10)
    packages = {
        re.sub(r"[-_.]+", "-", package.name or "").lower(): package.version
        for package in importlib.metadata.distributions()
    }
    nvrtc = ""
    with suppress(DeviceError):
        nvrtc = nvrtc_version()
    return Installation(sys.platform, driver_cuda, packages, nvrtc)


def diagnose_cuda(installation: Installation) -> list[Diagnosis]:
    """Check that the driver, CuPy, NVRTC and cuda-bindings are installed and compatible."""
    checks = (_check_driver, _check_cupy, _check_nvrtc, _check_bindings)
    return [check(installation) for check in checks]


def _check_driver(installation: Installation) -> Diagnosis:
    if not installation.driver_cuda:
        if installation.platform == "darwin":
            fix = "macOS has no NVIDIA driver. Use a GPU server through SSH."
        else:
            fix = (
                "If this machine has an NVIDIA GPU, install its driver and check that "
                "`nvidia-smi` works. If this is a container, start it with `--gpus all`."
            )
        return Diagnosis("NVIDIA driver", "none", fix)
    major, minor = installation.driver_cuda
    fix = "Update the driver. CUDA 12 needs driver 525 or newer." if major < _OLDEST_CUDA else ""
    return Diagnosis("NVIDIA driver", f"for CUDA {major}.{minor}", fix)


def _check_cupy(installation: Installation) -> Diagnosis:
    """Check that exactly one CuPy build is installed, and that the driver supports it."""
    builds = _cupy_builds(installation)
    versions = ", ".join(f"{name} {installation.packages[name]}" for name in builds) or "none"
    if installation.platform == "darwin":
        return Diagnosis("CuPy", versions)
    newest_usable = _newest_usable_cuda(installation)
    install = _install_command(min(newest_usable, _NEWEST_CUDA))
    if not builds:
        return Diagnosis("CuPy", versions, f"Run `{install}`.")
    uninstall = f"pip uninstall -y {' '.join(builds)}"
    if len(builds) > 1:
        fix = (
            "Two builds of CuPy are installed, and they overwrite each other's files. Run "
            f"`{uninstall}`, then `{install}`."
        )
        return Diagnosis("CuPy", versions, fix)
    major = _cuda_major(builds[0])
    if major and installation.driver_cuda and not _OLDEST_CUDA <= major <= newest_usable:
        fix = (
            f"The installed CuPy needs CUDA {major}, which cannot be used on this machine. Run "
            f"`{uninstall}`, then `{_install_command(_OLDEST_CUDA)}`."
        )
        return Diagnosis("CuPy", versions, fix)
    return Diagnosis("CuPy", versions)


def _check_nvrtc(installation: Installation) -> Diagnosis:
    """Check that NVRTC is installed, and that the driver can run the code that it compiles.

    If several versions are installed, both gridstride and CuPy load the newest.
    """
    if not installation.nvrtc:
        cupy_majors = filter(None, map(_cuda_major, _cupy_builds(installation)))
        cupy_major = next(cupy_majors, None)
        fix = f"Run `{_install_command(cupy_major)}`." if cupy_major else ""
        return Diagnosis("NVRTC", "none", fix)
    major = int(installation.nvrtc.partition(".")[0])
    is_too_new = installation.driver_cuda and major > _newest_usable_cuda(installation)
    if not is_too_new or _check_cupy(installation).fix:  # A problem with CuPy is fixed first.
        return Diagnosis("NVRTC", installation.nvrtc)
    downgrade_torch = 'pip install "torch<2.11" && ' if "torch" in installation.packages else ""
    fix = (
        f"The installed NVRTC is for CUDA {major}, which needs a newer driver. Update the driver, "
        f"or run `{downgrade_torch}pip uninstall -y nvidia-cuda-nvrtc nvidia-cuda-runtime`."
    )
    return Diagnosis("NVRTC", installation.nvrtc, fix)


def _check_bindings(installation: Installation) -> Diagnosis:
    """Check that cuda-bindings matches CuPy's CUDA version. Only CuPy 14.3 and later uses it."""
    version = installation.packages.get("cuda-bindings", "")
    builds = _cupy_builds(installation)
    major = _cuda_major(builds[0]) if len(builds) == 1 else None
    if major:
        cupy_version = [int(part) for part in re.findall(r"\d+", installation.packages[builds[0]])]
        if cupy_version >= _FIRST_CUPY_WITH_BINDINGS and not version.startswith(f"{major}."):
            fix = (
                f"The installed CuPy needs cuda-bindings for CUDA {major}, which is not "
                "installed. CuPy 14.2 works without that package. To switch to CuPy 14.2, run "
                f"`{_install_command(major)}`."
            )
            return Diagnosis("cuda-bindings", version or "none", fix)
    return Diagnosis("cuda-bindings", version or "none (not needed)")


def _check_gpu_compilers(architecture: int) -> Diagnosis:
    """Check that an empty kernel can be compiled and disassembled for the installed GPU.

    That GPU need not be in gridstride's table of specs, but these tools must support it.
    """
    empty_kernel = Program((("empty.cu", "__global__ void k() {}"),), ("k",))
    try:
        disassemble(compile_or_raise(empty_kernel, architecture).cubin)
    except DeviceError as error:
        return Diagnosis("its compilers", f"do not all support sm_{architecture}", str(error))
    return Diagnosis("its compilers", f"support sm_{architecture}")


def _check_nvcc(installation: Installation, version: str) -> Diagnosis:
    """Check that nvcc is installed, and that the driver can run the code that it compiles."""
    if not version:
        return Diagnosis(
            "nvcc",
            "none",
            f"You need nvcc only for files that contain host code or PTX. {NVCC_INSTALL_HINT}",
        )
    major = int(version.partition(".")[0])
    if installation.driver_cuda and major > installation.driver_cuda[0]:
        fix = (
            f"Code compiled by this nvcc needs a driver for CUDA {major}. Update the driver, or "
            "use an older toolkit."
        )
        return Diagnosis("nvcc", version, fix)
    return Diagnosis("nvcc", version)


def _newest_usable_cuda(installation: Installation) -> int:
    """Return the driver's major CUDA version, or 12 if the driver is missing or older."""
    if not installation.driver_cuda:
        return _OLDEST_CUDA
    return max(installation.driver_cuda[0], _OLDEST_CUDA)


def _cupy_builds(installation: Installation) -> list[str]:
    """Return the names of the installed CuPy packages, such as "cupy-cuda12x"."""
    return sorted(name for name in installation.packages if re.fullmatch(r"cupy(-cuda\w+)?", name))


def _cuda_major(build: str) -> int | None:
    """Return the major CUDA version in a CuPy package's name. Source and conda builds have none."""
    match = re.search(r"cuda(\d\d)", build)
    return int(match[1]) if match else None


def _install_command(major: int) -> str:
    """Return the pip command that installs CuPy and NVIDIA's libraries for a major CUDA version."""
    suffix = "-cu12" if major == 12 else ""
    wheels = " ".join(f"nvidia-cuda-{name}{suffix}" for name in ("nvrtc", "runtime"))
    return f'pip install "cupy-cuda{major}x==14.2.*" {wheels} nvidia-ml-py'


def _missing_gpu_advice() -> str:
    """Return what to try when no GPU can be used although the CUDA software looks correct."""
    # The usual reason ends by recommending this command, which would be circular here.
    reason = unavailable_reason("gpu") or ""
    reason = re.split(r"(?:Run )?`gridstride doctor`", reason)[0]
    return f"{reason}Check that `nvidia-smi` works, and that CUDA_VISIBLE_DEVICES names a GPU."


@click.command(short_help="Check the installation and say how to fix it.")
@json_flag
def command(as_json: bool) -> None:
    """Check the driver, CUDA packages and compilers, and say how to fix what is missing.

    The exit status is 1 if no GPU can be used.
    """
    installation = detect_installation()
    checks = diagnose_cuda(installation)
    gpu = installed_gpu()
    cpu_problem = unavailable_reason("cpu")
    store = Store.of_owner()
    library = RecordingLibrary.for_store(store)
    if gpu:
        checks += [Diagnosis("GPU", gpu.name), _check_gpu_compilers(gpu.architecture)]
    else:
        is_explained = any(check.fix for check in checks)
        advice = "" if is_explained else _missing_gpu_advice()
        checks.append(Diagnosis("GPU", "none in use", advice))
    recorded_gpus = dict.fromkeys(recording.gpu.name for recording in library.recordings.values())
    recording_problems = " ".join(library.problems.values())
    checks += [
        Diagnosis("C++ compiler", "none" if cpu_problem else find_compiler(), cpu_problem or ""),
        _check_nvcc(installation, nvcc_version()),
        Diagnosis("recordings", ", ".join(recorded_gpus) or "none", recording_problems),
        Diagnosis("runs", str(store.folder)),
    ]
    if as_json:
        print_json({"gpu": bool(gpu), "cpu": not cpu_problem, "checks": list(map(asdict, checks))})
    else:
        for check in checks:
            print_text(check.what.ljust(_LABEL_WIDTH) + check.found)
            if check.fix:
                print_text(" " * _LABEL_WIDTH + check.fix)
        if not gpu:
            print_text("Plans, limit checks, lessons, recordings and estimates work without a GPU.")
    sys.exit(0 if gpu else EXIT_FAILURE)
