"""Exports a dispatch rule, which picks a configuration by problem size, as C++, Python or JSON."""

import ast
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from gridstride.explore.report.codegen import CodeFormat
from gridstride.explore.report.codegen.cpp_values import STRUCT, CppWriter
from gridstride.explore.report.codegen.snippet import blocks_per_sm
from gridstride.explore.report.codegen.values import (
    Configuration,
    NotExportableError,
    comment_lines,
    function_knob_value,
    json_value,
    naming_knob_on_error,
    python_dict,
    python_imports,
)
from gridstride.explore.report.dispatch import dispatch_finding
from gridstride.explore.runs.records.knob_value import KnobValue
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.knobs import Value, resolve_grid_cap
from gridstride.kernels.planning.specs import GpuSpec, find_gpu

_GRID_CAP_PATTERN = re.compile(r"none|[1-9]\d{0,11}|\d{1,12}(\.\d{1,4})?/sm", re.ASCII)


def rule_as_python(rule: RuleRun) -> str:
    """Generate a Python function, `setting_for(size)`, that returns the rule's configuration."""
    configurations = _configurations(_require_finished(rule))
    *earlier_sources, last_source = map(python_dict, configurations)
    lines = [*comment_lines(_header_comment(rule), "#"), *python_imports(configurations)]
    lines.append("def setting_for(size):")
    for size_range, source in zip(rule.ranges, earlier_sources, strict=False):
        lines += [f"    if size <= {size_range.last}:", f"        return {source}"]
    return "\n".join([*lines, f"    return {last_source}", ""])


def rule_as_cpp(rule: RuleRun) -> str:
    """Generate a constexpr C++ function, `setting_for(size)`, that returns a struct of knobs."""
    writer = CppWriter()
    expressions = writer.struct(_configurations(_require_finished(rule))).expressions
    *earlier_sources, last_source = (expression.removeprefix(STRUCT) for expression in expressions)
    lines = [*comment_lines(_header_comment(rule), "//"), *writer.declarations]
    lines.append(f"constexpr {STRUCT} setting_for([[maybe_unused]] long long size) {{")
    for size_range, source in zip(rule.ranges, earlier_sources, strict=False):
        lines.append(f"  if (size <= {size_range.last}) return {source};")
    return "\n".join([*lines, f"  return {last_source};", "}", ""])


def rule_as_json_text(rule: RuleRun) -> str:
    """Export the rule as JSON text. Raise InputError if JSON cannot hold a knob's value."""
    for configuration in _configurations(_require_finished(rule)):
        for knob, value in configuration.items():
            with naming_knob_on_error(knob, "JSON"):
                json_value(value)
    return json.dumps(rule_as_json(rule), indent=2)


def rule_as_json(rule: RuleRun) -> dict[str, Any]:
    """Describe the rule for `--json`. Values that JSON cannot hold go under `not_exported`."""
    ranges = []
    for (last_size, _), configuration in zip(
        rule.ranges_with_limits, _configurations(rule), strict=True
    ):
        exported = {}
        refused = {}
        for knob, value in configuration.items():
            try:
                exported[knob] = json_value(value)
            except NotExportableError as error:
                refused[knob] = str(error)
        ranges.append({"up_to": last_size, "setting": exported})
        if refused:
            ranges[-1]["not_exported"] = refused
    return {
        "over": rule.size_name,
        "finished": rule.finished,
        "finding": dispatch_finding(rule),
        "source": rule.source,
        "provenance": rule.provenance,
        "disturbances": rule.disturbances,
        "ranges": ranges,
        "sizes": [_size_json(rule, size) for size in rule.by_size],
    }


def _size_json(rule: RuleRun, size: int) -> dict[str, Any]:
    slowdown = rule.slowdown(size) if rule.ranges else math.inf
    return {
        "size": size,
        "tested": None if rule.tested is None else size in rule.tested,
        "slowdown": slowdown if math.isfinite(slowdown) else None,
    }


CPP = CodeFormat("C++", "dispatch.h", "cpp", rule_as_cpp)
PYTHON = CodeFormat("Python", "dispatch.py", "python", rule_as_python)
JSON = CodeFormat("JSON", "dispatch.json", "json", rule_as_json_text)


def rule_code_formats(rule: RuleRun) -> list[CodeFormat[RuleRun]]:
    """Return the formats that a rule can be exported in, with the most useful first."""
    is_for_python = rule.request and not rule.request.target.has_launch_knobs
    return [PYTHON, CPP, JSON] if is_for_python else [CPP, PYTHON, JSON]


def _require_finished(rule: RuleRun) -> RuleRun:
    """Return the rule, or raise InputError if its search stopped before it had any ranges."""
    if not rule.ranges:
        raise InputError(
            "This search has not finished, so there is no rule to export. Run the search again, "
            "or export its measurements as CSV."
        )
    return rule


def _header_comment(rule: RuleRun) -> list[str]:
    """Return the comment lines that say what an exported rule is for and how good it is."""
    names_kernel = rule.request and rule.request.target.has_several_kernels
    kernel = f", kernel {' or '.join(rule.kernel_hashes)}" if names_kernel else ""
    lines = [f"{rule.subject}{kernel}, {rule.provenance}.", dispatch_finding(rule)]
    if _has_grid_cap(rule):
        lines.append("A cap of 0 means no cap.")
    return lines


def _configurations(rule: RuleRun) -> list[Configuration]:
    """Return the knob values to export for each range. A grid cap comes last, as a number."""
    values_by_knob: dict[str, list[KnobValue]] = {}
    for knob in rule.axes[1:]:
        labels = [size_range.configuration[knob] for size_range in rule.ranges]
        if rule.request and rule.request.target.has_launch_knobs:
            values_by_knob[knob] = _cuda_values(labels)
        else:
            values_by_knob[knob] = [function_knob_value(rule, knob, label) for label in labels]
    if _has_grid_cap(rule):
        del values_by_knob["grid_cap"]
        cap_name = "most_threads" if rule.on_cpu else "blocks_per_sm"
        while cap_name in values_by_knob:
            cap_name += "_"
        values_by_knob[cap_name] = [
            _exported_cap(rule, str(size_range.configuration["grid_cap"]))
            for size_range in rule.ranges
        ]
    return [
        dict(zip(values_by_knob, row, strict=True))
        for row in zip(*values_by_knob.values(), strict=True)
    ]


def _cuda_values(labels: Sequence[Value]) -> list[KnobValue]:
    """Convert the values of one compile-time constant, which are stored as C++ text.

    They become numbers or bools only if all of them can. Otherwise they all stay strings.
    """
    values: list[Any] = []
    with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        texts = ({"true": "True", "false": "False"}.get(str(label), str(label)) for label in labels)
        values = [ast.literal_eval(text) for text in texts]
    types = {type(value) for value in values}
    if not values or not (types == {bool} or types <= {int, float}):
        values = [str(label) for label in labels]
    return [KnobValue.of_scalar(value) for value in values]


def _has_grid_cap(rule: RuleRun) -> bool:
    """Tell whether `grid_cap` is gridstride's own knob, and not a function's of that name."""
    if "grid_cap" not in rule.axes[1:] or (
        rule.request and not rule.request.target.has_launch_knobs
    ):
        return False
    caps = [size_range.configuration["grid_cap"] for size_range in rule.ranges]
    return all(
        _GRID_CAP_PATTERN.fullmatch(str(cap)) and (rule.request or isinstance(cap, str))
        for cap in caps
    )


def _exported_cap(rule: RuleRun, cap: str) -> KnobValue:
    """Convert a grid cap to blocks per SM for a GPU, or to threads for a CPU. 0 means no cap."""
    if cap == "none":
        return KnobValue.of_scalar(0 if rule.on_cpu else 0.0)
    if rule.on_cpu and cap.isdigit():
        return KnobValue.of_scalar(int(cap))
    if not rule.on_cpu and not cap.isdigit():
        return KnobValue.of_scalar(float(cap.removesuffix("/sm")))
    device = rule.spec
    if not device and not rule.on_cpu:  # gridstride 0.2.0 saved only the device's name.
        with suppress(InputError):
            device = find_gpu(rule.device_name)
    if isinstance(device, GpuSpec):
        return KnobValue.of_scalar(float(blocks_per_sm({"grid_cap": cap}, device) or 0))
    if device:
        return KnobValue.of_scalar(resolve_grid_cap({"grid_cap": cap}, device) or 0)
    return KnobValue(kind="unknown", text=f"the cap {cap}, for a device whose size is unknown")
