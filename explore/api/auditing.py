"""`gridstride.audit`: find the launches in a profile that waste the GPU."""

import gzip
import tempfile
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridstride.explore.api.display import ReportDisplay
from gridstride.explore.audit.analysis import Audit, audit_profile
from gridstride.explore.audit.formats import read_profile
from gridstride.explore.audit.inputs import regrid_script_for_caller
from gridstride.explore.reading.streams import FileSource
from gridstride.explore.report.audit_report import audit_report
from gridstride.explore.report.audit_text import audit_json
from gridstride.explore.report.exports.audit import writer_for
from gridstride.explore.report.plots.audit import causes_figure
from gridstride.kernels.errors import InputError, error_context, first_line
from gridstride.kernels.files import write_new_file
from gridstride.kernels.planning.specs import find_gpu
from gridstride.kernels.units import count_noun

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

_SHOWN_KERNELS = 10


class Audited(ReportDisplay):
    """The result of `audit`. It prints as a report, and shows its charts in a notebook.

    The attributes have the same values as the keys of `gridstride audit --json`.

    Attributes
    ----------
    advice : list of dict
        The changes that are worth making, best first. Each has a "kind", a "text", the "code" to
        paste, and "saving_us", which is the estimated saving in one step.
    launches : int
        The number of kernel launches in the profile.
    kernel_us : float
        Their total duration, in microseconds.
    shares : dict
        The fractions of that time spent in "communication" and in "underfilled" launches, whose
        grids are too small to fill the GPU. A fraction that the profile does not reveal is None.
    kernels : list of dict
        Each kernel's "name", "launches", "total_us", "findings" and "bound_us", which is an upper
        bound on the time that fixing it could save.

    Examples
    --------
    >>> import gridstride
    >>> result = gridstride.audit("examples/profiled_step.json.gz")
    >>> sorted(result.shares)
    ['communication', 'underfilled']
    """

    def __init__(self, audit: Audit, earlier: Audit | None) -> None:
        super().__init__(partial(audit_report, audit, earlier, _SHOWN_KERNELS))
        self._audit = audit
        self._earlier = earlier
        self.launches = audit.launches
        self.kernel_us = audit.kernel_us
        as_json = audit_json(audit)
        self.advice: list[dict[str, Any]] = as_json["advice"]
        self.shares: dict[str, float | None] = as_json["shares"]
        self.kernels: list[dict[str, Any]] = as_json["kernels"]

    def table(self) -> "pd.DataFrame":
        """Return `kernels` as a pandas DataFrame, with one row per kernel.

        Examples
        --------
        >>> result = gridstride.audit("examples/profiled_step.json.gz")
        >>> slowest = result.table().nlargest(3, "total_us")
        """
        import pandas as pd

        return pd.DataFrame(self.kernels)

    def plot(self) -> "Figure":
        """Return a Plotly chart of the kernel time, broken down by cause of waste.

        Examples
        --------
        >>> figure = gridstride.audit("examples/profiled_step.json.gz").plot()
        """
        return causes_figure(self._audit).to_plotly()

    def script(self, row: int = 0) -> str:
        """Return Python code that runs `regrid` on the call that launched one of the kernels.

        Parameters
        ----------
        row : int, default 0
            The kernel's row in `table()`, counted from 0.

        Examples
        --------
        >>> code = gridstride.audit("examples/profiled_step.json.gz").script(0)
        >>> "regrid" in code
        True
        """
        if not (isinstance(row, Integral) and 0 <= row < len(self.kernels)):
            raise InputError(
                f"There is no row {row!r:.60}. Rows are numbered from 0, and the table has "
                f"{count_noun(len(self.kernels), 'row')}."
            )
        kernel = self._audit.kernels[row]
        return regrid_script_for_caller(kernel.sites[0].caller, kernel.name)

    def export(self, path: str | PathLike[str]) -> None:
        """Write the report to a new file.

        Parameters
        ----------
        path : str or path-like
            Its extension selects the format: .html, .csv or .md. The file must not exist.

        Examples
        --------
        >>> gridstride.audit("examples/profiled_step.json.gz").export("audit.md")
        """
        text = writer_for(Path(path))(self._audit, self._earlier)
        write_new_file(Path(path), text)


def audit(
    profile: Any, *, gpu: str | tuple[int, int] | None = None, against: Any = None
) -> Audited:
    """Say what to change in a profiled program, and which launches waste the GPU. Needs no GPU.

    Parameters
    ----------
    profile : str, path-like or torch.profiler.profile
        The path of a PyTorch profiler trace, an Nsight Compute CSV file, or an Nsight Systems
        SQLite export or cuda_gpu_trace CSV file. It may also be a PyTorch profiler whose `with`
        block has ended.
    gpu : str or tuple of int, optional
        The GPU's name or compute capability. It is used only if the profile does not identify it.
    against : str, path-like or torch.profiler.profile, optional
        An earlier profile, to compare with kernel by kernel.

    Returns
    -------
    Audited
        The advice and the findings, with `table()`, `plot()`, `script()` and `export()`.

    Raises
    ------
    InputError
        If a profile cannot be read.

    Examples
    --------
    >>> import gridstride
    >>> result = gridstride.audit("examples/profiled_step.json.gz")
    >>> result.launches == sum(kernel["launches"] for kernel in result.kernels)
    True
    """
    named_gpu = find_gpu(str(gpu)) if gpu else None
    result = audit_profile(read_profile(_as_source(profile)), named_gpu)
    if against is None:
        return Audited(result, None)
    with error_context("The earlier profile (`against`)"):
        return Audited(result, audit_profile(read_profile(_as_source(against)), named_gpu))


def _as_source(profile: Any) -> FileSource:
    """Return a profile as something that the readers accept: a path, or gzipped trace bytes."""
    if isinstance(profile, str | PathLike):
        return Path(profile)
    if not hasattr(profile, "export_chrome_trace"):
        raise InputError(
            f"An object of type {type(profile).__name__} is not a profile. Give a file's path or a "
            "`torch.profiler.profile`."
        )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "trace.json")
        try:
            profile.export_chrome_trace(str(file))
            compressed_trace = gzip.compress(file.read_bytes(), compresslevel=1)
        except (RuntimeError, AssertionError, AttributeError, OSError) as error:
            raise InputError(
                f"The profiler could not export a trace: {first_line(error)}. Call `audit` after "
                "the profiler's `with` block has ended. If the trace has already been saved to a "
                "file, pass that file's path to `audit`."
            ) from error
    _allow_another_export(profile, compressed_trace)
    return compressed_trace


def _allow_another_export(profile: Any, compressed_trace: bytes) -> None:
    """Patch a PyTorch profiler so that its owner can still export the trace that `audit` read.

    PyTorch exports each trace only once. If the profiler later records a new trace, the patched
    method exports that one in the usual way.
    """
    audited_session = getattr(profile, "profiler", None)
    original_export = profile.export_chrome_trace

    def export_again(path: str | PathLike[str]) -> None:
        if getattr(profile, "profiler", None) is not audited_session:
            original_export(path)
        elif str(path).endswith(".gz"):
            Path(path).write_bytes(compressed_trace)
        else:
            Path(path).write_bytes(gzip.decompress(compressed_trace))

    profile.export_chrome_trace = export_again
