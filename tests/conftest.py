import os
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from explore.devices import why_not
from explore.worker.opening import open_device
from explore.worker.queue import QUEUES

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_home(request):
    """Keeps the tests out of the user's own folders, and their compiled kernels between runs."""
    os.environ["GRIDSTRIDE_HOME"] = str(request.config.cache.mkdir("gridstride"))


@pytest.fixture(scope="session", autouse=True)
def _no_worker_outlives_the_tests():
    yield
    for queue in QUEUES.values():
        queue.close()


@pytest.fixture(autouse=True)
def _skip_without_a_gpu(request):
    if request.node.get_closest_marker("gpu") and (reason := why_not("gpu")):
        pytest.skip(f"needs a GPU. {reason}")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def kind(request):
    return request.param


@pytest.fixture
def device(kind):
    """Opened in this process, which the app itself never does."""
    return _open(kind)


@cache
def _open(kind):
    return open_device(kind)
