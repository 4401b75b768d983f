"""The primer: seven words, on a toy GPU."""

from typing import Any

import streamlit as st

from gridstride.explore.lessons.primer import ELEMENTS, STAGES, ToyLaunch
from gridstride.explore.lessons.primer_plot import primer_figure
from gridstride.pages.widgets.charts import chart
from gridstride.pages.widgets.display import finding, plain
from gridstride.pages.widgets.links import bind, one_of, select, whole


def primer() -> None:
    finding(f"Seven words, on a toy GPU that writes {ELEMENTS} elements.")
    stages = {stage.word: stage for stage in STAGES}
    first = STAGES[0].word
    bound = bind("word", "word", first, one_of(stages))
    word = st.pills("Take them in order", list(stages), default=first, required=True, **bound)
    stage = stages[word or first]
    st.markdown(plain(stage.text))
    picture = st.container()

    step_place, block_place, cap_place, grain_place = st.columns([3, 1, 1, 1], gap="medium")
    start, caps = stage.launch, [None, 1, 2, 3, 4]

    def pick(place: Any, label: str, name: str, options: list[Any], about: str) -> Any:
        shown = {
            "format_func": lambda value: str(value or "none"),
            "placeholder": "none",
            "help": about,
        }
        return select(place, label, name, f"{word}.{name}", options, getattr(start, name), **shown)

    launch = ToyLaunch(
        block=pick(block_place, "Block size", "block", [4, 8, 12, 16], "Threads per block."),
        cap=pick(cap_place, "Cap", "cap", caps, "The most blocks."),
        grain=pick(grain_place, "Grain", "grain", [1, 2, 3, 5], "Elements per thread."),
    )
    end = int(launch.moments.max()) + 1
    bound = bind("step", f"{word}.{launch}.step", 1, whole(0, end))
    step = step_place.slider("Step through time", 0, end, 1, **bound)
    with picture:
        chart(
            primer_figure(launch, stage.rows, step),
            "primer",
            caption=f"{launch.summary} Shades only tell neighbours apart.",
        )
