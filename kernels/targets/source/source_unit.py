"""A user's source with its constants set, which is everything that one compile depends on.

A description may hold two versions of a kernel: the current one, and an earlier one as a baseline.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from time import monotonic

from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.sources import UserProgram, code_hash
from gridstride.kernels.runtime.cubins import decode_cubin
from gridstride.kernels.runtime.user_programs import SOURCE_FILE_NAME, is_ptx
from gridstride.kernels.targets.source.constants import constant_usage, rewrite_constants
from gridstride.kernels.targets.source.description import KernelDescription, check_source_size
from gridstride.kernels.targets.source.signature import signature_code

EARLIER_VERSION = "earlier"  # The kernel name that selects a description's earlier version.

_MAX_WATCHED_FILES = 50_000  # Only this many files in the include folders are checked for changes.
_RESCAN_SECONDS = 2
_ABSOLUTE_INCLUDE = re.compile(r'#\s*include\s*["<](/|\w:)')


@dataclass(frozen=True)
class SourceUnit:
    """The inputs of one compile. Configurations with equal sources share that compile.

    If `kernel` is empty, every kernel in the file is compiled.
    """

    code: str
    kernel: str = ""
    constants: tuple[tuple[str, str], ...] = ()
    headers: tuple[tuple[str, str], ...] = ()
    folders: tuple[str, ...] = ()
    options: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_source_size(self.code)

    def specialize(self, kernel: str, constants: Knobs, knobs: Knobs | None = None) -> "SourceUnit":
        """Return this source with a kernel selected and its constants set.

        Constants and knobs are substituted into the kernel's template arguments. Constants that
        need no definition in the code are dropped, so that changing them causes no recompile.
        """
        values = {**(knobs or {}), **constants}
        function_name, bracket, template_arguments = kernel.partition("<")
        template_arguments = re.sub(
            r"\w+", lambda match: str(values.get(match[0], match[0])), template_arguments
        )
        # A header in an include folder may use a constant that looks unused here.
        dropped = ("parameter",) if self.folders else ("parameter", "unused")
        used_constants = tuple(
            (name, str(value))
            for name, value in constants.items()
            if self.usage_of(name) not in dropped
        )
        full_name = function_name + bracket + template_arguments
        return replace(self, kernel=full_name, constants=used_constants)

    def usage_of(self, name: str) -> str:
        """Return how the code and its headers use a constant. See `constant_usage`."""
        if not self.is_cpp:
            return "unused"
        return constant_usage(name, (self.code, *dict(self.headers).values()))

    @property
    def is_cpp(self) -> bool:
        """Whether the code is CUDA C++, rather than PTX or an encoded cubin."""
        return not decode_cubin(self.code) and not is_ptx(self.code)

    @property
    def defines(self) -> dict[str, str]:
        """The constants that need a #define, because the code gives them no value to replace."""
        return {name: value for name, value in self.constants if self.usage_of(name) != "rewritten"}

    @property
    def text(self) -> str:
        """The code, with the values in its constants' declarations replaced."""
        return rewrite_constants(self.code, dict(self.constants))

    @property
    def texts(self) -> dict[str, str]:
        """Each file's text by its name, which is empty for the main file."""
        return {"": self.code, **dict(self.headers)}

    @property
    def program(self) -> UserProgram:
        """The program to give the compiler. It changes when a file in an include folder does."""
        stamp = ""
        if self.folders:
            stamp = _hash_modification_times(self.folders, int(monotonic() / _RESCAN_SECONDS))
        return _make_program(self, stamp)


@lru_cache(maxsize=256)
def _make_program(source: SourceUnit, stamp: str) -> UserProgram:
    """Assemble the files to compile: the #defines, the code, its signature probe and headers."""
    text = source.text
    entries = (source.kernel,) if source.kernel else ()
    if source.is_cpp:
        defines = "".join(f"#define {name} {value}\n" for name, value in source.defines.items())
        signatures = "".join(map(signature_code, entries))
        text = f'{defines}#line 1 "{SOURCE_FILE_NAME}"\n{text}\n{signatures}'
    headers = {
        name: rewrite_constants(header, dict(source.constants)) for name, header in source.headers
    }
    files = (SOURCE_FILE_NAME, text), *headers.items()
    is_self_contained = not any(_ABSOLUTE_INCLUDE.search(content) for _, content in files)
    return UserProgram(files, entries, source.options, is_self_contained, source.folders, stamp)


@lru_cache(maxsize=8)
def _hash_modification_times(folders: tuple[str, ...], _period: int) -> str:
    """Hash the modification times of the folders' files. A new `_period` expires the cache."""
    times = (file.lstat().st_mtime_ns for file in islice(_walk_files(folders), _MAX_WATCHED_FILES))
    return code_hash(str(sorted(times)))


def _walk_files(folders: tuple[str, ...]) -> Iterator[Path]:
    for folder in folders:
        for parent, _, names in os.walk(folder):
            yield from (Path(parent, name) for name in names)


def select_version(kernel: str, description: KernelDescription) -> KernelDescription:
    """Return the earlier version if `kernel` asks for it and there is one, else the current one."""
    if kernel == EARLIER_VERSION and description.earlier:
        return description.earlier
    return description


def description_for_plan(plan: Plan) -> KernelDescription:
    """Return the version of the description that a plan launches."""
    return select_version(plan.kernel.name, plan.call.settings)


def source_for_plan(plan: Plan) -> SourceUnit:
    """Return the source that a plan compiles."""
    return source_for_config(description_for_plan(plan), plan.knobs)


def whole_source(description: KernelDescription) -> SourceUnit:
    """Return a description's source with no kernel selected and no constants set."""
    return SourceUnit(
        description.code,
        headers=tuple(description.headers.items()),
        folders=description.include,
        options=description.options,
    )


def source_for_config(description: KernelDescription, knobs: Knobs) -> SourceUnit:
    """Return the source to compile for one configuration of a described kernel."""
    constants = {name: knobs[name] for name in description.constants}
    launch_knobs = {name: knobs[name] for name in ("block", "grain")}
    return whole_source(description).specialize(description.kernel, constants, launch_knobs)
