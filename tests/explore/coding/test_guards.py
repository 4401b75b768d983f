"""A student's code cannot reach the server's files, and cannot stall the class.

Every file that these tests point at is one that they created.
"""

import errno
import json
import re
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from gridstride.explore.coding import grading_queue
from gridstride.explore.coding.exercise import Attempt, coding_exercises
from gridstride.explore.coding.grade import Grade
from gridstride.explore.coding.grader_process import GraderProcess, GradingLimits
from gridstride.explore.coding.grading import grade_attempt
from gridstride.explore.coding.grading_queue import GradingQueue
from gridstride.explore.coding.screening import MAX_SOURCE_CHARACTERS, screen_attempt

NAME = "one-per-thread"
EXERCISE = coding_exercises()[NAME]
SOLUTION = EXERCISE.solution
PASTE = "#define JOIN(a, b) a##b\n"
# Each of these makes an unconfined compiler answer differently if the file at PATH exists.
WORKING_PROBES = [
    '#include "PATH"',
    "#include <PATH>",
    '%:include "PATH"',
    '#inc\\\nlude "PATH"',
    '/* a\n b */ # /* c */ include "PATH"',
    '#define FILE "PATH"\n#include FILE',
    '#include_next "PATH"',
    '#if __has_include("PATH")\nfound\n#endif',
    PASTE + '#if JOIN(__has_, include)("PATH")\nfound\n#endif',
]
# Whether these reach the file depends on the compiler's version.
OTHER_PROBES = [
    '??=include "PATH"',
    '#import "PATH"',
    'char text[] = {\n#embed "PATH"\n};',
    '#if __has_embed("PATH")\nfound\n#endif',
    '#line 1 "PATH"\nerror',
    '# 1 "PATH"\nerror',
    '#pragma GCC dependency "PATH"',
    '_Pragma("GCC dependency \\"PATH\\"")',
    '__device__ void f() { asm(".include \\"PATH\\""); }',
    'asm(".file 9 \\"PATH\\"");',
    'const char* s = R"(")"; \r#include "PATH"',
]


def with_prefix(prefix):
    return replace(SOLUTION, code=f"{prefix}\n{SOLUTION.code}")


def grades_without_and_with_the_file(grade, probe, path):
    attempt = with_prefix(probe.replace("PATH", str(path)))
    without = grade(attempt)
    path.write_text('static_assert(false, "the_secret");\n')
    return without, grade(attempt)


@pytest.mark.parametrize("probe", WORKING_PROBES)
def test_these_probes_do_see_a_file_outside_the_sandbox(probe, tmp_path):
    without, present = grades_without_and_with_the_file(
        lambda attempt: grade_attempt(EXERCISE, attempt), probe, tmp_path / "private.h"
    )
    assert without != present


@pytest.mark.parametrize("probe", WORKING_PROBES + OTHER_PROBES)
def test_the_sandbox_hides_a_file_even_from_source_that_was_not_screened(grader, probe, tmp_path):
    without, present = grades_without_and_with_the_file(
        lambda attempt: grader.grade(NAME, attempt), probe, tmp_path / "private.h"
    )
    assert without == present
    assert present.outcome in ("solved", "compile_error")
    assert not any(text in repr(present) for text in ("the_secret", str(Path.cwd()), sys.prefix))


@pytest.mark.parametrize("probe", WORKING_PROBES + OTHER_PROBES)
def test_screening_refuses_each_probe(probe):
    assert screen_attempt(with_prefix(probe)).outcome == "refused"


def test_screening_allows_ordinary_code_and_marks_the_right_line():
    ordinary = (
        "#define TILE \\\n 32\n// #include <a>\n/* asm\n## */\n#if TILE > 1\n#pragma unroll 4\n"
        "#endif\nprintf(\"#%d asm\", '#', 1'000);"
    )
    assert screen_attempt(with_prefix(ordinary)) is None
    assert list(screen_attempt(with_prefix(f"{ordinary}\n#include <cmath>")).marks) == [10]
    for text in (" " * MAX_SOURCE_CHARACTERS, "// \ud800", "\0"):
        assert screen_attempt(with_prefix(text)).outcome == "refused"
        assert screen_attempt(replace(SOLUTION, grid=text)).outcome == "refused"


CONFINED_SCRIPT = """
import json, os, socket, sys, threading
from gridstride.explore.coding.grader_process import GradingLimits, run_confined

path = sys.argv[1]
inherited = os.open(path, os.O_RDONLY)
actions = {
    "open": lambda: os.open(path, os.O_RDONLY),
    "stat": lambda: os.stat(path),
    "stat a missing file": lambda: os.stat(path + ".missing"),
    "list": lambda: os.listdir(os.path.dirname(path)),
    "readlink": lambda: os.readlink(path),
    "create": lambda: os.open(path + ".new", os.O_CREAT),
    "delete": lambda: os.unlink(path),
    "working folder": os.getcwd,
    "socket": socket.socketpair,
    "fork": lambda: os.fork() or os._exit(0),
    "signal": lambda: os.kill(os.getpid(), 0),
    "inherited descriptor": lambda: os.read(inherited, 1),
    "allocate": lambda: bytes(2**28),
}

def try_all():
    results = {}
    for name, action in actions.items():
        try:
            results[name] = action() and "allowed"
        except (OSError, MemoryError) as error:
            results[name] = getattr(error, "errno", "no memory")
    return json.dumps(results).encode()

print(run_confined(try_all, GradingLimits(memory_bytes=2**27)).decode())
assert run_confined(lambda: bytes(10**6), GradingLimits()) is None
assert run_confined(threading.Event().wait, GradingLimits(wall_seconds=0.1)) is None
"""


def test_a_confined_process_can_only_compute(tmp_path):
    path = tmp_path / "private.txt"
    path.write_text("the_secret")
    output = subprocess.check_output([sys.executable, "-P", "-c", CONFINED_SCRIPT, path])
    results = json.loads(output)
    assert results.pop("inherited descriptor") == errno.EBADF
    assert results.pop("allocate") == "no memory"
    assert results == dict.fromkeys(results, errno.EPERM)
    assert list(tmp_path.iterdir()) == [path]


def test_ptx_is_not_accepted_as_source(grader):
    ptx = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry square() { ret; }"
    assert grader.grade(NAME, replace(SOLUTION, code=ptx)).outcome == "compile_error"


def test_printed_output_is_limited(grader):
    printing = 'for (int k = 0; k < 10; k++) printf("%d %d\\n", i, k); out[i] ='
    grade = grader.grade(NAME, replace(SOLUTION, code=SOLUTION.code.replace("out[i] =", printing)))
    assert grade.outcome == "solved"
    assert 1_000 < len(grade.printed) <= 2_000


def test_costly_attempts_are_stopped_and_the_same_process_grades_the_next():
    doubling = "".join(f"#define M{k + 1} M{k} M{k}\n" for k in range(40))
    endless = "float x = 0; for (long k = 0; k < 1L << 28; k++) x = x * in[i] + 1; out[i] = x +"
    attempts = [
        with_prefix(f"#define M0 ;\n{doubling}M40"),
        with_prefix(
            "template <int N, long K> struct T { static const int v ="
            " T<N - 1, 2 * K>::v | T<N - 1, 2 * K + 1>::v; };"
            "template <long K> struct T<0, K> { static const int v = 0; };"
            "const int v = T<50, 1>::v;"
        ),
        replace(SOLUTION, code=SOLUTION.code.replace("out[i] =", endless)),
        replace(SOLUTION, grid="2^31 - 1"),
    ]
    grader = GraderProcess(GradingLimits(cpu_seconds=1, memory_bytes=2**26))
    try:
        process = psutil.Process(grader.start().pid)
        assert [grader.grade(NAME, attempt).outcome for attempt in attempts] == ["too_costly"] * 4
        assert grader.grade(NAME, SOLUTION).outcome == "solved"
        assert grader.start().pid == process.pid
        assert not process.children()
        assert "GRIDSTRIDE_TOKEN" not in process.environ()

        popen = grader.start()
        popen.kill()
        popen.wait()
        assert grader.grade(NAME, SOLUTION).outcome == "solved"
    finally:
        grader.close()


class GatedGrader:
    """Passes every attempt, but holds one whose grid is "slow" until the gate opens."""

    def __init__(self, gate):
        self.gate = gate

    def start(self):
        pass

    def grade(self, exercise, attempt):
        if attempt.grid == "slow":
            self.gate.wait()
        return Grade("solved", "Solved.")


@pytest.fixture
def gate():
    event = threading.Event()
    yield event
    event.set()


SLOW = Attempt("", "slow", "1")


def test_one_student_cannot_hold_every_grader_and_the_queue_is_bounded(gate, monkeypatch):
    monkeypatch.setattr(grading_queue, "MAX_WAITING", 3)
    queue = GradingQueue([GatedGrader(gate), GatedGrader(gate)])
    held = [queue.submit("a", NAME, SLOW)]
    assert queue.submit("a", NAME, SLOW).result(0).outcome == "not_graded"
    assert queue.submit("b", NAME, SOLUTION).result(30).outcome == "solved"
    held += [queue.submit(student, NAME, SLOW) for student in "bc"]
    assert queue.submit("d", NAME, SOLUTION).result(0).outcome == "not_graded"
    gate.set()
    assert {grade.result(30).outcome for grade in held} == {"solved"}
    assert queue.submit("d", NAME, SOLUTION).result(30).outcome == "solved"


@pytest.mark.parametrize(
    ("limit", "value", "allowed"),
    [("MAX_CHECKS_PER_MINUTE", 3, 3), ("MAX_GRADING_SECONDS_PER_MINUTE", 1e-9, 1)],
)
def test_each_student_has_a_rate_limit_that_expires(gate, monkeypatch, limit, value, allowed):
    monkeypatch.setattr(grading_queue, limit, value)
    queue = GradingQueue([GatedGrader(gate)])
    outcomes = [queue.submit("a", NAME, SOLUTION).result().outcome for _ in range(allowed + 1)]
    assert outcomes == ["solved"] * allowed + ["not_graded"]
    assert queue.submit("b", NAME, SOLUTION).result().outcome == "solved"
    monkeypatch.setattr(grading_queue, "_MINUTE", 0)
    assert queue.submit("a", NAME, SOLUTION).result().outcome == "solved"


def test_a_student_who_waits_as_long_as_they_were_told_is_graded(gate, monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(grading_queue, "time", SimpleNamespace(monotonic=lambda: clock.now))

    class SlowGrader(GatedGrader):
        def grade(self, exercise, attempt):
            clock.now += int(attempt.grid)
            return super().grade(exercise, attempt)

    queue = GradingQueue([SlowGrader(gate)])
    for seconds in ("1", "15", "15"):
        assert queue.submit("a", NAME, Attempt("", seconds, "1")).result().outcome == "solved"
    refusal = queue.submit("a", NAME, SOLUTION).result()
    clock.now += int(re.search(r"(\d+) s", refusal.advice)[1])
    assert queue.submit("a", NAME, SOLUTION).result().outcome == "solved"


def test_the_queue_screens_before_it_grades(gate):
    queue = GradingQueue([GatedGrader(gate)])
    assert queue.submit("a", NAME, with_prefix("#include <cmath>")).result().outcome == "refused"
