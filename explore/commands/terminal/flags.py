"""The WORKLOAD and KNOBS flags, made from the same models as the widgets."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args

import click

from gridstride.explore.commands.terminal.options import FILE
from gridstride.explore.commands.terminal.output import remark
from gridstride.explore.wording import as_flag
from gridstride.explore.workloads.distributions import (
    DISTRIBUTIONS,
    Distribution,
    distribution_of,
    workload_of,
)
from gridstride.explore.workloads.fields import SettingField, fields_of
from gridstride.explore.workloads.shapes import MAX_TEXT_BYTES, read_shape, read_shapes
from gridstride.kernels.errors import InputError, found_in
from gridstride.kernels.ops import all_ops, built_in_op
from gridstride.kernels.ops.op import KernelChoice, PresetName
from gridstride.kernels.planning.call import MAX_ALIGNMENT, Settings, Shape
from gridstride.kernels.planning.dtypes import DTYPES
from gridstride.kernels.planning.knobs import KNOBS
from gridstride.kernels.workload import Workload, settings_of

Flags = Mapping[str, Any]

_OP_SETTINGS = {name: op.settings for name, op in all_ops().items()}


def question_flags() -> list[click.Parameter]:
    op = click.Argument(["op"], type=click.Choice(list(all_ops())))
    return [op, *workload_flags(), *knob_flags()]


def workload_flags() -> list[click.Parameter]:
    option = click.Option
    return [
        option(["--shape"], multiple=True, help="A shape, such as 1,128000,1000. Repeatable."),
        option(["--shapes"], type=FILE, help="A text or CSV file of shapes."),
        option(["--distribution"], type=click.Choice(list(DISTRIBUTIONS)), help="Draw the sizes."),
        *_model_flags(DISTRIBUTIONS),
        option(["--dtype"], type=click.Choice(list(DTYPES)), default="float32", show_default=True),
        option(
            ["--alignment"],
            type=int,
            default=MAX_ALIGNMENT,
            show_default=True,
            help="The largest power of two that divides the inputs' addresses.",
        ),
        *_model_flags(_OP_SETTINGS),
    ]


def knob_flags() -> list[click.Parameter]:
    option = click.Option
    return [
        option(
            ["--preset"], type=click.Choice(get_args(PresetName)), default="best", show_default=True
        ),
        option(["--kernel"], help="Another of the op's kernels."),
        *(option([as_flag(name)], help=knob.help) for name, knob in KNOBS.items()),
    ]


def workload_from(flags: Flags) -> Workload:
    op = built_in_op(flags["op"])
    settings = settings_of(op, _given(_OP_SETTINGS.values(), flags))
    source = _shapes_or_distribution(flags)
    return workload_of(op, source, flags["dtype"], flags["alignment"], settings)


def choice_from(flags: Flags) -> KernelChoice:
    knobs = {name: flags[name] for name in KNOBS if flags[name] is not None}
    return KernelChoice(flags["preset"], flags["kernel"], knobs)


def _shapes_or_distribution(flags: Flags) -> tuple[Shape, ...] | Distribution:
    if sum(bool(flags[name]) for name in ("shape", "shapes", "distribution")) != 1:
        raise InputError("Give the tensors in one way: --shape, --shapes FILE or --distribution.")
    parameters = _given(DISTRIBUTIONS.values(), flags)
    if name := flags["distribution"]:
        if "seed" not in DISTRIBUTIONS[name].model_fields:
            parameters.pop("seed", None)  # any seed draws the same sizes
        return distribution_of(name, parameters)
    if stray := [name for name in parameters if name != "seed"]:
        raise InputError(
            f"{as_flag(stray[0])} belongs to a distribution. Use it with --distribution."
        )
    if flags["shape"]:
        return tuple(map(read_shape, flags["shape"]))
    with flags["shapes"].open("rb") as file:
        listed = read_shapes(file.read(MAX_TEXT_BYTES + 1))
    remark(listed.summary)
    return listed.shapes


def _model_flags(models: Mapping[str, type[Settings]]) -> list[click.Option]:
    """A flag per field name, however many models have it."""
    owners: dict[str, dict[str, SettingField]] = {}
    for owner, model in models.items():
        for field in fields_of(model):
            owners.setdefault(field.name, {})[owner] = field
    return [
        click.Option(
            [as_flag(name)],
            is_flag=any(field.kind is bool for field in fields.values()) or None,
            default=None,
            help=" ".join(f"[{owner}] {_with_default(field)}" for owner, field in fields.items()),
        )
        for name, fields in owners.items()
    ]


def _with_default(field: SettingField) -> str:
    default = field.shown(field.default)
    return field.help if default is False or default == "" else f"{field.help} Default {default}."


def _given(models: Iterable[type[Settings]], flags: Flags) -> dict[str, Any]:
    fields = {field.name: field for model in models for field in fields_of(model)}
    return {name: _read(field, flags[name]) for name, field in fields.items() if flags[name]}


def _read(field: SettingField, value: Any) -> Any:
    with found_in(as_flag(field.name)):
        return value if field.kind is bool else field.read(value)
