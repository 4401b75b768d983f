"""The controls of the form on the Your kernel page.

Each field's value is in the session state under `custom.<field name>`, and `BLANK_FORM` lists the
fields. The page reads them from there, so it can analyse the form before it draws the controls.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
import streamlit as st

from gridstride.kernels.planning.call import MAX_ALIGNMENT
from gridstride.kernels.planning.dtypes import ALL_DTYPES
from gridstride.pages.widgets.kernel_form import BLANK_FORM, COLUMNS, ROLES, rows_as_text
from gridstride.pages.widgets.tab_state import preserve_keys, preserved_control

# Keys in the session state.
COMPILE_ENABLED = "custom.compiling"  # This is False while saved source awaits the user's review.
ARRAY_FILES = "custom.files"  # The uploaded .npy files, by name.
EXAMPLE = "custom.example"  # The selected example.
LOADED_EXAMPLE = "custom.example.loaded"  # The example that was last loaded into the form.
LOADED_CODE = "custom.loaded_code"  # The source that was last loaded, before any edits.
LAST_GUESS = "custom.last_guess"  # The fields as an example or a guess last filled them in.
_ROWS = "custom.arguments"
_TABLE_VERSION = "custom.table"  # A counter in the table's key. Increasing it replaces the table.

# These keys hold what the page remembers about the current source. Loading another clears them.
LAST_RESULT = "workbench.last_result"
EARLIER_TEXTS = "workbench.earlier_texts"  # The source and its headers at the last rerun.
EARLIER_KERNELS = "workbench.earlier_kernels"  # The kernels that were last found in them.
SHOWN_FILE = "workbench.shown_file"  # The header in the editor, or "" for the main file.
SELECTED_LINE = "workbench.selected_line"
SIMULATE_IN_FULL = "workbench.simulate_in_full"
OFFERS_TO_RUN = "workbench.offers_to_run"  # The page says that Ctrl+Enter runs the host code.
GUESSED_ACCESSES = "workbench.guessed_accesses"  # How the guessed launch used its arrays.
_SOURCE_KEYS = (
    LAST_RESULT,
    GUESSED_ACCESSES,
    EARLIER_TEXTS,
    EARLIER_KERNELS,
    SHOWN_FILE,
    SELECTED_LINE,
    SIMULATE_IN_FULL,
    OFFERS_TO_RUN,
)

_ALIGNMENTS = [str(2**power) for power in reversed(range(MAX_ALIGNMENT.bit_length()))]


def fill_form(values: Mapping[str, Any]) -> None:
    """Set some of the form's fields. Call this before their controls are drawn."""
    st.session_state.update({f"custom.{name}": value for name, value in values.items()})
    if "arguments" in values:
        st.session_state[_TABLE_VERSION] = st.session_state.get(_TABLE_VERSION, 0) + 1


def replace_form(values: Mapping[str, Any], may_compile: bool) -> None:
    """Put a different source in the form. Unless `may_compile` is set, it waits for a click."""
    fill_form(values)
    st.session_state[COMPILE_ENABLED] = may_compile
    for key in _SOURCE_KEYS:
        st.session_state.pop(key, None)


def init_form() -> None:
    """Make the form's fields survive a reload, and start with a blank form in a new session."""
    preserve_keys(
        COMPILE_ENABLED,
        ARRAY_FILES,
        LAST_GUESS,
        LOADED_EXAMPLE,
        LOADED_CODE,
        SHOWN_FILE,
        SELECTED_LINE,
        *(f"custom.{name}" for name in BLANK_FORM),
    )
    if _ROWS not in st.session_state:
        fill_form(BLANK_FORM)


def whole_form() -> dict[str, Any]:
    """Return the current value of every field."""
    form = {
        name: st.session_state.get(f"custom.{name}", blank) for name, blank in BLANK_FORM.items()
    }
    return form | {"kernel": form["kernel"] or ""}


def source_texts() -> tuple[str, ...]:
    """Return the text of the source and of each of its headers."""
    form = whole_form()
    return form["code"], *form["headers"].values()


def compiler_controls() -> None:
    with st.expander("Compiler"):
        st.text_input(
            "Compiler options",
            help="Example: `--use_fast_math -std=c++20`.",
            **_field_state("options"),
        )
        help_text = (
            "List the folders to search for headers, separated by semicolons. The folders must be "
            "on the machine that runs the app."
        )
        st.text_input("Include folders", help=help_text, **_field_state("include"))


def kernel_control(place: Any, kernels: Sequence[str], on_change: Callable[[], None]) -> None:
    """Draw the box that selects a kernel. It also accepts a name such as `saxpy<__half>`."""
    selected = whole_form()["kernel"]
    st.session_state["custom.kernel"] = selected or None
    place.selectbox(
        "Kernel",
        [name for name in dict.fromkeys([*kernels, selected]) if name],
        None,
        placeholder="Kernel",
        accept_new_options=True,
        label_visibility="collapsed",
        on_change=on_change,
        **_field_state("kernel"),
    )


def launch_controls() -> None:
    """Draw the fields that shape the launch: its grid, block, grid cap and alignment."""
    form = whole_form()
    controls = st.container(key="launch-controls", gap="xsmall")
    sizes = controls.container(horizontal=True, gap="xsmall")
    help_text = (
        "Enter up to three sizes (x, y, z), separated by commas. A size can be an expression that "
        'uses the names defined in the "Arguments, sizes and constants" section.'
    )
    sizes.text_input("Grid", help=help_text, **_field_state("grid"))
    help_text = "Enter up to three sizes, such as `32, 8` or `32, block / 32`."
    sizes.text_input("Block", help=help_text, width=170, **_field_state("block"))
    knobs = controls.container(horizontal=True, gap="xsmall")
    expressions = " ".join(form[name] for name in ("grid", "block", "kernel", "values", "shared"))
    for name, (label, help_text) in _KNOB_FIELDS.items():
        if name == "grid_cap" or re.search(rf"\b{name}\b", expressions):
            knobs.text_input(label, help=help_text, **_field_state(f"start.{name}"))
    help_text = (
        "Each array's start address is a multiple of this many bytes. `cudaMalloc` aligns arrays "
        "to 256 bytes. A slice of a tensor may have a smaller alignment."
    )
    knobs.selectbox("Alignment", _ALIGNMENTS, help=help_text, **_field_state("alignment"))


def argument_controls(on_guess: Callable[[], None]) -> None:
    """Draw the table of arguments, and the values and constants that it can refer to."""
    st.caption("List the arguments in the order of the kernel's parameters.")
    _arguments_table()
    st.button(
        "Fill in from the kernel",
        help=(
            "Infer the arguments by simulating the kernel. If the source has a `<<<>>>` launch, "
            "gridstride starts from that launch. The inferred values overwrite the argument table "
            "and the Grid and Block fields."
        ),
        on_click=on_guess,
    )
    values_place, constants_place, shared_place = st.columns(3)
    values_place.text_area(
        "Values",
        placeholder="n = 2^24",
        height=122,
        help=(
            "Define names to use in size expressions, one per line, such as `n = 2^24`. An "
            "expression can also use your constants, `block` (threads per block), `grain` "
            "(elements per thread), `sms` (the GPU's SM count) and `blocks` (blocks in the "
            "launch). The available operations are + - * / ^, ceil, min and max."
        ),
        **_field_state("values"),
    )
    constants_place.text_area(
        "Constants",
        placeholder="TILE = 32",
        height=122,
        help=(
            "Define constants for macros, `constexpr` values or template parameters. You can "
            "sweep these constants and use them in size expressions."
        ),
        **_field_state("constants"),
    )
    help_text = "Enter a number or an expression, such as `block * 4`."
    shared_place.text_input("Dynamic shared bytes", help=help_text, **_field_state("shared"))


_KNOB_FIELDS = {
    "block": ("Block size", "This is the value of `block`, the number of threads per block."),
    "grain": ("Grain", "This is the value of `grain`, the number of elements per thread."),
    "grid_cap": (
        "Grid cap",
        "The maximum number of blocks along grid.x, such as `1024` or `4/sm` (4 per SM). To use a "
        "cap, the kernel needs a grid-stride loop. Tuning reports its speed-up relative to a "
        "launch with this cap.",
    ),
}
_TOLERANCE_FIELDS = {
    "rtol": (
        "rtol",
        "This is the relative tolerance for each element. The default is 4e-3 for float16, 3e-2 "
        "for bfloat16, 1e-4 for float32 and 1e-9 for float64. If you keep the default, "
        "gridstride also checks that the whole array's mean error is below a tighter limit.",
    ),
    "atol": (
        "atol",
        "This is the absolute tolerance. If you set it, a float is correct when its error is at "
        "most atol + rtol × |reference value|. If you leave it empty, gridstride judges each "
        "element's error relative to the magnitude of the neighbouring elements.",
    ),
    "fixed_inputs": (
        "Fixed inputs",
        "As an extra correctness check, gridstride reruns configurations with random floats in "
        "the input arrays. List any arrays that must keep their initial values, such as an array "
        "that must stay sorted.",
    ),
}


def tuning_controls() -> None:
    """Draw the fields that say what to search, and how closely the outputs must agree."""
    sweep_place, restrictions_place, budget_place = st.columns([2, 1, 1])
    sweep_place.text_area(
        "Values to sweep",
        placeholder="grid_cap = 1..8/sm, none\nblock = 128, 256, 512",
        height=122,
        help=(
            "On each line, name a knob or a constant and list its values. Leave this empty to "
            "use the defaults."
        ),
        **_field_state("sweep"),
    )
    restrictions_place.text_area(
        "Restrictions",
        placeholder="TILE % ROWS == 0",
        height=122,
        help="Enter one condition per line. A configuration that fails any of them is skipped.",
        **_field_state("restrictions"),
    )
    help_text = "Search for this many seconds. Leave this empty to try every configuration."
    budget_place.text_input("Time budget (s)", help=help_text, **_field_state("budget"))
    st.caption(
        "Each configuration's output is compared with the output of a baseline launch. The "
        "baseline uses the settings on the Grid tab, but with no grid cap."
    )
    for place, (name, (label, help_text)) in zip(
        st.columns(len(_TOLERANCE_FIELDS)), _TOLERANCE_FIELDS.items(), strict=True
    ):
        place.text_input(label, help=help_text, **_field_state(name))


def _arguments_table() -> None:
    """Draw the editable table of kernel arguments. If it has been edited, rerun the page."""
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
                "If a parameter is a struct or a vector type, add a row for each of its members, "
                "in order. Use names such as `image.width` and `image.pixels`."
            )
        ),
        "dtype": select_column(options=list(ALL_DTYPES), default="float32"),
        "role": select_column(
            options=ROLES,
            help=(
                "Use `both` for an array that the kernel reads and writes. That array's contents "
                "are restored before each launch. Use `scratch` for an array whose contents "
                "should not be checked. Use `global` for a `__constant__` or `__device__` array, "
                "and enter the name that it has in the source."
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
                "The index of the array element that the kernel's pointer points to. Set an "
                "offset if the kernel uses negative indices, as a stencil with a halo does."
            )
        ),
        "alignment": text_column(
            help=(
                "This array's alignment, in bytes. A value here overrides the Alignment setting "
                "on the Grid tab."
            )
        ),
        "fold": text_column(
            help=(
                "If each block writes a partial result, enter the operation that combines the "
                "results: sum, max or min. If each block writes several values, such as 256 "
                "histogram bins, add the number of values, as in `sum to 256`."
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
    rows = rows_as_text(edited.to_dict("records"))
    if rows != rows_as_text(st.session_state[_ROWS]):
        st.session_state[_ROWS] = rows
        st.rerun()  # The analysis used the rows as they were before this edit.


def _field_state(name: str) -> dict[str, Any]:
    """Return the widget arguments that store a field's value and preserve it across reloads."""
    return preserved_control(f"custom.{name}")
