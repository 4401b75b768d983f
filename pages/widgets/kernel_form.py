"""Converting between a kernel's `KernelDescription` and the text fields of the Your kernel form.

A form is a dictionary with the keys of `BLANK_FORM`. Its "arguments" are the rows of a table, which
lists both the kernel's parameters and its global (`__device__` or `__constant__`) arrays.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

from gridstride.explore.request.value_lists import split_value_list
from gridstride.explore.workloads.kernel_file import resolve_include_folders, validate_description
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.numbers import reject_split_thousands, split_at_commas
from gridstride.kernels.planning.call import MAX_ALIGNMENT
from gridstride.kernels.planning.knobs import Knobs, parse_knob_value
from gridstride.kernels.targets.source.description import (
    LAUNCH_KNOBS,
    ArgumentDescription,
    KernelDescription,
    check_headers_and_options,
)
from gridstride.kernels.targets.source.source_unit import SourceUnit
from gridstride.kernels.verify.arrays import Role

_ARRAY_COLUMNS = ("initial", "expected", "fold", "offset", "alignment")
COLUMNS = ("name", "dtype", "role", "length", "value", *_ARRAY_COLUMNS)
SCALAR = "scalar"
GLOBAL = "global "  # This prefix on a role marks a global array.
ROLES = [*get_args(Role), SCALAR, *(GLOBAL + role for role in get_args(Role))]


def launch_fields(launch: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of the grid, block and shared memory fields for a launch."""
    return {
        "grid": ", ".join(launch["grid"]),
        "block": ", ".join(launch["block"]),
        "shared": launch["shared"],
    }


BLANK_FORM: Mapping[str, Any] = {
    **dict.fromkeys(("code", "kernel", "values", "constants", "sweep", "rtol", "atol"), ""),
    **dict.fromkeys(("restrictions", "options", "include", "budget", "fixed_inputs"), ""),
    "headers": {},
    "arguments": [],
    "grid": "ceil(n / (block * grain))",
    "block": "block",
    "shared": "0",
    "alignment": str(MAX_ALIGNMENT),
    **{f"start.{name}": str(value) for name, value in LAUNCH_KNOBS.items()},
}

# An example or a guess fills in these fields, which may not suit a different kernel.
GUESSED_FIELDS = (
    *("arguments", "values", "grid", "block", "shared", "sweep", "restrictions", "fixed_inputs"),
    *("rtol", "atol", *(f"start.{name}" for name in LAUNCH_KNOBS)),
)


def inferred_fields(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that the keys of an inferred description fill in."""
    sweep = {name: ", ".join(values) for name, values in keys["sweep"].items()}
    return {
        **launch_fields(keys),
        "arguments": argument_rows(keys["arguments"], keys["globals"]),
        "values": format_definitions(keys["values"]),
        "sweep": format_definitions(sweep),
        "start.block": keys["start"].get("block", BLANK_FORM["start.block"]),
    }


def form_from_description(description: KernelDescription) -> dict[str, Any]:
    """Return the form's fields for a description."""
    sweep = {name: ", ".join(values) for name, values in description.sweep.items()}
    return {
        **BLANK_FORM,
        **description.model_dump(include={"code", "kernel", "headers"}),
        **{f"start.{name}": value for name, value in description.start.items()},
        **launch_fields(dict(description)),
        "values": format_definitions(description.values),
        "constants": format_definitions(description.constants),
        "sweep": format_definitions(sweep),
        "alignment": str(description.alignment),
        "rtol": "" if description.rtol is None else f"{description.rtol!r}",
        "atol": "" if description.atol is None else f"{description.atol!r}",
        "budget": f"{description.budget:g}" if description.budget else "",
        "restrictions": "\n".join(description.restrictions),
        "fixed_inputs": ", ".join(description.fixed_inputs),
        "options": " ".join(description.options),
        "include": ";".join(description.include),
        "arguments": argument_rows(description.arguments, description.globals),
    }


def description_from_form(form: Mapping[str, Any], files: Mapping[str, str]) -> KernelDescription:
    """Parse the form's fields into a description. Raise `InputError` if any is invalid."""
    rows = [_filled_cells(row) for row in form["arguments"]]
    sweep = parse_definitions(form["sweep"], "Values to sweep")
    optional_names = ("shared", "alignment", "rtol", "atol", "budget")
    return validate_description(
        {
            **{name: form[name] for name in ("code", "kernel", "headers")},
            **{name: form[name] for name in optional_names if form[name].strip()},
            "grid": _split_dimensions(form["grid"]),
            "block": _split_dimensions(form["block"]),
            "values": parse_definitions(form["values"], "Values"),
            "constants": parse_definitions(form["constants"], "Constants"),
            "start": _changed_starting_knobs(form),
            "sweep": {name: split_value_list(name, text) for name, text in sweep.items()},
            "arguments": [_argument_from_row(row) for row in rows if row and not _is_global(row)],
            "globals": [_argument_from_row(row) for row in rows if _is_global(row)],
            "restrictions": [line for line in form["restrictions"].splitlines() if line.strip()],
            "fixed_inputs": form["fixed_inputs"].replace(",", " ").split(),
            "options": form["options"].split(),
            "include": parse_folders(form["include"]),
            "files": files,
        }
    )


def source_from_form(form: Mapping[str, Any]) -> SourceUnit:
    """Return the form's source, with no kernel selected and no constants set."""
    options = tuple(form["options"].split())
    check_headers_and_options(form["headers"], options)
    headers = tuple(form["headers"].items())
    return SourceUnit(form["code"], "", (), headers, parse_folders(form["include"]), options)


def constants_from_form(form: Mapping[str, Any]) -> Knobs:
    texts = parse_definitions(form["constants"], "Constants")
    return {name: parse_knob_value(name, text) for name, text in texts.items()}


def kernel_source_from_form(form: Mapping[str, Any]) -> SourceUnit:
    """Return what the form's starting configuration compiles."""
    knobs = {
        name: parse_knob_value(name, form[f"start.{name}"].strip() or LAUNCH_KNOBS[name])
        for name in ("block", "grain")
    }
    return source_from_form(form).specialize(form["kernel"], constants_from_form(form), knobs)


def rows_as_text(rows: Iterable[Mapping[str, Any]]) -> list[dict[str, str]]:
    """Return the table's rows with "" in each empty cell, for which the table gives None or NaN."""
    return [
        {name: row[name] if isinstance(row.get(name), str) else "" for name in COLUMNS}
        for row in rows
    ]


def _filled_cells(row: Mapping[str, Any]) -> dict[str, str]:
    """Return the cells of a table row that hold text, without surrounding whitespace."""
    texts = {column: cell.strip() for column, cell in row.items() if isinstance(cell, str)}
    return {column: text for column, text in texts.items() if text}


def _changed_starting_knobs(form: Mapping[str, Any]) -> dict[str, str]:
    """Return the starting knob values that are filled in and differ from the defaults."""
    changed = {}
    for name, default in LAUNCH_KNOBS.items():
        text = form[f"start.{name}"].strip()
        if text and text != str(default):
            changed[name] = text
    return changed


def parse_folders(text: str) -> tuple[str, ...]:
    """Parse a list of folders separated by semicolons, relative to the working directory."""
    return resolve_include_folders(Path.cwd(), filter(None, map(str.strip, text.split(";"))))


def argument_rows(
    arguments: Iterable[ArgumentDescription], global_arrays: Iterable[ArgumentDescription]
) -> list[dict[str, str]]:
    """Return the table's rows: first the kernel's arguments, and then its global arrays."""
    rows = [_row_from_argument(argument) for argument in arguments]
    for array in global_arrays:
        rows.append(_row_from_argument(array) | {"role": f"{GLOBAL}{array.role}"})
    return rows


def _row_from_argument(argument: ArgumentDescription) -> dict[str, str]:
    row = {name: str(getattr(argument, name) or "") for name in COLUMNS}
    if not argument.role:
        row["role"] = SCALAR
        row["initial"] = ""
    if argument.offset == "0":
        row["offset"] = ""
    if argument.fold and argument.to != "1":
        row["fold"] = f"{argument.fold} to {argument.to}"
    return row


def _is_global(row: Mapping[str, str]) -> bool:
    return row.get("role", "").startswith(GLOBAL)


def format_definitions(values: Mapping[str, str]) -> str:
    return "\n".join(f"{name} = {value}" for name, value in values.items())


def parse_definitions(text: str, field_label: str) -> dict[str, str]:
    """Parse one definition per line: `n = 1024`, `-DTILE=32` or `#define TILE 32`.

    `field_label` names the field in error messages.
    """
    values: dict[str, str] = {}
    for raw_line in text.splitlines():
        line = raw_line.strip().removesuffix(";")
        if not line:
            continue
        match = re.fullmatch(r"(?:-D ?)?([\w-]+) *[=:] *(.+)|#define +(\w+) +(.+)", line)
        if not match:
            raise InputError(
                f'The line {quoted(line)} in the "{field_label}" field is not understood. Write '
                "each line as `name = value`."
            )
        name, value = (group for group in match.groups() if group)
        name = name.replace("-", "_")
        if name in values:
            raise InputError(
                f'In the "{field_label}" field, `{name}` is given twice. Remove one of the lines.'
            )
        values[name] = value
    return values


def _argument_from_row(row: dict[str, str]) -> dict[str, str]:
    """Return an argument's fields from a table row, ignoring cells that its role does not use."""
    fields = dict(row)
    is_scalar = row["role"] == SCALAR if "role" in row else "value" in row
    if is_scalar:
        unused = ["role", "length", *_ARRAY_COLUMNS]
    else:
        unused = ["value"]
        if "role" in row:
            fields["role"] = row["role"].removeprefix(GLOBAL)
        if " to " in row.get("fold", ""):
            fields["fold"], fields["to"] = row["fold"].split(" to ", 1)
    return {name: text for name, text in fields.items() if name not in unused}


def _split_dimensions(text: str) -> list[str]:
    """Split grid or block sizes at commas, rejecting commas that look like thousands separators."""
    parts = split_at_commas(text)
    reject_split_thousands(parts, text)
    return parts
