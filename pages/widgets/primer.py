"""The primer on the Lessons page, which explains seven CUDA terms on a toy GPU."""

from collections.abc import Callable
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.lessons.primer import ELEMENTS, STAGES, PrimerStage, ToyLaunch
from gridstride.explore.lessons.primer_plot import primer_figure
from gridstride.explore.report.report import count_metric
from gridstride.explore.report.verdict import Verdict
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.links import bind_to_url, integer_between, linked_select, one_of
from gridstride.pages.widgets.verdict import show_verdict


def show_primer(headline: DeltaGenerator, next_chapter_button: Callable[[Any], None]) -> None:
    """Draw the selected term's explanation, with a toy launch that the user can step through.

    At the last term, `next_chapter_button` is called with the container for its button.
    """
    stages = {stage.term: stage for stage in STAGES}
    first_word = STAGES[0].term
    binding = bind_to_url("word", "word", first_word, one_of(stages))
    word = st.pills(
        "Seven CUDA terms on a toy GPU, in reading order",
        list(stages),
        default=first_word,
        required=True,
        wrap=True,
        **binding,
    )
    stage = stages[word or first_word]
    picture_place = st.container()

    step_place, block_place, cap_place, grain_place = st.columns([3, 1, 1, 1], gap="medium")
    caps = [None, 1, 2, 3, 4]

    def knob_select(place: Any, label: str, name: str, options: list[Any], help_text: str) -> Any:
        return linked_select(
            place,
            label,
            name,
            f"{word}.{name}",
            options,
            getattr(stage.launch, name),
            format_func=lambda value: str(value or "none"),
            placeholder="none",
            help=help_text,
        )

    launch = ToyLaunch(
        block=knob_select(block_place, "Block size", "block", [4, 8, 12, 16], "Threads per block."),
        cap=knob_select(cap_place, "Grid cap", "cap", caps, "The maximum number of blocks."),
        grain=knob_select(grain_place, "Grain", "grain", [1, 2, 3, 5], "Elements per thread."),
    )
    last_step = int(launch.write_steps.max()) + 1
    binding = bind_to_url("step", f"{word}.{launch}.step", 1, integer_between(0, last_step))
    step = step_place.slider("Step through time", 0, last_step, 1, **binding)
    card = show_verdict(_verdict(stage, launch), headline)
    if later_stages := STAGES[STAGES.index(stage) + 1 :]:
        next_term = later_stages[0].term
        card.actions.button(
            f"Next: {next_term}",
            key=f"next-term.{stage.term}",
            type="primary",
            on_click=st.session_state.update,
            args=({"word": next_term},),
        )
    else:
        next_chapter_button(card.actions)
    with picture_place:
        show_chart(
            primer_figure(launch, stage.rows, step),
            "primer",
            narrow_plot=primer_figure(launch, stage.rows, step, lines=2),
        )


def _verdict(stage: PrimerStage, launch: ToyLaunch) -> Verdict:
    metrics = [
        count_metric("elements", "Elements to write", ELEMENTS),
        count_metric("blocks", "Blocks", launch.blocks),
        count_metric("steps", "Time steps", int(launch.write_steps.max())),
    ]
    shading = (
        "The light and dark shades have no meaning. They just make adjacent items easier to tell "
        "apart."
    )
    verdict = Verdict.from_finding("neutral", stage.text, metrics)
    return verdict.with_details(launch.summary, shading)
