"""Measure the accuracy and the speed of the estimates for users' kernels. This needs no GPU.

    python -m benchmarks.own_kernel_estimates

The held-out kernels are simulated afresh, and compared with the latencies in each recording.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.report import print_table, verdict
from gridstride.explore.model.benchmarking import with_demands
from gridstride.explore.model.calibration import (
    Calibration,
    SimulationModel,
    reference_calibration,
    scaled_calibration,
)
from gridstride.explore.model.fitting import GOOD_PICK_RATIO
from gridstride.explore.model.held_out_kernels import held_out_kernels
from gridstride.explore.model.simulation_fitting import MeasuredKernel
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.runs.records.recommendation import clear_estimated_ratio
from gridstride.explore.runs.store import Store
from gridstride.kernels.planning.specs import WARP_SIZE

EXAMPLES = Path(__file__).parents[1] / "examples"
USUAL_BLOCK = 256
SIXTY_POINTS = """[sweep]
grid_cap = ["1/sm", "2/sm", "3/sm", "4/sm", "6/sm", "8/sm", "12/sm", "16/sm", "24/sm", "32/sm",
  "64/sm", "none"]
block = [64, 128, 256, 512, 1024]
"""


def accuracy_row(kernels: Sequence[MeasuredKernel], model: SimulationModel) -> dict[str, str]:
    """Summarise the errors, and how often `tune` and a block of 256 come close to the best."""
    errors = []
    good_picks = 0
    good_usual_blocks = 0
    for kernel in kernels:
        estimated = np.array([model.latency_us(demands) for demands in kernel.demands])
        measured = np.array(kernel.latencies_us)
        errors += list(np.abs(estimated / measured - 1))
        blocks = [demands.warps_per_block * WARP_SIZE for demands in kernel.demands]
        start = blocks.index(USUAL_BLOCK)
        is_clear = estimated[start] > clear_estimated_ratio(model.error_band) * estimated.min()
        pick = estimated.argmin() if is_clear else start
        good_picks += measured[pick] <= GOOD_PICK_RATIO * measured.min()
        good_usual_blocks += measured[start] <= GOOD_PICK_RATIO * measured.min()
    median_error, error_at_90 = np.quantile(errors, [0.5, 0.9])
    origin = f", scaled from the {model.carried_from}" if model.carried_from else ""
    return {
        "GPU": model.gpu.name + origin,
        "launches": str(len(errors)),
        "median error": f"{median_error:.1%}",
        "mean": f"{np.mean(errors):.1%}",
        "90th percentile": f"{error_at_90:.1%}",
        "within 10% and 30%": verdict(median_error <= 0.1 and error_at_90 <= 0.3),
        "pick within 10% of best": f"{good_picks} of {len(kernels)}",
        "block 256 within 10%": f"{good_usual_blocks} of {len(kernels)}",
        "beats block 256": verdict(good_picks > good_usual_blocks),
    }


def accuracy_rows(calibration: Calibration) -> list[dict[str, str]]:
    """Test a recording's own model, and also the reference GPU's model scaled to its GPU."""
    if not calibration.simulation:
        return []
    kernels = with_demands(held_out_kernels(), calibration.simulation.tested_on, calibration.gpu)
    models = [calibration.for_simulations()]
    scaled = scaled_calibration(calibration.gpu)
    if scaled and calibration.gpu.name != reference_calibration().gpu.name:
        models.append(scaled.for_simulations())
    return [accuracy_row(kernels, model) for model in models]


def command_seconds(*arguments: str) -> float:
    """Return the median time of a whole command, after one run that fills the compile cache."""
    seconds = []
    for _ in range(6):
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "gridstride", *arguments], check=True, capture_output=True
        )
        seconds.append(time.perf_counter() - started)
    return median(seconds[1:])


def speed_rows() -> list[dict[str, str]]:
    saxpy = EXAMPLES / "saxpy.toml"
    with tempfile.TemporaryDirectory() as folder:
        sweep = Path(folder, "saxpy.toml")
        sweep.write_text(saxpy.read_text("utf-8").partition("[sweep]")[0] + SIXTY_POINTS, "utf-8")
        Path(folder, "saxpy.cu").write_bytes(saxpy.with_suffix(".cu").read_bytes())
        sweep_seconds = command_seconds("tune", str(sweep), "--gpu", "h100")
    estimate_seconds = command_seconds("estimate", str(saxpy), "--gpu", "h100")
    return [
        {"command": "estimate", "seconds": f"{estimate_seconds:.2f}", "under 2 s": ""},
        {
            "command": "tune --gpu, 60 distinct launches",
            "seconds": f"{sweep_seconds:.2f}",
            "under 2 s": verdict(sweep_seconds < 2),
        },
    ]


def main() -> None:
    recordings = RecordingLibrary.for_store(Store.of_owner()).recordings.values()
    rows = [row for recording in recordings for row in accuracy_rows(recording.calibration)]
    print_table("Estimates of the held-out kernels", rows)
    print_table("Whole commands on saxpy", speed_rows())


if __name__ == "__main__":
    main()
