"""The controls that describe a workload: its op, shapes, dtype and alignment.

Shapes are drawn from a distribution, typed or uploaded. A list of shapes that is too long for a URL
appears there as a short hash, by which the tab that holds the list recognizes it.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress

import streamlit as st

from gridstride.explore.report.plan_text import summarize_workload
from gridstride.explore.report.plots.sizes import sizes_figure
from gridstride.explore.workloads.distributions import (
    DISTRIBUTIONS,
    SizeDistribution,
    default_distribution,
    example_shapes,
    make_distribution,
    make_workload,
    shapes_as_text,
)
from gridstride.explore.workloads.shapes import MAX_TEXT_BYTES, read_shapes
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops import all_ops
from gridstride.kernels.ops.op import Op
from gridstride.kernels.planning.call import MAX_ALIGNMENT, Shape
from gridstride.kernels.targets.op.reshaping import element_counts
from gridstride.kernels.workload import Workload, alignments_for, validate_op_settings
from gridstride.pages.widgets.autosave import restore, save_on_change
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.dependent_controls import dependent_select
from gridstride.pages.widgets.display import download_button, escape_markdown
from gridstride.pages.widgets.fields import model_controls
from gridstride.pages.widgets.links import (
    MAX_URL_VALUE_CHARS,
    bind_to_url,
    linked_select,
    report_link_problem,
    write_url_parameter,
)
from gridstride.pages.widgets.tab_state import preserve_keys
from gridstride.pages.widgets.uploads import restore_upload, upload_control

CUSTOM_SHAPES = "own"
_FILE_MARKER = "file"

# Keys in the session state.
_TYPED_SHAPES = "shapes"
_UPLOADED_SHAPES = "shapes.file"
_SHAPES_IN_URL = "shapes.linked"


def _distribution_key(op: Op) -> str:
    """Return the key of the op's Distribution control. Ops that make a call per shape share one."""
    return "inputs" if op.joins_shapes else "calls"


def workload_controls() -> Workload:
    """Draw the workload's controls and a histogram of its sizes, and return the workload.

    Every control is drawn before any input is validated, so invalid input never hides a control.
    """
    ops = all_ops()
    help_text = "  \n".join(f"**{op.name}**: {op.summary}" for op in ops.values())

    def keep_custom_shapes() -> None:
        if st.session_state.get(_distribution_key(op)) == CUSTOM_SHAPES:
            st.session_state[_distribution_key(ops[st.session_state["op"]])] = CUSTOM_SHAPES

    widget_options = {"help": help_text, "always": True, "on_change": keep_custom_shapes}
    op: Op = ops[linked_select(st, "Op", "op", "op", ops, next(iter(ops)), **widget_options)]
    read_settings = model_controls(op.settings_class, op.name)
    read_source = _shape_controls(op)
    dtype, alignment = _dtype_and_alignment_controls(op)

    settings = validate_op_settings(op, read_settings())
    workload = make_workload(op, read_source(), dtype, alignment, settings)
    show_chart(sizes_figure(element_counts(workload)), "sizes")
    st.caption(escape_markdown(summarize_workload(workload)))
    return workload


def _shape_controls(op: Op) -> Callable[[], tuple[Shape, ...] | SizeDistribution]:
    """Draw the shape controls, and return a function that reads the list or distribution."""
    labels = {name: kind.label for name, kind in DISTRIBUTIONS.items()}
    labels[CUSTOM_SHAPES] = "Your own shapes"
    if op.joins_shapes:
        usage = "All the tensors are passed to a single call of the op."
    else:
        usage = "The op is called once for each tensor."
    name = linked_select(
        st,
        "Distribution",
        "distribution",
        _distribution_key(op),
        labels,
        default_distribution(op).name,
        format_func=labels.__getitem__,
        help=f"The distribution determines the tensors' sizes. {usage}",
    )
    if name != CUSTOM_SHAPES:
        parameters = model_controls(DISTRIBUTIONS[name], f"{_distribution_key(op)}.{name}")
        return lambda: make_distribution(name, parameters())
    return _custom_shapes_controls(op)


def _custom_shapes_controls(op: Op) -> Callable[[], tuple[Shape, ...]]:
    """Draw the text area and uploader for shapes, and return a function that parses the shapes.

    All ops share one list. It is replaced when the op changes only if it is an unedited example.
    """
    _restore_custom_shapes()
    if st.session_state.get(_TYPED_SHAPES) in (None, *map(example_shapes, all_ops().values())):
        st.session_state[_TYPED_SHAPES] = example_shapes(op)
    text_place = st.container()
    binding = bind_to_url(
        "shapes", _TYPED_SHAPES, st.session_state[_TYPED_SHAPES], _shapes_from_url, always=True
    )
    help_text = "Upload a text or CSV file, with or without a header row."
    upload = upload_control(
        "Or upload a file of shapes", _UPLOADED_SHAPES, read_shapes, MAX_TEXT_BYTES, help_text
    )
    text = text_place.text_area(
        "Shapes",
        disabled=upload is not None,
        help=(
            "Enter one shape per line, such as `64x128`, `[64, 128]`, `(64,128)` or "
            "`torch.Size([64, 128])`. A single number is a 1D tensor."
        ),
        on_change=save_on_change(_TYPED_SHAPES),
        **binding,
    )
    _write_shapes_to_url(_FILE_MARKER if upload else text)  # `read` replaces this.
    note_place = st.container()

    def read() -> tuple[Shape, ...]:
        parsed = upload.read() if upload else read_shapes(text)
        note_place.caption(escape_markdown(parsed.summary))
        listed = shapes_as_text(parsed.shapes)
        if len(listed) > MAX_URL_VALUE_CHARS:
            note_place.caption(
                "This list of shapes is too long to fit in a link. To share this page, download "
                "the list and send that file along with the link."
            )
            download_button("Download the list", listed, "shapes.txt", note_place)
        _write_shapes_to_url(listed)
        return parsed.shapes

    return read


def _restore_custom_shapes() -> None:
    """Restore the saved list of shapes, so that a link that has only its hash can find it."""
    preserve_keys(_SHAPES_IN_URL)
    restore(_TYPED_SHAPES, str)
    restore_upload(_UPLOADED_SHAPES, read_shapes)
    if _SHAPES_IN_URL not in st.session_state:
        upload = st.session_state.get(_UPLOADED_SHAPES)
        with suppress(InputError):
            parsed = (
                upload.read() if upload else read_shapes(st.session_state.get(_TYPED_SHAPES, ""))
            )
            st.session_state[_SHAPES_IN_URL] = _shapes_url_value(shapes_as_text(parsed.shapes))


def _write_shapes_to_url(text: str) -> None:
    url_value = _shapes_url_value(text)
    st.session_state[_SHAPES_IN_URL] = url_value
    write_url_parameter("shapes", lambda: url_value)


def _shapes_url_value(text: str) -> str:
    """Return the URL's form of a list of shapes: its text, or a short hash if it is too long."""
    if len(text) <= MAX_URL_VALUE_CHARS:
        return text
    return f"{_FILE_MARKER}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"


def _shapes_from_url(text: str) -> str:
    """Return the text area's content for the URL's `shapes` parameter.

    A link that matches this tab's shapes changes nothing. Any other link replaces the upload too.
    """
    if _shapes_url_value(text) == st.session_state.get(_SHAPES_IN_URL):
        return str(st.session_state[_TYPED_SHAPES])
    st.session_state[_UPLOADED_SHAPES] = None
    if re.fullmatch(rf"{_FILE_MARKER}(-\w+)?", text):
        report_link_problem(
            "The list of shapes was too long to include in this link. Ask the sender for the "
            "file of shapes, and upload it."
        )
        return ""
    return text


def _dtype_and_alignment_controls(op: Op) -> tuple[str, int]:
    """Draw the Dtype and Alignment boxes, and return the dtype and the alignment in bytes."""
    left, right = st.columns(2)
    help_text = (
        "The tensors' element type. The element size determines how many elements fit in one "
        "vector load or store."
    )
    reason = f"{op.name} supports only {', '.join(op.dtypes)}."
    dtype = dependent_select(
        left, "Dtype", "dtype", "dtype", op.dtypes, "float32", reason, help=help_text
    )
    alignments = alignments_for(dtype)
    alignment = dependent_select(
        right,
        "Alignment",
        "alignment",
        "alignment",
        alignments[::-1],
        MAX_ALIGNMENT,
        f"A {dtype} tensor is always aligned to at least {alignments[0]} bytes, so a smaller "
        "alignment is not possible.",
        substitute=alignments[0],
        format_func="{} B".format,
        help=(
            "Alignment is the largest power of two that divides the address of every input. For "
            "the `fill` op, which has no inputs, alignment applies to the output's address. A "
            "slice such as `x[1:]` is aligned only to its element size."
        ),
    )
    return dtype, alignment
