"""The app's jobs from a terminal. Each imports only what it needs, so short ones are quick."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from explore.terminal.output import print_json, shown_progress
from kernels.errors import DeviceError, InputError
from kernels.specs import CARDS, DEFAULT_CARD, GpuSpec

ANSWER_IS_NO, BAD_INPUT = 1, 2


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        opens_the_app = not args or (args[0].startswith("-") and args[0] not in ("-h", "--help"))
        return super().parse_args(ctx, ["app", *args] if opens_the_app else args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, DeviceError, PermissionError, NotADirectoryError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(BAD_INPUT)


class _AboutAnOp(click.Command):
    """A command that takes OP, WORKLOAD and KNOBS."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        from explore.terminal.flags import question_flags

        return [*question_flags(), *super().get_params(ctx)]


_json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
_gpu_flag = click.option(
    "--gpu",
    type=click.Choice(list(CARDS), case_sensitive=False),
    help="The card. The default is the installed one, else h100.",
)
_DEVICES = click.Choice(["gpu", "cpu"], case_sensitive=False)


@click.group("gridstride", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Explore GPU kernel launches. With no command, open the app.

    Exit status: 0 fine, 1 the answer is no, 2 bad input.
    """


@main.command()
@click.option(
    "--port", type=click.IntRange(1, 65_535), help="The default is 8501 or the next free."
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def app(port: int | None, no_browser: bool) -> None:
    """Serve the app on this machine's loopback address."""
    command = [
        sys.executable,
        "-P",
        "-m",
        "streamlit",
        "run",
        str(Path(__file__).with_name("app.py")),
    ]
    # Flags, because an environment variable or a config file in this folder would outrank ours.
    command += ["--server.address=127.0.0.1", "--browser.gatherUsageStats=false"]
    command += [f"--server.port={port}"] if port else []
    command += ["--server.headless=true"] if no_browser else []
    os.execv(sys.executable, command)


@main.command(cls=_AboutAnOp)
@_gpu_flag
@click.option("--device", type=_DEVICES, default="gpu", show_default=True)
@_json_flag
def plan(gpu: str | None, device: str, as_json: bool, **flags: Any) -> None:
    """Show the launches that a kernel would make. It needs no GPU."""
    from explore.planning import plan_workload
    from explore.terminal.flags import choice_from, workload_from
    from explore.terminal.reports import plans_json, print_plans
    from kernels.cpu.describe import cpu_spec

    workload = workload_from(flags)
    spec = cpu_spec() if device == "cpu" else _gpu_spec(gpu)
    plans = plan_workload(workload, choice_from(flags), spec)
    if as_json:
        print_json(plans_json(plans))
    else:
        print_plans(plans)
    sys.exit(ANSWER_IS_NO if plans.violations else 0)


@main.command(cls=_AboutAnOp)
@click.option("--device", type=_DEVICES, help="The default is the GPU if there is one.")
@click.option("--alone", is_flag=True, help="Leave out the other presets and the libraries.")
@click.option("--warm", is_flag=True, help="Do not flush the GPU's L2 cache between samples.")
@click.option("--timeline", is_flag=True, help="Also trace the largest call's blocks on the GPU.")
@click.option(
    "--time-limit",
    type=click.IntRange(1, 3600),
    help="Seconds before a launch counts as hung. The default is 20.",
)
@_json_flag
def run(
    device: Any, alone: bool, warm: bool, time_limit: int | None, as_json: bool, **flags: Any
) -> None:
    """Launch, check and time a kernel beside the presets and the libraries."""
    from explore.devices import why_not
    from explore.measure import measure
    from explore.run import DEFAULT_TIME_LIMIT, Question
    from explore.terminal.flags import choice_from, workload_from
    from explore.terminal.reports import print_run, run_json
    from explore.tracing import trace_largest
    from explore.worker.process import WorkerLostError
    from kernels.sampling import Sampling

    workload = workload_from(flags)
    if device != "cpu" and (reason := why_not("gpu")):
        if device == "gpu":
            raise DeviceError(
                f"{reason} Use --device cpu, or `gridstride plan`, which needs no GPU."
            )
        click.echo(f"{reason} Running on the CPU.", err=True)
        device = "cpu"
    if flags["timeline"] and device == "cpu":
        raise InputError("--timeline traces a GPU's blocks. Leave it out on the CPU.")
    question = Question(
        workload=workload,
        choice=choice_from(flags),
        device=device or "gpu",
        with_presets=not alone,
        peers=[] if alone else None,
        sampling=Sampling(cold=not warm),
        time_limit=time_limit or DEFAULT_TIME_LIMIT,
    )
    try:
        with shown_progress() as progress:
            result = measure(question, progress)
            timelines = trace_largest(question, progress) if flags["timeline"] else {}
    except WorkerLostError as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        print_json(run_json(result, timelines))
    else:
        print_run(result, timelines)
    sys.exit(0 if result.totals()[result.chosen].status == "ok" else ANSWER_IS_NO)


_COUNT = click.IntRange(min=0, max=2**62)
_WIDTHS = click.Choice([1, 2, 4, 8, 16, 32, 64, 128, 256])


@main.command()
@_gpu_flag
@click.option("--grid", required=True, help="Blocks as x[,y[,z]].")
@click.option("--block", required=True, help="Threads as x[,y[,z]].")
@click.option("--registers", type=_COUNT, default=0, help="Per thread, if known.")
@click.option("--static-shared", type=_COUNT, default=0, help="Bytes of `__shared__` arrays.")
@click.option("--dynamic-shared", type=_COUNT, default=0, help="Bytes asked for at launch.")
@click.option("--opt-in", is_flag=True, help="The kernel has opted in to more shared memory.")
@click.option("--elements", type=_COUNT, default=0, help="Warn if 32-bit indices would wrap.")
@click.option(
    "--load-bytes", type=click.Choice([1, 2, 4, 8, 16]), default=1, help="The widest load."
)
@click.option("--alignment", type=_WIDTHS, default=256, help="Of the address that it loads from.")
@click.option("--try", "try_it", is_flag=True, help="Also launch it on the installed GPU.")
@_json_flag
def check(
    gpu: str | None, grid: str, block: str, try_it: bool, as_json: bool, **flags: Any
) -> None:
    """Say whether a launch is legal, what it breaks, and how to fix it."""
    from explore.limits.prediction import Prediction, three_axes
    from explore.numbers import whole_numbers
    from explore.terminal.check_report import check_json, print_check
    from kernels.occupancy import Resources
    from kernels.probe import Probe

    probe = Probe(
        three_axes(whole_numbers(grid, "--grid"), "grid"),
        three_axes(whole_numbers(block, "--block"), "block"),
        Resources(
            flags["registers"], flags["static_shared"], flags["dynamic_shared"], flags["opt_in"]
        ),
        flags["elements"],
        flags["load_bytes"],
        flags["alignment"],
    )
    prediction, trial = Prediction(_gpu_spec(gpu), probe), None
    if try_it:
        from explore.limits.trial import try_launch

        trial = try_launch(probe)
    if as_json:
        print_json(check_json(prediction, trial))
    else:
        print_check(prediction, trial)
    sys.exit(0 if prediction.ok else ANSWER_IS_NO)


def _gpu_spec(card: str | None) -> GpuSpec:
    if card:
        return CARDS[card]
    from explore.devices import installed_gpu

    return installed_gpu() or CARDS[DEFAULT_CARD]


if __name__ == "__main__":
    main()
