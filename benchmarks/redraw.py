"""Measure the time from changing a control to the last chart being drawn, on each page.

On the workbench, it also measures the time from the last keystroke of an edit to its new result.
This needs Chromium and no GPU.

    python -m benchmarks.redraw
"""

import tempfile
from dataclasses import dataclass
from statistics import median

from playwright.sync_api import Page

from benchmarks.browsing import launch_chromium, run_app_server, track_reruns, wait_until_idle
from benchmarks.report import print_table, verdict
from gridstride.explore.access import new_token
from gridstride.explore.lessons import LESSONS

_TIMED_CHANGES = 7

# This script records the time of each key press in `window.pressed`. It records the end of the
# rerun, or the last change to a chart if that is later, in `window.drawn`.
_RECORD_TIMES_SCRIPT = """() => {
  const state = 'data-test-script-state';
  const markDrawn = () => { window.drawn = performance.now(); };
  const app = document.querySelector(`[${state}]`);
  document.addEventListener('keydown', () => { window.pressed = performance.now(); }, true);
  new MutationObserver(markDrawn).observe(app, {attributeFilter: [state]});
  new MutationObserver(changes => {
    if (changes.some(change => change.target.closest?.('.js-plotly-plot'))) markDrawn();
  }).observe(document.body, {subtree: true, childList: true, attributes: true});
}"""


@dataclass(frozen=True)
class ControlChange:
    """A page to open, and the control on it that is changed repeatedly."""

    path: str
    label: str = ""  # The label names a field to type in. If it is empty, the slider is moved.
    texts: tuple[str, ...] = ()
    first_button: str = ""  # This button, if any, is pressed once to reveal the charts.


def _numbers(first: int, step: int) -> tuple[str, ...]:
    """Return evenly spaced numbers to type: one for the warm-up, and one per timed change."""
    return tuple(str(first + step * k) for k in range(_TIMED_CHANGES + 1))


CHANGES = {
    "Explore, cat: count": ControlChange("explore", "Count", _numbers(101, 1)),
    "Explore, upsample: size": ControlChange(
        "explore?op=upsample", "Size", _numbers(300_000, 50_000)
    ),
    "Explore, on the CPU: count": ControlChange("explore?device=cpu", "Count", _numbers(101, 1)),
    "Tune, on the CPU: count": ControlChange("tune?device=cpu", "Count", _numbers(101, 1)),
    "Tune, an estimated sweep: count": ControlChange("tune?goal=sweep", "Count", _numbers(101, 1)),
    "Your kernel: warp": ControlChange("kernel", "Warp", _numbers(1, 1)),
    "Launch limits: block.x": ControlChange("limits", "block.x", _numbers(64, 32)),
    "Lessons, primer: step": ControlChange("lessons"),
    **{
        f"Lessons, {name}: slider": ControlChange(
            f"lessons?chapter={name}", first_button=lesson.answers[0]
        )
        for name, lesson in LESSONS.items()
        if lesson.device == "gpu"
    },
    "Lessons, an exercise": ControlChange(
        "lessons?chapter=exercises&exercise=wave", "Grain", _numbers(2, 1)
    ),
    "Runs: filter": ControlChange("runs", "Filter", ("tile", "pad", "fill", "cat") * 2),
}


@dataclass(frozen=True)
class SourceEdit:
    """An edit of one of the workbench's examples. `{}` in `new` is the edit's number."""

    example: str
    old: str
    new: str


EDITS = {
    "naive_transpose: an index": SourceEdit(
        "naive_transpose", "out[col * rows + row]", "out[(col * rows + row) ^ {}]"
    ),
    "transpose: the padding": SourceEdit("transpose", "TILE + PAD", "TILE + PAD + {}"),
    "saxpy, a template: the formula": SourceEdit("saxpy", "+ y[i]", "+ y[i] + {}"),
    "naive_transpose: a syntax error": SourceEdit("naive_transpose", "= value;", "= value {};"),
    "naive_transpose: a new parameter": SourceEdit(
        "naive_transpose", "int cols)", "int cols, float unused{})"
    ),
}


def _time_edits(page: Page, url: str, edit: SourceEdit) -> list[float]:
    """Return the seconds from each edit's last keystroke to its result. No two edits are alike."""
    page.goto(url)
    page.locator(".js-plotly-plot").first.wait_for()
    wait_until_idle(page, 1)
    page.evaluate(_RECORD_TIMES_SCRIPT)
    source = page.evaluate("document.querySelector('.code-editor').editor.getValue()")
    assert edit.old in source, f"The example {edit.example} no longer has {edit.old!r}."
    times = []
    for number in range(1, _TIMED_CHANGES + 2):
        page.evaluate("document.querySelector('.code-editor').editor.focus()")
        page.keyboard.press("Control+A")
        page.keyboard.insert_text(source.replace(edit.old, edit.new.format(number)))
        page.keyboard.press("Enter")
        wait_until_idle(page, 1)
        page.locator(".st-key-idle").wait_for(state="attached")
        wait_until_idle(page)
        times.append(float(page.evaluate("window.drawn - window.pressed")) / 1000)
    return times[1:]


def _time_change(page: Page, change: ControlChange, number: int) -> float:
    """Make the change with the given number, and return the seconds until the page is redrawn."""
    if change.label:
        field = page.get_by_label(change.label, exact=True)
        field.fill(change.texts[number])
        field.press("Enter")
    else:
        page.get_by_role("slider").first.press("ArrowRight" if number % 2 else "ArrowLeft")
    wait_until_idle(page, 1)
    return float(page.evaluate("window.drawn - window.pressed")) / 1000


def _time_changes(page: Page, url: str, change: ControlChange) -> list[float]:
    """Open the page, make one change to warm up, and return the seconds that later ones take."""
    page.goto(url)
    if change.first_button:
        page.get_by_role("button", name=change.first_button, exact=True).click()
    page.locator(".js-plotly-plot").first.wait_for()
    wait_until_idle(page, 1)
    page.evaluate(_RECORD_TIMES_SCRIPT)
    _time_change(page, change, 0)
    return [_time_change(page, change, number) for number in range(1, _TIMED_CHANGES + 1)]


def _row(name: str, times: list[float], target_seconds: float) -> dict[str, str]:
    return {
        "change": name,
        "median, s": f"{median(times):.2f}",
        "slowest, s": f"{max(times):.2f}",
        f"under {target_seconds:g} s": verdict(median(times) < target_seconds),
    }


def main() -> None:
    rows = []
    edit_rows = []
    token = new_token()
    with (
        tempfile.TemporaryDirectory() as home,
        run_app_server(
            GRIDSTRIDE_HOME=home, GRIDSTRIDE_TOKEN=token, CUDA_VISIBLE_DEVICES=""
        ) as server,
        launch_chromium() as browser,
    ):
        for name, change in CHANGES.items():
            page = track_reruns(browser.new_page(viewport={"width": 1280, "height": 900}))
            separator = "&" if "?" in change.path else "?"
            url = server.url(f"{change.path}{separator}token={token}")
            times = _time_changes(page, url, change)
            assert min(times) > 0, f"The page was not redrawn after the change {name!r}."
            page.close()
            rows.append(_row(name, times, 0.3))
        for name, edit in EDITS.items():
            page = track_reruns(browser.new_page(viewport={"width": 1280, "height": 900}))
            url = server.url(f"kernel?example={edit.example}&token={token}")
            edit_rows.append(_row(name, _time_edits(page, url, edit), 1))
            page.close()
    print_table("Redrawing", rows)
    print_table("Editing on the workbench", edit_rows)


if __name__ == "__main__":
    main()
