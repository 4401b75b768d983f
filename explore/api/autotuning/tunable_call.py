"""One call of an autotuned function, in the form that the tuner takes: `function(*values)`."""

import inspect
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from gridstride.explore.api.autotuning.autotuned import (
    Arguments,
    Autotuned,
    AutotunedKernel,
    Heuristics,
    Keywords,
    heuristic_values,
)
from gridstride.explore.api.autotuning.nearest import key_value
from gridstride.explore.api.autotuning.options import (
    Config,
    keywords_of,
    pre_hook_of,
    refuse_conflicts,
)
from gridstride.kernels.targets.function.fingerprint import name_of
from gridstride.kernels.targets.function.libraries import Layout, Numba, Torch, library_of

_LAUNCH_KEYWORDS = ("grid", "warmup")  # Triton passes these along with a kernel's arguments.


class TunableCall:
    """A call's arguments, and the configurations that pruning allows for it.

    The tuner swaps arrays for guarded copies, so even the keyword arguments are among `values`.
    """

    def __init__(
        self,
        autotuned: Autotuned,
        args: Arguments,
        kwargs: Keywords,
        outer_heuristics: Heuristics = (),
    ) -> None:
        """Pruning and hooks also see the values of any `outer_heuristics`, as they do in Triton."""
        self.autotuned = autotuned
        self._outer_heuristics = outer_heuristics
        self._args = args
        self._kwargs = kwargs
        self._is_kernel = isinstance(autotuned, AutotunedKernel)
        positional = self._name_positional(args)
        self._launch = {name: kwargs[name] for name in _LAUNCH_KEYWORDS if self._is_kernel}
        self._keyword_names = [name for name in kwargs if name not in self._launch]
        self.named = positional | {name: kwargs[name] for name in self._keyword_names}
        # A Triton launch never touches `.grad`, so detaching keeps gradients out of the checks.
        self.values = tuple(
            value.detach() if self._is_kernel and Torch().holds(value) else value
            for value in self.named.values()
        )
        computed = heuristic_values(outer_heuristics, positional | kwargs) if args else {}
        self.candidates = autotuned.options.prune(autotuned.configs, positional, kwargs | computed)
        tuned_names = {name for config in self.candidates for name in keywords_of(config)}
        refuse_conflicts(tuned_names, self.named)

    def function(self) -> Callable[..., Any]:
        """Return a function of `values` and a configuration. It runs the hooks as Triton does."""
        autotuned = self.autotuned
        options = autotuned.options
        hooks = [(keywords_of(item), pre_hook_of(item)) for item in self.candidates]
        hooks = [(keywords, hook) for keywords, hook in hooks if hook]
        stand_ins: dict[Layout, Any] = {}

        def run_post_hook(named: Keywords, exception: Exception | None) -> None:
            """Pass other arrays, because restoring the outputs would hide them from the checks."""
            if options.post_hook:
                others = {name: _stand_in(value, stand_ins) for name, value in named.items()}
                options.post_hook(others, exception=exception)

        def function(*values: Any, **keywords: Any) -> Any:
            args, kwargs = self._split(values)
            named = self._name_positional(args) | kwargs | self._launch
            named |= heuristic_values(self._outer_heuristics, named) | keywords
            config_hook = next((hook for wanted, hook in hooks if wanted == keywords), None)
            if config_hook:
                config_hook(named)
            self._reset_arguments(named)
            try:
                result = autotuned.call_with(args, kwargs | self._launch, keywords)
            except Exception as error:
                run_post_hook(named, error)
                raise
            run_post_hook(named, None)
            return None if self._is_kernel else result

        kind = inspect.Parameter.POSITIONAL_ONLY
        parameters = [inspect.Parameter(name, kind) for name in self.named or autotuned.arg_names]
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        function.__name__ = name_of(autotuned.base_fn)
        function.__wrapped__ = autotuned.fn  # type: ignore[attr-defined]
        return function

    def reference(self) -> Callable[..., Any] | None:
        """Return the user's reference as a function of `values`."""
        reference = self.autotuned.options.reference
        if not reference:
            return None

        def call_reference(*values: Any) -> Any:
            args, kwargs = self._split(values)
            self._reset_arguments(dict(zip(self.named, values, strict=True)), reset_only=True)
            return reference(*args, **kwargs)

        return call_reference

    def compile_time_arguments(self) -> Keywords:
        """Return the arguments that select code: flags, names, and a kernel's constexprs."""
        annotations = getattr(self.autotuned.base_fn, "__annotations__", {})
        return {
            name: key_value(value)
            for name, value in sorted(self.named.items())
            if isinstance(value, bool | str | None) or "constexpr" in str(annotations.get(name))
        }

    def reset_for_real_call(self, config: Config) -> None:
        self._reset_arguments(self.named | self._launch | keywords_of(config), reset_only=True)

    def first_that_fits(self, preferred: Sequence[Config] = ()) -> Config:
        """Return the first configuration that compiles and loads. Nothing is launched."""
        configs = [*preferred, *self.candidates]
        for config in configs if self._is_kernel else ():
            with suppress(sys.modules["triton"].TritonError):
                kwargs = self._kwargs | {"warmup": True}
                compiled = self.autotuned.call_with(self._args, kwargs, keywords_of(config))
                # Reading `run` loads the kernel, which raises if the GPU has no room for it.
                getattr(compiled, "run", None)
                return config
        return configs[0]

    def _split(self, values: Arguments) -> tuple[Arguments, Keywords]:
        count = len(values) - len(self._keyword_names)
        return values[:count], dict(zip(self._keyword_names, values[count:], strict=True))

    def _name_positional(self, args: Arguments) -> Keywords:
        names = self.autotuned.arg_names
        extra_names = (f"args_{index}" for index in range(len(names), len(args)))
        return dict(zip([*names, *extra_names], args, strict=False))

    def _reset_arguments(self, named: Keywords, **hook_options: bool) -> None:
        """Call the user's `pre_hook`, or else zero the arrays that `reset_to_zero` names."""
        options = self.autotuned.options
        if options.pre_hook:
            options.pre_hook(named, **hook_options)
            return
        for array in map(named.get, options.reset_to_zero):
            if array is None:
                continue
            if hasattr(array, "zero_"):
                array.zero_()
            elif Numba().holds(array):  # Its own assignment takes no `...`, and waits for the GPU.
                Numba().words(array)[...] = 0
            else:
                array[...] = 0


def _stand_in(value: Any, stand_ins: dict[Layout, Any]) -> Any:
    """Return a spare array with the same layout as this one. Other values are returned as is."""
    if not (library := library_of(value)):
        return value
    layout = library.layout(value)
    if layout not in stand_ins:
        stand_ins[layout] = library.empty(layout)
    return stand_ins[layout]
