"""The controls that describe a workload."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from explore.distributions import (
    DISTRIBUTIONS,
    Distribution,
    distribution_of,
    drawn_sizes,
    example_shapes,
    opening_distribution,
    shapes_as_text,
    workload_of,
)
from explore.plots.sizes import sizes_figure
from explore.shapes import MAX_TEXT_BYTES, read_shape_file, read_shapes
from explore.tables import workload_line
from kernels.call import MAX_ALIGNMENT, Shape
from kernels.op import Op
from kernels.ops import all_ops
from kernels.workload import Workload, alignments_for, settings_of
from pages.widgets.charts import chart
from pages.widgets.display import plain
from pages.widgets.fields import model_controls, read_lists
from pages.widgets.links import bind, report, select, write

OWN_SHAPES = "own"
_IN_A_FILE = "file"
_LONGEST_LINKED = 1500  # characters, each of which may take three in an address


def _distribution_key(op: Op) -> str:
    """Ops that make a call per shape share their distribution: it suits them all."""
    return "inputs" if op.joins_shapes else "calls"


def workload_controls() -> Workload:
    """Every widget is drawn before any input is judged, so a mistake loses nothing."""
    ops = all_ops()
    about = "  \n".join(f"**{op.name}**: {op.summary}" for op in ops.values())
    op = ops[select(st, "Op", "op", "op", ops, next(iter(ops)), help=about, always=True)]
    typed_settings = model_controls(op.settings, op.name)
    read_source = _shape_controls(op)
    histogram = st.container()
    dtype, alignment = _element_controls(op)

    settings = settings_of(op, read_lists(typed_settings))
    workload = workload_of(op, read_source(), dtype, alignment, settings)
    with histogram:
        summary = workload_line(workload)
        chart(sizes_figure(drawn_sizes(workload)), "sizes")
        st.caption(plain(summary))
    return workload


def _shape_controls(op: Op) -> Callable[[], tuple[Shape, ...] | Distribution]:
    labels = {name: kind.label for name, kind in DISTRIBUTIONS.items()} | {
        OWN_SHAPES: "Your own shapes"
    }
    joined = "They are the inputs of one call." if op.joins_shapes else "Each is a call of its own."
    name = select(
        st,
        "Distribution",
        "distribution",
        _distribution_key(op),
        labels,
        opening_distribution(op).name,
        format_func=labels.__getitem__,
        help=f"Where the tensors' sizes come from. {joined}",
    )
    if name != OWN_SHAPES:
        parameters = model_controls(DISTRIBUTIONS[name], f"{_distribution_key(op)}.{name}")
        return lambda: distribution_of(name, parameters)
    return _own_shapes(op)


def _own_shapes(op: Op) -> Callable[[], tuple[Shape, ...]]:
    typed = st.container()
    upload: Any = st.file_uploader(
        "Or a file of shapes",
        key=f"{op.name}.file",
        help="Text or CSV, with or without a header.",
        max_upload_size=MAX_TEXT_BYTES // 10**6,
    )
    text = typed.text_area(
        "Shapes",
        example_shapes(op),
        disabled=upload is not None,
        help="One per line: `64x128`, `[64, 128]`, `(64,128)`, `torch.Size([64, 128])` or a size.",
        **bind("shapes", f"{op.name}.shapes", example_shapes(op), _linked_shapes, always=True),
    )
    write("shapes", lambda: _IN_A_FILE if upload or len(text) > _LONGEST_LINKED else text)
    note = st.container()

    def read() -> tuple[Shape, ...]:
        shapes = read_shape_file(upload.getvalue()) if upload else read_shapes(text)
        if len(listed := shapes_as_text(shapes)) <= _LONGEST_LINKED:
            write("shapes", lambda: listed)
        else:
            write("shapes", lambda: _IN_A_FILE)
            note.caption("This list is too long for a link. Send it beside the link, as a file.")
            note.download_button("Download the list", listed, "shapes.txt", on_click="ignore")
        return shapes

    return read


def _linked_shapes(text: str) -> str:
    if text == _IN_A_FILE:
        report("This link's shapes were too many for it, and travel as a file. Upload that file.")
        return ""
    return text


def _element_controls(op: Op) -> tuple[str, int]:
    left, right = st.columns(2)
    about = "The element type. Its size decides how many elements fit in a vector."
    dtype = select(left, "Dtype", "dtype", "dtype", op.dtypes, "float32", help=about)
    alignment = select(
        right,
        "Alignment",
        "alignment",
        "alignment",
        alignments_for(dtype)[::-1],
        MAX_ALIGNMENT,
        format_func="{} B".format,
        help="The largest power of two that divides the inputs' addresses (for fill, the "
        "output's). A slice such as `x[1:]` is aligned only to its element size.",
    )
    return dtype, alignment
