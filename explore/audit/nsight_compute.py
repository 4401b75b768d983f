"""Nsight Compute's CSV: a row for each metric (details), or for each launch (raw)."""

import csv
import re
from collections.abc import Iterator
from itertools import groupby, islice, takewhile

from gridstride.explore.audit.profile import Profile, launch_of
from gridstride.explore.reading.large import Source, text_of
from gridstride.kernels.errors import InputError, quoted

Metrics = dict[str, tuple[str, str]]  # each one's value and unit

_HEADER = re.compile(r'(?=.*\bID\b).*?([,;\t]) *"?Kernel Name')
_MOST_PREAMBLE, _LONGEST_LINE = 10_000, 2**20  # the program's own output may come first
_NUMBER = re.compile(r"(\d{1,3}(,\d{3}){1,5}|\d{1,18})(\.\d+)?", re.ASCII)
_NAMES = {
    "Duration": "gpu__time_duration.sum",
    "Registers Per Thread": "launch__registers_per_thread",
    "Static Shared Memory Per Block": "launch__shared_mem_per_block_static",
    "Dynamic Shared Memory Per Block": "launch__shared_mem_per_block_dynamic",
    "# SMs": "device__attribute_multiprocessor_count",
    "Grid Size": "launch__grid_size",
    "Block Size": "launch__block_size",
}
_SCALES = {"ns": 1e-3, "us": 1, "µs": 1, "ms": 1e3, "s": 1e6, "Kbyte": 1e3, "Mbyte": 1e6}
_SCALES |= dict.fromkeys(("", "byte", "register", "SM", "block"), 1)


def read_metrics(source: Source) -> Profile | None:
    """None if it has no header of Nsight Compute's."""
    profile = Profile("Nsight Compute", has_timeline=False)
    profile.notes.append(
        "Nsight Compute runs each kernel alone, by default at base clocks and with cold caches."
    )
    with text_of(source) as text:
        lines = iter(lambda: text.readline(_LONGEST_LINE), "")
        first = islice(takewhile(lambda each: len(each) < _LONGEST_LINE, lines), _MOST_PREAMBLE)
        header = next(
            (x for each in first if "Kernel Name" in each and (x := _HEADER.match(each))), None
        )
        if not header:
            return None
        try:
            for row, metrics in _launches(_rows(header.string, header[1], lines)):
                _add(profile, row, metrics)
        except (csv.Error, InputError) as error:
            raise InputError(f"At launch {len(profile.launches) + 1:,}: {error}") from None
    return profile


def _rows(header: str, delimiter: str, lines: Iterator[str]) -> Iterator[dict[str, str]]:
    """Line by line, since the program's own output may lie between them."""

    def cells(line: str) -> list[str]:
        found = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        return [each.strip().removesuffix(".0") for each in found]  # as pandas saves an ID again

    names = cells(header)
    for line in lines:
        row = dict(zip(names, cells(line), strict=False))
        if row.get("ID", "").isdigit() and not line.endswith(("\n", "\r")) and line.count('"') % 2:
            raise InputError("The file ends in the middle of a row. Export it again.")
        if "Kernel Name" in row and (row.get("ID") or "0").isdigit() and any(row.values()):
            yield row


def _launches(rows: Iterator[dict[str, str]]) -> Iterator[tuple[dict[str, str], Metrics]]:
    units: dict[str, str] = {}
    for number, group in groupby(rows, lambda row: row.get("ID")):
        first, *others = group
        if not number:
            units = units or first
        elif "Metric Name" in first:
            named = (
                (x.get("Metric Name", ""), x.get("Metric Value", ""), x.get("Metric Unit", ""))
                for x in (first, *others)
            )
            yield first, {name: (value, unit) for name, value, unit in named}
        else:
            yield first, {name: (value, units.get(name, "")) for name, value in first.items()}


def _add(profile: Profile, row: dict[str, str], metrics: Metrics) -> None:
    def number(label: str) -> float | None:
        value, unit = metrics.get(_NAMES.get(label, label)) or metrics.get(label) or ("", "")
        if value in ("", "n/a"):
            return None
        scale = _SCALES.get(unit.partition("/")[0].replace("second", "s"))
        if scale is None or (label == "Duration" and not unit) or not _NUMBER.fullmatch(value):
            raise InputError(
                f"{label} is {quoted(f'{value} {unit}')}, which cannot be read. Export it with "
                "`LC_ALL=C ncu --csv`, and do not save it again from a spreadsheet."
            )
        return scale * float(value.replace(",", ""))

    def sizes(label: str) -> list[int]:
        axes = re.findall(r"\d{1,10}", row.get(label, ""), re.ASCII)
        return list(map(int, axes)) if axes else [int(number(label) or 0), 1, 1]

    if (duration := number("Duration")) is None:
        raise InputError(
            "A launch has no duration. Export it with the default sections: "
            "`ncu --csv --set basic`."
        )
    # Kilobytes have two decimals, and a size is far likelier to be a multiple of 16 than not.
    shared = sum(
        16 * round((number(f"{x} Shared Memory Per Block") or 0) / 16)
        for x in ("Static", "Dynamic")
    )
    device = int(x) if re.fullmatch("[0-9]{1,4}", x := row.get("Device", "")) else 0
    registers = int(number("Registers Per Thread") or 0)
    launch = launch_of(
        row.get("Kernel Name", ""),
        device,
        sizes("Grid Size"),
        sizes("Block Size"),
        registers,
        shared,
    )
    profile.add(launch, row.get("Stream"), 0, duration)
    major, minor, *_ = (*re.split("[.,]", row.get("CC", "")), "0")  # a spreadsheet drops .0
    sms = number("# SMs") or number("launch__sm_count") or 0
    profile.describe(device, row.get("device__attribute_display_name"), major, minor, int(sms))
