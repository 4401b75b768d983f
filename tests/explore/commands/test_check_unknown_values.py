"""`check --json` gives null, and not 0, for a resource that the user did not give."""

import pytest

from tests.terminal import answer


@pytest.mark.parametrize(
    ("flags", "resources"),
    [("", (None, None)), ("--registers 32", (32, None)), ("--static-shared 0", (None, 0))],
)
def test_a_suggested_launch_keeps_unknown_resources_unknown(flags, resources):
    result = answer(f"check --grid 1,70000 --block 256 --gpu h100 {flags}", status=1)
    launches = [launch for fix in result["fixes"] for launch in fix["launches"]]
    assert {(launch["registers"], launch["static_shared"]) for launch in launches} == {resources}
