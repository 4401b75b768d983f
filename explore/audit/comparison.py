"""Compare the audits of two profiles: their kernels by name, and then each kernel's launches.

An earlier and a later launch are paired only if they do the same work. They must have the same
input shapes, if both profiles record shapes, and the same place in the order of such launches.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gridstride.explore.audit.analysis import Audit, AuditedKernel
from gridstride.explore.audit.inputs import input_tensors
from gridstride.explore.audit.rules import LaunchSite

# changed:      some paired launches differ in their grid, block, registers or shared memory
# other_shapes: the launches differ, but so do their input shapes
# unpaired:     the launches differ, and nothing shows which ones do the same work
LaunchStatus = Literal["changed", "other_shapes", "unpaired", "same"]


@dataclass(frozen=True)
class LaunchChange:
    """Launches that do the same work in both profiles, with different configurations."""

    kernel: AuditedKernel
    before: LaunchSite
    after: LaunchSite
    launches: int  # This counts the launches in the later profile.

    @property
    def before_us(self) -> float:
        """The mean duration of one earlier launch."""
        return self.before.total_us / self.before.launches

    @property
    def after_us(self) -> float:
        """The mean duration of one later launch."""
        return self.after.total_us / self.after.launches

    @property
    def added_us(self) -> float:
        return (self.after_us - self.before_us) * self.launches


@dataclass(frozen=True)
class KernelChange:
    """One kernel in the earlier and the later profile. It is None where it is absent."""

    before: AuditedKernel | None
    after: AuditedKernel | None
    kernel: AuditedKernel  # This is `after` if that exists, and otherwise `before`.
    status: LaunchStatus = "same"
    launch_changes: tuple[LaunchChange, ...] = ()

    @property
    def added_us(self) -> float:
        """The increase in the kernel's total time, which is negative if it got faster."""
        before_us = self.before.total_us if self.before else 0
        after_us = self.after.total_us if self.after else 0
        return after_us - before_us


def compare_audits(before: Audit, after: Audit) -> list[KernelChange]:
    """Pair up the kernels of two audits.

    Kernels whose launches changed come first, and then the largest changes in total time.
    """
    earlier = {kernel.name: kernel for kernel in before.kernels}
    later = {kernel.name: kernel for kernel in after.kernels}
    earlier_launches = _launches_by_kernel(before)
    later_launches = _launches_by_kernel(after)
    changes = []
    for name, kernel in (earlier | later).items():
        if name in earlier and name in later:
            status, pairs = _compare_launches(kernel, earlier_launches[name], later_launches[name])
            changes.append(KernelChange(earlier[name], kernel, kernel, status, pairs))
        else:
            changes.append(KernelChange(earlier.get(name), later.get(name), kernel))
    return sorted(changes, key=lambda change: (not change.launch_changes, -abs(change.added_us)))


def _launches_by_kernel(audit: Audit) -> dict[str, list[LaunchSite]]:
    """Return the site of each launch of each kernel, one device after another."""
    devices = np.array([site.launch.device for site in audit.sites], int)[audit.site_indices]
    launches = defaultdict(list)
    for index in audit.site_indices[np.argsort(devices, kind="stable")].tolist():
        site = audit.sites[index]
        launches[site.launch.name].append(site)
    return launches


def _compare_launches(
    kernel: AuditedKernel, earlier: list[LaunchSite], later: list[LaunchSite]
) -> tuple[LaunchStatus, tuple[LaunchChange, ...]]:
    """Return how one kernel's launches differ, and the pairs that changed, costliest first."""
    earlier_groups = _group_by_shapes(earlier)
    later_groups = _group_by_shapes(later)
    if list(earlier_groups) == [()] or list(later_groups) == [()]:  # A profile has no shapes.
        earlier_groups = {(): earlier}
        later_groups = {(): later}
    changes: list[LaunchChange] = []
    has_unpaired = False
    for shapes, later_group in later_groups.items():
        earlier_group = earlier_groups.get(shapes)
        if not earlier_group or _configurations(earlier_group) == _configurations(later_group):
            continue
        pairs = _pair_in_order(earlier_group, later_group)
        has_unpaired |= not pairs
        changes += _changes_among(kernel, pairs)
    if changes:
        return "changed", tuple(sorted(changes, key=lambda change: -abs(change.added_us)))
    if has_unpaired:
        return "unpaired", ()
    return "same" if _configurations(earlier) == _configurations(later) else "other_shapes", ()


def _group_by_shapes(launches: list[LaunchSite]) -> dict[Hashable, list[LaunchSite]]:
    """Group launches by the shapes of their inputs. The key is () if those are not recorded."""
    shapes_by_site = {
        site: tuple(tensor.shape for tensor in input_tensors(site.caller)) for site in set(launches)
    }
    groups: dict[Hashable, list[LaunchSite]] = defaultdict(list)
    for site in launches:
        groups[shapes_by_site[site]].append(site)
    return groups


def _configuration(site: LaunchSite) -> Hashable:
    launch = site.launch
    return launch.grid, launch.block, launch.registers, launch.shared


def _configurations(launches: list[LaunchSite]) -> set[Hashable]:
    return set(map(_configuration, set(launches)))


def _pair_in_order(
    earlier: list[LaunchSite], later: list[LaunchSite]
) -> Counter[tuple[LaunchSite, LaunchSite]]:
    """Count the pairs that the launches form by position, or return none if they do not line up.

    Profiles of different numbers of steps line up if each repeats a step of the same length.
    """
    step_length = math.gcd(len(earlier), len(later))
    for launches in (earlier, later):
        configurations = list(map(_configuration, launches))
        if configurations[step_length:] != configurations[:-step_length]:
            return Counter()
    return Counter((earlier[index % len(earlier)], site) for index, site in enumerate(later))


def _changes_among(
    kernel: AuditedKernel, pairs: Counter[tuple[LaunchSite, LaunchSite]]
) -> Iterator[LaunchChange]:
    """Yield one change for each distinct pair of different configurations."""
    counts = Counter[Hashable]()
    examples: dict[Hashable, tuple[LaunchSite, LaunchSite]] = {}
    for (before, after), count in pairs.most_common():
        key = _configuration(before), _configuration(after)
        if key[0] != key[1]:
            counts[key] += count
            examples.setdefault(key, (before, after))
    for configurations, (before, after) in examples.items():
        yield LaunchChange(kernel, before, after, counts[configurations])
