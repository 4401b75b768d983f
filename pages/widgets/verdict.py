"""The card at the top of a page, which shows a verdict, its figures and the next action.

Draw a verdict and then its action:

    card = show_verdict(Verdict("bad", "The H100 refuses this launch.", metrics), headline)
    card.actions.button("Try it", type="primary")

If the verdict depends on the action's button, make the card first:

    card = VerdictCard(headline)
    pressed = card.actions.button("Launch", type="primary")
    card.show(verdict)
"""

from collections.abc import Callable, Iterable
from typing import Any

import streamlit as st

from gridstride.explore.report.report import Metric
from gridstride.explore.report.terms import definitions_for
from gridstride.explore.report.verdict import Tone, Verdict
from gridstride.pages.widgets.display import escape_markdown

# Each icon has its own shape, so that no two tones differ only in colour.
_ICONS: dict[Tone, str] = {
    "good": ":green[:material/check_circle:]",
    "warning": ":orange[:material/warning:]",
    "bad": ":red[:material/dangerous:]",
    "unknown": ":blue[:material/help:]",
    "neutral": ":gray[:material/info:]",
}


class VerdictCard:
    """A place for one verdict. `key` must be unique on the page.

    `actions` is a horizontal container beside the figures, for the buttons of the next action.
    `adjust` may be set to a function that rewrites the verdict before it is shown.
    """

    def __init__(self, place: Any = st, key: str = "top") -> None:
        self._key = key
        self.adjust: Callable[[Verdict], Verdict] = lambda verdict: verdict
        card = place.container(key=f"verdict-{key}", gap="xsmall")
        self._text = card.container(key=f"statement-{key}", horizontal=True, gap="xsmall")
        row = card.container(key=f"figures-{key}", horizontal=True, vertical_alignment="center")
        self._metrics = row.container(horizontal=True, gap="medium", width="content")
        buttons = row.container(horizontal=True, horizontal_alignment="right", gap="xsmall")
        self._details = buttons.container(width="content")
        self.actions = buttons.container(horizontal=True, width="content", gap="xsmall")

    def show(self, verdict: Verdict) -> None:
        """Fill in the card. Call this at most once in a rerun."""
        verdict = self.adjust(verdict)
        icon_place = self._text.container(key=f"tone-{verdict.tone}-{self._key}", width="content")
        icon_place.markdown(_ICONS[verdict.tone])
        sentences = self._text.container(gap=None)
        definitions = definitions_for(f"{verdict.headline} {verdict.advice} {verdict.fix}")
        sentences.container(key=f"finding-{self._key}").markdown(
            escape_markdown(verdict.headline), help="\n\n".join(definitions) or None
        )
        lines = [escape_markdown(line) for line in verdict.advice.splitlines()]
        if verdict.fix:
            lines.append(f"**Fix:** {escape_markdown(verdict.fix)}")
        if verdict.fix and verdict.saving:
            lines.append(f"**{escape_markdown(verdict.saving)}**")
        if lines:
            sentences.container(key=f"advice-{self._key}").markdown("  \n".join(lines))
        show_metrics(verdict.metrics, self._metrics)
        if paragraphs := [escape_markdown(text) for text in verdict.details if text]:
            popover = self._details.popover("Details", type="tertiary")
            popover.markdown("\n\n".join(paragraphs))


def show_verdict(verdict: Verdict, place: Any = st, key: str = "top") -> VerdictCard:
    """Draw a verdict, and return its card so that the caller can add the next action."""
    card = VerdictCard(place, key)
    card.show(verdict)
    return card


def show_metrics(metrics: Iterable[Metric], place: Any) -> None:
    """Draw labelled figures in `place`, which should be a horizontal container."""
    for metric in metrics:
        place.metric(
            escape_markdown(metric.label),
            escape_markdown(metric.text),
            help=escape_markdown(metric.help) or None,
            width="content",
        )
