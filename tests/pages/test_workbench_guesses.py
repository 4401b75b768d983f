"""A launch that the workbench guesses gives the answer that `gridstride simulate` would."""

import pytest

from tests.pages.driving import opened, press, text_of
from tests.pages.test_kernel import ADD, analysed, edit, open_tab, pasted, result_of

INDEX = "blockIdx.x * blockDim.x + threadIdx.x"


def launch_problems(page):
    return page.session_state["workbench.last_result"].launch_problems


def error_kinds(page):
    return {error.kind for error in result_of(page).errors}


def test_a_guesss_warnings_are_shown_until_the_launch_is_changed():
    page = pasted(ADD.replace(INDEX, "threadIdx.x"))
    (problem,) = launch_problems(page)
    assert "blockIdx" in problem
    assert "never reads blockIdx" in text_of(page)
    assert not launch_problems(edit(page, values="n = 8"))


def test_a_warning_goes_when_its_cause_is_fixed():
    page = pasted(ADD.replace("+= x[i]", '= nanf("")'))
    assert launch_problems(page)
    assert not launch_problems(edit(page, code=ADD))


def test_a_launch_that_fitted_a_wrong_index_is_not_held_against_the_right_one():
    page = pasted(ADD.replace(INDEX, "blockIdx.x + blockDim.x + threadIdx.x"))
    result = result_of(edit(page, code=ADD))
    assert not result.errors
    assert not any(block.is_idle for block in result.blocks)


def test_an_edit_that_breaks_the_bounds_check_is_caught():
    page = pasted(ADD)
    assert error_kinds(edit(page, code=ADD.replace("i < n", "i <= n"))) == {"out_of_bounds"}
    assert not error_kinds(edit(page, code=ADD))


def launch_and_verdict(page):
    fields = [page.session_state[f"custom.{name}"] for name in ("arguments", "values", "grid")]
    return fields, error_kinds(page), launch_problems(page)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y[i] += x[i / 2]", "y[i] += x[i]"),
        ("y[i / 2] = 1", "y[i] = 1"),
        ("y[i] += x[i]", "y[i] += x[i / 2]"),
        ("y[i] += x[i]", "y[i] += x[i + 1]"),
        ("y[i] = x[i]", "y[i] += x[i]"),
        ("y[i] = x[i]", "y[i] = logf(x[i])"),
    ],
)
def test_an_edited_kernel_gets_the_same_launch_and_verdict_as_a_pasted_one(before, after):
    earlier_code = ADD.replace("y[i] += x[i]", before)
    code = ADD.replace("y[i] += x[i]", after)
    page = pasted(earlier_code)
    edited = launch_and_verdict(edit(page, code=code))
    edit(page, code="__global__ void other(int* z) { *z = 1; }")
    assert edited == launch_and_verdict(edit(page, code=code))


def test_an_edit_of_the_arithmetic_does_not_infer_the_launch_again():
    page = pasted(ADD)
    guess = page.session_state["custom.last_guess"]
    for factor in (2, 3):
        edit(page, code=ADD.replace("x[i]", f"{factor} * x[i]"))
        assert page.session_state["custom.last_guess"] == guess


def test_a_block_typed_for_another_kernel_is_kept_and_one_click_replaces_it():
    page = edit(pasted(ADD), block="100")
    code = """__global__ void flip(float* x) {
      __shared__ float tile[32];
      tile[threadIdx.x] = x[threadIdx.x];
      __syncthreads();
      x[threadIdx.x] = tile[31 - threadIdx.x];
    }"""
    assert error_kinds(edit(page, code=code))
    press(page, "Work out the launch")
    assert not error_kinds(analysed(page))


def test_a_cap_that_cuts_off_a_kernel_with_no_grid_stride_loop_is_pointed_out():
    page = pasted(ADD)
    (problem,) = launch_problems(edit(page, **{"start.grid_cap": "8"}))
    assert "gridDim.x" in problem
    assert not launch_problems(edit(page, values="n = 256"))


def test_a_typed_grid_that_leaves_out_the_end_of_the_output_is_pointed_out():
    page = pasted(ADD)
    (problem,) = launch_problems(edit(page, values="n = 1000", block="256", grid="n // 256"))
    assert "last 928 bytes of the array `y` (4,000 bytes in total)" in problem
    assert not launch_problems(edit(page, grid="4"))
    assert launch_problems(edit(page, values="n = 10000000"))


def test_a_small_typed_grid_is_enough_for_a_grid_stride_loop():
    loop = ADD.replace("if (i < n)", "for (; i < n; i += blockDim.x * gridDim.x)")
    page = edit(pasted(loop), values="n = 1000", block="256", grid="3")
    assert not launch_problems(page)
    assert not launch_problems(edit(page, values="n = 1000000", grid="1000"))


def test_a_typed_grid_that_covers_part_of_an_examples_output_is_pointed_out():
    page = analysed(opened("kernel"))
    assert not launch_problems(page)
    assert launch_problems(edit(page, grid="2, 2"))


def test_a_kernel_that_only_prints_shows_its_output():
    code = '__global__ void hello() { printf("first %d\\n", threadIdx.x); }'
    page = pasted(code)
    open_tab(page, "Output")
    assert "first 0" in page.code[0].value
    assert "second 0" in result_of(edit(page, code=code.replace("first", "second"))).stdout
