"""The objects that `autotune` returns. They launch directly once a key has a pick."""

import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, update_wrapper
from itertools import count
from os import PathLike
from pathlib import Path
from types import MethodType
from typing import Any
from weakref import WeakValueDictionary

from gridstride.explore.api.autotuning.code_identity import CodeIdentity, identify_code
from gridstride.explore.api.autotuning.nearest import key_value
from gridstride.explore.api.autotuning.options import (
    AutotuneOptions,
    Config,
    keywords_of,
    pre_hook_of,
    without_unused_launch_options,
)

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Heuristics = Sequence[tuple[str, Callable[[Keywords], Any]]]  # Each has a name and a rule.

# Triton's own autotuner goes on to the next configuration after one of these errors.
ERRORS_SKIPPED_BY_TRITON = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")

# A graph made by `torch.compile` refers to a kernel by its number.
KERNELS: "WeakValueDictionary[int, AutotunedKernel]" = WeakValueDictionary()
_KERNEL_NUMBERS = count()


class Autotuned(ABC):
    """A function or a Triton kernel that is called with the configuration picked for its key.

    Attributes
    ----------
    configs : list
        The configurations from which it picks.
    best_config : triton.Config or dict
        The configuration that the latest call used.
    cache : dict
        The picks that this process has used.
    """

    def __init__(
        self, fn: Any, arg_names: Sequence[str], configs: list[Config], options: AutotuneOptions
    ) -> None:
        self.fn = fn
        self.arg_names = list(arg_names)
        self.configs = configs
        self.keys = list(options.key)
        self.options = options
        self.cache: dict[Hashable, Config] = {}
        self.best_config: Config = None
        parameters = inspect.signature(self.base_fn).parameters.values()
        self.defaults = {
            item.name: item.default for item in parameters if item.default is not item.empty
        }

    @cached_property
    def code_identity(self) -> CodeIdentity:
        """The code's hashes. They are computed on first use, once its helpers have been defined."""
        return identify_code(self)

    @abstractmethod
    def call_with(self, args: Arguments, kwargs: Keywords, keywords: Keywords) -> Any:
        """Call the wrapped function once, with a configuration's keyword arguments added."""

    @property
    @abstractmethod
    def base_fn(self) -> Any:
        """The Python function that the user wrote."""

    def export(self, path: str | PathLike[str]) -> Path:
        """Write the picks that have been made for this code to a new file, and return its path.

        Parameters
        ----------
        path : str or path-like
            A .json file is for the decorator's `picks` option. A .py file is a module that looks up
            picks without gridstride. The file must not exist, unless it is the `picks` file.

        Examples
        --------
        >>> kernel.export("kernel.picks.json")  # doctest: +SKIP
        """
        from gridstride.explore.api.autotuning.exporting import export_picks

        return export_picks(self, Path(path))

    def forget(self) -> None:
        """Delete the picks that were saved for this code, so that the next call tunes again.

        Examples
        --------
        >>> kernel.forget()  # doctest: +SKIP
        """
        from gridstride.explore.api.autotuning.pick_store import PickStore

        PickStore(self).clear()
        self.cache.clear()

    def launch(self, args: Arguments, kwargs: Keywords) -> Any:
        """Make a call with the configuration for its key, picking one first if there is none."""
        named = dict(zip(self.arg_names, args, strict=False), **kwargs)
        if len(self.configs) == 1:
            config = self.configs[0]
        else:
            key = self._key_of(named)
            config = self.cache.get(key)
            if config is None:
                config = _untraced(self._pick)(key, args, kwargs)
        self.best_config = config
        keywords = keywords_of(config)
        if pre_hook := pre_hook_of(config):
            pre_hook(named | keywords)
        return self.call_with(args, kwargs, keywords)

    def _key_of(self, named: Keywords) -> Hashable:
        arrays = [value for value in named.values() if hasattr(value, "dtype")]
        key = [array.dtype for array in arrays]
        key.append(str(getattr(arrays[0], "device", "")) if arrays else "")
        for name in self.keys:
            value = named.get(name)
            key.append(value if type(value) is int else str(key_value(value)))
        return tuple(key)

    def _pick(self, key: Hashable, args: Arguments, kwargs: Keywords) -> Config:
        from gridstride.explore.api.autotuning.picking import choose_config

        choice = choose_config(self, args, kwargs)
        if choice.is_final:
            self.cache[key] = choice.config
        return choice.config


class AutotunedKernel(Autotuned):
    """A Triton kernel, which is launched as `kernel[grid](...)`.

    It is not a subclass of Triton's `Autotuner`. `torch.compile` would replace a subclass with its
    own tuner, which does not check outputs.
    """

    def __init__(self, fn: Any, configs: list[Config], options: AutotuneOptions) -> None:
        options.check_names(fn.arg_names)
        super().__init__(fn, fn.arg_names, configs or [sys.modules["triton"].Config({})], options)
        self.__name__ = self.base_fn.__name__
        self.__wrapped__ = fn
        self.heuristics = heuristics_of(self.layers)
        self._register()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._register()  # A copy must not share the original's number.

    def _register(self) -> None:
        self.number = next(_KERNEL_NUMBERS)
        KERNELS[self.number] = self

    @property
    def layers(self) -> list[Any]:
        """The wrappers from `@triton.heuristics`, outermost first, and then the kernel itself."""
        return layers_of(self.fn)

    @property
    def base_fn(self) -> Any:
        return self.layers[-1].fn

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return lambda *args, **kwargs: self.run(*args, grid=grid, warmup=False, **kwargs)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Launch the kernel. As in Triton, `grid` and `warmup` are among the keyword arguments."""
        if _is_compiling():
            from gridstride.explore.api.autotuning.torch_compile import trace_launch

            return trace_launch(self, args, kwargs)
        if kwargs.get("warmup"):
            return self.warmup(*args, **kwargs)[0]
        return self.launch(args, kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compile every configuration that pruning allows, and launch none."""
        kwargs.pop("warmup", None)
        positional = dict(zip(self.arg_names, args, strict=False))
        configs = self.options.prune(self.configs, positional, kwargs)
        return [self.fn.warmup(*args, **kwargs, **keywords_of(config)) for config in configs]

    def call_with(self, args: Arguments, kwargs: Keywords, keywords: Keywords) -> Any:
        return self.fn.run(*args, **kwargs, **keywords)


class AutotunedFunction(Autotuned):
    """Any other function. It is called without the arguments that its configurations supply."""

    def __init__(
        self, fn: Callable[..., Any], configs: list[Config], options: AutotuneOptions
    ) -> None:
        parameters = inspect.signature(fn).parameters.values()
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
            accepted = [parameter.name for parameter in parameters]
            options.check_names(accepted)
            configs = without_unused_launch_options(configs, accepted)
        names = [item.name for item in parameters if item.kind <= item.POSITIONAL_OR_KEYWORD]
        update_wrapper(self, fn, updated=())
        super().__init__(fn, names, configs or [{}], options)

    @property
    def base_fn(self) -> Any:
        return inspect.unwrap(self.fn)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _is_compiling():
            from gridstride.explore.api.autotuning.torch_compile import launch_outside_graph

            return launch_outside_graph(self, args, kwargs)
        return self.launch(args, kwargs)

    def __reduce__(self) -> str:
        """Pickle by name, as for any other function."""
        return str(self.fn.__qualname__)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def call_with(self, args: Arguments, kwargs: Keywords, keywords: Keywords) -> Any:
        return self.fn(*args, **kwargs, **keywords)


def layers_of(kernel: Any) -> list[Any]:
    """Return a kernel's decorators, outermost first, and then the `triton.jit` function itself."""
    layers = [kernel]
    while hasattr(layers[-1], "fn") and not inspect.isfunction(layers[-1].fn):
        layers.append(layers[-1].fn)
    return layers


def heuristics_of(layers: Sequence[Any]) -> Heuristics:
    """Return the rules of the `@triton.heuristics` decorators among some layers, in order."""
    return [item for layer in layers for item in getattr(layer, "values", {}).items()]


def heuristic_values(heuristics: Heuristics, named: Keywords) -> Keywords:
    """Apply heuristics to a launch's arguments. Each rule also sees the earlier rules' values."""
    values: Keywords = {}
    for name, rule in heuristics:
        values[name] = rule({**named, **values})
    return values


def _is_compiling() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_compiling()


def _untraced(function: Callable[..., Any]) -> Any:
    """Keep `torch.compile` out of a function, if its caller has fallen back to eager mode."""
    is_in_use = "torch._dynamo" in sys.modules
    return sys.modules["torch"].compiler.disable(function) if is_in_use else function
