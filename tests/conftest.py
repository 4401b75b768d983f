import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_home(request):
    """Keeps the tests out of the user's own folders, and their compiled kernels between runs."""
    os.environ["GRIDSTRIDE_HOME"] = str(request.config.cache.mkdir("gridstride"))
