"""Audit a profile: rank its kernels by the most time that better launches could save.

Launches that are identical and have the same caller form a site, and rules.py finds each site's
issues. A bound is an upper bound on the time that fixing an issue could save. A profile can hold
millions of launches, so the work is done on NumPy arrays with one element per launch.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest

import numpy as np

from gridstride.explore.audit.advice import advise_on_pytorch, select_advice
from gridstride.explore.audit.advice.advice import Advice
from gridstride.explore.audit.profile import GRAPHS_NAME, LaunchCaller, Profile
from gridstride.explore.audit.rules import (
    CAUSE_LABELS,
    NO_FINDING,
    NOT_ANALYSED,
    OVERLAPPED,
    TINY_KERNEL_US,
    TINY_KERNELS,
    LaunchIssue,
    LaunchSite,
)
from gridstride.explore.audit.step_time import StepModel, StepSummary
from gridstride.kernels.errors import replace_unprintable
from gridstride.kernels.names import COMMUNICATION, short_kernel_name
from gridstride.kernels.planning.specs import CAPABILITIES, GpuSpec
from gridstride.kernels.units import count_noun

_MAX_LABEL_LENGTH = 60
_CAUSE_KEYS = list(CAUSE_LABELS)  # In arrays, a cause is stored as its index in this list.
# Tiny kernels are reported if at least this many follow one another, with gaps shorter than this.
_MIN_TINY_SEQUENCE = 8
_MAX_TINY_GAP_US = 1e3
# A launch that takes less than this multiple of its lower bound has too little to gain.
_MIN_RATIO_TO_FLOOR = 1.25
_MIN_PYTORCH_SHARE = 0.1  # In a PyTorch program, PyTorch makes at least this share of launches.
_MAX_HIDDEN_SHARE = 0.1
_MAX_ADVISED_KERNELS = 4


@dataclass(frozen=True)
class Finding:
    """One kind of issue in one kernel, summed over all the launches that have it.

    `site` is the site where the issue costs most, and the evidence and advice describe that site.
    """

    kind: str
    launches: int
    bound_us: float
    evidence: str
    advice: str
    site: LaunchSite


@dataclass(eq=False)
class AuditedKernel:
    """All the launches with one kernel name. Sites and findings have the largest bound first."""

    name: str
    sites: list[LaunchSite] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    main_cause: str = NO_FINDING  # This cause accounts for more of its time than any other.

    @cached_property
    def label(self) -> str:
        """The kernel's name, simplified and truncated for display."""
        name = replace_unprintable(short_kernel_name(self.name))
        if len(name) > _MAX_LABEL_LENGTH:
            return f"{name[:_MAX_LABEL_LENGTH]}…"
        return name or "unnamed"

    @property
    def is_graph(self) -> bool:
        """Whether this entry stands for CUDA graphs whose kernels were not recorded."""
        return self.sites[0].launch.is_graph

    @property
    def launches(self) -> int:
        return sum(site.launches for site in self.sites)

    @property
    def total_us(self) -> float:
        return sum(site.total_us for site in self.sites)

    @property
    def bound_us(self) -> float:
        """The most time that could be saved, counting only the largest finding of each launch."""
        return sum(site.bound_us for site in self.sites)


@dataclass(frozen=True, eq=False)
class Audit:
    """The result of auditing a profile.

    Attributes:
        tool: The profiler that recorded it.
        file_name: The name of the profile's file, or "".
        sites, site_indices: Its sites, and the index of each launch's site, in the profile's order.
        gpus: The GPUs that ran its launches.
        kernels: Its kernels, with the largest possible saving first.
        causes: For each cause, the kernel time counted under it and the most that could be saved.
        underfilled_us: The time in launches with fewer blocks than SMs, or None if that is unknown.
        limitation: A message that says why launches could not be fully analysed, or "".
        notes: Caveats about how the profiler measures.
        step: The time of one step, or None unless the profile is of a PyTorch program.
        advice: The changes that are worth making, with the largest saving first.
    """

    tool: str
    file_name: str
    sites: list[LaunchSite]
    site_indices: np.ndarray
    gpus: list[GpuSpec]
    kernels: list[AuditedKernel]
    causes: dict[str, tuple[float, float]]
    underfilled_us: float | None
    limitation: str
    notes: list[str]
    step: StepSummary | None
    advice: list[Advice]

    @property
    def launches(self) -> int:
        return sum(kernel.launches for kernel in self.kernels)

    @cached_property
    def kernel_us(self) -> float:
        """The sum of the durations of all launches."""
        return sum(kernel.total_us for kernel in self.kernels)

    @property
    def graph_launches(self) -> int:
        return sum(kernel.launches for kernel in self.kernels if kernel.is_graph)

    @property
    def graph_us(self) -> float:
        """The part of `kernel_us` that is in CUDA graphs whose kernels were not recorded."""
        return sum(kernel.total_us for kernel in self.kernels if kernel.is_graph)

    def share(self, microseconds: float) -> float:
        """Return a duration as a fraction of the total kernel time."""
        return microseconds / self.kernel_us if self.kernel_us else 0.0


def audit_profile(profile: Profile, default_gpu: GpuSpec | None = None) -> Audit:
    """Audit a profile. `default_gpu` is assumed for any NVIDIA device that it does not describe."""
    sites, site_indices = _group_into_sites(
        profile, None if profile.non_nvidia_gpu else default_gpu
    )
    durations = np.array(profile.durations_us)
    devices = np.array([site.launch.device for site in sites])[site_indices]
    is_overlapped, sequence_lengths = _analyse_timeline(profile, devices)
    is_exempt = np.array([bool(site.exemption) for site in sites], bool)[site_indices]
    is_eligible = ~is_exempt & ~is_overlapped

    # Each launch is counted under the issue with its largest bound, or else under a default cause.
    causes = np.array([_CAUSE_KEYS.index(_default_cause(site)) for site in sites], int)[
        site_indices
    ]
    causes[is_overlapped & ~is_exempt] = _CAUSE_KEYS.index(OVERLAPPED)
    largest_bounds = np.zeros_like(durations)
    kernels = {site.launch.name: AuditedKernel(site.launch.name) for site in sites}
    for kind, applies, bounds in _bounds_by_kind(
        sites, site_indices, durations, is_eligible, sequence_lengths
    ):
        causes[bounds > largest_bounds] = _CAUSE_KEYS.index(kind)
        largest_bounds = np.maximum(bounds, largest_bounds)
        site_counts = np.bincount(site_indices, applies, len(sites))
        site_bounds = np.bincount(site_indices, bounds, len(sites))
        for finding in _findings_by_kernel(kind, sites, site_counts, site_bounds):
            kernels[finding.site.launch.name].findings.append(finding)

    time_by_site_and_cause = np.zeros((len(sites), len(_CAUSE_KEYS)))
    np.add.at(time_by_site_and_cause, (site_indices, causes), durations)
    bound_by_site = np.bincount(site_indices, largest_bounds).tolist()
    _attach_sites(kernels, sites, bound_by_site, time_by_site_and_cause)
    step, advice = _advise(profile, kernels.values(), sites, site_indices, largest_bounds)
    return Audit(
        profile.tool,
        profile.file_name,
        sites,
        site_indices,
        list(dict.fromkeys(site.gpu for site in sites if site.gpu)),
        sorted(kernels.values(), key=lambda kernel: (-kernel.bound_us, -kernel.total_us)),
        _totals_by_cause(causes, durations, largest_bounds),
        _underfilled_us(sites),
        _describe_limitation(profile, sites),
        profile.notes,
        step,
        advice,
    )


def _advise(
    profile: Profile,
    kernels: Iterable[AuditedKernel],
    sites: list[LaunchSite],
    site_indices: np.ndarray,
    bounds: np.ndarray,
) -> tuple[StepSummary | None, list[Advice]]:
    """Return the summary of a PyTorch program's step, and the advice for any program."""
    if not any(site.total_us and not site.launch.is_graph for site in sites):
        return None, []
    step = StepModel(profile, sites, site_indices, bounds)
    candidates = _advise_on_own_kernels(kernels, step)
    is_pytorch = step.where(lambda site: site.is_from_pytorch).mean() >= _MIN_PYTORCH_SHARE
    # Kernels that were replayed one at a time are not a step, and a whole graph hides its kernels.
    graph_share = step.durations_us[step.launches_of(GRAPHS_NAME)].sum() / step.durations_us.sum()
    shows_step = profile.has_timeline and graph_share < _MAX_HIDDEN_SHARE
    if not (is_pytorch and shows_step) or profile.non_nvidia_gpu:
        return None, select_advice(candidates, step.summary.wall_us)
    candidates += advise_on_pytorch(step)
    return step.summary, select_advice(candidates, step.summary.wall_us)


def _advise_on_own_kernels(kernels: Iterable[AuditedKernel], step: StepModel) -> list[Advice]:
    """Turn into advice the largest finding of each top kernel that the user can edit."""
    editable = [kernel for kernel in kernels if kernel.findings and not kernel.sites[0].owner]
    advice = []
    for kernel in nlargest(_MAX_ADVISED_KERNELS, editable, key=lambda kernel: kernel.bound_us):
        finding = kernel.findings[0]
        if not finding.bound_us:
            continue
        launches = step.launches_of(kernel.name)
        remaining = 1 - finding.bound_us / kernel.total_us
        advice.append(
            Advice(
                finding.kind,
                f"Fix `{kernel.label}` ({CAUSE_LABELS[finding.kind]})",
                finding.evidence,
                step.saving_us(np.where(launches, remaining, 1)),
                caveat=finding.advice,
                is_upper_bound=True,
            )
        )
    return advice


def _default_cause(site: LaunchSite) -> str:
    """Return the cause under which a site's launches are counted if they have no finding."""
    if site.exemption:
        return site.exemption
    return NO_FINDING if site.occupancy else NOT_ANALYSED


def _totals_by_cause(
    causes: np.ndarray, durations: np.ndarray, bounds: np.ndarray
) -> dict[str, tuple[float, float]]:
    """Sum the launches' durations and bounds for each cause that has any time."""
    total_times = np.bincount(causes, durations, len(_CAUSE_KEYS)).tolist()
    total_bounds = np.bincount(causes, bounds, len(_CAUSE_KEYS)).tolist()
    totals = zip(_CAUSE_KEYS, total_times, total_bounds, strict=True)
    return {cause: (time, bound) for cause, time, bound in totals if time}


def _underfilled_us(sites: list[LaunchSite]) -> float | None:
    """Sum the time of launches with fewer blocks than SMs, except for communication kernels.

    Return None if no launch has both a known grid and a known GPU.
    """
    if not any(site.gpu and site.probe for site in sites):
        return None
    underfilled = (
        site for site in sites if site.gpu and site.probe and site.probe.blocks < site.gpu.sms
    )
    return sum(site.total_us for site in underfilled if site.exemption != COMMUNICATION)


def _findings_by_kernel(
    kind: str, sites: list[LaunchSite], site_counts: np.ndarray, site_bounds: np.ndarray
) -> Iterator[Finding]:
    """Yield one finding for each kernel that has this kind of issue.

    The arrays give each site's number of affected launches, and the sum of their bounds.
    """
    indices_by_kernel: dict[str, list[int]] = {}
    for index in np.flatnonzero(site_counts).tolist():
        indices_by_kernel.setdefault(sites[index].launch.name, []).append(index)
    for indices in indices_by_kernel.values():
        costliest_site = sites[max(indices, key=lambda index: site_bounds[index])]
        launch_count = int(site_counts[indices].sum())
        bound_us = float(site_bounds[indices].sum())
        if kind == TINY_KERNELS:
            issue = _tiny_kernels_issue(launch_count)
        else:
            issue = next(issue for issue in costliest_site.issues if issue.kind == kind)
        yield Finding(kind, launch_count, bound_us, issue.evidence, issue.advice, costliest_site)


def _attach_sites(
    kernels: dict[str, AuditedKernel],
    sites: list[LaunchSite],
    site_bounds: list[float],
    time_by_site_and_cause: np.ndarray,
) -> None:
    """Give each kernel its sites and its main cause, and sort its sites and findings by bound."""
    time_by_kernel = {name: np.zeros(len(_CAUSE_KEYS)) for name in kernels}
    for site, bound_us, times in zip(sites, site_bounds, time_by_site_and_cause, strict=True):
        site.bound_us = bound_us
        kernels[site.launch.name].sites.append(site)
        time_by_kernel[site.launch.name] += times
    for kernel in kernels.values():
        if kernel.total_us:
            kernel.main_cause = _CAUSE_KEYS[time_by_kernel[kernel.name].argmax()]
        kernel.sites.sort(key=lambda site: (-site.bound_us, -site.total_us))
        kernel.findings.sort(key=lambda finding: -finding.bound_us)


def _group_into_sites(
    profile: Profile, default_gpu: GpuSpec | None
) -> tuple[list[LaunchSite], np.ndarray]:
    """Return the profile's sites, and an array that gives the index of each launch's site."""
    unknown_caller = LaunchCaller()
    site_keys = (
        (launch_id, profile.callers.get(index, unknown_caller))
        for index, launch_id in enumerate(profile.launches)
    )
    index_by_key: dict[tuple[int, LaunchCaller], int] = {}
    site_indices = np.fromiter(
        (index_by_key.setdefault(key, len(index_by_key)) for key in site_keys), int
    )
    counts = np.bincount(site_indices).tolist()
    totals_us = np.bincount(site_indices, profile.durations_us).tolist()
    distinct_launches = list(profile.launch_ids)
    sites = []
    for (launch_id, caller), count, total_us in zip(index_by_key, counts, totals_us, strict=True):
        launch = distinct_launches[launch_id]
        gpu = _gpu_of_device(profile, launch.device, default_gpu)
        counters = profile.counters.get(launch, ())
        sites.append(LaunchSite(launch, caller, gpu, count, total_us, counters))
    return sites, site_indices


def _gpu_of_device(profile: Profile, device: int, default_gpu: GpuSpec | None) -> GpuSpec | None:
    """Return the profile's GPU, or else the default unless its compute capability is another."""
    if device in profile.gpus or not default_gpu:
        return profile.gpus.get(device)
    recorded = CAPABILITIES.get(profile.capabilities.get(device, ""), default_gpu)
    return default_gpu if recorded.architecture == default_gpu.architecture else None


def _analyse_timeline(profile: Profile, devices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each launch is overlapped, and the length of its sequence of tiny kernels.

    Both arrays are all zeros if the profile has no timeline.
    """
    if not (profile.has_timeline and len(devices)):
        return np.zeros(len(devices), bool), np.zeros(len(devices))
    starts = np.array(profile.starts_us)
    starts -= starts.min()
    durations = np.array(profile.durations_us)
    is_overlapped = np.zeros(len(devices), bool)
    for device in np.unique(devices):
        on_device = np.flatnonzero(devices == device)
        is_overlapped[on_device] = _find_overlapped(starts[on_device], durations[on_device])
    streams = np.array(profile.streams)
    return is_overlapped, _tiny_sequence_lengths(starts, durations, streams, devices)


def _find_overlapped(starts: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """Return whether each of a device's launches ran beside another for over half of its time."""
    # Cut the timeline at every start and end, and count the launches that run in each interval.
    edges, edge_indices = np.unique([starts, starts + durations], return_inverse=True)
    start_edges, end_edges = edge_indices.reshape(2, -1)
    started = np.bincount(start_edges, minlength=len(edges))
    ended = np.bincount(end_edges, minlength=len(edges))
    running = np.cumsum(started - ended)
    overlap_by_interval = np.where(running[:-1] > 1, np.diff(edges), 0)
    overlap_until_edge = np.append(0, np.cumsum(overlap_by_interval))
    overlap = overlap_until_edge[end_edges] - overlap_until_edge[start_edges]
    return np.asarray(overlap > durations / 2)


def _tiny_sequence_lengths(
    starts: np.ndarray, durations: np.ndarray, streams: np.ndarray, devices: np.ndarray
) -> np.ndarray:
    """Return, for each launch, the length of the sequence of tiny kernels that it belongs to.

    A sequence is consecutive tiny kernels on one stream with no long gap. Any other launch has 1.
    """
    order = np.lexsort((starts, streams, devices))
    previous = order[:-1]
    following = order[1:]
    is_tiny = durations < TINY_KERNEL_US
    ends = starts + durations
    continues_sequence = (
        is_tiny[previous]
        & is_tiny[following]
        & (starts[following] - ends[previous] < _MAX_TINY_GAP_US)
        & (streams[previous] == streams[following])
        & (devices[previous] == devices[following])
    )
    sequence_ids = np.append(0, np.cumsum(~continues_sequence))
    lengths = np.zeros(len(starts))
    lengths[order] = np.bincount(sequence_ids)[sequence_ids]
    return lengths


def _bounds_by_kind(
    sites: list[LaunchSite],
    site_indices: np.ndarray,
    durations: np.ndarray,
    is_eligible: np.ndarray,
    sequence_lengths: np.ndarray,
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each kind of issue, a mask of the launches that have it, and its bound on each launch.

    Only a launch that is marked in `is_eligible` can have a bound above zero.
    """
    floors = np.array([site.floor_us if site.issues else 0 for site in sites])[site_indices]
    can_improve = (
        is_eligible & (durations >= TINY_KERNEL_US) & (durations > _MIN_RATIO_TO_FLOOR * floors)
    )
    headroom = np.where(can_improve, durations - floors, 0)
    shares_by_site = [{issue.kind: issue.share for issue in site.issues} for site in sites]
    for kind in dict.fromkeys(issue.kind for site in sites for issue in site.issues):
        # A share of -1 means that the site lacks this issue. A share of 0 is a warning that saves
        # no time, which is reported for every launch.
        shares = np.array([by_kind.get(kind, -1) for by_kind in shares_by_site])[site_indices]
        applies = (shares == 0) | ((shares > 0) & (headroom > 0))
        yield kind, applies, np.maximum(shares, 0) * headroom
    # A tiny kernel that fills the GPU does real work, which a fused kernel would still have to do.
    fills_gpu = np.array([site.fills_gpu for site in sites], bool)[site_indices]
    is_fusable = is_eligible & ~fills_gpu & (sequence_lengths >= _MIN_TINY_SEQUENCE)
    saved_by_fusing = durations * (1 - 1 / np.maximum(sequence_lengths, 1))
    yield TINY_KERNELS, is_fusable, np.where(is_fusable, saved_by_fusing, 0)


def _tiny_kernels_issue(launch_count: int) -> LaunchIssue:
    return LaunchIssue(
        TINY_KERNELS,
        1,
        f"This kernel has {count_noun(launch_count, 'launch')} in sequences of tiny kernels. A "
        f"tiny kernel takes under {TINY_KERNEL_US:g} µs, and a sequence is {_MIN_TINY_SEQUENCE} or "
        "more of them in a row.",
        "A different grid will not help much. Fuse the kernels, as `torch.compile` and the "
        "`_foreach` operators do. To remove the idle time between the kernels, launch them as a "
        "CUDA graph if you do not already.",
    )


def _describe_limitation(profile: Profile, sites: list[LaunchSite]) -> str:
    """Explain why the launches could not be fully analysed, or return "" if they could."""
    if not sites:
        return f"This profile has no kernels. {profile.no_kernels_advice}"
    sites = [site for site in sites if not site.launch.is_graph]
    if not sites:
        return ""
    if not any(site.probe for site in sites):
        amd_note = " This is normal for AMD GPUs." if profile.non_nvidia_gpu else ""
        return f"This profile records no grids, so only kernel durations can be shown.{amd_note}"
    if profile.non_nvidia_gpu:
        gpu_name = replace_unprintable(profile.non_nvidia_gpu)
        return (
            f"The hardware limits of the {gpu_name} are not known, so only durations can be shown."
        )
    for site in sites:
        capability = profile.capabilities.get(site.launch.device)
        if capability and not site.gpu:
            return (
                f"This profile gives its GPU's compute capability, {capability}, but not its "
                "number of SMs, so its grids cannot be analysed. Enter a GPU of that capability on "
                "the page, or name one with `--gpu` (in Python, `gpu=`)."
            )
    if not all(site.gpu for site in sites):
        return (
            "This profile does not describe its GPU, so its grids cannot be analysed. Enter the "
            'GPU on the page, or name it as in `--gpu a100` (in Python, `gpu="a100"`).'
        )
    impossible_launches = sum(site.launches for site in sites if site.probe and not site.occupancy)
    if impossible_launches:
        return (
            f"{count_noun(impossible_launches, 'launch')} could not have run on the selected GPU. "
            "Check that you selected the GPU that was profiled."
        )
    if not any(site.launch.registers or site.launch.block_limits for site in sites):
        return "This profile has no register counts, so the occupancy shown may be too high."
    counters = [counters for site in sites for counters in site.counters]
    if counters and not any(item.is_detailed for item in counters):
        return (
            "This report lacks the counters that show slow memory accesses and branches. To look "
            "for those too, profile with `ncu --set full`."
        )
    return ""
