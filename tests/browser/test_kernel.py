import tomllib

from benchmarks.browsing import wait_until_idle
from tests.browser.driving import chart, downloaded, enter, expect, headline, pick, press, upload
from tests.conftest import TOKEN
from tests.kernels.targets.describing import SAXPY


def paste(page, code):
    wait_until_idle(page)
    page.get_by_role("textbox", name="CUDA C++").fill(code)
    page.get_by_role("textbox", name="CUDA C++").blur()


def test_it_needs_the_token_which_then_leaves_the_address_and_serves_new_tabs(visit):
    page = visit("kernel?example=saxpy")
    expect(headline(page)).to_contain_text("needs the start-up token")
    enter(page, "Start-up token", "a-guess-that-is-long-enough")
    expect(page.get_by_text("That is not this server's token")).to_be_visible()
    expect(page.get_by_role("button", name="Compile")).to_have_count(0)

    owner = visit("kernel?example=saxpy", owner=True)
    expect(headline(owner)).to_contain_text("press Compile")
    wait_until_idle(owner)
    assert TOKEN not in owner.url
    expect(visit("kernel", beside=owner).get_by_role("button", name="Compile")).to_be_visible()


def test_a_pasted_kernel_is_compiled_for_any_gpu_saved_and_opened_again(visit):
    page = visit("kernel", owner=True)
    paste(page, SAXPY.replace("a * x[i]", "b * x[i]"))
    press(page, "Compile")
    expect(headline(page)).to_contain_text('Line 4: identifier "b" is undefined')
    paste(page, SAXPY)
    pick(page, "GPU", "T4")
    expect(page.get_by_text("Compiled for the T4")).to_be_visible()
    expect(chart(page, "occupancy-block")).to_be_attached()
    expect(page.get_by_text(".target sm_75")).to_be_attached()
    assert "saxpy" not in page.url
    file = downloaded(page, "Save the description")
    assert [each["name"] for each in tomllib.loads(file.decode())["arguments"]] == [*"naxy"]

    again = visit("kernel", owner=True)
    upload(again, "mine.toml", file)
    expect(again.get_by_role("textbox", name="CUDA C++")).to_have_value(SAXPY)
    expect(headline(again)).to_contain_text("press Compile")


def test_an_untouched_guess_follows_the_kernel_and_an_example_can_be_undone(visit):
    page = visit("kernel", owner=True)
    paste(page, SAXPY)
    press(page, "Compile")
    expect(headline(page)).to_contain_text("registers")
    paste(page, code := "__global__ void rows(float4* x) { x[blockIdx.z].x = 1; }")
    expect(page.get_by_role("textbox", name="Grid", exact=True)).to_have_value("1, 1, n_z")
    wait_until_idle(page)
    assert b"4 * n_z" in downloaded(page, "Save the description")
    page.get_by_role("radio", name="reduction").click()
    page.get_by_role("button", name="Restore your kernel").click()
    expect(page.get_by_role("textbox", name="CUDA C++")).to_have_value(code)


def test_a_kernel_with_bounds_a_namespace_and_no_output_still_shows_what_it_compiled_to(visit):
    page = visit("kernel", owner=True)
    code = "namespace my { __global__ void __launch_bounds__(128) k(const float* x, int n) {} }"
    paste(page, code)
    press(page, "Compile")
    expect(page.get_by_test_id("stAlert")).to_contain_text("has no output to check")
    expect(page.get_by_role("cell", name="1 to 128")).to_be_visible()
    expect(page.get_by_text(".maxntid 128")).to_be_attached()
    paste(page, code.replace("const ", ""))
    expect(page.get_by_text("A block can have at most 128 threads")).to_be_visible()
    expect(headline(page)).to_contain_text("block size of 128, occupancy is")
