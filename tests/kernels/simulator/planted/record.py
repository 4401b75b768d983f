"""Record what compute-sanitizer says about each planted case, in sanitizer_h100.json.

This needs an H100, nvcc and compute-sanitizer. Run it from the root of the repository:

    python -m tests.kernels.simulator.planted.record

The launches use the driver API directly, so that each array has an allocation of its exact size
and the sanitizer sees no other kernel.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from tests.kernels.simulator.planted.cases import FOLDER, RECORDING, Case, load_cases

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
LAUNCH_SECONDS = 8
PROCESS_SECONDS = 40


def launch(driver: ctypes.CDLL, cubins: Path, case: Case) -> str:
    """Launch a case, wait for it, and return the driver's status by name."""
    module = ctypes.c_void_p()
    kernel = ctypes.c_void_p()
    check(driver.cuModuleLoad(ctypes.byref(module), bytes(cubins / f"{case.file}.cubin")))
    check(driver.cuModuleGetFunction(ctypes.byref(kernel), module, case.kernel.encode()))

    values = []
    for position, argument in enumerate(case.make_arguments()):
        if isinstance(argument, np.ndarray):
            address = ctypes.c_uint64()
            size = ctypes.c_size_t(argument.nbytes)
            check(driver.cuMemAlloc_v2(ctypes.byref(address), size))
            if position not in case.uninitialized:
                check(driver.cuMemcpyHtoD_v2(address, argument.tobytes(), size))
            values.append(np.array(address.value, np.uint64))
        else:
            values.append(np.array(argument))
    pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))

    grid = (*case.grid, 1, 1)[:3]
    block = (*case.block, 1, 1)[:3]
    timer = threading.Timer(LAUNCH_SECONDS, exit_after_timeout)
    timer.start()
    status = driver.cuLaunchKernel(kernel, *grid, *block, case.shared_bytes, None, pointers, None)
    if status == 0:
        status = driver.cuCtxSynchronize()
    timer.cancel()
    name = ctypes.c_char_p()
    check(driver.cuGetErrorName(status, ctypes.byref(name)))
    return name.value.decode()


def check(status: int) -> None:
    if status:
        raise RuntimeError(f"A CUDA driver call failed with status {status}.")


def exit_after_timeout() -> None:
    print("launch: timeout", flush=True)
    os._exit(0)


def launch_in_order(cubins: Path, names: list[str]) -> None:
    """Launch the named cases in this process until one fails, and print the last status."""
    driver = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    check(driver.cuInit(0))
    check(driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    check(driver.cuCtxSetCurrent(context))
    cases = load_cases()
    for name in names:
        status = launch(driver, cubins, cases[name])
        if status != "CUDA_SUCCESS":
            break
    print(f"launch: {status}", flush=True)


def sanitize(cubins: Path, tool: str, names: list[str]) -> dict[str, Any]:
    """Run the named cases in one process under one tool, and return its verdict."""
    command = ["compute-sanitizer", "--tool", tool, "--show-backtrace", "device"]
    command += [sys.executable, "-m", __spec__.name, str(cubins), *names]
    output = run(*command)
    status = re.search(r"launch: (\w+)", output)
    if not status:
        raise RuntimeError(f"{names} did not reach a launch under {tool}:\n{output}")
    messages = re.findall(r"^========= (?!COMPUTE-SANITIZER|\w+ SUMMARY)(\S.*)", output, re.M)
    verdict = {
        "reported": bool(messages),
        "message": re.sub(r"\+?0x[0-9a-f]+", "", messages[0]).strip() if messages else "",
        "lines": sorted({int(line) for line in re.findall(r"\.cu:(\d+)", output)}),
        "launch": status[1],
    }
    print(json.dumps([tool, names, verdict]), flush=True)
    return verdict


def run(*command: str) -> str:
    """Run a command and return everything that it printed."""
    result = subprocess.run(command, capture_output=True, text=True, timeout=PROCESS_SECONDS)
    return result.stdout + result.stderr


def compile_file(cubins: Path, file: str) -> None:
    options = ["-cubin", "-arch=sm_90", "-lineinfo", "-w"]
    subprocess.run(["nvcc", *options, FOLDER / file, "-o", cubins / f"{file}.cubin"], check=True)


def record(cubins: Path, pool: ThreadPoolExecutor) -> None:
    cases = load_cases()
    files = sorted({case.file for case in cases.values()})
    list(pool.map(lambda file: compile_file(cubins, file), files))

    # Starting a process takes far longer than a launch, so the correct cases of a file share one.
    # If that process is not clean, each of its cases is run again alone.
    verdicts = {name: dict.fromkeys(TOOLS) for name in cases}
    batches = []
    for file in files:
        names = [case.name for case in cases.values() if case.file == file and not case.expected]
        batches += [(tool, names) for tool in TOOLS]
    batch_verdicts = pool.map(lambda batch: sanitize(cubins, *batch), batches)
    for (tool, names), verdict in zip(batches, batch_verdicts, strict=True):
        if not verdict["reported"] and verdict["launch"] == "CUDA_SUCCESS":
            for name in names:
                verdicts[name][tool] = verdict

    # Kernels that may never end go last, because they slow down every other process.
    ordered = sorted(cases, key=lambda name: cases[name].expected in ("barrier_divergence", "hang"))
    pending = {
        (name, tool): pool.submit(sanitize, cubins, tool, [name])
        for name in ordered
        for tool in TOOLS
        if verdicts[name][tool] is None
    }
    for (name, tool), future in pending.items():
        verdicts[name][tool] = future.result()

    recording = {
        "gpu": run("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").strip(),
        "compute_sanitizer": run("compute-sanitizer", "--version").splitlines()[-1],
        "cases": verdicts,
    }
    RECORDING.write_text(json.dumps(recording, indent=1) + "\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        launch_in_order(Path(sys.argv[1]), sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as workers:
            record(Path(folder), workers)
