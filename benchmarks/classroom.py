"""Measure how long 30 visitors wait when they all press a button at once on one server.

In `launch`, they press Launch, while another visitor runs a long sweep and three more launch and
then cancel. In `exercises`, each has a different kernel graded, while another visitor submits a
loop that runs until it is stopped. Everything runs on the CPU. This needs Chromium and no GPU.

    python -m benchmarks.classroom [launch | exercises] [light | chromium]

The arguments select one scenario and one kind of visitor (see visitors.py). By default, all are
measured.
"""

import asyncio
import os
import re
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import psutil

from benchmarks.browsing import Server, run_app_server
from benchmarks.report import print_table, verdict
from benchmarks.visitors import OpenPage, PageVisitor, chromium_visitors, light_visitors
from gridstride.explore.coding.exercise import CodingExercise, coding_exercises
from gridstride.explore.runs.records.launch_run import as_launch
from gridstride.explore.runs.store import Store

VISITORS = 30
CANCELLING_VISITORS = 3
VISITOR_KINDS = {"light": light_visitors, "chromium": chromium_visitors}
_RUN_ID = r"[0-9a-f]{12}"
_FILL_QUERY = "op=fill&distribution=equal&count=1&device=cpu"
_SWEEP_PATH = f"tune?{_FILL_QUERY}&goal=sweep&x=size&size-values=8000000..9000000:101"
_LONG_LOOP = "for (int k = 0; k < n; k--) out[i] = k * in[i];"
_SLOW_LAUNCH_PATH = "explore?op=fill&count=1000&device=cpu"


@dataclass(frozen=True)
class VisitorLaunch:
    """What one visitor experienced after pressing Launch."""

    size: int  # Each visitor uses a different tensor size, which identifies its result.
    run_id: str
    pressed_at: float
    seconds_until_shown: float
    saw_queue_position: bool


async def _launch(visitor: PageVisitor, size: int) -> VisitorLaunch:
    """Press Launch, and wait until the page says that the run was saved."""
    pressed_at = time.time()
    await visitor.press("Launch")
    shown_at, following_text = await visitor.wait_for_text("Saved as run")
    run_id = re.findall(_RUN_ID, following_text)[0]
    saw_queue_position = await visitor.has_seen(" in the queue")
    return VisitorLaunch(size, run_id, pressed_at, shown_at - pressed_at, saw_queue_position)


async def _launch_and_cancel(visitor: PageVisitor) -> None:
    await visitor.press("Launch")
    await visitor.press("Cancel")
    await visitor.wait_for_text("Cancelled.")


async def _simulate_class(kind: str, server: Server, store: Store) -> dict[str, str]:
    """Run the whole scenario with one kind of visitor, and return its row of the table."""
    async with VISITOR_KINDS[kind](server) as open_page:
        sizes = [1_000_000 + number for number in range(VISITORS)]
        students = [await open_page(f"explore?{_FILL_QUERY}&size={size}") for size in sizes]
        cancellers = [await open_page(_SLOW_LAUNCH_PATH) for _ in range(CANCELLING_VISITORS)]
        lone_visitor = await open_page(f"explore?{_FILL_QUERY}&size=999999")
        lone_launch = await _launch(lone_visitor, 999_999)
        sweeper = await open_page(_SWEEP_PATH)
        await sweeper.press("Measure")
        await sweeper.wait_for_text("Measuring:")

        launches, _ = await asyncio.gather(
            asyncio.gather(*map(_launch, students, sizes)),
            asyncio.gather(*map(_launch_and_cancel, cancellers)),
        )
        sweep_still_running = not await sweeper.has_seen("Saved as run")
        if sweep_still_running:
            await sweeper.press("Cancel")
            await sweeper.wait_for_text("Saved as run")

    matching_results = 0
    save_delays = []
    for launch in launches:
        run = as_launch(store.open(launch.run_id))
        if run.request.workload.shapes == ((launch.size,),):
            matching_results += 1
        save_delays.append(run.saved.timestamp() - launch.pressed_at)
    show_delays = [launch.seconds_until_shown for launch in launches]
    # Chromium's pages compete with the server for the cores, so they have no time target.
    fast_enough = kind != "light" or max(show_delays) < 10
    return {
        "visitors": kind,
        "got their own result": f"{matching_results} of {VISITORS}",
        "saw their place in the queue": str(sum(launch.saw_queue_position for launch in launches)),
        "one visitor alone, s": f"{lone_launch.seconds_until_shown:.1f}",
        "until measured, s: median (max)": f"{median(save_delays):.1f} ({max(save_delays):.1f})",
        "until shown, s: median (max)": f"{median(show_delays):.1f} ({max(show_delays):.1f})",
        "sweep kept running": "yes" if sweep_still_running else "no",
        "app memory, MB": f"{psutil.Process(server.pid).memory_info().rss / 1e6:,.0f}",
        "targets": verdict(matching_results == VISITORS and sweep_still_running and fast_enough),
    }


async def _open_exercise(open_page: OpenPage, exercise: CodingExercise, code: str) -> PageVisitor:
    visitor = await open_page(f"exercises?exercise={exercise.name}")
    await visitor.write_code(code)
    return visitor


async def _check(visitor: PageVisitor) -> tuple[float, bool]:
    """Press Check. Return the seconds until the grade was shown, and whether it was a pass."""
    pressed_at = time.time()
    await visitor.press("Check")
    shown_at, _ = await visitor.wait_for_text("Simulator test")
    return shown_at - pressed_at, await visitor.has_seen("Solved.")


async def _grade_class(kind: str, server: Server) -> dict[str, str]:
    """Have every visitor submit a different solution, and return the row of the table."""
    # Only the code is typed, so these are the exercises whose launch needs no change.
    exercises = [
        exercise
        for exercise in coding_exercises().values()
        if replace(exercise.start, code=exercise.solution.code) == exercise.solution
    ]
    async with VISITOR_KINDS[kind](server) as open_page:
        students = []
        for number in range(VISITORS + 1):
            exercise = exercises[number % len(exercises)]
            code = f"__device__ int student = {number};\n{exercise.solution.code}"
            students.append(await _open_exercise(open_page, exercise, code))
        first = coding_exercises()["one-per-thread"]
        looping_code = first.start.code.replace("out[i] =", f"{_LONG_LOOP} out[i] =")
        looping_visitor = await _open_exercise(open_page, first, looping_code)
        lone_seconds, _ = await _check(students.pop())
        load, _, _ = os.getloadavg()
        _, *checks = await asyncio.gather(*map(_check, [looping_visitor, *students]))

    delays = [seconds for seconds, _ in checks]
    passes = sum(has_passed for _, has_passed in checks)
    return {
        "visitors": kind,
        "graded as solved": f"{passes} of {VISITORS}",
        "one visitor alone, s": f"{lone_seconds:.1f}",
        "until shown, s: median (max)": f"{median(delays):.1f} ({max(delays):.1f})",
        "load average before": f"{load:.1f}",
        "targets": verdict(passes == VISITORS and (kind != "light" or max(delays) < 10)),
    }


def _measure_exercises(kinds: list[str]) -> None:
    rows = []
    for kind in kinds:
        with tempfile.TemporaryDirectory() as home, run_app_server(GRIDSTRIDE_HOME=home) as server:
            rows.append(asyncio.run(_grade_class(kind, server)))
    print_table(f"{VISITORS} different kernels are graded, beside one that does not end", rows)
    print("Targets: every solution passes, and light visitors see their grade within 10 s.")


def _measure_launches(kinds: list[str]) -> None:
    rows = []
    for kind in kinds:
        with tempfile.TemporaryDirectory() as home, run_app_server(GRIDSTRIDE_HOME=home) as server:
            store = Store(Path(home, "runs"))
            rows.append(asyncio.run(_simulate_class(kind, server, store)))
    title = f"{VISITORS} launches during a sweep, while {CANCELLING_VISITORS} more are cancelled"
    print_table(title, rows)
    print(
        "Targets: every visitor gets their own result, the sweep keeps running, and light "
        "visitors see their result within 10 s."
    )


def main() -> None:
    scenarios = {"launch": _measure_launches, "exercises": _measure_exercises}
    arguments = sys.argv[1:]
    if set(arguments) - {*scenarios, *VISITOR_KINDS}:
        sys.exit(__doc__)
    kinds = [kind for kind in VISITOR_KINDS if kind in arguments] or list(VISITOR_KINDS)
    for name in [name for name in scenarios if name in arguments] or scenarios:
        scenarios[name](kinds)


if __name__ == "__main__":
    main()
