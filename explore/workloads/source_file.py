"""Reading a CUDA file that has no description, and running it if it is a whole program."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gridstride.explore.reading.documents import read_file_bytes
from gridstride.explore.workloads.kernel_file import (
    collect_headers,
    decode_source,
    file_reader_beside,
    resolve_include_folders,
)
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.planning.knobs import Knobs, parse_knob_value
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.runtime.source_text import has_main
from gridstride.kernels.simulator.program import (
    ProgramCompileError,
    ProgramOptions,
    ProgramResult,
    run_program,
)
from gridstride.kernels.targets.source.building import BuildResult
from gridstride.kernels.targets.source.compiler_messages import compile_errors
from gridstride.kernels.targets.source.description import check_headers_and_options
from gridstride.kernels.targets.source.source_unit import SourceUnit

_HEADER_FOLDER_NAMES = ("", "include", "inc", "Common", "common")
_MAX_PARENT_LEVELS = 5
_MISSING_HEADER = re.compile(r'([\w./+-]+): No such file|cannot open source file "([^"]+)"')


def read_source_file(
    path: Path, folders: Sequence[Path] = (), options: Sequence[str] = ()
) -> tuple[SourceUnit, Knobs]:
    """Read a file and the headers beside it. Also return the constants that -D options set."""
    code = decode_source(read_file_bytes(path), quoted(path.name))
    if "\0" in code:
        raise InputError(
            f"{path.name} is not a source file. Give CUDA C++, PTX, a cubin or a TOML description."
        )
    headers = collect_headers(code, "", file_reader_beside(path))
    check_headers_and_options(headers, options)
    constants: dict[str, int | str] = {}
    other_options = []
    for option in options:
        if option.startswith("-D"):
            name, equals_sign, value = option.removeprefix("-D").partition("=")
            constants[name] = parse_knob_value(name, value if equals_sign else 1)
        else:
            other_options.append(option)
    include_folders = resolve_include_folders(Path.cwd(), folders)
    source = SourceUnit(code, "", (), tuple(headers.items()), include_folders, tuple(other_options))
    return source, constants


def is_whole_program(source: SourceUnit) -> bool:
    """Return whether the source is CUDA C++ with its own `main`."""
    return source.is_cpp and has_main(source.code)


def find_missing_header_folder(built: BuildResult, path: Path) -> Path | None:
    """Find the folder of the header that the first compiler error reports as missing.

    The search goes up from the file at `path`, and stops at the root of its Git repository.
    """
    match = _MISSING_HEADER.search(built.errors[0].text) if built.errors else None
    if not match:
        return None
    header = match[1] or match[2]
    for parent in path.resolve().parents[:_MAX_PARENT_LEVELS]:
        if len(parent.parents) < 2:  # The root and top-level folders such as /usr are not projects.
            break
        for folder_name in _HEADER_FOLDER_NAMES:
            if (parent / folder_name / header).is_file():
                return parent / folder_name
        if (parent / ".git").exists():
            break
    return None


def run_program_file(
    path: Path, source: SourceUnit, gpu: GpuSpec, options: ProgramOptions
) -> ProgramResult:
    """Run the program that was read from `path`, looking for missing headers in nearby folders."""
    while True:
        try:
            return run_program(source.program, gpu, options)
        except ProgramCompileError as error:
            built = BuildResult(compile_errors(error.log, source.code, ""))
        folder = find_missing_header_folder(built, path)
        if not folder or str(folder) in source.folders:
            raise InputError(built.problem)
        source = replace(source, folders=(*source.folders, str(folder)))
