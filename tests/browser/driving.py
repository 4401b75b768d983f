from playwright.sync_api import expect


def settle(page):
    page.wait_for_timeout(400)
    expect(page.locator('[data-test-script-state="notRunning"]')).to_be_attached()


def pick(page, label, option):
    settle(page)
    box = page.get_by_role("combobox", name=label)
    box.click()
    box.fill(option)
    page.get_by_role("option", name=option).first.click()


def enter(page, label, text):
    settle(page)
    field = page.get_by_label(label, exact=True)
    field.fill(text)
    field.press("Enter")


def headline(page):
    return page.locator(".st-key-finding-top")


def chart(page, key):
    """Something drawn in the chart, so an empty frame does not count."""
    return (
        page.locator(f".st-key-{key} .cartesianlayer")
        .locator(".point, image, .js-line, .js-fill")
        .first
    )
