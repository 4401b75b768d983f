"""Tune a kernel with no GPU, and judge the result by latencies that someone recorded on that GPU.

    python -m benchmarks.tuning_without_gpu KERNEL.toml RESULTS GPU [SECONDS]

RESULTS is an exhaustive sweep of the same kernel, in any format that `gridstride import` reads. Its
knobs must have the names that the description gives them. The search takes 300 s by default. The
errors are then measured on random configurations, because a search favours the fast ones.
"""

import random
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.report import print_table, verdict
from gridstride.explore.execution.jobs import Progress
from gridstride.explore.model.calibration import SimulationModel
from gridstride.explore.model.simulated_search import simulated_search
from gridstride.explore.model.simulation_pool import count_in_subprocess
from gridstride.explore.request.request import Request
from gridstride.explore.request.source_request import source_tuning_request
from gridstride.explore.runs.catalogue import Catalogue
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.runs.store import Store
from gridstride.explore.workloads.kernel_file import read_description_file
from gridstride.kernels.costs.simulated import SimulatedDemands
from gridstride.kernels.runtime.cpu.detection import cpu_spec

RANDOM_CONFIGURATIONS = 100
Values = tuple[str, ...]  # These are a configuration's values, in the order of the request's axes.


def recorded_latencies(path: str, request: Request) -> dict[Values, float]:
    run = Catalogue(Store.of_owner()).open_reference(path)
    return {
        tuple(str(point.values[name]) for name in request.axes): point.latency_us.value
        for point in run.points
        if point.latency_us
    }


def search_row(
    request: Request, model: SimulationModel, recorded: Mapping[Values, float]
) -> dict[str, str]:
    run = simulated_search(request, model, Progress())
    best = recommend(run)
    if not best or not best.start:
        sys.exit("The search found no configuration to recommend.")
    fastest_us = min(recorded.values())
    pick, start = (
        tuple(str(point.knobs[name]) for name in request.axes) for point in (best.point, best.start)
    )
    return {
        "seconds": f"{run.seconds:.0f}",
        "tried": f"{run.evaluated} of {len(recorded):,}",
        "pick": ", ".join(pick),
        "share of the best speed": f"{fastest_us / recorded[pick]:.0%}",
        "at least 80%": verdict(fastest_us / recorded[pick] >= 0.8),
        "start": f"{fastest_us / recorded[start]:.0%}",
        "median configuration": f"{fastest_us / median(recorded.values()):.0%}",
    }


def error_row(
    request: Request, model: SimulationModel, recorded: Mapping[Values, float]
) -> dict[str, str]:
    sample = random.Random(0).sample(sorted(recorded), min(RANDOM_CONFIGURATIONS, len(recorded)))

    def ratio_to_recorded(values: Values) -> float | None:
        knobs = dict(zip(request.axes, values, strict=True))
        demands = count_in_subprocess(request.target, model.gpu, {**knobs})
        if not isinstance(demands, SimulatedDemands):
            return None
        return model.latency_us(demands) / recorded[values]

    with ThreadPoolExecutor(cpu_spec().cores) as threads:
        ratios = np.array([*filter(None, threads.map(ratio_to_recorded, sample))])
    errors = np.abs(ratios - 1)
    return {
        "estimated": f"{len(ratios)} of {len(sample)}",
        "median error": f"{np.median(errors):.1%}",
        "mean": f"{errors.mean():.1%}",
        "90th percentile": f"{np.quantile(errors, 0.9):.1%}",
        "median estimate / recorded": f"{np.median(ratios):.2f}",
    }


def main(description_file: str, results_file: str, gpu_name: str, seconds: str = "300") -> None:
    library = RecordingLibrary.for_store(Store.of_owner())
    model = library.simulation_model(library.find_gpu(gpu_name))
    description = read_description_file(Path(description_file))
    request = source_tuning_request(description, model.gpu, budget=float(seconds))
    recorded = recorded_latencies(results_file, request)
    print_table(f"Tuning for the {model.gpu.name}", [search_row(request, model, recorded)])
    print_table("Errors on random configurations", [error_row(request, model, recorded)])


if __name__ == "__main__":
    main(*sys.argv[1:])
