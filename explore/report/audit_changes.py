"""Describes what changed between two audits: as a headline, as tables, and as JSON."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from gridstride.explore.audit.analysis import Audit
from gridstride.explore.audit.comparison import KernelChange, LaunchChange, LaunchStatus
from gridstride.explore.audit.rules import LaunchSite
from gridstride.explore.report.audit_text import (
    audit_provenance,
    format_caller_shapes,
    format_launch_resources,
)
from gridstride.explore.report.table import Column, Table, format_count
from gridstride.kernels.errors import replace_unprintable
from gridstride.kernels.units import count_noun, format_latency

_MAX_NAMED_KERNELS = 3
_STATUS_TEXTS: dict[LaunchStatus, str] = {
    "changed": "changed",
    "other_shapes": "other input shapes",
    "unpaired": "different, not paired",
    "same": "",
}


def comparison_finding(before: Audit, after: Audit, changes: Sequence[KernelChange]) -> str:
    """Return the headline for two audits: how the kernel time and the launches changed."""
    if not before.kernels:
        return "The earlier profile has no kernels, so there is nothing to compare with."
    sentences = [
        f"Kernel time went from {format_latency(before.kernel_us)} to "
        f"{format_latency(after.kernel_us)}.",
    ]
    if before.gpus and after.gpus and set(before.gpus) != set(after.gpus):
        sentences.append(f"The earlier profile was {audit_provenance(before)}.")
    if before.tool != after.tool:
        sentences.append(f"The earlier profile is from {before.tool}, whose times may differ.")
    if before.graph_launches or after.graph_launches:
        sentences.append(
            f"The time in CUDA graphs went from {format_latency(before.graph_us)} to "
            f"{format_latency(after.graph_us)}. To record the kernels inside the graphs, profile "
            "with `--cuda-graph-trace=node`."
        )
    return " ".join([*sentences, *_describe_launches(changes)])


def _describe_launches(changes: Sequence[KernelChange]) -> list[str]:
    """Name the kernels whose launches changed, and count those that could not be compared."""
    common = [item for item in changes if item.before and item.after and not item.kernel.is_graph]
    if not common:
        return ["The two profiles have no kernel names in common."]
    counts = Counter(change.status for change in common)
    in_common = f"{count_noun(len(common), 'kernel')} that the profiles have in common"
    sentences = []
    if changed := [change.kernel.label for change in common if change.launch_changes]:
        names = ", ".join(changed[:_MAX_NAMED_KERNELS])
        if len(changed) > _MAX_NAMED_KERNELS:
            names += f" and {len(changed) - _MAX_NAMED_KERNELS:,} more"
        sentences.append(f"The launch configuration changed for {names}, out of the {in_common}.")
    elif counts["same"] == len(common):
        sentences.append(f"The launch configuration changed for none of the {in_common}.")
    if count := counts["other_shapes"]:
        sentences.append(
            f"The launches of {count_noun(count, 'kernel')} differ where the input shapes differ."
        )
    if count := counts["unpaired"]:
        sentences.append(
            f"For {count_noun(count, 'kernel')}, the number of launches differs between the two "
            "profiles, so the launches cannot be compared one by one. Profile the same steps both "
            "times."
        )
    return sentences


def earlier_source_note(before: Audit) -> str:
    """Name the earlier profile's file, or return "" if it did not come from a named file."""
    name = replace_unprintable(before.file_name)
    return name and f"The earlier profile is {name}."


def describe_launch_change(change: LaunchChange) -> str:
    """Describe the earlier and the later configuration, with an arrow between them."""
    return " → ".join(
        format_launch_resources(site.launch) or "not recorded"
        for site in (change.before, change.after)
    )


def describe_status(change: KernelChange) -> str:
    """Say in a few words how a kernel's launches differ, or return "" if they do not."""
    if not (change.before and change.after):
        return "only earlier" if change.before else "only now"
    return _STATUS_TEXTS[change.status]


def _format_added(added_us: float) -> str:
    return ("−" if added_us < 0 else "+") + format_latency(abs(added_us))


def _launch_changes(changes: Sequence[KernelChange]) -> list[LaunchChange]:
    return [launch_change for change in changes for launch_change in change.launch_changes]


def launch_changes_table(changes: Sequence[KernelChange]) -> Table[LaunchChange]:
    """Tabulate the paired launches that changed, with the time of one launch."""
    columns: list[Column[LaunchChange]] = [
        Column("kernel", "kernel", lambda change: change.kernel.label),
        Column("launch", "earlier → now", describe_launch_change),
        Column("before_us", "each, earlier", lambda change: change.before_us, format_latency),
        Column("after_us", "each, now", lambda change: change.after_us, format_latency),
        Column("launches", "launches", lambda change: change.launches, format_count),
        Column("shapes", "shapes", lambda change: format_caller_shapes(change.after)),
    ]
    return Table("changed_launches", "Changed launches", _launch_changes(changes), columns)


def kernel_changes_table(changes: Sequence[KernelChange], max_kernels: int) -> Table[KernelChange]:
    """Tabulate the kernels whose total time or launches differ from the earlier profile."""

    def describe_counts(change: KernelChange) -> str:
        counts = [kernel.launches if kernel else 0 for kernel in (change.before, change.after)]
        return " → ".join(map(format_count, dict.fromkeys(counts)))

    columns: list[Column[KernelChange]] = [
        Column("kernel", "kernel", lambda change: change.kernel.label),
        Column("added_us", "change", lambda change: change.added_us, _format_added),
        Column("before_us", "earlier", _before_us, format_latency),
        Column("after_us", "now", _after_us, format_latency),
        Column(
            "launches", "launches", describe_counts, sort_by=lambda change: change.kernel.launches
        ),
        Column("status", "configuration", describe_status),
    ]
    rows = [change for change in changes if change.added_us or change.status != "same"]
    title = "Changes in total time"
    return Table("changes", title, rows[:max_kernels], columns, keeps_every_row=True)


def _before_us(change: KernelChange) -> float | None:
    return change.before.total_us if change.before else None


def _after_us(change: KernelChange) -> float | None:
    return change.after.total_us if change.after else None


def changes_json(changes: Sequence[KernelChange]) -> dict[str, Any]:
    """Return the keys of `--json` that describe a comparison."""
    return {
        "changes": [
            {
                "name": change.kernel.name,
                "before_us": _before_us(change),
                "after_us": _after_us(change),
                "launch_changed": change.status != "same",
            }
            for change in changes
        ],
        "changed_launches": [
            {
                "name": change.kernel.name,
                "shapes": format_caller_shapes(change.after),
                "launches": change.launches,
                "before": _launch_json(change.before, change.before_us),
                "after": _launch_json(change.after, change.after_us),
            }
            for change in _launch_changes(changes)
        ],
    }


def _launch_json(site: LaunchSite, mean_us: float) -> dict[str, Any]:
    keys = ("grid", "block", "registers", "shared")
    return {key: getattr(site.launch, key) for key in keys} | {"mean_us": mean_us}
