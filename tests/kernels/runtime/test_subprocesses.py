import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.runtime import subprocesses as module
from gridstride.kernels.runtime.subprocesses import run_in_reused_subprocess, run_in_subprocess


def test_a_thread_keeps_its_process_until_that_crashes():
    first = run_in_reused_subprocess(os.getpid)
    assert run_in_reused_subprocess(os.getpid) == first != os.getpid()
    with pytest.raises(DeviceError, match="crashed"):
        run_in_reused_subprocess(os._exit, 3)
    assert run_in_reused_subprocess(os.getpid) not in (first, os.getpid())


def test_a_process_near_its_idle_timeout_is_not_reused(monkeypatch):
    first = run_in_reused_subprocess(os.getpid)
    monkeypatch.setattr(module, "_IDLE_SECONDS", 0)
    assert run_in_reused_subprocess(os.getpid) != first
    assert not psutil.pid_exists(first)


def test_a_call_is_stopped_at_its_time_limit():
    with pytest.raises(InputError, match=r"stopped after 0\.5 s"):
        run_in_subprocess(time.sleep, 600, seconds=0.5)


def test_the_subprocess_leaves_no_temporary_files():
    assert not Path(run_in_subprocess(tempfile.mkdtemp, seconds=60)).exists()


def test_a_busy_subprocess_exits_with_its_parent():
    program = (
        "import os, time\n"
        "from gridstride.kernels.runtime.subprocesses import run_in_reused_subprocess as call\n"
        "print(call(os.getpid), flush=True)\n"
        "call(time.sleep, 600)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as caller:
        process = psutil.Process(int(caller.stdout.readline()))
        caller.kill()
    deadline = time.monotonic() + 30
    while psutil.pid_exists(process.pid) and process.status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_file_error_is_not_reported_as_a_crash(tmp_path):
    with pytest.raises(FileExistsError):
        run_in_reused_subprocess(os.mkdir, tmp_path)
