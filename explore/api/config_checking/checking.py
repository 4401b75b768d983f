"""`gridstride.check_configs`: find the GPUs on which a Triton kernel's configurations fit."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from gridstride.explore.api.autotuning.autotuned import layers_of
from gridstride.explore.api.autotuning.options import Config, as_config_list, keywords_of
from gridstride.explore.api.config_checking.launch import Candidate, Launch
from gridstride.explore.api.config_checking.stand_ins import private_to_a_fork, triton_target
from gridstride.explore.api.display import ReportDisplay
from gridstride.explore.api.labels import label_configs
from gridstride.explore.api.session import progress_line
from gridstride.explore.execution.jobs import Progress
from gridstride.explore.limits.config_fit import CompiledResources, ConfigFit, GpuFit
from gridstride.explore.limits.portability import GENERATIONS
from gridstride.explore.report.config_fit_report import config_fit_report
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GpuSpec, find_gpu
from gridstride.kernels.runtime.caches import redirect_triton_cache
from gridstride.kernels.runtime.cubins import preload_elf_reader
from gridstride.kernels.runtime.forking import Crash, run_in_forks
from gridstride.kernels.targets.function.libraries import map_leaves

if TYPE_CHECKING:
    import pandas as pd

GpuName = str | tuple[int, int]

_OLDEST_TRITON = (3, 6)
_OLDEST_CAPABILITY = (7, 5)
_TIME_LIMIT_SECONDS = 600  # This is for one configuration on one GPU.


class CheckedConfigs(ReportDisplay):
    """The result of `check_configs`. It prints as a report.

    Attributes
    ----------
    ok : bool
        Whether the kernel can be launched on every GPU that was checked. This needs a configuration
        that fits, and no compile error that would stop the kernel's autotuner.
    failing_gpus : list of str
        The names of the GPUs on which it cannot be launched.

    Examples
    --------
    >>> result = gridstride.check_configs(matmul, a, b, c, M, N, K)  # doctest: +SKIP
    >>> assert result.ok, result  # doctest: +SKIP
    """

    def __init__(self, kernel_name: str, gpus: Sequence[GpuFit], triton_version: str) -> None:
        super().__init__(partial(config_fit_report, kernel_name, gpus, triton_version))
        self._gpus = gpus
        self.failing_gpus = [gpu.gpu.name for gpu in gpus if not gpu.ok]
        self.ok = not self.failing_gpus

    def __bool__(self) -> bool:
        return self.ok

    def table(self) -> "pd.DataFrame":
        """Return a pandas DataFrame with one row for each configuration on each GPU.

        The columns are the number of the `config` in the report, its keywords, `gpu`, `capability`,
        `fits`, `status`, `shared_bytes`, `shared_limit`, `registers`, `spill_bytes`, `threads`,
        `tensor_memory_columns`, `cluster_blocks` and `reason`. A status is "fits", "pruned", "does
        not compile", or the limit that is passed: "shared memory", "tensor memory", "threads" or
        "cluster size".

        Examples
        --------
        >>> result.table().query("gpu == 'A100' and fits")  # doctest: +SKIP
        """
        import pandas as pd

        resource_names = [field.name for field in fields(CompiledResources)]
        rows = []
        for gpu in self._gpus:
            for number, fit in enumerate(gpu.configs, start=1):
                needs = asdict(fit.resources) if fit.resources else dict.fromkeys(resource_names)
                results = {
                    "gpu": gpu.gpu.name,
                    "capability": gpu.capability,
                    "fits": fit.status == "fits",
                    "status": fit.status,
                    "shared_limit": gpu.gpu.shared_opt_in,
                    **needs,
                    "reason": fit.reason,
                }
                settings = {
                    f"config.{name}" if name in ("config", *results) else name: value
                    for name, value in fit.config.items()
                }
                rows.append({"config": number, **settings, **results})
        return pd.DataFrame(rows).astype(dict.fromkeys(resource_names, "Int64"))


def check_configs(
    kernel: Any,
    /,
    *args: Any,
    gpus: GpuName | Iterable[GpuName] | None = None,
    configs: Iterable[Config] | None = None,
    **kwargs: Any,
) -> CheckedConfigs:
    """Compile every configuration of a Triton kernel for many GPUs, and find which ones fit.

    No GPU is needed, and nothing is launched. Heuristics, pruning functions and each
    configuration's `pre_hook` run as they would on each GPU.

    Parameters
    ----------
    kernel : Triton kernel
        The kernel, without a grid. It may have `triton.autotune` or `gridstride.autotune`, and
        `triton.heuristics`.
    *args
        The arguments of a real launch. Tensors may be on the CPU, a GPU or the meta device. Use
        realistic sizes, because Triton specializes a kernel on its integers and its alignments.
    gpus : str or list of str, optional
        GPU names such as "a100", or compute capabilities such as "sm_86" or (8, 6). The default is
        one GPU of each generation, from the T4 to the RTX 5090.
    configs : list of triton.Config or of dict, optional
        The configurations to check, in place of the autotuner's. They are not pruned.
    **kwargs
        The keyword arguments of a real launch.

    Returns
    -------
    CheckedConfigs
        A report with `ok`, `failing_gpus` and `table()`. A configuration that does not compile is
        reported there, and is not raised.

    Raises
    ------
    InputError
        If Triton refuses the arguments, a GPU is not known, or a heuristic or a hook raises.

    Examples
    --------
    >>> import gridstride, torch  # doctest: +SKIP
    >>> a = torch.empty(4096, 4096, dtype=torch.float16, device="meta")  # doctest: +SKIP
    >>> result = gridstride.check_configs(matmul, a, a, a, 4096, gpus=["a100"])  # doctest: +SKIP
    >>> assert result.ok, result  # doctest: +SKIP
    """
    _require_triton_kernel(kernel)
    listed_configs = None if configs is None else as_config_list(configs)
    if listed_configs == []:
        raise InputError("`configs` is empty. Give at least one configuration, or leave it out.")
    chosen = _chosen_gpus(gpus)
    args, kwargs = map_leaves((args, kwargs), private_to_a_fork)
    launch = Launch(kernel, args, kwargs, listed_configs)
    name = layers_of(kernel)[-1].fn.__name__
    specs = [gpu.gpu for gpu in chosen]
    with progress_line(name) as progress:
        fits = _compile_all(launch, specs, progress)
    results = [
        replace(gpu, configs=gpu_fits)
        for gpu, gpu_fits in zip(chosen, _with_pruned(launch, fits), strict=True)
    ]
    return CheckedConfigs(name, results, sys.modules["triton"].__version__)


def _require_triton_kernel(kernel: Any) -> None:
    triton = sys.modules.get("triton")
    *decorators, innermost = layers_of(kernel)
    if type(innermost).__name__ == "InterpretedFunction":
        raise InputError(
            "The kernel was defined for Triton's interpreter, so it cannot be compiled. Unset "
            "TRITON_INTERPRET before the kernel is defined."
        )
    if not (triton and isinstance(innermost, triton.JITFunction)):
        raise InputError(
            f"The first argument has type {type(kernel).__name__}, which is not a Triton kernel. "
            "Give the function that has `@triton.jit`, without a grid. For a CUDA kernel, use "
            "`gridstride check FILE`."
        )
    if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST_TRITON:
        raise InputError(
            f"`check_configs` needs Triton 3.6 or later, but this is {triton.__version__}. Run "
            "`pip install --upgrade triton`."
        )
    others = [layer for layer in decorators if not hasattr(layer, "values")]
    for position, layer in enumerate(others):
        if position > 0 or not hasattr(layer, "configs"):
            raise InputError(
                f"The kernel has a decorator that cannot be checked: {type(layer).__name__}. Give "
                "a kernel with only heuristics and one autotuner. `kernel.fn` is the kernel "
                "without its outermost decorator."
            )


def _chosen_gpus(gpus: GpuName | Iterable[GpuName] | None) -> list[GpuFit]:
    """Return the GPUs to check, with no configurations yet."""
    generations = {
        find_gpu(first).capability: GpuFit(find_gpu(first), (), similar)
        for first, *similar in GENERATIONS
    }
    if gpus is None:
        return [gpu for capability, gpu in generations.items() if capability >= _OLDEST_CAPABILITY]
    is_capability = isinstance(gpus, tuple) and bool(gpus) and isinstance(gpus[0], int)
    is_list = isinstance(gpus, Iterable) and not (isinstance(gpus, str) or is_capability)
    names: Any = gpus if is_list else [gpus]
    chosen: dict[str, GpuFit] = {}
    for name in names:
        spec = find_gpu(str(name))
        is_only_capability = spec.name.endswith("assumed)")
        gpu = GpuFit(spec, ())
        if is_only_capability:
            gpu = generations.get(spec.capability, gpu)
        chosen[gpu.gpu.name] = gpu
    if not chosen:
        raise InputError('`gpus` is empty. Give names such as ["a100", "h100"], or leave it out.')
    return list(chosen.values())


def _compile_all(
    launch: Launch, gpus: Sequence[GpuSpec], progress: Progress
) -> list[list[ConfigFit]]:
    """Return each GPU's results, for the configurations that pruning allows there.

    One process for each GPU reads what Triton's cache holds. Each of the other configurations then
    gets a process of its own, because Triton's compiler aborts on some errors.
    """
    _prepare_to_fork(gpus)
    surveys: list[list[Candidate]] = []
    for survey in run_in_forks([partial(launch.survey, gpu) for gpu in gpus], _TIME_LIMIT_SECONDS):
        if isinstance(survey, Crash):
            raise InputError(
                "A heuristic, a hook or a pruning function crashed or never returned. They must "
                f"work without a GPU. {_last_words(survey)}".strip()
            )
        surveys.append(survey)
    jobs = [
        partial(launch.compile, gpu, index)
        for gpu, survey in zip(gpus, surveys, strict=True)
        for index, candidate in enumerate(survey)
        if not candidate.fit
    ]
    outcomes = iter(
        run_in_forks(jobs, _TIME_LIMIT_SECONDS, lambda done: progress.report(done, "Compiling"))
    )

    def next_compiled(candidate: Candidate) -> ConfigFit:
        outcome = next(outcomes)
        if isinstance(outcome, ConfigFit):
            return outcome
        if outcome.timed_out:
            reason = f"Triton's compiler was stopped after {_TIME_LIMIT_SECONDS} seconds."
        else:
            reason = f"Triton's compiler crashes. {_last_words(outcome)}".strip()
        is_autotuned = bool(launch.autotuner) and launch.configs is None
        return ConfigFit(candidate.labels, "does not compile", reason, None, is_autotuned)

    return [[item.fit or next_compiled(item) for item in survey] for survey in surveys]


def _prepare_to_fork(gpus: Sequence[GpuSpec]) -> None:
    """Do once the slow steps that every forked process would otherwise repeat."""
    from triton.compiler import make_backend
    from triton.runtime.cache import triton_key

    redirect_triton_cache()
    preload_elf_reader()
    triton_key()
    for gpu in gpus:
        make_backend(triton_target(gpu)).hash()


def _last_words(crash: Crash) -> str:
    """Quote the line of a crashed process's output that most likely gives the cause."""
    lines = [line.strip() for line in crash.output.splitlines() if line.strip()]
    causes = [line for line in lines if "ERROR" in line or "Assertion" in line] or lines
    return f"It printed: {causes[-1][-300:].rstrip('.')}." if causes else ""


def _with_pruned(launch: Launch, fits: list[list[ConfigFit]]) -> list[list[ConfigFit]]:
    """Give every GPU the same configurations in the same order, by adding those it has pruned."""
    declared = label_configs(list(map(keywords_of, launch.declared_configs)))
    keyed_fits = [_by_config(gpu_fits) for gpu_fits in fits]
    pruned = _by_config([ConfigFit(config, "pruned") for config in declared])
    for keyed in keyed_fits:
        pruned |= {key: ConfigFit(fit.config, "pruned") for key, fit in keyed.items()}
    return [list((pruned | keyed).values()) for keyed in keyed_fits]


def _by_config(fits: Iterable[ConfigFit]) -> dict[tuple[object, int], ConfigFit]:
    """Key results by their keywords and a count, since two may differ only in their `pre_hook`."""
    keyed: dict[tuple[object, int], ConfigFit] = {}
    counts: dict[object, int] = {}
    for fit in fits:
        keywords = frozenset(fit.config.items())
        counts[keywords] = counts.get(keywords, 0) + 1
        keyed[keywords, counts[keywords]] = fit
    return keyed
