"""Measure how much faster a model's step becomes if you follow the audit's advice word for word.

One step of each model is profiled and audited. Then the line of each piece of advice is pasted into
a fresh copy of the program, which is timed in turns with an unchanged copy. Each job has its own
process, because compiling is slow and because a profiler slows a process even after it has stopped.

This needs Linux, a GPU and PyTorch. Nothing is downloaded. An argument such as `llama` selects one
model, and `--traces` keeps the profiles.

    python -m benchmarks.auditing [MODEL] [--traces FOLDER]
"""

import argparse
import fcntl
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import torch

from benchmarks.audit_models import PROGRAMS, Program
from benchmarks.report import print_table, verdict
from gridstride.explore.audit.analysis import audit_profile
from gridstride.explore.audit.formats import read_profile
from gridstride.explore.report.audit_text import audit_json
from gridstride.kernels.errors import first_line

_DEVICE = "cuda"
_WARM_UP_STEPS = 4
_ROUNDS = 5
_ROUND_US = 60e3
_TARGET_SAVING = 0.1


@contextmanager
def _machine(lock_file: Path, alone: bool) -> Iterator[None]:
    """Share the machine with other jobs, or wait until this job can have it alone."""
    with lock_file.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield


def _time_step_us(program: Program, steps: int) -> float:
    """Return the mean wall time of a step in a loop."""
    torch.set_float32_matmul_precision(program.matmul_precision)
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(steps):
        program.step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps * 1e6


def _prepare(name: str, code: str = "") -> Program:
    """Build a program, paste the code into it, and warm it up."""
    with torch.device(_DEVICE):
        program = PROGRAMS[name]()
    program.paste(code)
    _time_step_us(program, _WARM_UP_STEPS)
    return program


def audit_one_step(name: str, trace: Path, lock_file: Path) -> dict[str, Any]:
    """Profile one step of a program, and return the audit's JSON."""
    with _machine(lock_file, alone=False):
        program = _prepare(name)
    with _machine(lock_file, alone=True):
        with torch.profiler.profile(record_shapes=True) as profile:
            _time_step_us(program, 1)
        profile.export_chrome_trace(str(trace))
        return audit_json(audit_profile(read_profile(trace)))


def time_change(name: str, code: str, lock_file: Path) -> tuple[float, float]:
    """Return the median wall time of a step in µs, without and with the pasted code."""
    with _machine(lock_file, alone=False):
        programs = [_prepare(name), _prepare(name, code)]
    with _machine(lock_file, alone=True):
        steps = max(3, round(_ROUND_US / _time_step_us(programs[0], 1)))
        rounds = [[_time_step_us(program, steps) for program in programs] for _ in range(_ROUNDS)]
    before_us, after_us = map(median, zip(*rounds, strict=True))
    print(f"{name}: {code}: {before_us:,.0f} µs, then {after_us:,.0f} µs", file=sys.stderr)
    return before_us, after_us


def _pool(jobs: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(max(jobs, 1), multiprocessing.get_context("spawn"))


def _audit_programs(names: list[str], folder: Path, lock_file: Path) -> dict[str, dict[str, Any]]:
    with _pool(len(names)) as pool:
        audits = {
            name: pool.submit(audit_one_step, name, folder / f"{name}.json", lock_file)
            for name in names
        }
    return {name: audit.result() for name, audit in audits.items()}


def _try_advice(audits: dict[str, dict[str, Any]], lock_file: Path) -> dict[tuple[str, str], float]:
    """Print a table of every piece of advice, and return the share saved by each model and kind."""
    trials = [(name, advice) for name, audit in audits.items() for advice in audit["advice"]]
    with _pool(len(trials)) as pool:
        timings = [
            pool.submit(time_change, name, advice["code"], lock_file) for name, advice in trials
        ]
    rows = []
    savings = {}
    for (name, advice), timing in zip(trials, timings, strict=True):
        if error := timing.exception():
            print(f"{name}: `{advice['code']}` failed: {first_line(error)}")
            savings[name, advice["kind"]] = -1.0
            continue
        before_us, after_us = timing.result()
        step = audits[name]["step"]
        estimated_us = step["estimated_wall_us"] or step["gpu_us"]
        savings[name, advice["kind"]] = 1 - after_us / before_us
        rows.append(
            {
                "model": name,
                "line pasted": f"`{advice['code']}`",
                "estimated step, ms": f"{estimated_us / 1e3:.1f}",
                "measured step, ms": f"{before_us / 1e3:.1f}",
                "after the change, ms": f"{after_us / 1e3:.1f}",
                "estimated saving": f"{advice['saving_us'] / estimated_us:.0%}",
                "measured saving": f"{1 - after_us / before_us:.0%}",
            }
        )
    if rows:
        print_table("Acting on an audit", rows)
    return savings


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", nargs="?", default="")
    parser.add_argument("--traces", type=Path)
    options = parser.parse_args()
    names = [name for name in PROGRAMS if options.model.lower() in name.lower()]
    with tempfile.TemporaryDirectory() as folder:
        lock_file = Path(folder, "lock")
        audits = _audit_programs(names, options.traces or Path(folder), lock_file)
        for name, audit in audits.items():
            print(f"{name}: {audit['finding']}", flush=True)
        savings = _try_advice(audits, lock_file)
    for name, audit in audits.items():
        is_met = (
            audit["finding"].startswith("There is little to gain")
            or savings[name, audit["advice"][0]["kind"]] >= _TARGET_SAVING
        )
        print(f"{name}: the top advice saves 10%, or there is little to gain: {verdict(is_met)}")
    print(f"No advice makes a step slower: {verdict(min(savings.values(), default=0) >= 0)}")


if __name__ == "__main__":
    main()
