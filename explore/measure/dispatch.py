"""A dispatch rule: the fewest ranges of size whose settings stay close to each size's best."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise

from gridstride.explore.measure.axes import Value, setting_words
from gridstride.explore.measure.jobs import Progress
from gridstride.explore.measure.point import Point
from gridstride.explore.measure.run import Imported, Run
from gridstride.explore.measure.worker.process import CancelledError
from gridstride.kernels.errors import InputError
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.units import counted

Setting = tuple[tuple[str, Value], ...]
Only = list[dict[str, Value]] | None
MeasureAt = Callable[[int, Only], Run]  # a search at one size, of these settings or of all

TOOL = "a dispatch rule's search"  # as its saved run names it
MARGIN, MOST_SIZES = 0.03, 64
_NOISY_MARGIN = 0.1  # within which overlapping intervals count as close
_ROUNDS = 3  # of testing, after each of which a size that failed joins those that are fitted


@dataclass(frozen=True)
class Range:
    last: int  # the largest size in it that was fitted. The last range has no end
    setting: Setting


@dataclass(frozen=True)
class Dispatch:
    over: str  # what the size is called
    ranges: Sequence[Range]
    points: Mapping[int, Mapping[Setting, Point]]  # by size, in order. Only the right ones
    tested: Sequence[int]  # sizes that had no say in the ranges
    added: int  # sizes that failed their test, and so were fitted too
    example: Run  # one of its searches, for the device and the source
    disturbances: Sequence[str] = ()  # of any of them
    remarks: Sequence[str] = ()  # on settings that it could not use, or should not

    @property
    def open_ended(self) -> list[tuple[int | None, Range]]:
        """Each range with its last size, which the last one lacks."""
        return [(None if each is self.ranges[-1] else each.last, each) for each in self.ranges]

    def setting_for(self, size: int) -> Setting:
        return next((x for x in self.ranges if size <= x.last), self.ranges[-1]).setting

    def slowdown(self, size: int, setting: Setting | None = None) -> float:
        """Against that size's best. Infinite where the setting cannot run, or is wrong."""
        return _slowdown(self.points[size], setting or self.setting_for(size))

    def as_run(self, notes: list[str]) -> Run:
        """A table of latencies, as another tool's file would be."""
        example, subject = self.example, self.example.asked.workload.subject
        points = [
            Point({self.over: size, **dict(key)}, latency_us=x.latency_us, samples_us=x.samples_us)
            for size, known in self.points.items()
            for key, x in known.items()
        ]
        return Run(
            imported=Imported(
                tool=TOOL,
                kernel=subject,
                device=example.device_name,
                versions=example.versions,
                notes=notes,
                on_cpu=example.on_cpu,
            ),
            source="recorded",
            started=example.started,
            axes=[self.over, *example.axes],
            workload_axes=[self.over],
            configurations=len(points),
            disturbances=list(self.disturbances),
            points=points,
        )


def dispatch_over(
    sizes: Sequence[int], over: str, measure_at: MeasureAt, progress: Progress
) -> Dispatch:
    fitted = sorted(set(sizes))
    if not 2 <= len(fitted) <= MOST_SIZES or fitted[0] < 1:
        raise InputError(f"A dispatch rule takes from 2 to {MOST_SIZES} different sizes above 0.")
    table, tested = _Table(over, measure_at, progress), _between(fitted)
    given = len(fitted)
    for rounds_left in reversed(range(_ROUNDS + 1)):
        table.fill(fitted, tested)
        ranges, points = _fewest_ranges(fitted, table.fresh), dict(sorted(table.fresh.items()))
        added, disturbances = len(fitted) - given, list(table.disturbances)
        rule = Dispatch(
            over, ranges, points, tested, added, table.example, disturbances, table.remarks(ranges)
        )
        failed = [
            x for x in tested if not _is_close(points[x].get(rule.setting_for(x)), _best(points[x]))
        ]
        if not failed or not rounds_left:
            break
        fitted = sorted([*fitted, *failed])
        tested = _between(fitted) if rounds_left > 1 else [x for x in tested if x not in failed]
    return rule


class _Table:
    """Each size is searched. The settings that any size favours are then timed at all of them."""

    example: Run

    def __init__(self, over: str, measure_at: MeasureAt, progress: Progress) -> None:
        self._over, self._measure_at, self._progress = over, measure_at, progress
        self._searched: dict[int, dict[Setting, Point]] = {}
        self._asked: dict[int, set[Setting]] = {}
        self._tried_odd, self._wrong = set[Setting](), dict[Setting, int]()  # and where
        self.fresh: dict[int, dict[Setting, Point]] = {}
        self.disturbances: dict[str, None] = {}

    def fill(self, fitted: Sequence[int], tested: Sequence[int]) -> None:
        sizes = sorted([*fitted, *tested])
        for done, size in enumerate(sizes):
            if size not in self._searched:
                self._progress.step(0.7 * done / len(sizes), f"Searching at {self._over} {size:,}")
                self._searched[size] = self._measured(size, None)
        while self._drops_any(wanted := self._favoured(fitted), fitted[0] | 1):
            pass
        for done, size in enumerate(sizes):
            if missing := wanted - self._asked.setdefault(size, set()):
                self._progress.step(
                    0.7 + 0.3 * done / len(sizes), f"Comparing at {self._over} {size:,}"
                )
                self._asked[size] |= missing
                self.fresh[size] = self._measured(size, list(map(dict, self._asked[size])))

    def remarks(self, ranges: Sequence[Range]) -> list[str]:
        for each in ranges:
            if size := self._wrong.get(each.setting):
                return [
                    f"It is NOT for every size: each setting that could serve is wrong at "
                    f"{self._over} {size:,}. Use it only at sizes as round as these, or mend the "
                    "code's handling of a tail."
                ]
        return [
            f"Left out as wrong at {self._over} {size:,}: {counted(len(self._wrong), 'setting')}, "
            f"first {setting_words(dict(first))}."
            for first, size in islice(self._wrong.items(), 1)
        ]

    def _favoured(self, fitted: Sequence[int]) -> set[Setting]:
        return {each.setting for each in _fewest_ranges(fitted, self._searched)} | {
            next(key for key, each in known.items() if each.latency_us is fastest)
            for known in self._searched.values()
            for fastest in [_best(known)]
        }

    def _drops_any(self, wanted: set[Setting], odd_size: int) -> bool:
        """A rule is for every size, and round ones hide a setting that skips a tail."""
        new, self._tried_odd = wanted - self._tried_odd, self._tried_odd | wanted
        with suppress(InputError):  # the work itself takes only round sizes
            points = self._measure_at(odd_size, list(map(dict, new))).points if new else []
            self._wrong |= {(*x.values.items(),): odd_size for x in points if x.status == "wrong"}
        was = self._searched
        self._searched = {
            size: {k: x for k, x in known.items() if k not in self._wrong} or known
            for size, known in was.items()
        }
        return any(len(was[size]) > len(known) for size, known in self._searched.items())

    def _measured(self, size: int, only: Only) -> dict[Setting, Point]:
        self.example = run = self._measure_at(size, only)
        self.disturbances |= dict.fromkeys(run.disturbances)
        if not run.finished:
            raise CancelledError
        if not (right := {tuple(x.values.items()): x for x in run.points if x.latency_us}):
            reason = next((each.reason for each in run.points), "")
            raise InputError(f"At {self._over} {size:,} no setting is right. {reason}")
        return right


def _between(sizes: Sequence[int]) -> list[int]:
    """Near the geometric middle of each gap, and nearly as round as its ends."""
    middles = []
    for low, high in pairwise(sizes):
        step = math.gcd(low, high)
        step = step // 2 if high - low == step and step % 2 == 0 else step
        middle = min(max(round(math.sqrt(low * high) / step) * step, low + step), high - step)
        middles += [middle] if low < middle < high else []
    return middles


def _fewest_ranges(
    sizes: Sequence[int], points: Mapping[int, Mapping[Setting, Point]]
) -> list[Range]:
    """Each goes on for as long as any one setting stays close."""
    groups: list[tuple[list[int], set[Setting]]] = []
    for size in sizes:
        best_here = _best(points[size])
        close = {key for key, each in points[size].items() if _is_close(each, best_here)}
        if groups and (shared := groups[-1][1] & close):
            groups[-1] = [*groups[-1][0], size], shared
        else:
            groups.append(([size], close))

    def best(members: list[int], settings: set[Setting]) -> Setting:
        return min(
            settings, key=lambda key: (max(_slowdown(points[x], key) for x in members), str(key))
        )

    return [Range(members[-1], best(members, settings)) for members, settings in groups]


def _slowdown(known: Mapping[Setting, Point], setting: Setting) -> float:
    latency = known[setting].latency_us if setting in known else None
    return latency.value / _best(known).value if latency else math.inf


def _best(known: Mapping[Setting, Point]) -> Interval:
    latencies = (each.latency_us for each in known.values() if each.latency_us)
    return min(latencies, key=lambda each: each.value)


def _is_close(point: Point | None, best: Interval) -> bool:
    if not point or not (latency := point.latency_us):
        return False
    return latency.value <= best.value * (
        1 + (MARGIN if latency.differs_from(best) else _NOISY_MARGIN)
    )
