import pytest

pynvml = pytest.importorskip("pynvml", reason="nvidia-ml-py has no build for this system")

from gridstride.kernels.runtime.gpu.conditions import GpuConditions  # noqa: E402

POWER = pynvml.nvmlClocksEventReasonSwPowerCap
REFUSED = pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
MISSING = pynvml.NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)


@pytest.fixture
def notes(monkeypatch):
    """Of a driver that gives these answers. A dict has one for each handle."""

    def answering(answer):
        def call(*given):
            found = answer[given[0]] if isinstance(answer, dict) else answer
            if isinstance(found, Exception):
                raise found
            return found

        return call

    def of(**changed):
        answers = {
            "GetHandleByPciBusId": "card",
            "GetHandleByUUID": pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND),
            "GetCurrentClocksEventReasons": pynvml.nvmlClocksEventReasonGpuIdle,
            "GetCurrentClocksThrottleReasons": AssertionError("this call is deprecated"),
            "GetComputeRunningProcesses": ["us"],
        }
        monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
        monkeypatch.setattr(pynvml, "nvmlSystemGetDriverVersion", lambda: "580")
        for name, answer in (answers | changed).items():
            monkeypatch.setattr(pynvml, f"nvmlDevice{name}", answering(answer))
        return GpuConditions("0:1", "a-b").notes()

    return of


def test_an_idle_unshared_gpu_has_no_notes(notes):
    assert notes() == []


def test_throttling_and_other_processes_are_reported(notes):
    power, neighbours = notes(GetCurrentClocksEventReasons=POWER, GetComputeRunningProcesses="abc")
    assert "power limit" in power
    assert neighbours.startswith("Another process")


def test_one_refused_call_does_not_hide_the_other(notes):
    power, unknown = notes(GetCurrentClocksEventReasons=POWER, GetComputeRunningProcesses=REFUSED)
    assert ("power limit" in power, unknown.endswith("was shared.")) == (True, True)
    unknown, other = notes(GetCurrentClocksEventReasons=REFUSED, GetComputeRunningProcesses="ab")
    assert (unknown.endswith("was throttled."), other.startswith("Another")) == (True, True)


def test_an_old_driver_is_queried_with_the_deprecated_function(notes):
    (power,) = notes(GetCurrentClocksEventReasons=MISSING, GetCurrentClocksThrottleReasons=POWER)
    assert "power limit" in power


def test_programs_on_other_mig_instances_are_ignored(notes):
    processes = {"card": ["us", "them"], "instance": ["us"]}
    assert not notes(GetHandleByUUID={"MIG-a-b": "instance"}, GetComputeRunningProcesses=processes)
