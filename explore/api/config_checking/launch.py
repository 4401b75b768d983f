"""Taking a launch of a Triton kernel as far as the compiler, for one GPU, in a forked process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gridstride.explore.api.autotuning.autotuned import (
    ERRORS_SKIPPED_BY_TRITON,
    AutotunedKernel,
    Keywords,
    heuristic_values,
    heuristics_of,
    layers_of,
)
from gridstride.explore.api.autotuning.options import (
    Config,
    keywords_of,
    label_pruned_configs,
    pre_hook_of,
    refuse_conflicts,
)
from gridstride.explore.api.autotuning.unwrapping import without_autotuner
from gridstride.explore.api.config_checking.stand_ins import (
    as_gpu_pointer,
    pretend_to_have,
    triton_target,
)
from gridstride.explore.limits.config_fit import CompiledResources, ConfigFit, check_fit
from gridstride.kernels.errors import InputError, first_line
from gridstride.kernels.planning.specs import WARP_SIZE, GpuSpec
from gridstride.kernels.runtime.cubins import read_cubin
from gridstride.kernels.targets.function.calling import error_summary
from gridstride.kernels.targets.function.libraries import map_leaves


class Candidate(NamedTuple):
    """A configuration for one GPU. `fit` is None if it has yet to be compiled."""

    labels: Keywords
    fit: ConfigFit | None


class _NotCached(BaseException):
    """Stops a compile whose result is not in Triton's disk cache."""


@dataclass(frozen=True)
class Launch:
    """A kernel and its arguments. `configs`, if given, replaces those of the kernel's autotuner."""

    kernel: Any
    args: tuple[Any, ...]
    kwargs: Keywords
    configs: list[Config] | None

    @property
    def autotuner(self) -> Any:
        """The autotuner among the kernel's decorators, or None."""
        return next((layer for layer in layers_of(self.kernel) if hasattr(layer, "configs")), None)

    @property
    def declared_configs(self) -> list[Config]:
        return self.configs or (self.autotuner.configs if self.autotuner else [{}])

    def survey(self, gpu: GpuSpec) -> list[Candidate]:
        """List the configurations that pruning allows, with the results that need no compiling."""
        from triton.compiler import make_backend

        def refuse_to_compile(*_: object) -> None:
            raise _NotCached

        launch = _LaunchOnGpu(self, gpu)
        type(make_backend(triton_target(gpu))).add_stages = refuse_to_compile
        candidates = []
        for index, labels in enumerate(launch.labels):
            try:
                candidates.append(Candidate(labels, launch.compile(index)))
            except _NotCached:
                candidates.append(Candidate(labels, None))
        return candidates

    def compile(self, gpu: GpuSpec, index: int) -> ConfigFit:
        """Compile the configuration that has this index in the survey."""
        return _LaunchOnGpu(self, gpu).compile(index)


class _LaunchOnGpu:
    """A launch whose decorators run in the same order as they would on the GPU."""

    def __init__(self, launch: Launch, gpu: GpuSpec) -> None:
        pretend_to_have(gpu)
        self._gpu = gpu
        self._args = launch.args
        self._kwargs = launch.kwargs | {"grid": (1,), "warmup": False}
        layers = layers_of(launch.kernel)
        self._jit_function = layers[-1]
        self._positional = dict(zip(self._jit_function.arg_names, self._args, strict=False))
        autotuner = launch.autotuner
        first_inner = layers.index(autotuner) + 1 if autotuner else 0
        self._inner_layers = layers[first_inner:-1]
        self._kwargs = self._with_heuristics(layers[: max(first_inner - 1, 0)], self._kwargs)

        is_own_list = bool(autotuner) and launch.configs is None
        self._is_tuned_by_triton = is_own_list and not isinstance(autotuner, AutotunedKernel)
        self._configs = launch.declared_configs
        if is_own_list and len(self._configs) > 1:
            options = without_autotuner(autotuner).options
            with self._running("The pruning function"):
                self._configs = options.prune(self._configs, self._positional, self._kwargs)
        self.labels = label_pruned_configs(launch.declared_configs, self._configs)

    def compile(self, index: int) -> ConfigFit:
        """Compile a configuration through Triton's own `run`, which specializes the arguments."""
        config = self._configs[index]
        keywords = keywords_of(config)
        refuse_conflicts(keywords, self._positional | self._kwargs)
        kwargs = self._kwargs | keywords
        if pre_hook := pre_hook_of(config):
            with self._running("A configuration's `pre_hook`"):
                pre_hook(self._positional | kwargs)
        kwargs = self._with_heuristics(self._inner_layers, kwargs) | {"warmup": True}
        args, kwargs = map_leaves((self._args, kwargs), as_gpu_pointer)
        self._jit_function.device_caches.clear()  # They were made for the real GPU, if any.
        self._check_arguments(args, kwargs)
        try:
            compiled = self._jit_function.run(*args, **kwargs)
        except Exception as error:
            if isinstance(error, KeyError) and "unrecognised" in str(error):
                raise self._bad_arguments(error.args[0]) from None
            failure = ConfigFit(self.labels[index], "does not compile", _reason(error))
            is_skipped = type(error).__name__ in ERRORS_SKIPPED_BY_TRITON
            return replace(failure, stops_autotuner=self._is_tuned_by_triton and not is_skipped)
        return check_fit(self.labels[index], _resources_of(compiled), self._gpu)

    def _with_heuristics(self, layers: list[Any], kwargs: Keywords) -> Keywords:
        """Add the values that these `@triton.heuristics` decorators compute."""
        rules = [
            (name, self._running(f"The heuristic for `{name}`")(rule))
            for name, rule in heuristics_of(layers)
        ]
        return kwargs | heuristic_values(rules, self._positional | kwargs)

    def _check_arguments(self, args: tuple[Any, ...], kwargs: Keywords) -> None:
        """Raise InputError if Triton's binder refuses the arguments, as it would on every GPU."""
        *_, binder = self._jit_function.device_caches[0]
        try:
            binder(*args, **kwargs)
        except (TypeError, OverflowError) as error:
            # The binder is a generated function, whose name would mean nothing to the user.
            cause = first_line(error).replace("dynamic_func() missing", "The call is missing")
            raise self._bad_arguments(cause.replace("dynamic_func()", "The kernel")) from None

    def _bad_arguments(self, cause: str) -> InputError:
        return InputError(
            f"Triton refuses these arguments. {cause[0].upper()}{cause[1:]}. Pass the arguments of "
            "a real launch, with PyTorch tensors for pointers. The kernel's parameters are "
            f"{', '.join(self._jit_function.arg_names)}."
        )

    @contextmanager
    def _running(self, subject: str) -> Iterator[None]:
        """Report an exception from the user's own code as an InputError."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{subject} raised {type(error).__name__} for the {self._gpu.name}: "
                f"{first_line(error)}. It must work without a GPU. If it reads a tensor's values, "
                "pass that tensor on the CPU."
            ) from None


def _reason(error: Exception) -> str:
    """Give an error's cause in a sentence. The cause of a failure in ptxas is in its log."""
    if "`ptxas` stderr:" in str(error):
        log = str(error).partition("`ptxas` stderr:")[2].strip()
        return f"ptxas reports: {log.splitlines()[0].rpartition(' : ')[2].strip().rstrip('.')}."
    return f"Triton raises {type(error).__name__}: {error_summary(error)}."


def _resources_of(compiled: Any) -> CompiledResources:
    metadata = compiled.metadata
    machine_code = read_cubin(compiled.asm["cubin"]).kernels[metadata.name]
    return CompiledResources(
        shared_bytes=metadata.shared,
        registers=machine_code.registers,
        spill_bytes=machine_code.local_bytes,
        threads=metadata.num_warps * WARP_SIZE,
        tensor_memory_columns=getattr(metadata, "tmem_size", None) or 0,
        cluster_blocks=metadata.num_ctas,
    )
