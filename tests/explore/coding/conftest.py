import pytest

from gridstride.explore.coding.grader_process import GraderProcess


@pytest.fixture(scope="session")
def grader():
    """The real sandboxed grader, so that a module that it failed to preload fails a test."""
    process = GraderProcess()
    yield process
    process.close()
