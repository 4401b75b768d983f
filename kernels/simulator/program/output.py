"""Keeping a bounded amount of a program's output."""

from collections import deque

_START_CHARACTERS = 4_000_000
_END_CHARACTERS = 100_000


class BoundedText:
    """Text that keeps its start and its end, and drops its middle once it is too long."""

    def __init__(self) -> None:
        self._start: list[str] = []
        self._start_length = 0
        self._end: deque[str] = deque()
        self._end_length = 0
        self.length = 0  # This counts everything that was appended.

    @property
    def omitted(self) -> int:
        """The number of characters that were dropped."""
        return max(self.length - _START_CHARACTERS - _END_CHARACTERS, 0)

    def append(self, text: str) -> None:
        self.length += len(text)
        room = _START_CHARACTERS - self._start_length
        if start := text[:room]:
            self._start.append(start)
            self._start_length += len(start)
        if end := text[room:][-_END_CHARACTERS:]:
            self._end.append(end)
            self._end_length += len(end)
            while self._end_length - len(self._end[0]) >= _END_CHARACTERS:
                self._end_length -= len(self._end.popleft())

    def __str__(self) -> str:
        gap = f"\n[{self.omitted:,} characters are left out here]\n" if self.omitted else ""
        return "".join(self._start) + gap + "".join(self._end)[-_END_CHARACTERS:]
