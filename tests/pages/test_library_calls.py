import pytest

import gridstride
from gridstride.explore.runs.library import RecordingLibrary, save_recording
from gridstride.kernels.targets.graph.library_calls import CALLS, LibraryChoice
from gridstride.kernels.targets.graph.target import GraphSignature, GraphTarget
from gridstride.pages.widgets import library_calls
from tests.explore.api.test_regrid import fresh
from tests.pages.driving import figures_of, finish, link_of, opened, press, text_of
from tests.pretend_cuda import calls

LINK = {"goal": "library", "call": "cupy_tile"}


@pytest.fixture(scope="module")
def found():
    """The pretend driver's answer, as if it were that of the call in the link."""
    signature = GraphSignature(
        kernel="cupy_tile", choice=LibraryChoice.with_default_shapes("cupy_tile")
    )
    answer = gridstride.regrid(calls.doubled, fresh())._regridding
    return answer.model_copy(update={"target": GraphTarget(signature)})


def test_a_recorded_call_is_shown_only_for_what_was_recorded(found, store, no_gpu):
    shipped = RecordingLibrary.for_store(store).recordings["h100"]
    save_recording(shipped.model_copy(update={"regriddings": [found]}), store)
    page = opened("tune", **LINK)
    assert "Recorded on" in text_of(page)
    assert "◆ recorded" in figures_of(page)[0].replace("\\u25c6", "◆")
    page = opened("tune", **LINK, shapes="64x64")
    assert "Only the default shapes" in text_of(page)
    assert (figures_of(page), link_of(page)["shapes"]) == ([], "64x64")
    assert "size=(64, 64)" in page.code[0].value


def test_with_a_gpu_it_starts_only_when_asked(found, store, pretend_gpu, monkeypatch):
    asked = []
    monkeypatch.setattr(
        library_calls, "tune_library_call_grids", lambda x, *_: asked.append(x) or found
    )
    page = opened("tune", **LINK, dtype="float16")
    assert not asked
    press(page, "Regrid")
    finish(page, library_calls.JOB)
    assert [(each.name, each.dtype) for each in asked] == [("cupy_tile", "float16")]
    assert "cupy_tile" in text_of(page)
    assert len(figures_of(page)) == 1


def test_shapes_that_the_call_cannot_take_are_explained(store, no_gpu):
    assert "takes shapes like 4096x1024" in text_of(opened("tune", **LINK, shapes="7"))


def test_with_no_gpu_the_shipped_recording_shows_each_call(store, no_gpu):
    recording = RecordingLibrary.for_store(store).recordings["h100"]
    assert [each.choice.name for each in recording.regriddings] == list(CALLS)
    page = opened("tune", goal="library")
    assert "as fast with grid" in text_of(page)
    assert "a plain copy" not in figures_of(page)[0]


def test_an_unrecorded_gpu_is_pointed_to_a_recording_only_if_it_holds_that_call(no_gpu):
    link = {"goal": "library", "device": "rtx3060"}
    assert "RTX 3060. This call was recorded on the H100" in text_of(opened("tune", **link))
    assert "RTX 3060. To try other" in text_of(opened("tune", **link, dtype="float16"))
