"""`gridstride check`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from gridstride.explore.commands.terminal.options import ANSWER_IS_NO, gpu_flag, gpu_spec, json_flag
from gridstride.explore.commands.terminal.output import print_json, say
from gridstride.explore.limits.asking import probe_from
from gridstride.explore.limits.pasted import LONGEST, Pasted, read_pasted
from gridstride.explore.limits.prediction import Prediction, error_texts
from gridstride.explore.wording import sentence
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.geometry import Geometry

if TYPE_CHECKING:
    from gridstride.explore.limits.trial import Trial

_WIDTHS = click.Choice([1, 2, 4, 8, 16, 32, 64, 128, 256])


@click.command()
@gpu_flag
@click.option("--text", help="A launch, ptxas's line or an error, as you have it. - reads stdin.")
@click.option("--grid", help="Blocks as x[,y[,z]].")
@click.option("--block", help="Threads as x[,y[,z]].")
@click.option("--registers", metavar="N", help="Per thread, if known.")
@click.option(
    "--static-shared", metavar="BYTES", help="In `__shared__` arrays: 49152, 48KB or 0xc000."
)
@click.option("--dynamic-shared", metavar="BYTES", help="Asked for at launch.")
@click.option("--opt-in", is_flag=True, help="The kernel has opted in to more shared memory.")
@click.option("--launch-bounds", metavar="N", help="The threads in its `__launch_bounds__`.")
@click.option("--cluster", help="Blocks to a cluster, as x[,y[,z]].")
@click.option("--non-portable", is_flag=True, help="The kernel allows clusters of up to 16.")
@click.option("--cooperative", is_flag=True, help="It is a cooperative launch.")
@click.option("--elements", metavar="N", help="Warn if 32-bit indices would wrap.")
@click.option("--load-bytes", type=click.Choice([1, 2, 4, 8, 16]), help="The widest load.")
@click.option("--alignment", type=_WIDTHS, help="Of the address that it loads from.")
@click.option("--try", "try_it", is_flag=True, help="Also launch it on the installed GPU.")
@json_flag
def command(gpu: str | None, text: str | None, try_it: bool, as_json: bool, **flags: Any) -> None:
    """Say whether a launch is legal, what it breaks, and how to fix it. Flags outrank --text."""
    given = {
        name: value for name, value in flags.items() if value is not None and value is not False
    }
    if text is None and not {"grid", "block"} <= given.keys():
        raise InputError("Give --grid and --block, or paste what you have with --text.")
    if text == "-":
        from gridstride.explore.reading.documents import decoded

        text = decoded(sys.stdin.buffer.read(4 * LONGEST))
    pasted = Pasted() if text is None else read_pasted(text)
    notes, error = pasted.notes(given), pasted.error
    about: dict[str, Any] = {
        "read": notes,
        "complete": False,
        "causes": error.limits if error else (),
        "next": error and error.next_step,
    }
    if not (pasted.values or given):
        if not error:
            raise InputError(" ".join([*notes, "Give --grid and --block as numbers."]))
        answer = {"ok": False, "finding": pasted.finding, "violations": [], "fixes": [], **about}
        print_json(answer) if as_json else say("\n".join([pasted.finding, *notes, error.next_step]))
        sys.exit(ANSWER_IS_NO)
    probe = probe_from({"grid": 1, "block": 1} | pasted.values | given)
    prediction, trial = Prediction(gpu_spec(gpu or pasted.gpu), probe), None
    finding, is_whole = pasted.verdict(prediction, given), pasted.is_whole(given)
    notes += ["--gpu outranks the text's card."] if gpu and pasted.gpu else []
    if try_it:
        from gridstride.explore.limits.trial import try_launch

        trial = try_launch(probe)
    is_ok = prediction.ok and not (error and not given)  # the text itself says that it failed
    if as_json:
        about |= {"ok": is_ok, "complete": is_whole, "finding": finding}
        print_json(check_json(prediction, trial) | about)
    else:
        partial = prediction.ok and not is_whole
        say(
            "\n".join(
                [*notes, *([finding] if partial and not trial else _lines(prediction, trial))]
            )
        )
        if "block" not in pasted.values | given:
            say(f"A block can have up to {prediction.max_block_threads:,} threads.")
        if error and prediction.ok:
            say(f"{pasted.finding} {error.next_step}")
    sys.exit(0 if is_ok else ANSWER_IS_NO)


def check_json(prediction: Prediction, trial: "Trial | None") -> dict[str, Any]:
    return {
        "ok": prediction.ok,
        "gpu": prediction.gpu.name,
        "violations": [{"limit": v.limit, "message": v.message} for v in prediction.violations],
        "fixes": [
            {"text": sentence(fix.clause), "launches": list(map(_launch_json, fix.launches))}
            for fix in prediction.fixes
        ],
        "blocks_per_sm": prediction.occupancy.blocks_per_sm,
        "max_block_threads": prediction.max_block_threads,
        "occupancy": prediction.occupancy.fraction,
        "limited_by": prediction.occupancy.limited_by,
        "status": prediction.status,
        "errors": error_texts(prediction),
        "fault": prediction.fault,
        "index_warning": prediction.index_warning,
        "driver": trial and {**asdict(trial.answer), "agrees": trial.agrees},
    }


def _launch_json(launch: Geometry) -> dict[str, Any]:
    asked = asdict(launch.resources)
    rare = {name: getattr(launch, name) for name in ("cluster", "non_portable", "cooperative")}
    rare["launch_bounds"] = asked.pop("launch_bounds")
    return {"grid": launch.grid, "block": launch.block, **asked} | {
        k: x for k, x in rare.items() if x
    }


def _lines(prediction: Prediction, trial: "Trial | None") -> list[str]:
    rows = (row.values() for row in (trial.rows if trial else ()))
    tried = (f"Tried, {name}: {found} (predicted {predicted})" for name, predicted, found in rows)
    return [repr(prediction), *tried, *(trial.remarks if trial else ())]
