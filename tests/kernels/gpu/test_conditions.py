import pytest

pynvml = pytest.importorskip("pynvml", reason="nvidia-ml-py has no build for this system")

from kernels.gpu.conditions import describe  # noqa: E402


def test_an_idle_card_with_only_us_on_it_is_undisturbed():
    assert describe(pynvml.nvmlClocksEventReasonGpuIdle, processes=1) == []


def test_throttling_and_neighbours_are_named():
    power, neighbours = describe(pynvml.nvmlClocksEventReasonSwPowerCap, processes=3)
    assert "power limit" in power
    assert neighbours.startswith("2 other programs")
