"""Helpers that drive the workbench on the Your kernel page."""

from benchmarks.browsing import wait_until_idle
from tests.browser.driving import expect

_EDITOR = "document.querySelector('.code-editor')?.editor"


def wait_for_analysis(page):
    page.wait_for_function(_EDITOR)
    wait_until_idle(page, 0.35)  # The editor sends its text after a pause.
    expect(page.locator(".st-key-idle")).to_be_attached()
    wait_until_idle(page, 0)


def type_over(page, code):
    """Replace the source, and do not wait for the server."""
    page.wait_for_function(_EDITOR)
    page.locator(".code-editor textarea").focus()
    page.evaluate(f"{_EDITOR}.focus()")
    page.keyboard.press("Control+A")
    if code:
        page.keyboard.insert_text(code)
    else:
        page.keyboard.press("Delete")


def paste(page, code):
    wait_for_analysis(page)
    type_over(page, code)
    wait_for_analysis(page)


def expect_source(page, code):
    page.wait_for_function(f"code => {_EDITOR}?.getValue() === code", arg=code)


def source_of(page):
    page.wait_for_function(_EDITOR)
    return page.evaluate(f"{_EDITOR}.getValue()")


def marked_lines(page, kind):
    annotations = page.evaluate(f"{_EDITOR}.session.getAnnotations()")
    return sorted({item["row"] + 1 for item in annotations if item["type"] == kind})


def click_line(page, line):
    page.locator(".ace_gutter-cell").nth(line - 1).click()
    wait_until_idle(page)


def expect_tone(page, tone):
    expect(page.locator(f".st-key-tone-{tone}-top")).to_be_visible()


def open_tab(page, name):
    wait_until_idle(page)
    page.get_by_role("tab", name=name, exact=True).click()
    wait_until_idle(page)


def unfold(page, name):
    wait_until_idle(page)
    page.locator("summary").get_by_text(name).click()


def open_menu(page):
    wait_for_analysis(page)
    page.locator(".st-key-toolbar").get_by_test_id("stPopoverButton").click()
    wait_until_idle(page)


def open_example(page, name):
    open_menu(page)
    page.get_by_role("radio", name=name, exact=True).click()
    wait_for_analysis(page)


def upload_files(page, files):
    """Upload files, which are given as a dictionary of texts by name."""
    open_menu(page)
    page.get_by_test_id("stPopoverBody").locator("input[type=file]").set_input_files(
        [
            {"name": name, "mimeType": "application/octet-stream", "buffer": text.encode()}
            for name, text in files.items()
        ]
    )
    expect(page.get_by_test_id("stPopoverBody")).to_have_count(0)
    wait_for_analysis(page)
