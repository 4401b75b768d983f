"""The controls for a probe, and sections that show its occupancy and try it on a GPU.

A probe describes a launch without naming a kernel: its grid, block, registers, shared memory and
launch attributes. It is used to check the launch against a GPU's limits.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import streamlit as st

from gridstride.explore.execution.devices import installed_gpu
from gridstride.explore.limits.known_launch import UNKNOWN_UNTIL_GIVEN, split_axes
from gridstride.explore.limits.parameters import parse_count
from gridstride.explore.limits.prediction import Prediction
from gridstride.explore.limits.trial import LaunchTrial, try_launch
from gridstride.explore.report.plots.limits import occupancy_curves
from gridstride.kernels.planning.geometry import Probe
from gridstride.kernels.planning.knobs import VECTOR_WIDTHS
from gridstride.kernels.planning.specs import GpuSpec, canonical_gpu_name
from gridstride.kernels.workload import alignments_for
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import escape_markdown, show_rows
from gridstride.pages.widgets.jobs import is_running, job_result, start_job
from gridstride.pages.widgets.links import bind_to_url, linked_text_input, one_of, parse_bool
from gridstride.pages.widgets.visitor import current_user

_KEY_PREFIX = "probe"
_UNKNOWN_CLUSTER = "unknown"  # An empty field means that the launch has no clusters.
# The label and help text of each field's control.
_CONTROLS = {
    **{f"grid.{axis}": (f"grid.{axis}", f"The number of blocks along {axis}.") for axis in "xyz"},
    **{
        f"block.{axis}": (f"block.{axis}", f"The number of threads per block along {axis}.")
        for axis in "xyz"
    },
    "registers": (
        "Registers per thread",
        "Enter the register count that `--ptxas-options=-v` reports. Leave this empty if you do "
        "not know it.",
    ),
    "static_shared": (
        "Static shared memory (bytes)",
        "Enter the total size of the `__shared__` arrays, such as 49152, 48 KB or 0xc000.",
    ),
    "dynamic_shared": (
        "Dynamic shared memory (bytes)",
        "Enter the amount of dynamic shared memory that the launch requests.",
    ),
    "opt_in": (
        "Opted in to more shared memory",
        "Select this if your code increases the kernel's "
        "`cudaFuncAttributeMaxDynamicSharedMemorySize` attribute.",
    ),
    "max_dynamic_shared": (
        "Opt-in limit (bytes)",
        "Enter the value of `cudaFuncAttributeMaxDynamicSharedMemorySize`, if you know it.",
    ),
    "launch_bounds": (
        "Launch bounds",
        "Enter the thread count in the kernel's `__launch_bounds__`, or 0 if it has none.",
    ),
    "cluster": ("Cluster", "Enter the cluster's size in blocks, as x, y, z."),
    "non_portable": (
        "Non-portable clusters",
        "Select this if you set `cudaFuncAttributeNonPortableClusterSizeAllowed`.",
    ),
    "cooperative": (
        "Cooperative launch",
        "In a cooperative launch, all blocks must be resident on the GPU at once, so that they "
        "can wait for each other.",
    ),
    "elements": (
        "Elements indexed",
        "Enter how many elements the kernel indexes, to check whether 32-bit indices overflow. "
        "Enter 0 if you do not know.",
    ),
    "load_bytes": (
        "Widest load (bytes)",
        "The size of the kernel's widest load, in bytes. For example, a `float4` load is 16 bytes "
        "and a `float` load is 4 bytes.",
    ),
    "alignment": (
        "Load address alignment (bytes)",
        "This is the largest power of two that divides the load's address.",
    ),
}
_SELECT_OPTIONS = {"load_bytes": VECTOR_WIDTHS, "alignment": alignments_for("uint8")}


def control_values(probe: Probe) -> dict[str, Any]:
    """Return the value that each control should hold to describe this probe."""
    fields = split_axes(vars(probe) | vars(probe.resources))
    fields["registers"] = fields["registers"] or None
    fields["cluster"] = fields["cluster"] or ""
    return {name: _control_value(name, fields[name]) for name in _CONTROLS}


def _control_value(name: str, value: Any) -> Any:
    """Convert a field's value to the type that its control holds. None means unknown."""
    if value is None:
        return _UNKNOWN_CLUSTER if name == "cluster" else ""
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return value if name in _SELECT_OPTIONS or isinstance(value, bool) else str(value)


def control_values_from_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the value of every control when only these fields are known."""
    blank = control_values(Probe((1, 1, 1), (1, 1, 1))) | dict.fromkeys(UNKNOWN_UNTIL_GIVEN, "")
    return blank | {name: _control_value(name, value) for name, value in fields.items()}


def set_control_values(values: Mapping[str, Any]) -> None:
    """Set the controls' values. Call this before they are drawn."""
    st.session_state.update({f"{_KEY_PREFIX}.{name}": value for name, value in values.items()})


def current_control_values() -> dict[str, Any]:
    """Return the controls' current values, without parsing them."""
    return {name: st.session_state[f"{_KEY_PREFIX}.{name}"] for name in _CONTROLS}


def probe_controls(
    defaults: Mapping[str, Any], on_change: Callable[[str], None]
) -> Callable[[], dict[str, Any]]:
    """Draw the controls, and return a function that reads them. An empty field reads as None.

    `on_change` is given the name of the field that the user edited.
    """
    if f"{_KEY_PREFIX}.grid.x" not in st.session_state:
        set_control_values(defaults)
    columns = dict(zip(("grid", "block"), st.columns(2), strict=True))
    number_readers: dict[str, Callable[[], int | None]] = {}
    values: dict[str, Any] = {}
    for name, default in defaults.items():
        label, help_text = _CONTROLS[name]
        key = f"{_KEY_PREFIX}.{name}"
        widget_options: dict[str, Any] = {
            "help": help_text,
            "on_change": on_change,
            "args": (name,),
        }
        if options := _SELECT_OPTIONS.get(name):
            binding = bind_to_url(name, key, default, one_of(options))
            values[name] = st.selectbox(label, options, **binding, **widget_options)
        elif isinstance(default, bool):
            values[name] = st.checkbox(
                label, **bind_to_url(name, key, default, parse_bool), **widget_options
            )
        elif name == "cluster":
            binding = bind_to_url(name, key, default, str)
            text = st.text_input(label, placeholder="none", **binding, **widget_options).strip()
            values[name] = None if text == _UNKNOWN_CLUSTER else text
        else:
            place = columns.get(name.partition(".")[0], st)
            widget_options["placeholder"] = "not set" if name == "max_dynamic_shared" else "unknown"
            number_readers[name] = linked_text_input(
                place,
                label,
                name,
                key,
                default,
                partial(_parse_optional_count, name),
                **widget_options,
            )
    return lambda: values | {name: read() for name, read in number_readers.items()}


def _parse_optional_count(name: str, text: str) -> int | None:
    return parse_count(name, text) if text.strip() else None


def trial_section(
    key: str, probe: Probe, gpu: GpuSpec, label: str = "Try it", button_place: Any = st
) -> None:
    """Show whether the CUDA driver agrees with the prediction for a launch.

    If `gpu` is installed, a button tries the launch on it. On a machine with no GPU, a recorded
    trial is shown if there is one.
    """
    installed = installed_gpu()
    trial: LaunchTrial | None = None
    if not installed:
        trial = _recorded_trial(probe, gpu)
    elif canonical_gpu_name(installed) != canonical_gpu_name(gpu):
        st.caption(
            escape_markdown(
                "To try this launch, select the GPU that is installed in this machine "
                f"({installed.name})."
            )
        )
    else:
        help_text = (
            "Launch a test kernel with these values on the installed GPU, in a temporary process."
        )
        if button_place.button(
            label, key=f"{key}.start", type="primary", help=help_text, disabled=is_running(key)
        ):
            start_job(key, partial(try_launch, probe), probe)
        trial = job_result(key, probe)
    if trial:
        driver = "The driver" if installed else "The recorded driver result"
        verdict = f"{driver} {'agrees' if trial.agrees else 'does not agree'} with the prediction."
        show_alert = st.success if trial.agrees else st.warning
        show_alert(escape_markdown(" ".join([verdict, *trial.remarks])))
        show_rows(trial.rows)


def _recorded_trial(probe: Probe, gpu: GpuSpec) -> LaunchTrial | None:
    """Return this launch's recorded trial on a GPU. If there is none, show a note that says so."""
    library = current_user().library
    if trial := library.find_probe_result(probe, gpu):
        return trial
    note = "On a machine with a GPU, you can try this launch and see what the driver returns."
    recorded_on = [
        other.name for other in library.gpus.values() if library.find_probe_result(probe, other)
    ]
    if recorded_on:
        note += (
            f" This launch was already tried on the {recorded_on[0]}. Select that GPU to see the "
            "recorded result."
        )
    st.caption(escape_markdown(note))
    return None


def occupancy_section(prediction: Prediction) -> None:
    """Plot how occupancy varies with block size, registers and shared memory."""
    st.markdown("**Occupancy**")
    caption = (
        "Occupancy is the share of an SM's thread slots that the launch can fill. Each plot "
        "varies one quantity and holds the others constant. Each marker shows which resource is "
        "the limiting one at that point. The ring marks this launch. A block can have at most "
        f"{prediction.max_block_threads:,} threads."
    )
    if not prediction.occupancy_is_known:
        caption += (
            " The plots show upper bounds, because the kernel's register or shared memory use is "
            "unknown."
        )
    st.caption(caption)
    curves = occupancy_curves(prediction)
    for place, (name, plot) in zip(st.columns(3), curves.items(), strict=True):
        with place:
            show_chart(plot, f"occupancy-{name.split()[0]}")
