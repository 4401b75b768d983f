"""What `simulate` and `estimate` share: choosing a kernel's configuration, and simulating it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from gridstride.explore.commands.terminal.inferring import validate_and_print
from gridstride.explore.commands.terminal.op_flags import Flags
from gridstride.explore.commands.terminal.output import print_status, progress_bar
from gridstride.explore.commands.terminal.user_kernels import reject_flags
from gridstride.explore.formatting import as_flag
from gridstride.explore.workloads.inference.writing import InferredDescription
from gridstride.explore.workloads.kernel_file import read_description_file
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.knobs import Knobs, parse_knob_value
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.findings import at_guessed_sizes
from gridstride.kernels.simulator.launch import DEFAULT_SECONDS, SimulationOptions
from gridstride.kernels.simulator.results import KernelError, LaunchResult
from gridstride.kernels.targets.source.description import LAUNCH_KNOBS, KernelDescription
from gridstride.kernels.targets.source.simulation import simulate_description
from gridstride.kernels.targets.source.target import SourceTarget

_FULL_ADVICE = "To simulate only a sample of the blocks, press Ctrl+C and leave out --full."


def simulation_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --full and --time-limit to a command."""
    full = click.option(
        "--full",
        is_flag=True,
        help="Simulate every block. By default, only a sample of a large launch's blocks is "
        "simulated.",
    )
    time_limit = click.option(
        "--time-limit",
        type=click.IntRange(1),
        default=DEFAULT_SECONDS,
        show_default=True,
        metavar="SECONDS",
        help="Stop simulating after this many seconds.",
    )
    return full(time_limit(command))


@dataclass(frozen=True)
class ChosenLaunch:
    """A described kernel on one GPU, in the configuration that a command's flags choose."""

    target: SourceTarget
    gpu: GpuSpec
    changed_knobs: Knobs  # These are the knobs that differ from the starting configuration.

    @property
    def knobs(self) -> Knobs:
        """The value of each knob that can affect the kernel."""
        description = self.target.source
        values = {**description.starting_knobs, **self.changed_knobs}
        return {name: values[name] for name in description.knobs_in_use}

    @property
    def plan(self) -> Plan:
        return self.target.plan(KernelChoice(knobs=self.changed_knobs), self.gpu)

    @property
    def is_capped_by_flag(self) -> bool:
        """Whether --grid-cap makes the grid smaller than it would otherwise be."""
        if "grid_cap" not in self.changed_knobs:
            return False
        (launch,) = self.plan.launches
        return launch.is_capped

    def simulate(self, flags: Flags) -> LaunchResult:
        """Simulate the launch as --full and --time-limit say, with a progress bar."""
        description = self.target.source
        with progress_bar() as show:
            options = SimulationOptions(
                sample=not flags["full"],
                seconds=flags["time_limit"],
                progress=partial(show, description.kernel),
                on_slow=partial(warn_of_slow_launch, _FULL_ADVICE, description.kernel),
            )
            result = simulate_description(description, self.gpu, options, self.changed_knobs).result
        if self.changed_knobs and not result.errors:
            return self._with_output_check(result)
        return result

    def _with_output_check(self, result: LaunchResult) -> LaunchResult:
        """Compare the output with the baseline's, because a knob can make a launch skip work."""
        verdict = self.target.simulator(self.gpu).check(self.changed_knobs)
        if verdict.status != "wrong":
            return replace(result, notes=[*result.notes, verdict.message])
        message = verdict.message
        if self.changed_knobs.keys() - LAUNCH_KNOBS.keys():
            message += " If a constant is meant to change the output, set it in the description."
        return replace(result, errors=[KernelError("wrong_output", message)], findings=[])


def warn_of_slow_launch(advice: str, kernel: str, seconds: float) -> None:
    print_status(f"Simulating `{kernel}` will take at least {seconds // 60:,.0f} minutes. {advice}")


def read_described_launch(file: Path, gpu: GpuSpec, flags: Flags) -> ChosenLaunch:
    """Read a TOML description, and apply the knob flags and -D, which sets a constant or a size."""
    reject_flags(["kernel", "include", "option"], "a TOML description")
    description = read_description_file(file)
    constants = {}
    sizes = {}
    for definition in flags["define"]:
        name, _, value = (part.strip() for part in definition.partition("="))
        if name not in description.constants and name not in description.values:
            raise InputError(_unknown_definition_message(name, description))
        if not value:
            raise InputError(f"-D {name} has no value. Write it as `-D {name}=VALUE`.")
        if name in description.constants:
            constants[name] = value
        else:
            sizes[name] = value
    return _choose_launch(SourceTarget(description).with_values(sizes), gpu, flags, constants)


def choose_inferred_launch(
    file: Path, name: str, inferred: InferredDescription, gpu: GpuSpec, flags: Flags
) -> ChosenLaunch:
    """Print the description that was inferred for a kernel, and apply the knob flags to it."""
    description = validate_and_print(file, name, inferred)
    return _choose_launch(SourceTarget(description), gpu, flags, {})


def with_inference_caveats(
    result: LaunchResult, inferred: InferredDescription, is_capped_by_flag: bool = False
) -> LaunchResult:
    """Mark a result whose sizes were guessed, and note what its inferred launch may hide.

    Advice about a guessed launch is dropped. If the user's own grid cap leaves too few blocks,
    that advice is kept, because larger sizes would not add any blocks.
    """
    if inferred.has_assumed_sizes:
        guessed = at_guessed_sizes(result)
        findings = [
            finding
            for finding in result.findings
            if finding in guessed.findings or (is_capped_by_flag and finding.kind == "underfilled")
        ]
        result = replace(guessed, findings=findings)
    return replace(result, notes=[*inferred.warnings, *result.notes])


def _choose_launch(
    target: SourceTarget, gpu: GpuSpec, flags: Flags, constants: Knobs
) -> ChosenLaunch:
    target = target.for_device(gpu)
    description = target.source
    given = {name: flags[name] for name in LAUNCH_KNOBS if flags[name] is not None}
    for name in given:
        if name not in description.knobs_in_use:
            raise InputError(
                f"{as_flag(name)} would have no effect, because none of the description's "
                f"expressions uses `{name}`. Use `{name}` in the expression for the grid or block "
                "size, or remove the flag."
            )
    start = description.starting_knobs
    knobs = {name: parse_knob_value(name, value) for name, value in {**given, **constants}.items()}
    has_choices = knobs or flags["define"]
    if has_choices and (restriction := description.broken_restriction({**start, **knobs})):
        raise InputError(
            f"These values break the description's restriction {quoted(restriction)}. Choose "
            "other values, or change the restriction."
        )
    changed_knobs = {name: value for name, value in knobs.items() if value != start[name]}
    return ChosenLaunch(target, gpu, changed_knobs)


def _unknown_definition_message(name: str, description: KernelDescription) -> str:
    cause = f"-D cannot set {quoted(name)}, because the description has no such constant or value."
    if name in LAUNCH_KNOBS:
        return f"{cause} Use {as_flag(name)} instead."
    names = ", ".join([*description.constants, *description.values])
    choices = f", or set one of these: {names}" if names else ""
    return f"{cause} Add it to the description's `constants`{choices}."
