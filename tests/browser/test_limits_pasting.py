"""Pastes on Launch limits add to what is known, and links carry what is not."""

from benchmarks.browsing import wait_until_idle
from tests.browser.driving import enter, expect, headline, pick, press, reload, tone

TRITON_ERROR = "out of resource: shared memory, Required: 131072, Hardware limit: 101376"


def box(page):
    return page.get_by_role("textbox", name="Paste a kernel launch")


def field(page, label):
    return page.get_by_role("textbox", name=label, exact=True)


def paste(page, text):
    expect(box(page)).to_be_visible()
    wait_until_idle(page)
    box(page).fill(text)
    box(page).blur()
    wait_until_idle(page)


def link_of(page):
    wait_until_idle(page)
    return f"limits?{page.url.partition('?')[2]}"


def test_pastes_add_up_across_a_reload_until_they_are_cleared(visit):
    page = visit("limits")
    paste(page, "ptxas info : Used 96 registers")
    expect(field(page, "Registers per thread")).to_have_value("96")
    reload(page)
    expect(box(page)).to_have_value("ptxas info : Used 96 registers")
    paste(page, "k<<<4096, 1024>>>(x)")
    expect(headline(page)).to_contain_text("breaks the registers limit")
    press(page, "Clear")
    expect(field(page, "Registers per thread")).to_have_value("")
    expect(box(page)).to_have_value("")


def test_a_paste_keeps_typed_fields_and_the_named_gpu(visit):
    page = visit("limits")
    pick(page, "GPU", "T4")
    enter(page, "grid.x", "777")
    enter(page, "Registers per thread", "72")
    paste(page, TRITON_ERROR)
    expect(headline(page)).to_contain_text("The T4 refuses")
    paste(page, "k<<<blocks, 128>>>(x)")
    expect(field(page, "block.x")).to_have_value("128")
    expect(field(page, "grid.x")).to_have_value("777")
    expect(field(page, "Registers per thread")).to_have_value("72")


def test_a_paste_picks_the_gpu_only_if_none_was_named(visit):
    page = visit("limits")
    paste(page, TRITON_ERROR)
    expect(headline(page)).to_contain_text("sm_86")
    page = visit("limits?gpu=h100")
    paste(page, TRITON_ERROR)
    expect(field(page, "Dynamic shared memory (bytes)")).to_have_value("131072")
    expect(headline(page)).to_contain_text("H100")


def test_what_is_unknown_stays_so_after_an_edit_and_in_a_link(visit):
    page = visit("limits?mistake=Too many registers")  # whose registers are not the user's
    paste(page, "k<<<blocks, 1024, bytes>>>(x)")
    expect(tone(page, "unknown")).to_be_visible()
    enter(page, "block.x", "512")
    for shown in (page, visit(link_of(page))):
        expect(shown.locator(".st-key-unchecked")).to_contain_text("512 threads")
        expect(headline(shown)).to_contain_text("grid, registers, shared memory")


def test_a_link_opened_after_a_paste_shows_its_own_launch(visit):
    for text in ("CUDA error: invalid configuration argument", "k<<<n, 2048>>>(x)", "hello"):
        page = visit("limits")
        paste(page, text)
        other = visit("limits?gpu=t4&grid.y=70000", beside=page)
        expect(headline(other)).to_contain_text("breaks the grid.y limit")
        expect(box(other)).to_have_value("")


def test_a_link_carries_an_overflow(visit):
    page = visit("limits")
    paste(page, "int r = 70000, c = 70000; k<<<r * c / 256, 256>>>(x);")
    expect(headline(page)).to_contain_text("overflows")
    expect(headline(visit(link_of(page)))).to_contain_text("overflows")
