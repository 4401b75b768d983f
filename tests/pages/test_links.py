import json

import plotly.graph_objects as go
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.damage import ODD_TEXTS
from tests.pages.driving import choose, figures_of, link_of, opened, text_of

LINKS = {
    "explore": {
        "device": "a100",
        "cache": "warm",
        "op": "pad",
        "pad": "1,1",
        "distribution": "own",
        "shapes": "2x3x40\n9x9x9",
        "dtype": "float16",
        "alignment": "8",
        "preset": "best",
        "grid-cap": "7/sm",
        "vector-bytes": "8",
        "call": "1",
    },
    "tune": {
        "device": "cpu",
        "goal": "sweep",
        "for": "draws",
        "objective": "worst",
        "draws": "3",
        "op": "cat",
        "distribution": "lognormal",
        "sigma": "0.5",
        "x": "grain",
        "grain-values": "1000..4000:1000",
    },
    "limits": {"gpu": "t4", "grid.y": "70000", "registers": "80", "opt-in": "true"},
    "lessons": {"chapter": "pad", "value": "131071", "variant": "batches", "gpu": "l4"},
    "kernel": {"example": "saxpy", "gpu": "b200"},
}


@pytest.mark.parametrize("name", LINKS)
def test_a_link_sets_every_control_and_launches_nothing(name, store):
    page = opened(name, **LINKS[name])
    assert not page.warning
    assert link_of(page) == LINKS[name]
    assert not store.listing().summaries
    assert "Compiled for" not in text_of(page)


def test_each_bad_parameter_is_named_and_the_rest_are_used():
    page = opened("explore", device="a100", dtype="float128", count="many", colour="red", size=7)
    warnings = " ".join(each.value for each in page.warning).replace("\\", "")
    assert all(
        words in warnings
        for words in ("`dtype` parameter was not used", "'many' is not a size", "'colour'")
    )
    assert link_of(page) == {"device": "a100", "op": "cat", "size": "7"}
    choose(page, "Dtype", "uint8")
    assert not page.warning


def test_knobs_in_a_link_outlast_a_mistake_in_its_workload():
    page = opened("explore", device="a100", count=0, grid_cap=777)
    assert "count cannot be 0" in text_of(page)
    page.text_input(key="inputs.giants.count").set_value("50").run()
    assert any("capped at 777" in figure for figure in figures_of(page)[:2])


def test_a_long_list_must_be_shared_as_a_file():
    page = opened("explore", distribution="own", shapes="64")
    page.text_area[0].set_value("\n".join(map(str, range(1, 2000)))).run()
    assert "too long to fit in a link" in text_of(page)
    someone_else = opened("explore", token="none", **link_of(page))
    assert "Ask the sender for the file" in text_of(someone_else)


@pytest.mark.parametrize("name", LINKS)
@settings(max_examples=12)
@given(data=st.data())
def test_any_link_gives_a_page_or_a_message(name, data):
    odd = st.dictionaries(
        st.sampled_from(sorted(LINKS[name])), st.sampled_from(ODD_TEXTS), max_size=4
    )
    assert text_of(opened(name, **LINKS[name] | data.draw(odd)))


def test_a_link_that_names_a_mistake_loads_it():
    page = opened("limits", gpu="t4", mistake="block.z past 64")
    assert "the block.z limit" in text_of(page)
    assert link_of(page) == {"gpu": "t4", "mistake": "block.z past 64"}


@pytest.mark.parametrize(
    ("name", "link"),
    [
        *(("runs", {"run": f"h100-{number}"}) for number in (1, 2)),
        ("explore", {"op": "tile"}),
        ("limits", {"cluster": 3}),
        ("lessons", {}),
        ("audit", {}),
    ],
)
def test_plotly_knows_every_key_of_the_figures(no_gpu, name, link):
    assert (figures := figures_of(opened(name, **link)))
    assert all(go.Figure(json.loads(each)).data for each in figures)
