"""The primer: seven words, on a toy GPU."""

import streamlit as st

from explore.lessons.primer import ELEMENTS, STAGES, ToyLaunch
from explore.plots.primer import primer_figure
from pages.widgets.display import chart, finding, plain


def primer() -> None:
    finding(f"Seven words, on a toy GPU that writes {ELEMENTS} elements.")
    stages = {stage.word: stage for stage in STAGES}
    word = st.pills(
        "Take them in order", list(stages), default=STAGES[0].word, required=True, key="word"
    )
    stage = stages[word or STAGES[0].word]
    st.markdown(plain(stage.text))
    picture = st.container()

    step_place, block_place, cap_place, grain_place = st.columns([3, 1, 1, 1], gap="medium")
    caps, start = [None, 1, 2, 3, 4], stage.launch
    launch = ToyLaunch(
        block=block_place.selectbox(
            "Block size",
            [4, 8, 12, 16],
            start.block // 4 - 1,
            key=f"{word}.block",
            help="Threads per block.",
        ),
        cap=cap_place.selectbox(
            "Cap",
            caps,
            caps.index(start.cap),
            format_func=lambda cap: str(cap or "none"),
            key=f"{word}.cap",
            help="The most blocks.",
        ),
        grain=grain_place.selectbox(
            "Grain", [1, 2, 3, 5], start.grain - 1, key=f"{word}.grain", help="Elements per thread."
        ),
    )
    last = int(launch.moments.max())
    step = step_place.slider("Step through time", 0, last + 1, 1, key=f"{word}.{launch}.step")
    with picture:
        chart(
            primer_figure(launch, stage.rows, step),
            "primer",
            caption=f"{launch.summary} Shades only tell neighbours apart.",
        )
