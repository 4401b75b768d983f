"""Find which host-side span launched each kernel.

A span is a time interval on one host thread, such as a PyTorch operator, a Python frame or an
NVTX range. Spans nest, and a launch belongs to the shortest span that contains it. A launch's
index is its position in the profile.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable

Labels = tuple[str, ...]  # These describe a span, such as an operator's name and inputs.


class LaunchTimes:
    """The host times of all launches, sorted so that those inside a span can be found quickly.

    It stores no spans, so any number of them can be looked up, in any order.
    """

    def __init__(self, launches: Iterable[tuple[Hashable, float, int]]) -> None:
        """Index the launches. Each is given as its thread, its time on the host and its index."""
        launches_by_thread: dict[Hashable, list[tuple[float, int]]] = {}
        for thread, time, index in launches:
            launches_by_thread.setdefault(thread, []).append((time, index))
        self.indices: list[int] = []  # These are grouped by thread, then sorted by time.
        # Each thread has its offset into `indices`, and its launches' times.
        self._threads: dict[Hashable, tuple[int, list[float]]] = {}
        for thread, thread_launches in launches_by_thread.items():
            thread_launches.sort()
            self._threads[thread] = len(self.indices), [time for time, _ in thread_launches]
            self.indices += (index for _, index in thread_launches)

    def within(self, thread: Hashable, start: float, duration: float) -> range | None:
        """Return the positions in `indices` of the launches inside a span, or None if empty."""
        offset, times = self._threads.get(thread) or (0, ())
        first = bisect_left(times, start)
        if first == len(times) or times[first] > start + duration:
            return None
        return range(offset + first, offset + bisect_right(times, start + duration, first))


class InnermostSpans:
    """A collector of spans that finds the shortest one around each launch.

    Among spans that contain the same launches it stores only the shortest, so deep nesting takes
    no extra memory. If two are equally long, the one that was added first wins.
    """

    def __init__(self, launch_times: LaunchTimes) -> None:
        self._indices = launch_times.indices
        self._spans: dict[range, tuple[float, Labels]] = {}
        self._interned_labels: dict[Labels, Labels] = {}

    def is_shortest(self, launches: range, duration: float) -> bool:
        """Return whether a span is shorter than all earlier ones around the same launches."""
        return launches not in self._spans or duration < self._spans[launches][0]

    def add(self, launches: range, duration: float, *labels: str) -> None:
        """Record a span if it is the shortest so far. `launches` is from `LaunchTimes.within`."""
        if self.is_shortest(launches, duration):
            # Removing the old entry keeps the dictionary in arrival order, which breaks ties.
            self._spans.pop(launches, None)
            self._spans[launches] = duration, self._interned_labels.setdefault(labels, labels)

    def labels_by_launch(self) -> dict[int, Labels]:
        """Map each launch's index to the labels of the shortest span around it."""
        labels_by_launch: dict[int, Labels] = {}
        # `skip_to` jumps over launches that a shorter span has claimed, to avoid quadratic time.
        skip_to = list(range(1, len(self._indices) + 1))
        shortest_first = sorted(self._spans, key=lambda launches: self._spans[launches][0])
        for launches in shortest_first:
            _, labels = self._spans[launches]
            position = launches.start
            while position < launches.stop:
                labels_by_launch.setdefault(self._indices[position], labels)
                next_position = skip_to[position]
                skip_to[position] = max(next_position, launches.stop)
                position = next_position
        return labels_by_launch
