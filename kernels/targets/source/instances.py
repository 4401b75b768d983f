"""Compiling instances of many kernel templates together, to get their register counts.

A compile for each instance would parse the whole file again, which takes seconds if the file has
host code. So one compile asks for all the instances. If it fails, the log says which are at fault,
and the others are compiled without them.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gridstride.kernels.runtime.compiling import compile_cached, was_compiler_stopped
from gridstride.kernels.targets.source.building import BuildResult, build_kernel
from gridstride.kernels.targets.source.compiler_messages import compile_errors, split_errors
from gridstride.kernels.targets.source.source_unit import SourceUnit

_INSTANTIATED_TEMPLATE = re.compile(r'instantiation of "void ([\w:]+)[<(]')

_Results = dict[SourceUnit, BuildResult]


def build_instances(sources: Sequence[SourceUnit], architecture: int) -> list[BuildResult]:
    """Compile C++ sources that differ only in their kernel, in as few compiles as possible.

    In each result, only the register count and the first error are certain to be set.
    """
    results: _Results = {}
    groups = [list(sources)]
    while groups:
        group = groups.pop()
        decided = _build_together(group, architecture)
        results |= decided
        remaining = [source for source in group if source not in decided]
        if remaining and decided:
            groups.append(remaining)
        elif remaining:  # The log blames no instance, so bisection has to find the cause.
            middle = len(remaining) // 2
            groups += [remaining[:middle], remaining[middle:]]
    return [results[source] for source in sources]


def _build_together(sources: Sequence[SourceUnit], architecture: int) -> _Results:
    """Compile the instances at once. If that fails, return results only for those at fault."""
    if len(sources) <= 1:
        return {source: build_kernel(source, architecture) for source in sources}
    whole_file = replace(sources[0], kernel="").program
    kernels = tuple(source.kernel for source in sources)
    compiled = compile_cached(replace(whole_file, entries=kernels), architecture)
    if compiled.cubin:
        return {
            source: BuildResult((), registers=registers)
            for source, registers in zip(sources, compiled.registers, strict=True)
        }
    if was_compiler_stopped(compiled):  # A search for the cause could reach the limit many times.
        return {source: _failure(compiled.log, source) for source in sources}
    return _attribute_errors(compiled.log, sources, architecture)


def _attribute_errors(log: str, sources: Sequence[SourceUnit], architecture: int) -> _Results:
    """Return a result for each instance that an error in the log refers to."""
    overload_counts = Counter(map(_template_name, sources))
    results: _Results = {}
    for error in split_errors(log):
        # An error in a template's body lists the instantiations that led to it, the kernel's last.
        instantiated = _INSTANTIATED_TEMPLATE.findall(error.replace("<unnamed>::", ""))
        for source in sources:
            template = _template_name(source)
            if source in results:
                continue
            if instantiated[-1:] == [template] and overload_counts[template] == 1:
                results[source] = _failure(error, source)
            elif not instantiated and _is_mentioned(template, error):
                results[source] = build_kernel(source, architecture)
    return results


def _template_name(source: SourceUnit) -> str:
    return source.kernel.partition("<")[0]


def _is_mentioned(template: str, error: str) -> bool:
    """Return whether an error has a template's name, either as written or in a mangled symbol."""
    name = template.rpartition("::")[2]
    return bool(re.search(rf"\b{re.escape(name)}<|{len(name)}{re.escape(name)}I", error))


def _failure(log: str, source: SourceUnit) -> BuildResult:
    return BuildResult(compile_errors(log, source.code, source.kernel))
