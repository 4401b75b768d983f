"""The queue of attempts that wait for a grader, with a limit on each student and on its length."""

import math
import os
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from queue import LifoQueue
from typing import Protocol

from gridstride.explore.coding.exercise import Attempt
from gridstride.explore.coding.grade import Grade
from gridstride.explore.coding.grader_process import GraderProcess
from gridstride.explore.coding.screening import screen_attempt

MAX_WAITING = 100
# These two limits apply to each student, over the last minute.
MAX_CHECKS_PER_MINUTE = 20
MAX_GRADING_SECONDS_PER_MINUTE = 20

_MINUTE = 60
_MAX_GRADERS = 4


class Grader(Protocol):
    def start(self) -> object: ...

    def grade(self, exercise: str, attempt: Attempt) -> Grade: ...


@dataclass(frozen=True)
class _FinishedCheck:
    student: str
    ended: float
    seconds: float


def _seconds_until_allowed(checks: list[_FinishedCheck], now: float) -> int:
    """Return how long a student must wait, given their checks in the last minute, oldest first."""
    seconds = 0.0
    for count, check in enumerate(reversed(checks), start=1):
        seconds += check.seconds
        if count >= MAX_CHECKS_PER_MINUTE or seconds >= MAX_GRADING_SECONDS_PER_MINUTE:
            return math.floor(check.ended + _MINUTE - now) + 1
    return 0


class GradingQueue:
    """Grades attempts in the order of their arrival. Each student has at most one in the queue."""

    def __init__(self, graders: list[Grader]) -> None:
        self._threads = ThreadPoolExecutor(len(graders), "grading")
        self._free_graders: LifoQueue[Grader] = LifoQueue()
        for grader in graders:
            self._free_graders.put(grader)
        self._lock = threading.Lock()
        self._waiting_students: set[str] = set()
        self._recent_checks: deque[_FinishedCheck] = deque()
        self._unstarted_graders = list(graders)

    def warm_up(self) -> None:
        """Start the graders in the background, so that the first attempts need not wait."""
        with self._lock:
            while self._unstarted_graders:
                self._unstarted_graders.pop().start()

    def submit(self, student: str, exercise: str, attempt: Attempt) -> Future[Grade]:
        """Queue an attempt. If it is turned away, the future already holds a grade that says so."""
        self.warm_up()
        refusal = screen_attempt(attempt)
        with self._lock:
            refusal = refusal or self._check_limits(student)
            if not refusal:
                self._waiting_students.add(student)
                return self._threads.submit(self._grade, student, exercise, attempt)
        refused: Future[Grade] = Future()
        refused.set_result(refusal)
        return refused

    def _check_limits(self, student: str) -> Grade | None:
        now = time.monotonic()
        while self._recent_checks and self._recent_checks[0].ended < now - _MINUTE:
            self._recent_checks.popleft()
        if student in self._waiting_students:
            advice = "Wait a few seconds, and then press Check again."
            return Grade("not_graded", "Your previous attempt is still being graded.", advice)
        checks = [check for check in self._recent_checks if check.student == student]
        if wait := _seconds_until_allowed(checks, now):
            advice = f"The whole class shares one grader. Press Check again in {wait} s."
            return Grade("not_graded", "You have reached your limit on grading for now.", advice)
        if len(self._waiting_students) >= MAX_WAITING:
            advice = "Your code is saved. Press Check again in a few seconds."
            return Grade("not_graded", "Too many attempts are waiting to be graded.", advice)
        return None

    def _grade(self, student: str, exercise: str, attempt: Attempt) -> Grade:
        grader = self._free_graders.get()
        started = time.monotonic()
        try:
            return grader.grade(exercise, attempt)
        finally:
            self._free_graders.put(grader)
            with self._lock:
                ended = time.monotonic()
                self._recent_checks.append(_FinishedCheck(student, ended, ended - started))
                self._waiting_students.remove(student)


_CREATION_LOCK = threading.Lock()


def shared_grading_queue() -> GradingQueue:
    """Return the app's queue. It has at least two graders, so one slow attempt blocks nobody."""
    with _CREATION_LOCK:
        return _create_queue()


@cache
def _create_queue() -> GradingQueue:
    count = min(max(os.cpu_count() or 1, 2), _MAX_GRADERS)
    return GradingQueue([GraderProcess() for _ in range(count)])
