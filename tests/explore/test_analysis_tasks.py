"""The background tasks that compile and simulate for the workbench."""

import os
import time

import pytest

from gridstride.explore.execution.analysis_tasks import Call, TaskRunner
from gridstride.kernels.errors import InputError


@pytest.fixture(scope="module")
def runner():
    return TaskRunner(os.getpid)


def test_a_result_is_cached_by_its_inputs_and_its_process_is_reused(runner):
    task = runner.cached(Call(os.getpid, (), 60))
    assert task.result() != os.getpid()
    assert runner.cached(Call(os.getpid, (), 60)) is task
    other = runner.cached(Call(os.getpid, (), 60, stamp="changed"))
    assert other is not task
    assert other.result() == task.result()


def test_an_endless_task_can_be_cancelled_and_is_then_started_anew(runner):
    call = Call(time.sleep, (3600,), 3600)
    for _ in range(2):
        task = runner.cached(call)
        assert not task.is_cancelled
        task.cancel()
        assert task.wait(60)
        assert task.is_cancelled


def test_a_task_is_stopped_at_its_time_limit_and_retried_only_on_request(runner):
    call = Call(time.sleep, (3600,), 0.2, "Too slow.")
    task = runner.cached(call)
    with pytest.raises(InputError, match="Too slow"):
        task.result()
    assert runner.cached(call) is task
    assert runner.cached(call, retry_failure=True) is not task
