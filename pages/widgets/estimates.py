"""The estimate of a launch, beside whatever was measured or recorded of it."""

from collections.abc import Mapping

from explore.estimates.estimate import estimate_all, estimate_finding, uncalibrated
from explore.planning import Plans
from explore.plots.estimates import breakdown_figure
from explore.run import Run
from explore.wording import band_words
from kernels.errors import InputError
from kernels.specs import GpuSpec
from kernels.units import format_latency
from kernels.workload import Workload
from pages.widgets.charts import chart
from pages.widgets.display import captions
from pages.widgets.visitor import visitor


def estimate_section(
    workload: Workload, plans: Mapping[str, Plans | InputError], chosen: str, run: Run | None
) -> None:
    ours, library = plans[chosen], visitor().library
    assert isinstance(ours, Plans)
    gpu = ours.each[0].device
    assert isinstance(gpu, GpuSpec)
    if not (calibration := library.calibration(gpu)):
        return captions([uncalibrated(gpu, library.cards.values())])
    try:
        estimates = estimate_all(plans, workload.op, calibration)
    except InputError as error:
        return captions([str(error)])
    if not any(each.latency_us.value for each in estimates.values()):
        return None
    # Where there is a measurement, it is the one to say how the others compare.
    among = {name: each for name, each in estimates.items() if name == chosen or not run}
    said = [estimate_finding(chosen, among)] if chosen in estimates else []
    if not run and (swept := library.swept(workload, ours)):
        said.append(f"It took {format_latency(swept[0].value)} in a sweep {swept[1]}.")
    said.append(band_words(calibration.band(workload.op)))
    comparable = run if run and run.question.sampling.cold else None
    chart(
        breakdown_figure(estimates, chosen, comparable),
        "estimate",
        "Where the time goes",
        " ".join(said),
    )
    return None
