"""Choosing the configuration for a key that this process has not seen yet."""

import os
import sys
import threading
import warnings
from functools import cached_property
from itertools import takewhile
from traceback import walk_stack
from typing import TYPE_CHECKING, NamedTuple

from gridstride.explore.api.autotuning.autotuned import Arguments, Autotuned, Keywords
from gridstride.explore.api.autotuning.environment import (
    device_name,
    is_capturing_graph,
    versions_behind,
)
from gridstride.explore.api.autotuning.nearest import (
    Labels,
    Pick,
    by_distance,
    dtype_name,
    key_value,
    nearest_valid,
)
from gridstride.explore.api.autotuning.options import Config, keywords_of
from gridstride.explore.api.autotuning.pick_store import (
    PickStore,
    read_picks_file,
    source_text_hash,
)
from gridstride.explore.api.autotuning.tunable_call import TunableCall
from gridstride.explore.api.labels import label_configs
from gridstride.kernels.errors import InputError, NothingRanError
from gridstride.kernels.targets.function.fingerprint import name_of
from gridstride.kernels.targets.function.libraries import library_of
from gridstride.kernels.targets.function.triton_precompile import is_compiling_ahead

if TYPE_CHECKING:
    from gridstride.explore.api.autotuning.measuring import Outcome

_NEAREST_PICKS_CHECKED = 3
_LIBRARY_MODULES = ("gridstride.", "triton.", "torch.")
_TUNING = threading.RLock()  # Two searches at once would disturb each other's timing.


class Choice(NamedTuple):
    config: Config
    is_final: bool = True  # If not, the next call with the same key chooses again.


def choose_config(autotuned: Autotuned, args: Arguments, kwargs: Keywords) -> Choice:
    """Take a shipped or a saved pick if there is one, and otherwise tune the call."""
    call = TunableCall(autotuned, args, kwargs)
    if len(call.candidates) == 1:
        return Choice(call.candidates[0])
    choice = _Picker(call).choose()
    # Triton does this after it has tuned, which is on each key's first call in a process.
    call.reset_for_real_call(choice.config)
    return choice


def shipped_picks(autotuned: Autotuned) -> list[Pick]:
    """Return the picks in the decorator's `picks` file, unless they were made for other code."""
    if not (path := autotuned.options.picks):
        return []
    file = read_picks_file(path)
    if file.source == source_text_hash(autotuned):
        return file.picks
    _warn(
        f"The picks in {path} were ignored, because the code of {name_of(autotuned.base_fn)} has "
        "changed since they were exported. Tune it, and export the picks again."
    )
    return []


class _Picker:
    """Finds the pick for one call."""

    def __init__(self, call: TunableCall) -> None:
        autotuned = call.autotuned
        self._call = call
        self._store = PickStore(autotuned)
        self._key = {name: key_value(call.named.get(name)) for name in autotuned.keys}
        arrays = {name: value for name, value in call.named.items() if library_of(value)}
        self._layouts = [
            library.layout(value) for value in arrays.values() if (library := library_of(value))
        ]
        self._dtypes = {name: dtype_name(array.dtype) for name, array in arrays.items()}
        self._device = device_name(self._layouts)
        # Pruning may make new configurations, and must not change the labels of the declared ones.
        labels = label_configs(list(map(keywords_of, [*autotuned.configs, *call.candidates])))
        self._labels = labels[len(autotuned.configs) :]
        versions = versions_behind([autotuned.fn, *arrays.values()])
        self._identity = (
            self._key,
            sorted(self._dtypes.items()),
            self._device,
            versions,
            self._labels,
        )

    def choose(self) -> Choice:
        shipped = self._comparable(shipped_picks(self._call.autotuned))
        exact = [pick for pick in shipped if pick["key"] == self._key]
        for pick in filter(None, [*exact, self._store.load(self._identity)]):
            if self._is_allowed(pick):
                return Choice(self._config_with(pick["config"]))
        if is_capturing_graph():
            _warn(
                f"{self._subject} has not been tuned, and cannot be during the capture of a CUDA "
                "graph. The graph uses a configuration that was not checked for this key. Call the "
                "function once before the capture."
            )
            return self._provisional(shipped)
        if is_compiling_ahead() or any(0 in layout.shape for layout in self._layouts):
            return self._provisional(shipped)
        try:
            with _TUNING:
                return self._borrow(shipped) or self._tune_once_for_all_processes()
        except NothingRanError:  # The real call then raises the function's own exception.
            return Choice(self._call.candidates[0], is_final=False)
        except InputError as error:
            if self._call.autotuned.options.reference:
                raise
            config = self._call.first_that_fits()
            _warn(
                f"{self._subject} could not be tuned, so it uses the first configuration that fits "
                f"the device. {error}"
            )
            return Choice(config)

    @cached_property
    def _subject(self) -> str:
        name = name_of(self._call.autotuned.base_fn)
        key = ", ".join(f"{name}={value}" for name, value in self._key.items())
        return f"{name} ({key})" if key else name

    def _comparable(self, picks: list[Pick]) -> list[Pick]:
        """Return the picks that were made with this call's dtypes, on the same kind of device."""
        wanted = self._dtypes, self._device
        return [pick for pick in picks if (pick["dtypes"], pick["device"]) == wanted]

    def _is_allowed(self, pick: Pick) -> bool:
        return pick["config"] in self._labels

    def _config_with(self, labels: Labels) -> Config:
        return self._call.candidates[self._labels.index(labels)]

    def _provisional(self, shipped: list[Pick]) -> Choice:
        """Choose without launching anything: the nearest valid pick, or the first configuration."""
        picks = [*shipped, *self._comparable(self._store.all_picks())]
        pick = nearest_valid(picks, self._key, self._is_allowed)
        preferred = [self._config_with(pick["config"])] if pick else []
        return Choice(self._call.first_that_fits(preferred), is_final=False)

    def _borrow(self, shipped: list[Pick]) -> Choice | None:
        """Take the nearest shipped pick whose output is correct for this call, if there is one."""
        nearest = filter(self._is_allowed, by_distance(shipped, self._key))
        indices = [*dict.fromkeys(self._labels.index(pick["config"]) for pick in nearest)]
        if not indices:
            return None
        from gridstride.explore.api.autotuning.measuring import correct_candidates

        correct = correct_candidates(self._call, indices[:_NEAREST_PICKS_CHECKED])
        return Choice(self._call.candidates[correct[0]]) if correct else None

    def _tune_once_for_all_processes(self) -> Choice:
        with self._store.locked(self._identity):
            pick = self._store.load(self._identity)
            if not (pick and self._is_allowed(pick)):
                from gridstride.explore.api.autotuning.measuring import tune_call

                outcome = tune_call(self._call, f"Autotune: {self._subject}")
                pick = Pick(
                    key=self._key,
                    dtypes=self._dtypes,
                    device=self._device,
                    config=self._labels[outcome.best],
                    incorrect=[self._labels[index] for index in outcome.incorrect],
                    latency_us=round(outcome.latency_us, 3),
                )
                self._store.save(self._identity, pick)
                self._report(pick, outcome)
        return Choice(self._config_with(pick["config"]))

    def _report(self, pick: Pick, outcome: "Outcome") -> None:
        if outcome.warning:
            _warn(f"While tuning {self._subject}, {outcome.warning}")
        if os.environ.get("TRITON_PRINT_AUTOTUNING") == "1":
            config = ", ".join(f"{name}={value}" for name, value in pick["config"].items())
            print(f"gridstride tuned {self._subject}, and picked {config}.")


def _warn(message: str) -> None:
    """Issue a warning that points at the line on which the user made the call."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    inner = takewhile(lambda name: name.startswith(_LIBRARY_MODULES), modules)
    warnings.warn(message, RuntimeWarning, stacklevel=len(list(inner)) + 1)
