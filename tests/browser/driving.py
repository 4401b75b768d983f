import re
import time

from playwright import sync_api

from benchmarks.browsing import wait_until_idle

_MARKS = ".point, image, .js-line, .js-fill"

_PATIENCE_SECONDS = 30
sync_api.expect.set_options(timeout=1000 * _PATIENCE_SECONDS)


class expect:
    """Playwright's `expect`, but it retries while a replaced element lingers beside the new one."""

    def __init__(self, subject):
        self.assertions = sync_api.expect(subject)

    def __getattr__(self, name):
        def retry(*args, **options):
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while True:
                try:
                    return getattr(self.assertions, name)(*args, **options)
                except AssertionError as error:
                    if "strict mode violation" not in str(error) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.05)

        return retry


def pick(page, label, option):
    wait_until_idle(page)
    box = page.get_by_role("combobox", name=label, exact=True)
    choice = page.get_by_role("option", name=option).first
    # The list can close by itself, for example while the section around it is still unfolding.
    for attempts_left in (2, 1, 0):
        box.click()
        box.fill(option)
        try:
            choice.click(timeout=10_000)
        except sync_api.TimeoutError:
            if not attempts_left:
                raise
            box.blur()
        else:
            return


def enter(page, label, text):
    wait_until_idle(page)
    field = page.get_by_label(label, exact=True)
    expect(field).to_have_count(1)  # the one that it replaces may linger
    field.fill(text)
    field.press("Enter")


def headline(page):
    """Locate the page's verdict, with its advice and figures if it has any."""
    return page.locator(".st-key-verdict-top, .st-key-finding-top").first


def tone(page, name):
    """Locate the verdict's icon, if the verdict has this tone."""
    return page.locator(f".st-key-tone-{name}-top")


def chart(page, key):
    """Locate a mark inside the chart, so that an empty frame does not count as drawn."""
    return page.locator(f".st-key-{key} .cartesianlayer").locator(_MARKS).first


def expect_every_chart_drawn(page):
    folded = page.viewport_size["width"] < 768  # the sidebar
    charts = (page.get_by_test_id("stMain") if folded else page).locator(".chart")
    expect(charts.first).to_be_attached()
    wait_until_idle(page)
    expect(charts.filter(has_not=page.locator(".cartesianlayer").locator(_MARKS))).to_have_count(0)


def expect_nothing_missing(page):
    expect_every_chart_drawn(page)
    expect(page.locator("[data-testid^=stBaseButton]:disabled")).to_have_count(0)


def press(page, name):
    wait_until_idle(page)
    page.get_by_role("button", name=name, exact=True).click()


def downloaded(page, name):
    # A table under the pointer shows a "Download as CSV" of its own.
    download_buttons = page.locator("[data-testid=stDownloadButton] button")
    with page.expect_download() as download:
        page.get_by_role("button", name=name).and_(download_buttons).click()
    return download.value.path().read_bytes()


def upload(page, name, content):
    wait_until_idle(page)
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.get_by_test_id("stSidebar").locator("input[type=file]").first.set_input_files(file)


def go_to(page, name):
    wait_until_idle(page)
    page.get_by_role("link", name=name, exact=True).click()
    expect(page).to_have_title(f"{name} · gridstride")
    wait_until_idle(page)


def reload(page):
    wait_until_idle(page)
    page.reload()
    expect(
        page.locator(".st-key-top, .st-key-verdict-top").filter(has_text=re.compile(".")).first
    ).to_be_attached()
    wait_until_idle(page)


"""Helpers that drive the app's pages in Chromium."""
