"""The result classes of `tune` and `measure`.

Reports, charts and exports are imported when they are first used, so that a script that only needs
the best configuration does not wait for them.
"""

from dataclasses import dataclass, field
from functools import partial
from math import nan
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridstride.explore.api.display import ReportDisplay
from gridstride.explore.api.knobs import UserKnobs
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.bench import HOST_DELAYS
from gridstride.explore.formatting import (
    cache_state,
    format_latency_with_interval,
    format_provenance,
)
from gridstride.explore.report.report import Report
from gridstride.explore.runs.autosave import SavedRun
from gridstride.explore.runs.file import relabel_as_recorded
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.run import Run
from gridstride.explore.runs.records.sweep_run import START, as_sweep
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.files import format_for_path, write_new_file
from gridstride.kernels.runtime.cpu.detection import BUSY_CPU_NOTE
from gridstride.kernels.runtime.device import Device
from gridstride.kernels.runtime.sampling import SampledLatency
from gridstride.kernels.runtime.statistics import Interval

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


@dataclass(frozen=True)
class Latency:
    """The result of `measure`. `float(result)` is the latency in microseconds.

    Attributes
    ----------
    latency_us : float
        The median latency, in microseconds.
    interval_us : tuple of float
        The 95% confidence interval of the median.
    host_us : float
        The time that the call took to return on the host. GPU work may continue after that.
    provenance : str
        The device that was measured, and whether its cache was cold or warm.
    notes : tuple of str
        Warnings about anything that may have disturbed the timing.
    samples_us : tuple of float
        Every timing sample.

    Examples
    --------
    >>> import gridstride, numpy as np
    >>> result = gridstride.measure(np.sqrt, np.ones(10_000), seconds=0.1)
    >>> low, high = result.interval_us
    >>> low <= result.latency_us <= high
    True
    """

    latency_us: float
    interval_us: tuple[float, float]
    host_us: float
    provenance: str
    notes: tuple[str, ...]
    samples_us: tuple[float, ...] = field(repr=False)

    def __float__(self) -> float:
        return self.latency_us

    def __repr__(self) -> str:
        latency = format_latency_with_interval(Interval(self.latency_us, *self.interval_us))
        return " ".join([f"{latency}, {self.provenance}.", *self.notes])


def latency_from_timing(timing: SampledLatency, device: Device, cold: bool) -> Latency:
    """Build the result of `measure`, with a note for each disturbance that was detected."""
    notes = []
    if timing.waits_for_host:
        notes.append(HOST_DELAYS)
    if timing.disturbed:
        notes.append(BUSY_CPU_NOTE)
    cache = cache_state("cpu" if device.is_cpu else "gpu", cold)
    return Latency(
        latency_us=timing.latency_us.value,
        interval_us=(timing.latency_us.low, timing.latency_us.high),
        host_us=timing.host_us,
        provenance=format_provenance("measured", device.spec.name, how=cache),
        notes=(*notes, *device.disturbances()),
        samples_us=timing.samples_us,
    )


def _saved_run_report(run: Run, outcome: str) -> Report:
    """Build a run's report, with the sentence that says whether it was saved."""
    from gridstride.explore.report.run_report import run_report

    return run_report(run).with_remark(outcome)


class Tuned(ReportDisplay):
    """The result of `tune`. It prints as a report, and shows its chart in a notebook.

    If no configuration gave correct output, `best`, `latency_us`, `interval_us` and `speed_up` are
    None.

    Attributes
    ----------
    best : dict or None
        The knob values to use. This is the first configuration, unless another is clearly faster.
    latency_us : float or None
        The median latency of `best`, in microseconds.
    interval_us : tuple of float or None
        The 95% confidence interval of that median.
    speed_up : float or None
        The speed-up of `best` over the first configuration.
    id : str or None
        The id of the saved run, which `gridstride compare` accepts. It is None if saving failed.
    run : SweepRun
        The full record of the search.

    Examples
    --------
    >>> import gridstride, numpy as np
    >>> def double(x, out, chunk):
    ...     for start in range(0, len(x), chunk):
    ...         out[start : start + chunk] = 2 * x[start : start + chunk]
    >>> x = np.linspace(0, 1, 4096)
    >>> result = gridstride.tune(double, (x, np.empty_like(x)), {"chunk": [16, 4096]})
    >>> result.best
    {'chunk': 4096}
    """

    def __init__(self, saved: SavedRun, knobs: UserKnobs) -> None:
        super().__init__(partial(_saved_run_report, saved.run, saved.save_message))
        self.run = as_sweep(saved.run)
        self.id = saved.stored_id
        self._knobs = knobs
        best = recommend(self.run)
        latency = best.point.latency_us if best else None
        speed_up = best.speed_up_over(START) if best else None
        self.best = knobs.values_for(best.point.knobs) if best else None
        self.latency_us = latency.value if latency else None
        self.interval_us = (latency.low, latency.high) if latency else None
        self.speed_up = speed_up.value if speed_up else None

    def table(self) -> "pd.DataFrame":
        """Return a pandas DataFrame with one row per configuration, fastest first.

        There is a column for each knob, followed by `status`, `latency_us`, the interval's `low_us`
        and `high_us`, the number of `samples`, the largest output `error`, and the `reason` for a
        failure. If a knob has one of those names, its column name ends with a space.

        Examples
        --------
        >>> result.table()[["chunk", "status"]]
           chunk status
        0   4096     ok
        1     16     ok
        """
        import pandas as pd

        rows = []
        for point in self.run.points:
            results = _result_columns(point)
            row = {}
            for name, value in self._knobs.values_for(point.values).items():
                column = f"{name} " if name in results else name
                row[column] = value
            rows.append(row | results)
        return pd.DataFrame(rows).sort_values("latency_us", kind="stable", ignore_index=True)

    def plot(self, x: str | None = None, y: str | None = None) -> "Figure":
        """Return a Plotly curve of latency against one knob, or a heatmap over two.

        Each point shows the best latency over the knobs that are not plotted.

        Parameters
        ----------
        x : str, optional
            The knob on the x axis. By default, both axes are chosen automatically.
        y : str, optional
            A second knob, for a heatmap. It is used only together with `x`.

        Examples
        --------
        >>> figure = result.plot("chunk")
        """
        from gridstride.explore.report.plots.sweep import sweep_figure
        from gridstride.explore.report.views import SweepView, default_views

        for name in (x, y):
            if name and name not in self.run.axes:
                raise InputError(
                    f"{quoted(name)} is not a knob. Use one of these knobs: "
                    f"{', '.join(self.run.axes)}."
                )
        view = SweepView(x, y) if x else default_views(self.run)[0]
        return sweep_figure(self.run, view).to_plotly()

    def export(self, path: str | PathLike[str]) -> Path:
        """Write the run to a new file, and return its path.

        Parameters
        ----------
        path : str or path-like
            Its extension selects the format: .json, .csv, .html or .t4.json. The file must not
            exist.

        Examples
        --------
        >>> result.export("double.csv").name
        'double.csv'
        """
        from gridstride.explore.report.exports import EXPORTS

        export_by_suffix = {export.suffix: export for export in EXPORTS.values()}
        export = format_for_path(Path(path), export_by_suffix)
        return write_new_file(Path(path), export.content(relabel_as_recorded(self.run)))


def _result_columns(point: Point) -> dict[str, Any]:
    """Return one configuration's results for `Tuned.table`. A missing figure is NaN."""
    latency = point.latency_us
    interval = latency if point.has_interval else None
    return {
        "status": point.status,
        "latency_us": latency.value if latency else nan,
        "low_us": interval.low if interval else nan,
        "high_us": interval.high if interval else nan,
        "samples": point.samples,
        "error": point.error if latency else nan,
        "reason": point.reason,
    }


class Dispatched(ReportDisplay):
    """The result of `tune` with `sizes`: a dispatch rule, which maps a size to a configuration.

    It prints as a report, and shows its chart in a notebook.

    Attributes
    ----------
    ranges : list of tuple
        An `(up_to, configuration)` pair for each range of sizes, in increasing order. `up_to` is
        None for the last range, which has no upper limit.
    id : str or None
        The id of the saved run. It is None if saving failed, and printing the rule then says why.

    Examples
    --------
    >>> import gridstride, numpy as np
    >>> def double(x, out, chunk):
    ...     for start in range(0, len(x), chunk):
    ...         out[start : start + chunk] = 2 * x[start : start + chunk]
    >>> def make_args(size):
    ...     return np.linspace(0, 1, size), np.empty(size)
    >>> rule = gridstride.tune(double, make_args, {"chunk": [16, 4096]}, sizes=[2048, 4096])
    >>> rule.ranges
    [(None, {'chunk': 4096})]
    """

    def __init__(self, rule: RuleRun, knobs: UserKnobs, saved: SavedRun) -> None:
        super().__init__(partial(_saved_run_report, rule, saved.save_message))
        self._rule = rule
        self._knobs = knobs
        self.id = saved.stored_id
        self.ranges = [
            (up_to, self(size_range.last)) for up_to, size_range in rule.ranges_with_limits
        ]

    def __call__(self, size: int) -> dict[str, Any]:
        """Return the knob values to use at a size.

        Parameters
        ----------
        size : int
            Any size, whether or not it was measured.

        Examples
        --------
        >>> rule(3000)
        {'chunk': 4096}
        """
        return self._knobs.values_for(dict(self._rule.config_for(size)))

    def table(self) -> "pd.DataFrame":
        """Return a pandas DataFrame with one row for each size that was measured.

        Examples
        --------
        >>> measured_sizes = rule.table()["size"]
        """
        import pandas as pd

        from gridstride.explore.report.dispatch_code import rule_as_json

        return pd.DataFrame(rule_as_json(self._rule)["sizes"])

    def plot(self) -> "Figure":
        """Return a Plotly chart of how the rule's configurations perform across the sizes.

        Examples
        --------
        >>> figure = rule.plot()
        """
        from gridstride.explore.report.dispatch import dispatch_figure

        return dispatch_figure(self._rule).to_plotly()

    def export(self, path: str | PathLike[str]) -> Path:
        """Write the rule to a new file as code or data, and return its path.

        Parameters
        ----------
        path : str or path-like
            Its extension selects the format: .h for a C++ function, .py for a Python function, or
            .json. The file must not exist.

        Raises
        ------
        InputError
            If that language cannot express one of the rule's values. The message names the knob.

        Examples
        --------
        >>> rule.export("choose_chunk.py").name
        'choose_chunk.py'
        """
        from gridstride.explore.report.dispatch_code import rule_code_formats

        exports = rule_code_formats(self._rule)
        export_by_suffix = {Path(export.file_name).suffix: export for export in exports}
        export = format_for_path(Path(path), export_by_suffix)
        return write_new_file(Path(path), export.generate(self._rule))
