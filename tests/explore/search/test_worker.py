import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from gridstride.explore.execution.worker import lock, starting
from gridstride.explore.execution.worker import queue as queues
from gridstride.explore.execution.worker.lock import DeviceLock
from gridstride.explore.execution.worker.messages import (
    Batch,
    BatchReply,
    DeviceInfo,
    DeviceInfoRequest,
)
from gridstride.explore.execution.worker.process import CancelledError
from gridstride.explore.execution.worker.queue import QUEUES, DeviceQueue
from gridstride.explore.execution.worker.serving import _describe_fault
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.workload import Workload
from tests.terminal import answer

LAUNCH = "run fill --shape 5000 --device cpu --alone"


def test_a_worker_does_not_outlive_a_killed_app():
    program = (
        "import sys; from gridstride.explore.execution.worker.queue import QUEUES; "
        "queue = QUEUES['cpu']; queue.info(); print(queue.worker.pid, flush=True); sys.stdin.read()"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", program], stdin=pipe, stdout=pipe) as app:
        worker = psutil.Process(int(app.stdout.readline()))
        app.kill()
    _, alive = psutil.wait_procs([worker], timeout=10)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_a_second_user_of_the_device_waits_for_its_lock():
    first, second, cancelled = QUEUES["cpu"], DeviceQueue("cpu"), threading.Event()
    first.info(), second.info()
    with first.lock.held("cpu", threading.Event()):
        threading.Timer(0.5, cancelled.set).start()
        with pytest.raises(CancelledError):
            second.ask(DeviceInfoRequest(), DeviceInfo, cancelled)
    assert second.ask(DeviceInfoRequest(), DeviceInfo, threading.Event()).identity == "cpu"
    second.close()


def test_thirty_jobs_take_turns_in_order_and_one_can_leave_the_queue():
    queue, holding, served = DeviceQueue("cpu"), threading.Event(), []
    flags = [threading.Event() for _ in range(30)]

    def take_turn(number):
        with suppress(CancelledError), queue.turn(flags[number]):
            served.append(number)
            time.sleep(0.002)
            served.append(number)

    with ThreadPoolExecutor(30) as pool, queue.turn(holding):
        for number, flag in enumerate(flags):
            pool.submit(take_turn, number)
            while queue.ahead_of(flag) != number + 1:
                time.sleep(0.001)
        flags[7].set()
    assert served == [number for number in range(30) if number != 7 for _ in range(2)]


@pytest.mark.parametrize(("waiting", "seconds"), [(1, 0.5), (9, 0.1)])
def test_a_crowd_shares_the_time_for_sampling(monkeypatch, waiting, seconds):
    queue, asked = DeviceQueue("cpu"), []
    queue._info = QUEUES["cpu"].info()

    def arrive(_):
        queue._waiting.extend(threading.Event() for _ in range(waiting))

    monkeypatch.setattr(queue, "_ready_worker", arrive)
    monkeypatch.setattr(queues, "_exchange", lambda _, request, *__: asked.append(request))
    batch = Batch(
        target=OpTarget(Workload("fill", ((8,),))),
        candidates=[],
        sampling=SamplingOptions(seconds=0.5),
    )
    queue.ask(batch, BatchReply, threading.Event())
    assert asked[0].sampling.seconds == pytest.approx(seconds)


def test_a_stopped_holder_of_the_lock_is_named_with_the_fix(monkeypatch, caplog):
    monkeypatch.setattr(lock, "_SILENT_WAIT_SECONDS", 0)
    program = (
        "import os, signal, threading\n"
        "from gridstride.explore.execution.worker.lock import DeviceLock\n"
        "with DeviceLock().held('stopped', threading.Event()): os.kill(os.getpid(), signal.SIGSTOP)"
    )
    ours = DeviceLock()

    def wait():
        with ours.held("stopped", threading.Event()):
            return ours.waiting_message

    with ThreadPoolExecutor() as pool, subprocess.Popen([sys.executable, "-c", program]) as holder:
        os.waitid(os.P_PID, holder.pid, os.WSTOPPED | os.WNOWAIT)
        waiting = pool.submit(wait)
        while not (said := ours.waiting_message):
            assert not waiting.done()
            time.sleep(0.01)
        holder.send_signal(signal.SIGCONT)
    assert f"suspended (by Ctrl+Z, for example). Resume it with `kill -CONT {holder.pid}`" in said
    assert (said in caplog.text, waiting.result()) == (True, "")


def test_the_lock_has_no_name_that_another_user_could_take_first(tmp_path, monkeypatch):
    def folders_used(shared):
        shared.mkdir()
        (shared / "gridstride-locks-0").mkdir(mode=0o755)
        (shared / "gridstride-locks-1").symlink_to(tmp_path)
        monkeypatch.setattr(tempfile, "tempdir", str(shared))
        for _ in range(2):
            with DeviceLock().held("cpu", threading.Event()):
                pass
        return [each.parent.name for each in shared.glob("*/cpu")]

    (first,), (second,) = (folders_used(tmp_path / name) for name in "ab")
    assert len({first, second, "gridstride-locks-0", "gridstride-locks-1"}) == 4


def test_a_display_watchdogs_timeout_is_explained():
    error = RuntimeError("cudaErrorLaunchTimeout: the launch timed out and was terminated")
    assert "A display is connected" in _describe_fault(error)


@pytest.fixture
def fresh_worker(tmp_path, monkeypatch):
    """With a home, and so a cache, of its own."""
    monkeypatch.setenv("GRIDSTRIDE_HOME", str(tmp_path))
    QUEUES["cpu"].close()
    yield
    QUEUES["cpu"].close()


@pytest.mark.usefixtures("fresh_worker")
def test_a_truncated_library_in_the_cache_is_built_again(tmp_path):
    answer(LAUNCH)
    QUEUES["cpu"].close()
    libraries = list(tmp_path.glob("cache/cpu/*.so"))
    assert libraries
    for library in libraries:
        library.write_bytes(library.read_bytes()[:3000])
    assert answer(LAUNCH)["verified"]


@pytest.mark.usefixtures("fresh_worker")
def test_a_cache_that_cannot_be_written_does_not_fail_a_launch(tmp_path):
    (tmp_path / "cache").write_text("")  # which stops even root, as permissions would not
    assert answer(LAUNCH)["verified"]


@pytest.mark.parametrize(
    ("line", "is_early"),
    [
        ("tune cat", True),
        ("run k.toml --device=gpu", True),
        ("tune cat --gpu=a100", False),
        ("run fill --device CPU", False),
        ("tune --help", False),
        ("plan cat", False),
        ("", False),
    ],
)
def test_only_a_command_that_will_use_the_gpu_starts_its_worker_early(line, is_early, monkeypatch):
    monkeypatch.setattr(starting, "driver_library", lambda: None)
    monkeypatch.setattr(starting.subprocess, "Popen", lambda command, **_: command)
    starting.start_early(line.split())
    first, second = (starting.start_worker("gpu", [])[0] for _ in range(2))
    assert (starting.OPEN_GPU_OPTION in first) == is_early
    assert starting.OPEN_GPU_OPTION not in second
