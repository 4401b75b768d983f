"""The workbench on the Your kernel page, driven without a browser."""

import json

import pytest

from gridstride.pages.widgets.saved_work import SavedWork
from tests.kernels.targets.describing import SAXPY
from tests.pages.driving import (
    choose,
    figures_of,
    finish,
    opened,
    press,
    tables_of,
    text_of,
    tone_of,
)

ADD = """__global__ void add(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += x[i];
}"""


def analysed(page):
    """Rerun the page as its timer would, until no step of the analysis is running."""
    while "workbench.task" in page.session_state and (task := page.session_state["workbench.task"]):
        task.wait(120)
        assert not page.run().exception
    return page


def edit(page, **fields):
    for name, value in fields.items():
        page.session_state[f"custom.{name}"] = value
    assert not page.run().exception
    return analysed(page)


def pasted(code, **link):
    return edit(analysed(opened("kernel", **link)), code=code)


def open_tab(page, name):
    page.session_state["workbench.tab"] = name
    assert not page.run().exception


def result_of(page):
    return page.session_state["workbench.last_result"].result


def test_without_the_token_there_is_nowhere_to_put_code():
    page = opened("kernel", token="a-guess", example="saxpy")
    assert "Enter the start-up token" in text_of(page)
    assert not page.get("bidi_component")
    assert [button.key for button in page.button] == ["sync-button"]


def test_pasted_source_compiles_for_any_gpu_with_its_arguments_filled_in():
    page = pasted(SAXPY)
    assert [row["name"] for row in page.session_state["custom.arguments"]] == ["n", "a", "x", "y"]
    choose(page, "GPU", "t4")
    open_tab(analysed(page), "PTX")
    assert ".target sm_75" in page.code[0].value
    assert ".loc" not in page.code[0].value
    open_tab(page, "SASS")
    assert "LDG" in page.code[0].value
    assert "/*0000*/" in page.code[0].value.splitlines()[1]


def test_an_error_is_shown_at_its_line_and_a_constant_fixes_it():
    page = pasted(SAXPY.replace("a * x", "SCALE * x"))
    assert "does not compile at line 4" in text_of(page)
    press(page, "Guess the missing constants")
    assert result_of(analysed(page)).kernel.startswith("saxpy")


def test_a_rename_is_followed_and_so_is_a_change_to_the_indices():
    page = pasted(ADD)
    assert result_of(edit(page, code=ADD.replace("add", "vector_add"))).kernel == "vector_add"
    edit(page, code="__global__ void vector_add(float4* x) { x[blockIdx.z].x = 1; }")
    assert result_of(page).geometry.grid[2] > 1


def test_the_launch_is_kept_while_the_signature_is_and_an_edited_table_always_is():
    page = edit(pasted(ADD), values="n = 1000")
    edit(page, code=ADD.replace("x[i]", "x[i / 2]"))
    assert result_of(page).geometry.blocks == 4
    rows = [dict(row) for row in page.session_state["custom.arguments"]]
    rows[0]["initial"] = "ones"
    page.session_state["custom.table"] += 1
    edit(page, arguments=rows, code=ADD.replace("int n", "int n, int unused"))
    assert page.session_state["custom.arguments"] == rows
    press(page, "Work out the launch")
    assert len(analysed(page).session_state["custom.arguments"]) == 4
    assert result_of(page).geometry.blocks == 4


@pytest.mark.parametrize("is_uploaded", [True, False])
def test_an_examples_constant_does_not_override_a_later_source(is_uploaded):
    code = """#define TILE 16
    __global__ void transpose(float* x) {
      __shared__ float tile[TILE];
      tile[threadIdx.x % TILE] = 1;
      __syncthreads();
      x[threadIdx.x] = tile[0];
    }"""
    page = analysed(opened("kernel", example="transpose"))
    if is_uploaded:
        page.file_uploader(key="custom.uploads").upload("mine.cu", code.encode()).run()
        analysed(page)
    else:
        edit(page, code=code)
    assert result_of(page).geometry.resources.static_shared == 16 * 4


def test_every_kernel_is_listed_with_the_instances_that_the_source_uses():
    code = """#include "more.cuh"
    template <class T, int N> __global__ void total(T* x) { x[threadIdx.x] = N; }
    template __global__ void total<double, 128>(double*);"""
    header = "__global__ void in_header(int* x) { x[threadIdx.x] = 1; }"
    page = edit(analysed(opened("kernel")), code=code, headers={"more.cuh": header})
    open_tab(page, "Kernels")
    table = tables_of(page)["kernels"]
    assert table["kernel"][1:] == ["total<double, 128>", "in_header"]
    assert all(int(text) > 0 for text in table["registers"][1:])


def test_the_iterations_of_a_loop_can_be_stepped_through():
    page = pasted(SAXPY)
    edit(page, **{"start.grid_cap": "2", "values": "n = 4096"})
    iteration = next(field for field in page.number_input if field.label == "Iteration")
    iteration.set_value(3).run()
    (figure,) = figures_of(page)
    assert json.loads(figure)["data"][1]["customdata"][0] == 2 * (2 * 256) * 4


def test_a_kernel_with_bounds_a_namespace_and_no_output_still_shows_what_it_compiled_to():
    code = "namespace my { __global__ void __launch_bounds__(128) k(const float* x, int n) {} }"
    page = pasted(code)
    assert "no output to check" in text_of(page)
    open_tab(page, "PTX")
    assert ".maxntid 128" in page.code[0].value


def test_the_first_guess_starts_within_the_kernels_launch_bounds():
    page = pasted(SAXPY.replace("__global__ void", "__global__ void __launch_bounds__(128)"))
    assert result_of(page).geometry.block == (128, 1, 1)
    assert not result_of(page).errors


def test_a_draft_from_before_the_workbench_opens_and_waits_for_a_click_even_after_an_edit():
    columns = ("name", "dtype", "role", "length", "value")
    rows = [
        ("x", "float32", "in", "n", ""),
        ("y", "float32", "both", "n", ""),
        ("n", "int32", "scalar", "", "n"),
    ]
    draft = {
        "saved": None,
        "texts": {"code": ADD, "kernel": "add", "values": "n = 512"},
        "headers": {},
        "arguments": [dict(zip(columns, row, strict=True)) for row in rows],
        "array_files": {},
        "last_guess": {},
        "example": None,
    }
    SavedWork.of_owner().write("draft.kernel.0123abcd", draft)
    page = edit(opened("kernel", draft="0123abcd"), code=f"{ADD}\n")
    assert "workbench.last_result" not in page.session_state
    press(page, "Compile")
    assert result_of(analysed(page)).geometry.blocks == 2


def test_pasting_and_pressing_tune_is_enough(pretend_gpu):
    page = pasted(SAXPY)
    assert not pretend_gpu.requests
    press(page, "Tune")
    finish(page, "custom.job")
    assert "Tied with the best" in text_of(page)


def test_the_estimate_is_in_the_verdict_the_time_tab_and_the_pinned_comparison():
    page = analysed(opened("kernel", example="transpose"))
    choose(page, "GPU", "t4")
    metric = analysed(page).metric[0]
    assert metric.label.replace("\\", "") == "Latency (estimated, T4)"
    assert "Fixing this would save an estimated" in text_of(page)
    open_tab(page, "Time")
    assert "No error band is known" in text_of(page)
    press(page, "Pin")
    table = tables_of(page)["pinned"]
    assert (table["pinned"][1], table["change"][1]) == (metric.value.replace("\\", ""), "same")


def test_a_measured_latency_joins_the_result_and_the_pinned_comparison(pretend_gpu):
    def measured(page):
        return [metric for metric in page.metric if "measured" in metric.label]

    page = pasted(SAXPY)
    press(page, "Pin")
    press(page, "Launch")
    finish(page, "custom.job")
    latency = measured(page)[0].value.replace("\\", "")
    edit(page, **{"start.block": "64"})
    assert not measured(page)
    table = tables_of(page)["pinned"]
    assert (table["pinned"][1], table["current"][1]) == (latency, "not launched")
    press(page, "Launch")
    finish(page, "custom.job")
    assert tables_of(page)["pinned"]["current"][1] == measured(page)[0].value.replace("\\", "")


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["saxpy", "reduction", "transpose"])
def test_each_example_tunes(name):
    page = opened("kernel", example=name)
    press(page, "Tune")
    finish(page, "custom.job")
    assert not page.error
    assert "launch_tuned" in page.code[0].value


def test_going_from_one_example_to_another_leaves_nothing_to_restore():
    page = analysed(opened("kernel", example="saxpy"))
    edit(page, example="reduction")
    assert result_of(page).kernel == "sum"
    assert "custom.replaced" not in page.session_state
    assert not SavedWork.of_owner().keys("draft.kernel")


def test_a_guess_that_failed_does_not_replace_the_launch_after_a_later_edit():
    page = edit(pasted(ADD), grid="3")
    edit(page, code="__global__ void add(float** x) { x[0][0] = 1; }")
    press(page, "Fill in from the kernel")
    edit(analysed(page), code=ADD)
    assert result_of(page).geometry.blocks == 3


def test_launch_times_an_earlier_version_too(pretend_gpu):
    pretend_gpu.latency = lambda plan: 80 if plan.kernel.name == "earlier" else 40
    page = pasted(ADD)
    uploader = next(field for field in page.file_uploader if field.label == "Earlier version")
    uploader.upload("old.cu", ADD.replace("+=", "= y[i] +").encode()).run()
    press(page, "Launch")
    finish(page, "custom.job")
    assert len(page.session_state["custom.job"].result.run.totals) == 2
    assert "× faster" in text_of(page)


def test_the_limits_tab_finds_the_size_at_which_an_index_overflows():
    page = analysed(opened("kernel", example="saxpy"))
    open_tab(page, "Limits")
    page.session_state["workbench.limits_task"].wait(120)
    open_tab(page, "Limits")
    assert "1,073,741,825" in text_of(page)
    assert tone_of(page, "limits") == "warning"


def test_a_bad_definition_is_reported_with_the_label_of_its_field():
    page = edit(pasted(ADD), constants="TILE")
    assert """'TILE' in the "Constants" field""" in text_of(page)
