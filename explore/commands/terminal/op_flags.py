"""The flags that describe a built-in op's workload and set its knobs.

They are generated from the same models as the app's widgets, so the two always agree.
"""

from collections.abc import Iterable, Mapping
from typing import Any, get_args

import click

from gridstride.explore.commands.terminal.options import FILE
from gridstride.explore.commands.terminal.output import print_status
from gridstride.explore.formatting import as_flag
from gridstride.explore.workloads.distributions import (
    DISTRIBUTIONS,
    SizeDistribution,
    make_distribution,
    make_workload,
)
from gridstride.explore.workloads.fields import SettingField, setting_fields
from gridstride.explore.workloads.shapes import MAX_TEXT_BYTES, read_shape, read_shapes
from gridstride.kernels.errors import InputError, error_context
from gridstride.kernels.ops import all_ops, built_in_op
from gridstride.kernels.ops.op import KernelChoice, PresetName
from gridstride.kernels.planning.call import MAX_ALIGNMENT, OpSettings, Shape
from gridstride.kernels.planning.dtypes import DTYPES
from gridstride.kernels.planning.knobs import KNOBS
from gridstride.kernels.workload import Workload, validate_op_settings

Flags = Mapping[str, Any]  # A command's parsed arguments and options, by parameter name.

_OP_SETTINGS = {name: op.settings_class for name, op in all_ops().items()}


def request_flags() -> list[click.Parameter]:
    """Return the OP argument, followed by the workload flags and the knob flags."""
    op = click.Argument(["op"], type=click.Choice(list(all_ops())))
    return [op, *workload_flags(), *knob_flags()]


def workload_flags() -> list[click.Parameter]:
    """Return the flags for the tensors' shapes, dtype and alignment, and for each op's settings."""
    return [
        click.Option(
            ["--shape"],
            multiple=True,
            help="An input tensor's shape, such as 1,128000,1000. Repeat this flag for more "
            "tensors.",
        ),
        click.Option(["--shapes"], type=FILE, help="Read the shapes from a text or CSV file."),
        click.Option(
            ["--distribution"],
            type=click.Choice(list(DISTRIBUTIONS)),
            help=(
                "Generate the tensor sizes from this distribution. If a flag below applies to only "
                "one distribution or op, its help gives that name in brackets."
            ),
        ),
        *_model_flags(DISTRIBUTIONS),
        click.Option(
            ["--dtype"],
            type=click.Choice(list(DTYPES)),
            default="float32",
            show_default=True,
            help="The tensors' element type.",
        ),
        click.Option(
            ["--alignment"],
            type=int,
            default=MAX_ALIGNMENT,
            show_default=True,
            help="The inputs' alignment in bytes: the largest power of two that divides their "
            "addresses.",
        ),
        *_model_flags(_OP_SETTINGS),
    ]


def knob_flags() -> list[click.Parameter]:
    """Return the flags that select a preset and override its kernel and knobs."""
    return [
        click.Option(
            ["--preset"],
            type=click.Choice(get_args(PresetName)),
            default="best",
            show_default=True,
            help="The preset (a named kernel and configuration) to start from. The flags below "
            "override its values.",
        ),
        click.Option(
            ["--kernel"],
            help="Choose which of the op's kernels to use. The default is the preset's kernel.",
        ),
        *map(knob_flag, KNOBS),
    ]


def knob_flag(name: str) -> click.Parameter:
    """Return the flag that sets one of the standard knobs."""
    return click.Option([as_flag(name)], help=KNOBS[name].help)


def workload_from_flags(flags: Flags) -> Workload:
    op = built_in_op(flags["op"])
    settings = validate_op_settings(op, _given_field_values(_OP_SETTINGS.values(), flags))
    source = _shapes_or_distribution(flags)
    return make_workload(op, source, flags["dtype"], flags["alignment"], settings)


def choice_from_flags(flags: Flags) -> KernelChoice:
    """Return the selected preset, with the kernel and knob values that override it."""
    knobs = {name: flags[name] for name in KNOBS if flags[name] is not None}
    return KernelChoice(flags["preset"], flags["kernel"], knobs)


def _shapes_or_distribution(flags: Flags) -> tuple[Shape, ...] | SizeDistribution:
    """Read the tensor sizes from whichever of --shape, --shapes and --distribution was given."""
    given_flags = [name for name in ("shape", "shapes", "distribution") if flags[name]]
    if len(given_flags) != 1:
        problem = "given in more than one way" if given_flags else "missing"
        raise InputError(
            f"The tensors' shapes are {problem}. Use exactly one of --shape, --shapes FILE or "
            "--distribution."
        )
    parameters = _given_field_values(DISTRIBUTIONS.values(), flags)
    if distribution_name := flags["distribution"]:
        if "seed" not in DISTRIBUTIONS[distribution_name].model_fields:
            parameters.pop("seed", None)  # This distribution is not random, so a seed is harmless.
        return make_distribution(distribution_name, parameters)
    if unused := [name for name in parameters if name != "seed"]:
        raise InputError(
            f"{as_flag(unused[0])} is a parameter of a distribution, but no distribution was "
            f"given. Add --distribution, or remove {as_flag(unused[0])}."
        )
    if flags["shape"]:
        return tuple(map(read_shape, flags["shape"]))
    with flags["shapes"].open("rb") as file:
        shape_list = read_shapes(file.read(MAX_TEXT_BYTES + 1))
    print_status(shape_list.summary)
    return shape_list.shapes


def _model_flags(models: Mapping[str, type[OpSettings]]) -> list[click.Option]:
    """Return a flag for each field of the models. Fields with the same name share one flag."""
    fields_by_name: dict[str, dict[str, SettingField]] = {}
    for model_name, model in models.items():
        for field in setting_fields(model):
            fields_by_name.setdefault(field.name, {})[model_name] = field
    return [_field_flag(name, fields) for name, fields in fields_by_name.items()]


def _field_flag(name: str, field_by_model: Mapping[str, SettingField]) -> click.Option:
    """Return the flag for one field name. Its help says what the field means in each model."""
    is_boolean = any(field.kind is bool for field in field_by_model.values())
    models_by_help: dict[str, list[str]] = {}
    for model, field in field_by_model.items():
        models_by_help.setdefault(_help_with_default(field), []).append(model)
    helps = [f"[{', '.join(models)}] {text}" for text, models in models_by_help.items()]
    return click.Option(
        [as_flag(name)], is_flag=is_boolean or None, default=None, help=" ".join(helps)
    )


def _help_with_default(field: SettingField) -> str:
    default = field.to_input_value(field.default)
    if default is False or default == "":
        return field.help
    return f"{field.help} Default: {default}."


def _given_field_values(models: Iterable[type[OpSettings]], flags: Flags) -> dict[str, Any]:
    """Return the parsed value of each field of the models whose flag was given."""
    fields = {field.name: field for model in models for field in setting_fields(model)}
    return {name: _parse_field(field, flags[name]) for name, field in fields.items() if flags[name]}


def _parse_field(field: SettingField, value: Any) -> Any:
    """Parse a flag's text as the field's type. An error message starts with the flag's name."""
    with error_context(as_flag(field.name)):
        return value if field.kind is bool else field.parse(value)
