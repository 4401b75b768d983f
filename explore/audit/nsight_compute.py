"""Read the CSV output of Nsight Compute (`ncu --csv`) into a Profile.

The details page has one row for each metric of each launch. The raw page has a row of units, and
then one row for each launch. Numbers follow the user's locale, the program's own output may be
mixed in, and a spreadsheet may have saved the file again.
"""

import math
import re
from collections.abc import Iterator, Set
from functools import partial
from itertools import groupby

from gridstride.explore.audit.csv_rows import CsvTable, plain_integer
from gridstride.explore.audit.locale_numbers import DECIMAL_MARKS, values_by_decimal_mark
from gridstride.explore.audit.nsight_compute_counters import (
    infer_sm_count,
    read_block_limits,
    read_counters,
)
from gridstride.explore.audit.profile import Profile, build_launch
from gridstride.explore.reading.streams import FileSource
from gridstride.kernels.errors import InputError, error_context, quoted

Metrics = dict[str, tuple[str, str]]  # This maps a metric's name to its value and unit.

_TABLE = CsvTable("ID", "Kernel Name")
# With `--print-metric-name label-name`, a metric is printed as "Duration (gpu__time_duration.sum)".
_LABEL_AND_NAME = re.compile(r".* \((\w+_[\w.]+)\)")
# This maps a metric's label on the details page to its name on the raw page.
_RAW_NAMES = {
    "Duration": "gpu__time_duration.sum",
    "Registers Per Thread": "launch__registers_per_thread",
    "Static Shared Memory Per Block": "launch__shared_mem_per_block_static",
    "Dynamic Shared Memory Per Block": "launch__shared_mem_per_block_dynamic",
    "# SMs": "device__attribute_multiprocessor_count",
    "Grid Size": "launch__grid_size",
    "Block Size": "launch__block_size",
}
# These factors convert a value to microseconds, bytes or a plain count.
_UNIT_SCALES = {
    "ns": 1e-3,
    "us": 1,
    "µs": 1,
    "ms": 1e3,
    "s": 1e6,
    "Kbyte": 1e3,
    "Mbyte": 1e6,
    **dict.fromkeys(("", "byte", "register", "SM", "block"), 1),
}

_INTEGER_METRICS = {"Grid Size", "Block Size", _RAW_NAMES["Grid Size"], _RAW_NAMES["Block Size"]}
_SHARED_MEMORY = re.compile("Shared Memory Per Block|launch__shared_mem_per_block")
_LIST_METRICS = {"Enabled TPC IDs", "launch__tpc_enabled"}  # Their commas separate items.
# The raw page prints these ungrouped, unlike its other numbers, so they may not follow the locale.
_SIX_DECIMALS = re.compile(r"\d+[.,]\d{6}")
_RULE_PREFIX = "Rule: "  # The text of a rule is kept as a metric, under this and the rule's name.
_ID_COLUMNS = ("ID", "Device", "Stream")
_EXPORT_AGAIN = (
    "Export the profile with `LC_ALL=C ncu --csv`, and do not edit or save the file in a "
    "spreadsheet."
)


def read_nsight_compute(source: FileSource) -> Profile | None:
    """Read the file, or return None if it has no Nsight Compute header row."""
    if not _TABLE.is_in(source):
        return None
    profile = Profile("Nsight Compute", has_timeline=False)
    profile.notes.append(
        "Nsight Compute runs each kernel alone, by default at base clocks and with cold caches."
    )
    decimal_marks = _possible_decimal_marks(source)
    for row, metrics in _group_by_launch(_read_rows(source)):
        with error_context(f"At launch {len(profile.launches) + 1:,}"):
            _add_launch(profile, row, metrics, decimal_marks)
    return profile


def _possible_decimal_marks(source: FileSource) -> Set[str]:
    """Return the file's decimal mark, or both marks if none of its values tells them apart.

    Nsight Compute writes numbers in the user's locale. A spreadsheet in another locale rewrites
    those that it can parse and leaves the rest, so a file that needs both marks is refused.
    """
    examples: dict[str, str] = {}
    for _, metrics in _group_by_launch(_read_rows(source)):
        examples = _decimal_mark_examples(metrics) | examples
    if len(examples) > 1:
        raise InputError(
            f"This file mixes two number formats, as in {quoted(examples['.'])} and "
            f"{quoted(examples[','])}, so a spreadsheet may have changed its values. "
            f"{_EXPORT_AGAIN}"
        )
    return set(examples) or DECIMAL_MARKS


def _decimal_mark_examples(metrics: Metrics) -> dict[str, str]:
    """For each decimal mark, return one of a launch's values that makes sense only with it."""
    duration, _ = metrics.get(_RAW_NAMES["Duration"], ("", ""))
    # A spreadsheet would have rewritten a duration with six decimals.
    is_unchanged = _SIX_DECIMALS.fullmatch(duration)
    examples: dict[str, str] = {}
    for name, (text, unit) in metrics.items():
        if "." not in text and "," not in text:
            continue
        if name in _LIST_METRICS or (is_unchanged and _SIX_DECIMALS.fullmatch(text)):
            continue
        marks = list(_plausible_values(name, text, unit))
        if len(marks) == 1:
            examples.setdefault(marks[0], text)
    return examples


def _plausible_values(name: str, text: str, unit: str) -> dict[str, float]:
    """Parse a metric with each decimal mark, and keep the values that are possible for it."""
    values = values_by_decimal_mark(text)
    is_duration_in_ns = unit in ("ns", "nsecond") and name in ("Duration", _RAW_NAMES["Duration"])
    if name in _INTEGER_METRICS or is_duration_in_ns:
        # These are integers. So 89.728 has a thousands separator, and 89.72 has lost its last zero.
        return {mark: value for mark, value in values.items() if value % 1 == 0 or value > 1000}
    if unit.startswith("Kbyte") and _SHARED_MEMORY.search(name):
        # No block has a megabyte of shared memory.
        return {mark: value for mark, value in values.items() if value < 1000}
    return values


def _read_rows(source: FileSource) -> Iterator[dict[str, str]]:
    """Yield the table's rows, without the lines that the profiled program printed."""
    for row, columns, is_cut_short in _TABLE.rows(source):
        row |= {name: plain_integer(row[name]) for name in _ID_COLUMNS if name in row}
        if row.get("ID", "").isdigit() and is_cut_short:
            raise InputError("The file ends in the middle of a row. Export it again.")
        has_valid_id = not row.get("ID") or row["ID"].isdigit()  # The row of units has no ID.
        # `--print-details all` puts other tables between the rows, and their rows are shorter.
        last_column = "Metric Name" if "Metric Name" in columns else "Kernel Name"
        if last_column in row and has_valid_id and any(row.values()):
            yield row


def _group_by_launch(rows: Iterator[dict[str, str]]) -> Iterator[tuple[dict[str, str], Metrics]]:
    """Group the rows by launch ID, and yield each launch's first row and its metrics."""
    units: dict[str, str] = {}
    for launch_id, group in groupby(rows, lambda row: row.get("ID")):
        launch_rows = list(group)
        first_row = launch_rows[0]
        if not launch_id:  # This is the raw page's row of units.
            units = units or first_row
        elif "Metric Name" in first_row:  # This is the details page.
            yield first_row, _details_metrics(launch_rows)
        else:
            names = (name for name in first_row if "_" in name or name in _RAW_NAMES)
            yield first_row, {name: (first_row[name], units.get(name, "")) for name in names}


def _details_metrics(rows: list[dict[str, str]]) -> Metrics:
    """Collect one launch's metrics from the details page, each under its name or else its label.

    With `--print-details all`, a section's charts and tables repeat labels, so the first is kept.
    """
    metrics: Metrics = {}
    for row in rows:
        if rule := row.get("Rule Name"):
            metrics[_RULE_PREFIX + rule] = row.get("Rule Description", ""), ""
        name = row.get("Metric Name", "")
        if match := _LABEL_AND_NAME.fullmatch(name):
            name = match[1]
        metrics.setdefault(name, (row.get("Metric Value", ""), row.get("Metric Unit", "")))
    return metrics


def _read_metric(metrics: Metrics, label: str, decimal_marks: Set[str]) -> float | None:
    """Return a metric in microseconds, in bytes or as a count, or None if it is missing.

    `decimal_marks` are the marks that the file may use. Raise InputError if the value is
    unreadable, or if those marks give different values.
    """
    text, unit = metrics.get(_RAW_NAMES.get(label, label)) or metrics.get(label) or ("", "")
    if text in ("", "n/a", "no data"):
        return None
    text = text.partition(" (")[0]  # `--print-metric-instances` adds a list after the value.
    scale = _UNIT_SCALES.get(unit.partition("/")[0].replace("second", "s"))
    values_by_mark = _plausible_values(label, text, unit)
    marks = DECIMAL_MARKS if _SIX_DECIMALS.fullmatch(text) else decimal_marks
    values = sorted({values_by_mark[mark] for mark in marks if mark in values_by_mark})
    value_text = quoted(f"{text} {unit}".strip())
    if scale is None or (label == "Duration" and not unit) or not values:
        raise InputError(
            f"The value of '{label}' is {value_text}, which cannot be read. {_EXPORT_AGAIN}"
        )
    if len(values) > 1:
        raise InputError(
            f"The value of '{label}' is {value_text}, which could be {values[0]:g} or "
            f"{values[1]:g}. No other number in the file shows whether the decimal mark is a point "
            f"or a comma. {_EXPORT_AGAIN}"
        )
    return scale * values[0]


def _read_counter(metrics: Metrics, decimal_marks: Set[str], *names: str) -> float | None:
    """Return the first readable value among some metrics, which are counts or percentages.

    The audit can do without any of these, so an unreadable or ambiguous one counts as missing.
    """
    for name in filter(metrics.__contains__, names):
        text = metrics[name][0].partition(" (")[0]
        marks = DECIMAL_MARKS if _SIX_DECIMALS.fullmatch(text) else decimal_marks
        values = {value for mark, value in values_by_decimal_mark(text).items() if mark in marks}
        if len(values) == 1:
            return values.pop()
    return None


def _add_launch(
    profile: Profile, row: dict[str, str], metrics: Metrics, decimal_marks: Set[str]
) -> None:
    """Add one launch and its GPU to `profile`, given its first row and its metrics."""

    def read_number(label: str) -> float | None:
        return _read_metric(metrics, label, decimal_marks)

    def read_axes(label: str) -> list[int]:
        """Read a column such as "(8, 2, 1)". Without one, put the metric's total on the x axis."""
        axes = re.findall(r"\d{1,10}", row.get(label, ""), re.ASCII)
        return list(map(int, axes)) if axes else [int(read_number(label) or 0), 1, 1]

    duration_us = read_number("Duration")
    if duration_us is None:
        raise InputError(
            "The launch has no duration. Profile again with `ncu --csv --set full`, and leave out "
            "`--metrics` and `--print-details body`."
        )
    # Kilobytes are printed with two decimals, so round to the likeliest size: a multiple of 16.
    shared_bytes = sum(
        16 * round((read_number(f"{kind} Shared Memory Per Block") or 0) / 16)
        for kind in ("Static", "Dynamic")
    )
    device_text = row.get("Device", "")
    device = int(device_text) if re.fullmatch("[0-9]{1,4}", device_text) else 0
    registers = int(read_number("Registers Per Thread") or 0)
    launch = build_launch(
        row.get("Kernel Name", ""),
        device,
        read_axes("Grid Size"),
        read_axes("Block Size"),
        registers,
        shared_bytes,
    )
    read_counter = partial(_read_counter, metrics, decimal_marks)
    launch = launch._replace(block_limits=read_block_limits(read_counter))
    profile.add(launch, row.get("Stream"), 0, duration_us)
    blocks = math.prod(launch.grid or [0])
    # A spreadsheet rewrites compute capability 9.0 as 9, so the minor version defaults to 0.
    major, minor, *_ = (*re.split("[.,]", row.get("CC", "")), "0")
    reported_sms = read_number("# SMs") or read_number("launch__sm_count")
    sms = int(reported_sms or infer_sm_count(read_counter, blocks))
    profile.add_gpu(device, row.get("device__attribute_display_name"), major, minor, sms)
    rules = {
        name.removeprefix(_RULE_PREFIX): text
        for name, (text, _) in metrics.items()
        if name.startswith(_RULE_PREFIX)
    }
    counters = read_counters(read_counter, rules, duration_us, min(sms, blocks))
    profile.counters.setdefault(launch, []).append(counters)
