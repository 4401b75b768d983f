"""The Your kernel page: compile, check and tune CUDA source that the user supplies.

The form holds a description: the source, its arguments and how to launch it. Nothing is compiled
until the user presses a button. Only the owner, who has the start-up token, may use this page.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.execution.devices import installed_gpu, unavailable_reason
from gridstride.explore.limits.compiled_file import guess_constants, infer_from_source
from gridstride.explore.limits.inspection import Inspection, inspect_source
from gridstride.explore.limits.kernel_check import KernelCheck, compiled_resources_row
from gridstride.explore.model.forecast import describe_forecast
from gridstride.explore.reading.documents import MAX_BYTES
from gridstride.explore.report.codegen.pull_request import KERNEL_FILE
from gridstride.explore.report.version_comparison import (
    DEFAULT_ALLOWED_SLOWDOWN,
    judge_versions,
    parse_earlier_version,
    with_earlier_version,
)
from gridstride.explore.request.source_request import (
    source_launch_request,
    source_tuning_request,
    starting_plan,
)
from gridstride.explore.search.sizes import RuleSizes
from gridstride.explore.workloads.inference.writing import InferredDescription
from gridstride.explore.workloads.kernel_declarations import launch_warnings
from gridstride.explore.workloads.kernel_file import description_to_toml
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.knobs import parse_knob_value
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.targets.source.description import (
    LAUNCH_KNOBS,
    KernelDescription,
    check_headers_and_options,
)
from gridstride.kernels.targets.source.source_unit import SourceUnit
from gridstride.pages.widgets import kernel_controls as form
from gridstride.pages.widgets.device import TimingOptions, gpu_control, timing_controls
from gridstride.pages.widgets.dispatch import sizes_control
from gridstride.pages.widgets.display import (
    download_button,
    escape_markdown,
    show_captions,
    show_finding,
    show_rows,
)
from gridstride.pages.widgets.jobs import (
    is_running,
    latest_result,
)
from gridstride.pages.widgets.kernel_drafts import draft_picker, save_draft
from gridstride.pages.widgets.kernel_files import loading_controls
from gridstride.pages.widgets.kernel_form import (
    BLANK_FORM,
    description_from_form,
    format_definitions,
    inferred_fields,
    parse_definitions,
    parse_folders,
)
from gridstride.pages.widgets.page import show_page
from gridstride.pages.widgets.probe import occupancy_section
from gridstride.pages.widgets.tab_state import preserve_keys
from gridstride.pages.widgets.tuning import show_previous_tuning, tuning_section
from gridstride.pages.widgets.uploads import upload_control
from gridstride.pages.widgets.visitor import current_user, token_control

# Keys in the session state.
JOB = "custom.job"
GUESS_REQUESTED = "custom.guess"
GUESSED_CONSTANTS = "custom.likely_constants"
IS_SINGLE_LAUNCH = "custom.launching"  # True after Launch is pressed, False after Tune.

MAX_COMPILER_MESSAGES = 8
MAX_SOURCE_LINE_CHARS = 300
MAX_LISTING_CHARS = 100_000


def kernel_page(headline: DeltaGenerator) -> None:
    """Draw the form, compile its source, and show the verdict and any measurements."""
    if not current_user().is_owner:
        ask_for_token(headline)
        return
    with st.sidebar:
        loading_controls()
        drafts_place = st.container()
        gpu = gpu_control(st)
        timing = timing_controls(st, st, on_cpu=False)
        compiler_fields = form.compiler_controls()
        read_sizes = sizes_control("custom.sizes", "n = 2^12..2^24")
        save_place = st.container()
    result_place = st.container()
    code, kernel_names = form.source_controls()
    save_draft()  # Save early too, because the browser may be closed during a long compile.
    with drafts_place:
        draft_picker()
    preserve_keys(IS_SINGLE_LAUNCH)
    button_row = st.container(key="after-edits")  # edits.js finds these buttons by this key.
    kernel_place, *button_places = button_row.columns([3, 1, 1, 1], vertical_alignment="bottom")
    kernel = form.kernel_control(kernel_place, kernel_names)
    messages_place = st.container()
    table_place = st.container()
    values_place, constants_place, sweep_place = st.columns([1, 1, 2])
    should_compile, should_measure = action_buttons(*button_places)

    fields = {**compiler_fields, "code": code, "kernel": kernel}
    try:
        inspection = compile_form(fields, gpu, should_compile)
    finally:  # Draw the rest of the form even if the input is invalid.
        fields["constants"] = form.constants_control(constants_place)
        with table_place:
            fields["arguments"] = arguments_section()
        fields |= form.launch_controls(values_place, sweep_place)
        with st.expander("Compare with an earlier version"):
            help_text = (
                "Upload an earlier version of this kernel as a source file, a description file "
                "or a saved run. When you press "
                "Launch, gridstride times the two versions alternately."
            )
            earlier = upload_control(
                "Earlier version", "custom.earlier", bytes, MAX_BYTES, help_text
            )
        save_draft()
    if inspection and inspection.built.messages:
        with messages_place:
            show_compiler_messages(inspection, code)
    if not code.strip():
        show_finding(
            "Paste a CUDA kernel, or start from an example in the sidebar.", place=headline
        )
        return
    if not inspection and not fields["arguments"]:
        show_finding(
            "Press Compile to fill in the kernel's arguments. Then check that they are right.",
            place=headline,
        )
        return
    try:
        description = description_from_form(fields, st.session_state.get(form.ARRAY_FILES, {}))
        download_button(
            "Save the description",
            description_to_toml(description),
            KERNEL_FILE,
            place=save_place,
            key="custom.save",
            width="stretch",
        )
        sizes = read_sizes(source_tuning_request(description, gpu))
        if earlier:
            earlier_version = parse_earlier_version(earlier.read(), earlier.name, description)
            description = with_earlier_version(description, earlier_version)
    except InputError:
        # A compile error takes priority over an error in the form, and is reported below.
        if not inspection or not inspection.built.errors:
            show_compiled_kernel(inspection, gpu)  # This is useful even without a valid launch.
            raise
    if inspection and inspection.built.errors:
        show_finding(inspection.built.problem, place=headline)
        return
    for warning in launch_warnings(description):
        result_place.warning(escape_markdown(warning))
    if not inspection:
        show_finding(
            "Review the source, then press Compile. Nothing runs until you press a button.",
            place=headline,
        )
        return
    verdict = KernelCheck(starting_plan(description, gpu), inspection.built)
    with result_place:
        should_start = should_measure and not verdict.problem
        measured_finding = show_measurement(description, sizes, timing, should_start)
    show_finding(measured_finding or verdict.finding, place=headline)
    show_compiled_kernel(inspection, gpu, verdict)


def ask_for_token(headline: DeltaGenerator) -> None:
    """Explain why the page is locked, and draw the field for the start-up token."""
    show_finding(
        "This page compiles and runs your code, so it needs the start-up token.", place=headline
    )
    st.caption(
        "The token is required because other users of this machine can reach the app too. The "
        "browser window that `gridstride` opens at start-up receives the token automatically."
    )
    token_control()


def action_buttons(
    compile_place: DeltaGenerator, launch_place: DeltaGenerator, tune_place: DeltaGenerator
) -> tuple[bool, bool]:
    """Draw the Compile button and, if a GPU is installed, the Launch and Tune buttons.

    Return whether to compile and whether to start measuring in this rerun.
    """
    gpu = installed_gpu()
    compile_pressed = compile_place.button(
        "Compile",
        type="secondary" if gpu else "primary",
        width="stretch",
        help="Compile the kernel without launching it.",
    )
    should_measure = False
    if gpu:
        is_busy = is_running(JOB)
        help_text = (
            "Time the starting configuration. If you upload an earlier version, the two versions "
            "are timed alternately."
        )
        launch_pressed = launch_place.button(
            "Launch", help=help_text, width="stretch", disabled=is_busy
        )
        tune_pressed = tune_place.button("Tune", type="primary", width="stretch", disabled=is_busy)
        should_measure = launch_pressed or tune_pressed
        if should_measure:
            st.session_state[IS_SINGLE_LAUNCH] = launch_pressed
    should_compile = compile_pressed or should_measure
    if should_compile:
        st.session_state[form.COMPILE_ENABLED] = True
    return should_compile, should_measure


def arguments_section() -> list[dict[str, Any]]:
    """Draw the table of kernel arguments and the button that fills it in. Return its rows."""
    st.markdown("**Arguments**, in the order of the kernel's parameters")
    rows = form.arguments_table()
    st.button(
        "Fill in from the kernel",
        help=(
            "Work out the arguments by simulating the kernel, starting from its `<<<>>>` line if "
            "the source has one. This replaces the contents of the table."
        ),
        on_click=st.session_state.update,
        args=({GUESS_REQUESTED: True, form.COMPILE_ENABLED: True},),
    )
    return rows


def compile_form(fields: dict[str, Any], gpu: GpuSpec, pressed: bool) -> Inspection | None:
    """Compile the form's source for a GPU, and guess its arguments or missing constants.

    Return None until the user has pressed a button. After that, every edit is compiled.
    """
    code = fields["code"]
    kernel = fields["kernel"]
    if not st.session_state.get(form.COMPILE_ENABLED) or not (kernel or pressed):
        return None
    if not kernel:
        raise InputError(
            "No `__global__` function was found in the source. Paste one, or type its name in "
            "the Kernel box."
        )
    current = form.field_values("constants", "start.block", "start.grain")
    constant_texts = parse_definitions(current["constants"], "the constants")
    constants = {name: parse_knob_value(name, text) for name, text in constant_texts.items()}
    starting_knobs = {
        name: parse_knob_value(name, current[f"start.{name}"] or LAUNCH_KNOBS[name])
        for name in ("block", "grain")
    }
    options = tuple(fields["options"].split())
    check_headers_and_options(fields["headers"], options)
    headers = tuple(fields["headers"].items())
    source = SourceUnit(code, "", (), headers, parse_folders(fields["include"]), options)
    with st.spinner("Compiling"):
        inspection = inspect_source(
            source.specialize(kernel, constants, starting_knobs), gpu.architecture
        )
    if not inspection.built.errors:
        guess_arguments(partial(infer_from_source, source, kernel, tuple(constants.items()), gpu))
    elif not constants and (guessed := guess_constants(inspection.built, code)):
        guessed_texts = {name: str(value) for name, value in guessed.items()}
        st.session_state[GUESSED_CONSTANTS] = format_definitions(guessed_texts)
    return inspection


def guess_arguments(infer: Callable[[], InferredDescription]) -> None:
    """Fill in the form's arguments, launch sizes and sweep by simulating the kernel with `infer`.

    An earlier guess is updated when the kernel changes, unless the user has edited the table of
    arguments and has not asked for a new guess. Values and sizes that the user typed are preserved.
    """
    size_fields = ("grid", "block", "shared", "start.block", "sweep")
    current = form.field_values("arguments", "values", *size_fields)
    last_guess = st.session_state.get(form.LAST_GUESS, {})
    is_requested = st.session_state.pop(GUESS_REQUESTED, False)
    is_edited = current["arguments"] and current["arguments"] != last_guess.get("arguments")
    if is_edited and not is_requested:
        return
    with st.spinner("Simulating the kernel to work out its arguments"):
        launch = infer().keys
    guess = inferred_fields(launch)
    if guess == last_guess and current["arguments"] and not is_requested:
        return
    values: dict[str, str] = {}
    if current["values"] != last_guess.get("values"):
        values = parse_definitions(current["values"], "the values")
    for name, text in launch["values"].items():
        values.setdefault(name, text)
    edited_sizes = {
        name: current[name]
        for name in size_fields
        if current[name] != last_guess.get(name, BLANK_FORM[name])
    }
    st.session_state[form.LAST_GUESS] = guess
    form.fill_form(guess | edited_sizes | {"values": format_definitions(values)})


def show_compiler_messages(inspection: Inspection, code: str) -> None:
    """Show the first compiler messages with their source lines, and offer any guessed constants."""
    lines = code.splitlines()
    for message in inspection.built.messages[:MAX_COMPILER_MESSAGES]:
        show_alert = st.error if message.is_error else st.warning
        show_alert(escape_markdown(str(message)))
        if message.line and message.line <= len(lines):
            st.code(f"{message.line}  {lines[message.line - 1][:MAX_SOURCE_LINE_CHARS]}", "cpp")
    if constants := st.session_state.pop(GUESSED_CONSTANTS, ""):
        st.button(
            "Guess the missing constants", on_click=form.fill_form, args=({"constants": constants},)
        )


def show_measurement(
    description: KernelDescription,
    sizes: RuleSizes | None,
    timing: TimingOptions,
    should_start: bool,
) -> str:
    """Start a launch or a search if `should_start` is set, and show its progress or result.

    Return the sentence for the page's headline, or "" if there is no result yet.
    """
    gpu = installed_gpu()
    if not gpu:
        advice = (
            "You can still compile the kernel for any GPU. To tune it, save the description and "
            "open it on a machine that has a GPU."
        )
        show_captions([f"{unavailable_reason('gpu')} {advice}"])
        return ""
    current_version = description.model_copy(update={"earlier": None})
    tune_request = source_tuning_request(current_version, gpu, timing.cold, timing.time_limit)
    request = tune_request
    if st.session_state.get(IS_SINGLE_LAUNCH):
        sizes = None
        sampling = SamplingOptions(timing.cold)
        request = source_launch_request(
            description, gpu, sampling=sampling, time_limit=timing.time_limit
        )
    summary = tuning_section(JOB, request, sizes, gpu, should_start)
    if summary:
        st.divider()
    elif not is_running(JOB):
        show_captions([describe_forecast(tune_request, gpu, sizes)])
        show_previous_tuning(JOB)
    if summary and request.also:  # An earlier version was timed too.
        return judge_versions(latest_result(JOB).run, DEFAULT_ALLOWED_SLOWDOWN).finding
    return summary


def show_compiled_kernel(
    inspection: Inspection | None, gpu: GpuSpec, verdict: KernelCheck | None = None
) -> None:
    """Show the compiled kernel's resource use, PTX and SASS, and its occupancy if that is known."""
    if not inspection:
        return
    rows = verdict.rows if verdict else [compiled_resources_row(inspection.built, gpu)]
    show_rows(rows, f"Compiled for the {gpu.name}")
    if verdict:
        occupancy_section(verdict.prediction)
    listings = (inspection.built.ptx, inspection.sass)
    for tab, code in zip(st.tabs(["PTX", "SASS"]), listings, strict=True):
        tab.code(code[:MAX_LISTING_CHARS], None, height=340)


show_page("kernel", kernel_page)
