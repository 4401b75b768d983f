"""The arguments of `autotune`, and the pruning of its configurations."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gridstride.explore.api.autotuning.nearest import Labels
from gridstride.explore.api.labels import label_configs
from gridstride.kernels.errors import InputError, quoted

Config = Any  # This is a `triton.Config`, or a dict of keyword arguments.


def keywords_of(config: Config) -> dict[str, Any]:
    """Return the keyword arguments that a configuration adds to a call."""
    return config if isinstance(config, dict) else config.all_kwargs()


def pre_hook_of(config: Config) -> Callable[[dict[str, Any]], object] | None:
    return None if isinstance(config, dict) else config.pre_hook


def label_pruned_configs(declared: Sequence[Config], pruned: Sequence[Config]) -> list[Labels]:
    """Label the pruned configurations. New ones from pruning never take a declared one's label."""
    labels = label_configs([keywords_of(config) for config in [*declared, *pruned]])
    return labels[len(declared) :]


def refuse_conflicts(tuned_names: Iterable[str], passed_names: Iterable[str]) -> None:
    """Raise InputError if a call passes an argument that the configurations also set."""
    if conflicts := sorted(set(tuned_names) & set(passed_names)):
        raise InputError(
            f"The call passes {', '.join(conflicts)}, which the configurations also set. "
            "Remove it from the call or from the configurations."
        )


def as_config_list(configs: Iterable[Config]) -> list[Config]:
    """Return the configurations as a list. Raises InputError if one is of another type."""
    is_list = isinstance(configs, Iterable) and not isinstance(configs, Mapping | str)
    listed = list(configs) if is_list else [None]
    if not all(isinstance(config, dict) or hasattr(config, "all_kwargs") for config in listed):
        raise InputError(
            "The configurations must be a list of `triton.Config` objects or of dicts, such as "
            '[{"BLOCK": 256}, {"BLOCK": 1024}].'
        )
    return listed


def without_unused_launch_options(configs: list[Config], parameters: Sequence[str]) -> list[Config]:
    """Unset the options of `triton.Config`s that never vary and that a function does not take."""
    if any(isinstance(config, dict) for config in configs):
        return configs
    copies = [copy.copy(config) for config in configs]
    for option in ("num_warps", "num_stages", "num_ctas"):
        if option not in parameters and len({getattr(item, option) for item in configs}) == 1:
            for config in copies:
                setattr(config, option, None)
    return copies


@dataclass(frozen=True)
class AutotuneOptions:
    """Everything that was given to `autotune`, apart from the configurations."""

    key: Sequence[str] = ()
    early_config_prune: Callable[..., Sequence[Config]] | None = None
    perf_model: Callable[..., float] | None = None
    top_k: float = 1.0
    reset_to_zero: Sequence[str] = ()
    restore_value: Sequence[str] = ()
    pre_hook: Callable[..., object] | None = None
    post_hook: Callable[..., object] | None = None
    reference: Callable[..., Any] | None = None
    # These are passed on to the tuner. They have the same names as in `gridstride.tune`.
    checking: Mapping[str, Any] = field(default_factory=dict)
    searching: Mapping[str, Any] = field(default_factory=dict)
    picks: Path | None = None

    def check_names(self, parameters: Sequence[str]) -> None:
        """Raise InputError if an option names an argument that the function does not have."""
        for option in ("key", "reset_to_zero", "restore_value"):
            for name in getattr(self, option):
                if name not in parameters:
                    raise InputError(
                        f"`{option}` names {quoted(str(name))}, which is not a parameter. Use "
                        f"these names: {', '.join(parameters)}."
                    )

    def prune(
        self, configs: Sequence[Config], positional: dict[str, Any], kwargs: dict[str, Any]
    ) -> list[Config]:
        """Return the configurations that the user's pruning functions allow for one call."""
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, positional, **kwargs) or ())
            if not configs:
                raise InputError(
                    "`early_config_prune` returned no configurations. It must return at least one."
                )
        is_share = isinstance(self.top_k, float) and self.top_k <= 1
        count = max(int(len(configs) * self.top_k if is_share else self.top_k), 1)
        if not self.perf_model or len(configs) <= count:
            return list(configs)
        times = [self.perf_model(**positional, **kwargs, **keywords_of(item)) for item in configs]
        fastest = sorted(range(len(configs)), key=lambda index: times[index])[:count]
        # The order is kept, because the first configuration's output is taken as correct.
        return [configs[index] for index in sorted(fastest)]
