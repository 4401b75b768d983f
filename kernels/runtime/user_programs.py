"""Compiling a user's file, which may be CUDA C++, PTX or a cubin.

C++ goes to NVRTC first, and to nvcc if it turns out to need a host compiler. Failures that we
detect ourselves are written as compiler log lines, so that one parser handles all errors.
"""

import importlib.util
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from gridstride.kernels.names import qualified_kernel_name, short_kernel_name
from gridstride.kernels.planning.sources import Program, UserProgram
from gridstride.kernels.runtime.cubins import decode_cubin, read_cubin
from gridstride.kernels.runtime.nvcc import (
    NVCC_INSTALL_HINT,
    assemble_ptx,
    compile_to_ptx,
    find_nvcc,
    includes_pytorch,
)
from gridstride.kernels.runtime.nvrtc import (
    CompileResult,
    compile_with_nvrtc,
    nvrtc_version,
    with_default_options,
)

SOURCE_FILE_NAME = "kernel.cu"
COMPILE_SECONDS = 180  # PyTorch's headers alone take nvcc about a minute.
MAX_PARENT_FOLDERS = 6  # A header's path may start with this many "../".
# NVRTC reports these errors for valid files that need a host compiler.
_NEEDS_NVCC = re.compile(
    r"cannot open source file|host function|host variable|host code|execution space|"
    r"must be a class or namespace|must be a namespace|namespace \"std\" has no|is undefined"
)

_MATH = """#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
#ifndef NAN
#define NAN __int_as_float(0x7fffffff)
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif
"""
# Pasted kernels often include these headers. NVRTC lacks them but has most of their contents built
# in, so stubs are enough.
C_HEADER_STUBS = {
    **dict.fromkeys(("stdio.h", "cstdio", "stdlib.h", "cstdlib", "assert.h", "cassert"), ""),
    **dict.fromkeys(
        ("stddef.h", "cstddef", "string.h", "cstring", "time.h", "ctime", "cuda.h"), ""
    ),
    **dict.fromkeys(("math.h", "cmath"), _MATH),
    **dict.fromkeys(("float.h", "cfloat"), "#include <cuda/std/cfloat>"),
    **dict.fromkeys(("limits.h", "climits"), "#include <cuda/std/climits>"),
    **dict.fromkeys(("stdint.h", "cstdint"), "#include <cuda/std/cstdint>"),
}
UINT_TYPEDEF = "typedef unsigned int uint;\n"  # Under nvcc, glibc provides this typedef.
_NVCC_ONLY_OPTION = re.compile(r"-O\d|--?expt-.*|--?extended-lambda")
_MAX_KERNELS_LISTED = 5


def is_ptx(text: str) -> bool:
    return bool(re.search(r"^[ \t]*\.version +\d", text[:5000], re.M))


def ptx_entries(ptx: str) -> list[str]:
    """Return the symbols of the kernels in a PTX module, without duplicates."""
    return list(dict.fromkeys(re.findall(r"\.entry +([\w$]+)", ptx)))


@contextmanager
def build_folder(program: UserProgram) -> Iterator[Path]:
    """Yield a temporary folder that holds the program's headers, but not its main file."""
    with tempfile.TemporaryDirectory(prefix="gridstride-") as root:
        # The build folder is nested so that headers with "../" in their paths stay inside `root`.
        folder = Path(root, *["_"] * MAX_PARENT_FOLDERS)
        folder.mkdir(parents=True)
        for name, content in program.files[1:]:
            header = folder / name
            header.parent.mkdir(parents=True, exist_ok=True)
            header.write_text(content, "utf-8", "replace")
        yield folder


def should_retry_as_cpp20(program: UserProgram, log: str) -> bool:
    """Return whether a program that nvcc rejected may compile as C++20.

    The newest PyTorch's headers need C++20. It is tried second because it rejects some C++17.
    """
    if any(option.startswith("-std=") for option in program.options):
        return False
    return "c++20" in log.lower() or any(includes_pytorch(text) for _, text in program.files)


def compile_user_program(program: UserProgram, architecture: int) -> CompileResult:
    """Compile a user's program with the tool that suits its contents."""
    text = program.files[0][1]
    if cubin := decode_cubin(text):
        return _use_cubin(cubin, program, architecture)
    with build_folder(program) as folder:
        if is_ptx(text):
            symbols = _matching_symbols(ptx_entries(text), program)
            return _assemble(text, symbols, program, architecture, folder)

        result = _compile_with_nvrtc(program, architecture, folder)
        if not result.cubin and _NEEDS_NVCC.search(result.log) and find_nvcc():
            return _compile_with_nvcc(program, architecture, folder)
        return result


def _compile_with_nvrtc(program: UserProgram, architecture: int, folder: Path) -> CompileResult:
    """Compile with NVRTC, adding CUDA's include folders and stubs for the standard C headers."""
    text = program.files[0][1]
    options = [option for option in program.options if not _NVCC_ONLY_OPTION.fullmatch(option)]
    # Looking for CUDA's headers can take as long as the compile, so skip it when possible.
    cuda_folders = _cuda_include_folders() if "include" in text else []
    options += [f"-I{path}" for path in (folder, *program.folders, *cuda_folders)]
    user_files = dict(program.files)
    stubs = [(name, stub) for name, stub in C_HEADER_STUBS.items() if name not in user_files]
    files = (str(folder / SOURCE_FILE_NAME), UINT_TYPEDEF + text), *stubs
    result = compile_with_nvrtc(Program(files, program.entries, tuple(options)), architecture)
    return replace(result, symbols=result.symbols or tuple(ptx_entries(result.ptx)))


def _compile_with_nvcc(program: UserProgram, architecture: int, folder: Path) -> CompileResult:
    """Compile to PTX with nvcc, and then assemble the requested kernels."""
    # Taking the kernel's address instantiates a template and puts its symbol in the PTX.
    address_code = "".join(
        f"\n__device__ auto gridstride_kernel_{number} = {entry};\n"
        for number, entry in enumerate(program.entries)
    )
    source_file = folder / SOURCE_FILE_NAME
    source_file.write_text(program.files[0][1] + address_code, "utf-8", "replace")
    all_text = "".join(dict(program.files).values())
    options = with_default_options(program.options, architecture)
    ptx, log = compile_to_ptx(source_file, all_text, options, program.folders)

    if not ptx and should_retry_as_cpp20(program, log):
        options = with_default_options([*program.options, "-std=c++20"], architecture)
        ptx, log = compile_to_ptx(source_file, all_text, options, program.folders)
    log = f"by nvcc\n{log}"
    if not ptx:
        return CompileResult(log)

    if program.entries:
        addresses = re.findall(r"gridstride_kernel_(\d+) = (?:generic\()?([\w$]+)", ptx)
        symbols = [symbol for _, symbol in sorted(addresses, key=lambda found: int(found[0]))]
    else:
        symbols = ptx_entries(ptx)
    ptx = re.sub(r"(?m)^.*gridstride_kernel.*\n", "", ptx)
    result = _assemble(ptx, symbols, program, architecture, folder)
    return replace(result, log=log + result.log)


def _assemble(
    ptx: str, symbols: list[str], program: UserProgram, architecture: int, folder: Path
) -> CompileResult:
    """Assemble PTX into a cubin. If the program names kernels, `symbols` must have one for each."""
    if not find_nvcc():
        return CompileResult(
            f"nvcc: error: Assembling PTX needs nvcc, which was not found. {NVCC_INSTALL_HINT}"
        )
    entry_symbol = ""
    if program.entries:
        available = ptx_entries(ptx)
        if len(symbols) != len(program.entries) or not set(symbols) <= set(available):
            return _ambiguous_name_result(program, available)
        if len(symbols) == 1:
            entry_symbol = symbols[0]
    options = with_default_options(program.options, architecture)
    cubin, log = assemble_ptx(ptx, folder, options, entry_symbol)
    return CompileResult(log, cubin, ptx, tuple(symbols))


def _use_cubin(content: bytes, program: UserProgram, architecture: int) -> CompileResult:
    """Wrap an existing cubin as a result, after checking that its kernel can run on the GPU."""
    cubin = read_cubin(content)
    symbols = _matching_symbols(list(cubin.kernels), program)
    if program.entries and len(symbols) != 1:
        return _ambiguous_name_result(program, list(cubin.kernels))
    if program.entries and not cubin.runs_on(architecture):
        return CompileResult(
            f"nvcc: error: The cubin was built for sm_{cubin.architecture}, but the GPU is "
            f"sm_{architecture}. Rebuild the cubin for sm_{architecture}, or provide the kernel's "
            "PTX or CUDA source instead."
        )
    return CompileResult("", content, "", tuple(symbols))


def _matching_symbols(symbols: list[str], program: UserProgram) -> list[str]:
    """Return the symbols that match the program's kernel name, or all if it names no kernel.

    Mangled names are tried first, and then two demangled forms. Whitespace is ignored.
    """
    wanted = {_remove_whitespace(entry) for entry in program.entries}
    if not wanted:
        return symbols
    for to_name in (str, qualified_kernel_name, short_kernel_name):
        matches = [symbol for symbol in symbols if _remove_whitespace(to_name(symbol)) in wanted]
        if matches:
            return matches
    return []


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())


def _ambiguous_name_result(program: UserProgram, symbols: list[str]) -> CompileResult:
    """Return the failed result for a kernel name that matches no kernel, or several."""
    names = ", ".join(map(qualified_kernel_name, symbols[:_MAX_KERNELS_LISTED])) or "none"
    return CompileResult(
        f"nvcc: error: `{program.entries[0]}` does not match exactly one kernel in the file. "
        f"Kernels found: {names}."
    )


@cache
def _cuda_include_folders() -> list[Path]:
    """Return the folders of CuPy's C++ libraries and of CUDA's headers, such as cuda_fp16.h."""
    nvrtc_version()  # This raises a clear error if NVRTC or cuda.pathfinder is missing.
    from cuda.pathfinder import find_nvidia_header_directory

    folders = []
    cupy = importlib.util.find_spec("cupy")
    if cupy and cupy.origin:
        cccl = Path(cupy.origin).parent / "_core/include/cupy/_cccl"
        folders += [cccl / library for library in ("libcudacxx", "cub", "thrust")]
    for package in ("cudart", "nvcc"):
        if header_folder := find_nvidia_header_directory(package):
            folders.append(Path(header_folder))
    return folders
