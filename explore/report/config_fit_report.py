"""The report on which configurations of a Triton kernel fit which GPUs."""

from collections.abc import Iterator, Sequence
from functools import partial

from gridstride.explore.limits.config_fit import ConfigFit, GpuFit
from gridstride.explore.report.report import Report, make_notes
from gridstride.explore.report.table import Column, Table
from gridstride.kernels.units import ceil_div, count_noun, join_words

_MAX_ERRORS = 5
_ADVICE_BY_STATUS = {
    "shared memory": "Add a configuration with smaller blocks or a lower `num_stages`.",
    "tensor memory": "Add a configuration with smaller blocks.",
    "threads": "Add a configuration with a lower `num_warps`.",
    "cluster size": "Add a configuration with a lower `num_ctas`.",
}


def config_fit_report(kernel_name: str, gpus: Sequence[GpuFit], triton_version: str) -> Report:
    """Build the verdict, a table of the GPUs, and a table of configurations against GPUs."""
    remark = f"The figures come from compiling with Triton {triton_version}. Nothing was launched."
    return Report(
        title=f"Configurations of {kernel_name}",
        finding=_verdict(kernel_name, gpus),
        notes=[
            *make_notes("summary", _advice(gpus)),
            *make_notes("warning", _compile_errors(gpus)),
            *make_notes("remark", [remark]),
        ],
        tables=[_gpu_table(gpus), _config_table(gpus), _resource_table(gpus)],
    )


def _verdict(kernel_name: str, gpus: Sequence[GpuFit]) -> str:
    unfit = [gpu for gpu in gpus if not gpu.fitting_count]
    stopped = [gpu for gpu in gpus if gpu.fitting_count and gpu.stops_autotuner]
    stopping = f"a configuration that does not compile stops its autotuner on the {_names(stopped)}"
    if unfit:
        ending = f", and {stopping}" if stopped else ""
        return f"No configuration of {kernel_name} fits the {_names(unfit, 'or')}{ending}."
    if stopped:
        return f"{kernel_name} cannot be launched everywhere, because {stopping}."
    if all(gpu.fitting_count == len(gpu.configs) for gpu in gpus):
        return f"Every configuration of {kernel_name} fits the {_names(gpus)}."
    subject = "the" if len(gpus) == 1 else "each of the"
    return f"At least one configuration of {kernel_name} fits {subject} {_names(gpus)}."


def _advice(gpus: Sequence[GpuFit]) -> Iterator[str]:
    statuses = {fit.status for gpu in gpus if not gpu.fitting_count for fit in gpu.configs}
    yield next((advice for status, advice in _ADVICE_BY_STATUS.items() if status in statuses), "")
    if any(gpu.fitting_count and gpu.stops_autotuner for gpu in gpus):
        yield "Use `early_config_prune` to leave out the configurations that do not compile."


def _compile_errors(gpus: Sequence[GpuFit]) -> list[str]:
    """Give each distinct error once, with the GPUs and the configurations that have it."""
    gpus_by_error: dict[tuple[str, tuple[int, ...]], list[GpuFit]] = {}
    for gpu in gpus:
        numbers_by_reason: dict[str, list[int]] = {}
        for number, fit in enumerate(gpu.configs, start=1):
            if fit.status == "does not compile":
                numbers_by_reason.setdefault(fit.reason, []).append(number)
        for reason, found in numbers_by_reason.items():
            gpus_by_error.setdefault((reason, tuple(found)), []).append(gpu)
    notes = []
    for (reason, numbers), affected in gpus_by_error.items():
        if len(numbers) == len(gpus[0].configs):
            subject = "The kernel does"
        elif len(numbers) == 1:
            subject = f"Configuration {numbers[0]} does"
        else:
            subject = f"Configurations {join_words(list(map(str, numbers)))} do"
        notes.append(f"{subject} not compile for the {_names(affected, 'or')}. {reason}")
    if len(notes) > _MAX_ERRORS:
        others = count_noun(len(notes) - _MAX_ERRORS, "more error")
        return [*notes[:_MAX_ERRORS], f"The `reason` column of `table()` has {others}."]
    return notes


def _gpu_table(gpus: Sequence[GpuFit]) -> Table[GpuFit]:
    columns: list[Column[GpuFit]] = [
        Column("gpu", "GPU", lambda gpu: ", ".join([gpu.gpu.name, *gpu.similar_gpus])),
        Column("capability", "compute capability", lambda gpu: gpu.capability),
        Column(
            "limit",
            "shared memory limit",
            lambda gpu: gpu.gpu.shared_opt_in,
            lambda size: f"{_kibibytes(size)} KiB",
        ),
        Column(
            "fitting",
            "configurations that fit",
            lambda gpu: gpu.fitting_count,
            lambda count: f"{count} of {len(gpus[0].configs)}",
        ),
    ]
    return Table("gpus", "GPUs", gpus, columns, keeps_every_row=True)


def _config_table(gpus: Sequence[GpuFit]) -> Table[int]:
    """List the configurations by number, with a column for each of their keywords."""
    configs = [fit.config for fit in gpus[0].configs]

    def setting(name: str, index: int) -> object:
        return configs[index].get(name)

    names = dict.fromkeys(name for config in configs for name in config)
    columns = [_number_column(), *(Column(name, name, partial(setting, name)) for name in names)]
    rows = range(len(configs) if names else 0)
    return Table("configs", "Configurations", rows, columns, keeps_every_row=True)


def _resource_table(gpus: Sequence[GpuFit]) -> Table[int]:
    columns = [
        Column(f"gpu {position}", gpu.gpu.name, gpu.configs.__getitem__, _cell)
        for position, gpu in enumerate(gpus)
    ]
    title = "Shared memory in KiB / registers per thread"
    rows = range(len(gpus[0].configs))
    return Table("resources", title, rows, [_number_column(), *columns], keeps_every_row=True)


def _number_column() -> Column[int]:
    return Column("#", "#", lambda index: index + 1)


def _cell(fit: ConfigFit) -> str:
    if not (needs := fit.resources):
        return fit.status
    parts = [f"{_kibibytes(needs.shared_bytes)} / {needs.registers}"]
    if fit.status == "fits" and needs.spill_bytes:
        parts.append(f"spills {needs.spill_bytes:,} B")
    if fit.status != "fits":
        parts.append(f"over {fit.status.removesuffix(' memory')} limit")
    return ", ".join(parts)


def _kibibytes(size: int) -> str:
    """Round up to a tenth, so that a size just over a limit never reads as the limit."""
    return f"{ceil_div(10 * size, 1024) / 10:g}"


def _names(gpus: Sequence[GpuFit], conjunction: str = "and") -> str:
    return join_words([gpu.gpu.name for gpu in gpus], conjunction)
