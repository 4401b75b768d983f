import os
import time

import pytest

from gridstride.kernels.runtime.forking import Crash, run_in_forks


def test_results_keep_their_order_whatever_their_size_or_fate(capfd):
    changed = []

    def crash():
        print("last words")
        os._exit(3)

    functions = [lambda: bytes(2**20), crash, lambda: changed.append(1), lambda: time.sleep(60)]
    assert run_in_forks(functions, time_limit=2) == [
        bytes(2**20),
        Crash(timed_out=False, output="last words\n"),
        None,
        Crash(timed_out=True, output=""),
    ]
    assert not changed
    assert capfd.readouterr() == ("", "")


def test_an_exception_is_raised_in_the_parent():
    with pytest.raises(ZeroDivisionError):
        run_in_forks([lambda: 1 / 0, lambda: time.sleep(60)], time_limit=600)
