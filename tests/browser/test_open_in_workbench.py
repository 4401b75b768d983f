"""Explore's button that opens a built-in kernel in the workbench."""

import re

from tests.browser.driving import expect, headline


def test_the_owner_opens_the_kernel_for_the_same_gpu(visit):
    page = visit("explore?op=tile&preset=after&device=a100", owner=True)
    page.get_by_role("button", name="Open this kernel in the workbench").click()
    expect(page).to_have_url(re.compile(r"/kernel\?.*gpu=a100", re.I))
    expect(headline(page)).to_contain_text("tile_element_per_thread")  # It has been simulated.
