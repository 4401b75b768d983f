"""Running nvcc, for the input that NVRTC cannot compile: host code, host headers and PTX."""

import importlib.util
import re
import subprocess
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from gridstride.kernels.errors import InputError

_NO_HOST_COMPILER = re.compile(r"Failed to preprocess host compiler properties|cc1plus'?: exec")
# The command names the packages of the `nvcc` extra, so that it also works without a checkout.
NVCC_INSTALL_HINT = (
    "Install a CUDA toolkit, or run "
    '`pip install "nvidia-cuda-nvcc==13.*" "nvidia-cuda-cccl==13.*" "nvidia-cublas==13.*"`.'
)

_TORCH_INCLUDE = re.compile(r"#\s*include\s*[<\"](torch|ATen|c10)/")
_TORCH_FLAGS = (
    "-DTORCH_EXTENSION_NAME=extension",
    "--expt-relaxed-constexpr",
    "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE",
)


@cache
def find_nvcc() -> Path | None:
    """Return the nvcc on the PATH, else the one from the pip wheel, else None."""
    import shutil

    with suppress(ImportError):
        from cuda.pathfinder import find_nvidia_binary_utility

        path = shutil.which("nvcc") or find_nvidia_binary_utility("nvcc")
        return Path(path) if path else None
    return None


@cache
def nvcc_version() -> str:
    """Return nvcc's release, such as "12.4", or "" if it is unknown."""
    if not find_nvcc():
        return ""
    _, output = run_nvcc(["--version"], Path.cwd())
    match = re.search(r"release (\d+\.\d+)", output)
    return match[1] if match else ""


def includes_pytorch(text: str) -> bool:
    return bool(_TORCH_INCLUDE.search(text))


def compile_to_ptx(
    source_file: Path, text: str, options: Sequence[str], include_folders: Sequence[str]
) -> tuple[str, str]:
    """Compile a file and return its PTX ("" on failure) and nvcc's log.

    `text` is the source with its headers, and decides whether PyTorch's headers are needed.
    """
    build_folder = source_file.parent
    flags = include_flags(build_folder, text, include_folders)
    arguments = ["-ptx", *flags, *options, source_file.name, "-o", ".ptx"]
    succeeded, log = run_nvcc(arguments, build_folder)
    ptx = (build_folder / ".ptx").read_text(errors="replace") if succeeded else ""
    return ptx, log


def include_flags(build_folder: Path, text: str, include_folders: Sequence[str]) -> list[str]:
    """Return the flags with which nvcc, run in `build_folder`, finds the headers that `text` uses.

    Include folders are symlinked into the build folder, because nvcc passes their names to a shell.
    """
    from cuda.pathfinder import find_nvidia_header_directory

    flags = ["-I.", "-DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK"]
    torch_folders = _torch_include_folders() if includes_pytorch(text) else []
    if torch_folders:
        flags += _TORCH_FLAGS
    for number, folder in enumerate([*include_folders, *torch_folders]):
        _replace_symlink(build_folder / f".include{number}", folder)
        flags.append(f"-I.include{number}")
    # PyTorch's CUDAContext.h includes all three. They go last, so that they hide none of nvcc's.
    for library in ("cublas", "cusparse", "cusolver"):
        if header_folder := find_nvidia_header_directory(library):
            _replace_symlink(build_folder / f".{library}", header_folder)
            flags.append(f"-Xcompiler=-idirafter,.{library}")
    return flags


def assemble_ptx(ptx: str, folder: Path, options: Sequence[str], entry: str) -> tuple[bytes, str]:
    """Assemble PTX in `folder` and return the cubin (b"" on failure) and nvcc's log.

    If `entry` is a plain symbol, only that kernel is assembled.
    """
    (folder / "kernel.ptx").write_text(ptx)
    entry_flags = [f"-Xptxas=--entry={entry}"] if re.fullmatch(r"\w+", entry) else []
    arguments = ["-cubin", "-Xptxas=-v", *entry_flags, *options, "kernel.ptx", "-o", ".cubin"]
    succeeded, log = run_nvcc(arguments, folder)
    cubin = (folder / ".cubin").read_bytes() if succeeded else b""
    return cubin, log


def _torch_include_folders() -> list[str]:
    """Return the folders that a PyTorch extension includes from, or [] without PyTorch."""
    torch = importlib.util.find_spec("torch")
    if not (torch and torch.origin):
        return []
    include = Path(torch.origin).with_name("include")
    return [str(include), str(include / "torch/csrc/api/include"), sysconfig.get_path("include")]


def _replace_symlink(link: Path, target: str) -> None:
    link.unlink(missing_ok=True)  # An earlier attempt may have created it.
    link.symlink_to(target)


def run_nvcc(arguments: Sequence[str], folder: Path) -> tuple[bool, str]:
    """Run nvcc in a folder. Return whether it succeeded, and its output.

    Raises InputError if there is no host compiler, which nvcc needs even for device code.
    """
    result = subprocess.run(
        [str(find_nvcc()), *arguments],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    log = result.stdout.decode(errors="replace")
    if result.returncode and _NO_HOST_COMPILER.search(log):
        raise InputError(
            "Compiling this file needs g++, which nvcc did not find. Install it with "
            "`sudo apt install g++`."
        )
    return result.returncode == 0, log
