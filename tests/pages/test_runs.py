from pathlib import Path

import pytest

from gridstride.explore.runs.file import read_run
from gridstride.pages.widgets.display import escape_markdown
from tests.pages.driving import (
    figures_of,
    finish,
    link_of,
    opened,
    press,
    tables_of,
    text_of,
    tone_of,
)
from tests.terminal import answer

FILES = sorted(Path(__file__).parents[1].glob("explore/runs/version_1/*.json"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_kind_of_run_reopens_with_plots_as_recorded(path, store):
    store.save("kept", read_run(path.read_bytes()))
    page = opened("runs", run="kept")
    assert not page.error
    assert "Recorded on" in text_of(page)
    assert "recorded on" in figures_of(page)[0]


def test_naming_running_again_and_deleting(store):
    first = answer("run fill --shape 5000 --device cpu --alone")["run"]
    page = opened("runs")
    page.text_input(key=f"name.{first}.").set_value("**mine**").run()
    assert store.open(first).name == "**mine**"
    press(page, "Run again")
    finish(page, "runs.again")
    assert link_of(page)["against"] == first
    assert "1 matched configuration" in text_of(page)
    press(page, "Delete it")
    assert [each.id for each in store.listing().summaries] == [first]


def test_a_visitor_sees_none_of_the_owners_runs(store):
    run = answer("run fill --shape 5000 --device cpu --alone --name private")["run"]
    page = opened("runs", token="a-guess", run=run)
    assert "was not found" in text_of(page)
    assert not any("private" in option for box in page.selectbox for option in box.options)


def test_a_run_that_holds_source_is_never_run_from_here(store, pretend_gpu):
    store.save("kept", read_run(next(path for path in FILES if path.stem == "own").read_bytes()))
    page = opened("runs", run="kept")
    assert "Run again" not in [button.label for button in page.button]
    press(page, "Open in Your kernel")
    assert "__global__" in page.session_state["custom.code"]
    assert "press Compile" in text_of(page)
    assert not pretend_gpu.requests


def test_no_line_break_lets_text_out_of_a_code_span():
    assert all("\\!\\[x\\]" in escape_markdown(f"`{end * 2}![x](y)`") for end in "\r\n")


def test_an_unfolded_launch_has_its_pictures_and_timelines():
    text = text_of(opened("runs", run="h100-1"))
    assert "The grid" in text
    assert "Block timeline" in text


def test_opening_another_run_ends_a_comparison():
    page = opened("runs", run="h100-1", against="h200-1", recordings=True)
    assert "comparison" in tables_of(page)
    page.selectbox(key="runs.opened").set_value("h100-2").run()
    assert "against" not in link_of(page)


def test_runs_that_cannot_be_compared_offer_a_way_out():
    page = opened("runs", run="h100-1", against="h100-5")
    assert tone_of(page) == "unknown"
    press(page, "Stop comparing")
    assert "results" in tables_of(page)


def test_undo_is_offered_only_until_another_run_is_opened(store):
    for run_id in ("first", "second", "third"):
        store.save(run_id, read_run(FILES[0].read_bytes()))
    page = opened("runs", run="first")
    press(page, "Delete it")
    assert "Undo" in [button.label for button in page.run().button]
    (other_id,) = {"second", "third"} - {link_of(page)["run"]}
    page.selectbox(key="runs.opened").set_value(other_id).run()
    assert "Undo" not in [button.label for button in page.button]
