"""Helpers that drive pages without a browser, so that the tests also run on a GPU server."""

import json
import re
from pathlib import Path

from streamlit.testing.v1 import AppTest

from tests.conftest import TOKEN

ROOT = Path(__file__).parents[2]


def opened(name, token=TOKEN, **link):
    app = AppTest.from_file(str(ROOT / "app.py"), default_timeout=120)
    app.query_params["token"] = token
    app.run()
    del app.session_state["link"]  # as if it had come straight to the page
    app.switch_page(f"pages/{name}.py")
    app.session_state["runs.launch"] = True  # unfolded, so that its pictures are tested too
    app.query_params = {key.replace("_", "-"): str(value) for key, value in link.items()}
    assert not app.run().exception
    return app


def choose(page, label, value):
    next(box for box in page.selectbox if box.label.startswith(label)).set_value(value).run()
    assert not page.exception


def press(page, label):
    next(b for b in page.button if b.label.replace("\\", "").startswith(label)).click().run()
    assert not page.exception


def finish(page, *jobs):
    for key in jobs:
        if key in page.session_state and (job := page.session_state[key].job):
            job.wait(300)
    assert not page.run().exception


def text_of(page):
    parts = (*page.markdown, *page.caption, *page.error, *page.warning, *page.success, *page.info)
    return " ".join(part.value for part in parts).replace("\\", "")


def _component_data(page):
    return [json.loads(component.proto.json) for component in page.get("bidi_component")]


def figures_of(page):
    """Each chart's figure, as JSON."""
    return [data["figure"] for data in _component_data(page) if "figure" in data]


def tables_of(page):
    """Each table's columns, by table id and column key. A column's first text is its heading."""
    return {
        data["id"]: {
            column["key"]: [column["heading"], *column["texts"]] for column in data["columns"]
        }
        for data in _component_data(page)
        if "columns" in data
    }


def tone_of(page, key="top"):
    """The tone of the verdict with this key, such as "good" or "bad"."""
    block_ids = (block.proto.id for block in page.get("flex_container"))
    (tone,) = re.findall(rf"tone-(\w+)-{key}$", "\n".join(block_ids), re.MULTILINE)
    return tone


def link_of(page):
    return {name: v if isinstance(v, str) else v[-1] for name, v in page.query_params.items()}
