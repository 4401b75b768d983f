"""Describes an audit in sentences and as JSON.

An audit reads a profiler trace and looks for launches that waste the GPU. Each finding has a bound,
which is the most time that fixing it could save. A site is a distinct launch and caller.
"""

from itertools import groupby
from typing import Any

from gridstride.explore.audit.analysis import Audit, AuditedKernel, Finding
from gridstride.explore.audit.inputs import input_tensors
from gridstride.explore.audit.profile import ProfiledLaunch
from gridstride.explore.audit.rules import CAUSE_LABELS, LaunchSite
from gridstride.explore.formatting import format_grid_and_block, format_provenance
from gridstride.explore.report import audit_advice
from gridstride.kernels.errors import replace_unprintable
from gridstride.kernels.names import COMMUNICATION, LIBRARY
from gridstride.kernels.simulator.slow_patterns import PATTERN_TITLES
from gridstride.kernels.units import count_noun, format_latency, format_percent

_MIN_HEADLINE_SAVING = 0.01  # The headline ignores savings below this share of the kernel time.
_MIN_NOTED_BOUND = 0.1  # This much waste is named even if no simple change removes it.
_MAX_TEXT_LENGTH = 200
_MAX_SHOWN_SHAPES = 3
SAVINGS_NOTE = (
    "A kernel's maximum saving is an upper bound on GPU time, and the real saving is often much "
    "smaller. If a launch has several problems, only the largest saving is counted."
)
GRAPH_ADVICE = (
    "To audit the kernels inside CUDA graphs, profile again with `nsys profile "
    "--cuda-graph-trace=node`."
)
GRAPH_NOTE = (
    "A CUDA graph's time runs from the start of its first node to the end of its last. It "
    "therefore includes memory copies and the idle time between kernels."
)


def audit_finding(audit: Audit) -> str:
    """Return the headline. Time in CUDA graphs is always reported, and first if it dominates."""
    if not audit.graph_launches:
        return _kernels_finding(audit)
    graphs = (
        f"CUDA graphs take {format_latency(audit.graph_us)} "
        f"({format_percent(audit.share(audit.graph_us))} of the kernel time), and this profile "
        f"does not show what is inside them. {GRAPH_ADVICE}"
    )
    if 2 * audit.graph_us >= audit.kernel_us:
        return graphs
    return f"{_kernels_finding(audit)} {graphs}"


def _kernels_finding(audit: Audit) -> str:
    """Name the best change to a PyTorch program.

    For any other program, name the cause with the largest possible saving, or else the kernel that
    takes longest.
    """
    if audit.step and (audit.advice or not audit.limitation):
        sentences = [audit_advice.step_finding(audit, audit.step), audit.limitation]
        if not has_large_saving(audit) and _largest_bound_share(audit) >= _MIN_NOTED_BOUND:
            sentences.append(_largest_cause_finding(audit))
        return " ".join(filter(None, sentences))
    if not audit.kernel_us:
        return audit.limitation or "The total kernel time in this profile is zero."
    total = f"{format_latency(audit.kernel_us)} of kernel time"
    if has_large_saving(audit):
        return _largest_cause_finding(audit)
    verdict = "No launch here wastes much of the GPU."
    if is_mostly_exempt(audit):
        verdict = (
            "Most of the time is in kernels that gridstride does not analyse. These are "
            "communication kernels and tiled library kernels, whose grids are chosen on purpose."
        )
    longest = max(_real_kernels(audit), key=lambda kernel: kernel.total_us)
    share = format_percent(audit.share(longest.total_us))
    return f"{audit.limitation or verdict} {longest.label} takes {share} of the {total}."


def is_mostly_exempt(audit: Audit) -> bool:
    """Tell whether communication and tiled library kernels take most of the kernel time."""
    exempt_us = sum(audit.causes.get(kind, (0, 0))[0] for kind in (COMMUNICATION, LIBRARY))
    return audit.share(exempt_us) > 0.5


def has_large_saving(audit: Audit) -> bool:
    """Tell whether any one change could save a noticeable share of the time."""
    if audit.step:
        return audit_advice.has_large_step_saving(audit)
    if any(finding.kind in PATTERN_TITLES for item in audit.kernels for finding in item.findings):
        return True  # A profile of hardware counters is made to find these, however small they are.
    if not audit.kernel_us or audit.underfilled_us is None:
        return False
    return _largest_bound_share(audit) >= _MIN_HEADLINE_SAVING


def _largest_bound_share(audit: Audit) -> float:
    return audit.share(max(bound_us for _, bound_us in audit.causes.values()))


def _largest_cause_finding(audit: Audit) -> str:
    """Name the cause with the largest possible saving of kernel time."""
    # `audit.causes` maps each cause to its time and its bound.
    cause = max(audit.causes, key=lambda cause: audit.causes[cause][1])
    time_us, bound_us = audit.causes[cause]
    return (
        f"{_describe_cause(cause).capitalize()} take {format_percent(audit.share(time_us))} of the "
        f"{format_latency(audit.kernel_us)} of kernel time. Fixing these launches would save at "
        f"most {format_latency(bound_us)}."
    )


def _real_kernels(audit: Audit) -> list[AuditedKernel]:
    """Return the audit's rows, without the one that stands for CUDA graphs."""
    return [kernel for kernel in audit.kernels if not kernel.is_graph]


def _describe_cause(kind: str) -> str:
    """Describe the launches that have this kind of finding, as a noun phrase."""
    special = {
        "block_starts": "launches that spend most of their time starting blocks",
        "tiny_kernels": CAUSE_LABELS[kind],
    }
    return special.get(kind, f"launches with {CAUSE_LABELS[kind]}")


def audit_provenance(audit: Audit) -> str:
    """Say which GPUs the profile was recorded on, naming at most three."""
    return format_provenance(
        "recorded", " and ".join(gpu.name for gpu in audit.gpus[:3]) or "a GPU"
    )


def audit_notes(audit: Audit) -> list[str]:
    """Return the notes under an audit's headline: what it covers, and how to read its figures."""
    if not audit.kernels:
        return []
    counts = []
    if kernels := _real_kernels(audit):
        launches = count_noun(audit.launches - audit.graph_launches, "launch")
        counts.append(f"{launches} of {count_noun(len(kernels), 'kernel')}")
    if audit.graph_launches:
        counts.append(count_noun(audit.graph_launches, "CUDA graph launch"))
    if audit.file_name:
        counts[-1] += f" in {replace_unprintable(audit.file_name)}"
    obstacles = [audit.limitation] if audit.limitation not in audit_finding(audit) else []
    sentences = [f"{' and '.join(counts)}, {audit_provenance(audit)} by {audit.tool}."]
    if kernels:
        sentences.append(SAVINGS_NOTE)
    if audit.graph_launches:
        sentences.append(GRAPH_NOTE)
    step_notes = audit_advice.step_notes(audit.step) if audit.step else []
    return [*obstacles, *step_notes, " ".join(sentences), *audit.notes]


def format_profiled_launch(launch: ProfiledLaunch) -> str:
    """Describe a launch's grid and block, or return "" if the profile lacks them."""
    return format_grid_and_block(launch.grid, launch.block) if launch.grid and launch.block else ""


def format_launch_resources(launch: ProfiledLaunch) -> str:
    """Describe a launch's grid and block, then its registers and shared memory if known."""
    text = format_profiled_launch(launch)
    if launch.registers:
        text += f", {launch.registers} registers"
    if launch.shared:
        text += f", {launch.shared:,} shared bytes"
    return text


def format_caller_shapes(site: LaunchSite) -> str:
    """List the input shapes of the operator that made a launch, merging consecutive repeats."""
    texts = []
    for shape, repeats in groupby(tensor.shape for tensor in input_tensors(site.caller)):
        count = len(list(repeats))
        texts.append(f"{count} × {list(shape)}" if count > 1 else str(list(shape)))
    if len(texts) > _MAX_SHOWN_SHAPES:
        texts = [*texts[:_MAX_SHOWN_SHAPES], "…"]
    return ", ".join(texts)[:_MAX_TEXT_LENGTH]


def caller_fields(site: LaunchSite) -> dict[str, str]:
    """Describe the operator that made a launch, under the keys that the JSON uses."""
    return {
        "operator": replace_unprintable(site.caller.operator[:_MAX_TEXT_LENGTH]),
        "shapes": format_caller_shapes(site),
        "source": replace_unprintable(site.caller.source[:_MAX_TEXT_LENGTH]),
    }


def summarize_finding_kinds(kernel: AuditedKernel) -> str:
    """Name a kernel's first finding, followed by the number of other findings, as in `(+2)`."""
    if kernel.is_graph:
        return "kernels not recorded"
    first, *others = [finding.kind for finding in kernel.findings] or [kernel.main_cause]
    return CAUSE_LABELS[first] + (f" (+{len(others)})" if others else "")


def describe_finding(finding: Finding) -> str:
    """Describe one finding: its cause and possible saving, the evidence, and the advice."""
    bound = f", saving at most {format_latency(finding.bound_us)}" if finding.bound_us else ""
    head = (
        f"{CAUSE_LABELS[finding.kind].capitalize()} "
        f"({count_noun(finding.launches, 'launch')}{bound})."
    )
    return f"{head} {finding.evidence} {finding.advice}"


def audit_json(audit: Audit) -> dict[str, Any]:
    """Describe an audit for `--json`."""
    underfilled_us = audit.underfilled_us
    return {
        "finding": audit_finding(audit),
        **audit_advice.advice_json(audit),
        "source": "recorded",
        "cards": [gpu.name for gpu in audit.gpus],
        "launches": audit.launches,
        "kernel_us": audit.kernel_us,
        "graph_launches": audit.graph_launches,
        "graph_us": audit.graph_us,
        "shares": {
            "communication": audit.share(audit.causes.get(COMMUNICATION, (0, 0))[0]),
            "underfilled": None if underfilled_us is None else audit.share(underfilled_us),
        },
        "causes": {
            cause: {"time_us": time_us, "bound_us": bound_us}
            for cause, (time_us, bound_us) in audit.causes.items()
        },
        "kernels": list(map(kernel_json, audit.kernels)),
    }


def kernel_json(kernel: AuditedKernel) -> dict[str, Any]:
    """Describe a kernel for `--json`. The launch and caller are those of its costliest site."""
    site = kernel.sites[0]
    finding_keys = ("kind", "launches", "bound_us", "evidence", "advice")
    return {
        "name": kernel.name,
        "label": kernel.label,
        "launches": kernel.launches,
        "total_us": kernel.total_us,
        "bound_us": kernel.bound_us,
        **{key: getattr(site.launch, key) for key in ("grid", "block", "registers", "shared")},
        "occupancy": site.occupancy and site.occupancy.fraction,
        **caller_fields(site),
        "findings": [
            {key: getattr(finding, key) for key in finding_keys} for finding in kernel.findings
        ],
    }
