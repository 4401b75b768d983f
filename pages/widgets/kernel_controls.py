"""The controls of the form on the Your kernel page.

Each field's value is in the session state under `custom.<field name>`, and `BLANK_FORM` lists the
fields. A function that draws a control returns what the user entered, without validating it.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import streamlit as st

from gridstride.explore.workloads.kernel_declarations import find_kernel_declarations
from gridstride.kernels.planning.dtypes import ALL_DTYPES
from gridstride.kernels.targets.source.description import MAX_CODE_BYTES
from gridstride.pages.widgets.kernel_form import BLANK_FORM, COLUMNS, ROLES
from gridstride.pages.widgets.tab_state import preserve_keys, preserved_control

# Keys in the session state.
COMPILE_ENABLED = "custom.compiling"  # True once the user has asked to compile this source.
ARRAY_FILES = "custom.files"  # The uploaded .npy files, by name.
EXAMPLE = "custom.example"  # The selected example.
LOADED_EXAMPLE = "custom.example.loaded"  # The example that was last loaded into the form.
LAST_GUESS = "custom.last_guess"  # The fields that were last guessed from the compiled kernel.
_ROWS = "custom.arguments"
_TABLE_VERSION = "custom.table"  # A counter in the table's key. Increasing it replaces the table.


def fill_form(values: Mapping[str, Any]) -> None:
    """Set some of the form's fields. Call this before their controls are drawn."""
    st.session_state.update({f"custom.{name}": value for name, value in values.items()})
    if "arguments" in values:
        st.session_state[_TABLE_VERSION] = st.session_state.get(_TABLE_VERSION, 0) + 1


def init_form() -> None:
    """Make the form's fields survive a reload, and start with a blank form in a new session."""
    preserve_keys(
        COMPILE_ENABLED,
        ARRAY_FILES,
        LAST_GUESS,
        LOADED_EXAMPLE,
        *(f"custom.{name}" for name in BLANK_FORM),
    )
    if _ROWS not in st.session_state:
        fill_form(BLANK_FORM)


def field_values(*names: str) -> dict[str, Any]:
    """Return the current values of the named fields."""
    return {name: st.session_state.get(f"custom.{name}", BLANK_FORM[name]) for name in names}


def source_controls() -> tuple[str, list[str]]:
    """Draw the source editor. Return the source and the kernel names to offer for it."""
    code = st.container(key="source").text_area(
        "CUDA C++",
        height=250,
        placeholder="__global__ void scale(float* x, float by, int n) { … }",
        help=(
            "Paste a kernel, a whole file with its host code, or PTX. If the code needs headers, "
            "upload them in the sidebar."
        ),
        on_change=st.session_state.update,
        args=({EXAMPLE: None},),  # Edited source is no longer the example.
        **_field_state("code"),
    )
    declared = [
        declaration.kernel for declaration in find_kernel_declarations(code[:MAX_CODE_BYTES])
    ]
    selected = st.session_state["custom.kernel"]
    if not _may_be_in_source(selected, code, declared):
        selected = declared[0] if declared else None
        st.session_state["custom.kernel"] = selected
    names = [name for name in (selected, *declared) if name]
    return code, list(dict.fromkeys(names))


def _may_be_in_source(kernel: str | None, code: str, declared: list[str]) -> bool:
    """Return whether the source could still define the kernel that the user selected or typed.

    `declared` lists the kernels that were detected in the source, and may be incomplete.
    """
    name = (kernel or "").partition("<")[0].strip()
    if not name:
        return False
    if not declared:
        return True
    is_in_namespace = any(other.partition("<")[0].endswith(f"::{name}") for other in declared)
    if is_in_namespace and name not in declared:
        return False
    return all(part in code for part in name.split("::"))


def compiler_controls() -> dict[str, Any]:
    """Draw the compiler's controls. Return its options, include folders and uploaded headers."""
    with st.expander("Compiler"):
        options = st.text_input(
            "Compiler options",
            help="Example: `--use_fast_math -std=c++20`.",
            **_field_state("options"),
        )
        help_text = "List folders on the machine that runs the app, separated by semicolons."
        include = st.text_input("Include folders", help=help_text, **_field_state("include"))
    return {"options": options, "include": include, **field_values("headers")}


def kernel_control(place: Any, kernels: list[str]) -> str:
    help_text = (
        "If the kernel is a template, include its arguments, as in `saxpy<__half>`. An "
        "argument can be a name that you defined under Constants."
    )
    return (
        place.selectbox(
            "Kernel",
            kernels,
            None,
            placeholder="Select or type a name",
            accept_new_options=True,
            help=help_text,
            **_field_state("kernel"),
        )
        or ""
    )


def constants_control(place: Any) -> str:
    help_text = (
        "Define constants for macros, `constexpr` values or template parameters. You can "
        "sweep these constants and use them in size expressions."
    )
    text: str = place.text_area(
        "Constants",
        placeholder="TILE = 32",
        height=122,
        help=help_text,
        **_field_state("constants"),
    )
    return text


_LAUNCH_FIELDS = {
    "grid": (
        "Grid",
        "Enter up to three sizes (x, y, z), separated by commas. The grid cap limits only grid.x.",
    ),
    "block": ("Block", "Enter up to three sizes, such as `32, block / 32`."),
    "shared": ("Dynamic shared bytes", "Enter a number or an expression, such as `block * 4`."),
}
_BASELINE_FIELDS = {
    "start.block": (
        "Block size",
        "This is the starting value of `block`, the knob for the number of threads per block.",
    ),
    "start.grain": (
        "Grain",
        "This is the starting value of `grain`, the knob for the number of elements per thread.",
    ),
    "start.grid_cap": (
        "Grid cap",
        "Enter the grid cap that you use today. The speed-up is measured against a launch with "
        "this cap.",
    ),
    "rtol": (
        "rtol",
        "This is the relative tolerance for each element. The default is 4e-3 for float16, 3e-2 "
        "for bfloat16, 1e-4 for float32 and 1e-9 for float64. If you keep the default, "
        "gridstride also checks that the whole array's mean error is below a tighter limit.",
    ),
    "atol": (
        "atol",
        "This is the absolute tolerance. If you set it, a float is correct when its error "
        "is at most atol + rtol × |reference value|. If you leave it empty, each element's "
        "error is measured relative to the magnitude of nearby values.",
    ),
    "fixed_inputs": (
        "Fixed inputs",
        "gridstride also checks configurations with the inputs replaced by random floats. "
        "List any inputs that must not be replaced, such as an array that must stay sorted.",
    ),
}


def launch_controls(values_place: Any, sweep_place: Any) -> dict[str, Any]:
    """Draw the launch, search and tolerance fields, and return their text by field name."""
    texts: dict[str, Any] = {}
    texts["values"] = values_place.text_area(
        "Values",
        placeholder="n = 2^24",
        height=122,
        help=(
            "Define named values for size expressions. An expression can also use `block`, "
            "`grain`, `sms`, `blocks` and your constants. The available operations are + - * / "
            "^, ceil, min and max."
        ),
        **_field_state("values"),
    )
    texts["sweep"] = sweep_place.text_area(
        "Values to sweep",
        placeholder="grid_cap = 1..8/sm, none\nblock = 128, 256, 512",
        height=122,
        help=(
            "On each line, name a knob or a constant and list its values. Leave this empty to "
            "use the defaults."
        ),
        **_field_state("sweep"),
    )
    texts |= _text_row(_LAUNCH_FIELDS, [2, 1, 1])
    with st.expander("Restrictions and time budget"):
        restrictions_place, budget_place = st.columns([3, 1])
        help_text = (
            "Enter one condition per line. A configuration that fails any of them is skipped."
        )
        texts["restrictions"] = restrictions_place.text_area(
            "Restrictions",
            placeholder="TILE % ROWS == 0",
            help=help_text,
            **_field_state("restrictions"),
        )
        help_text = "Search for this many seconds. Leave this empty to try every configuration."
        texts["budget"] = budget_place.text_input(
            "Time budget (s)", help=help_text, **_field_state("budget")
        )
    with st.expander("Baseline and tolerance"):
        st.caption(
            "The baseline is the configuration whose output is assumed to be correct. It "
            "uses the knob values below and has no grid cap. All other configurations are "
            "checked against its output."
        )
        texts |= _text_row(_BASELINE_FIELDS, [1] * len(_BASELINE_FIELDS))
    return texts


def arguments_table() -> list[dict[str, Any]]:
    """Draw the editable table of kernel arguments, and return its rows."""
    key = f"{_TABLE_VERSION}.{st.session_state.get(_TABLE_VERSION, 0)}"
    # Streamlit stores edits relative to the initial rows, so those must not change while the table
    # is shown.
    if key not in st.session_state:
        st.session_state["custom.base"] = pd.DataFrame(
            st.session_state[_ROWS], columns=COLUMNS, dtype=object
        )
    text_column = st.column_config.TextColumn
    select_column = st.column_config.SelectboxColumn
    columns = {
        "name": text_column(
            help=(
                "Give a struct or a vector that is passed by value one row for each member, in "
                "order, with names such as `image.width` and `image.pixels`."
            )
        ),
        "dtype": select_column(options=list(ALL_DTYPES), default="float32"),
        "role": select_column(
            options=ROLES,
            help=(
                "Use `both` for an array that the kernel reads and writes. Its contents are "
                "restored before each launch. Use `scratch` for an array whose contents "
                "should not be checked. Use `global` for a `__constant__` or `__device__` "
                "array, and enter the name that it has in the source."
            ),
        ),
        "length": text_column(help="Enter an array's number of elements, such as `rows * cols`."),
        "value": text_column(help="Enter a scalar's value, such as `2.5` or `n`."),
        "initial": text_column(
            "initial contents",
            help=(
                "Enter one of: random (−1 to 1 for floats, 0 to 99 for integers), uniform(low, "
                "high), normal, permutation, offsets(end), zeros, ones, index, a number, or a "
                ".npy file."
            ),
        ),
        "expected": text_column(
            "expected output",
            help="Name a .npy file that holds the expected output. The array is then compared "
            "with that file instead of the baseline's output.",
        ),
        "offset": text_column(
            help=(
                "If the kernel reads before its pointer, as a stencil with a halo does, enter how "
                "many elements into the array that pointer is."
            )
        ),
        "fold": text_column(
            help=(
                "If each block writes a partial result, enter the operation that combines the "
                "results: sum, max or min. If each block writes several values, such as 256 "
                "histogram bins, give their number too: `sum to 256`."
            )
        ),
    }
    edited = st.data_editor(
        st.session_state["custom.base"],
        key=key,
        num_rows="dynamic",
        column_config=columns,
        hide_index=True,
        placeholder="",
    )
    rows: list[dict[str, Any]] = edited.to_dict("records")
    st.session_state[_ROWS] = rows
    return rows


def _text_row(fields: Mapping[str, tuple[str, str]], widths: list[int]) -> dict[str, str]:
    """Draw a row of text fields from their labels and help texts. Return their text by name."""
    return {
        name: place.text_input(label, help=help_text, **_field_state(name))
        for place, (name, (label, help_text)) in zip(
            st.columns(widths), fields.items(), strict=True
        )
    }


def _field_state(name: str) -> dict[str, Any]:
    """Return the widget arguments that store a field's value and preserve it across reloads."""
    return preserved_control(f"custom.{name}")
