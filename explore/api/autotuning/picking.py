"""Choosing the configuration for a key that this process has not seen yet."""

import os
import sys
import warnings
from functools import cached_property
from itertools import takewhile
from traceback import walk_stack
from typing import TYPE_CHECKING, NamedTuple

from gridstride.explore.api.autotuning.autotuned import Arguments, Autotuned, Keywords
from gridstride.explore.api.autotuning.environment import (
    device_name,
    is_capturing_graph,
    preserving_random_state,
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
from gridstride.explore.api.autotuning.options import Config, label_pruned_configs
from gridstride.explore.api.autotuning.pick_store import (
    PickStore,
    read_picks_file,
)
from gridstride.explore.api.autotuning.tunable_call import TunableCall
from gridstride.kernels.errors import InputError, NothingRanError
from gridstride.kernels.targets.function.fingerprint import name_of
from gridstride.kernels.targets.function.libraries import library_of
from gridstride.kernels.targets.function.snapshots import ArgumentSnapshot
from gridstride.kernels.targets.function.triton_precompile import is_compiling_ahead

if TYPE_CHECKING:
    from gridstride.explore.api.autotuning.measuring import Outcome

_NEAREST_PICKS_CHECKED = 3
_LIBRARY_MODULES = ("gridstride.", "triton.", "torch.")


class Choice(NamedTuple):
    config: Config
    is_final: bool = True  # If not, the next call with the same key chooses again.


def choose_config(autotuned: Autotuned, args: Arguments, kwargs: Keywords) -> Choice:
    """Take a shipped or a saved pick if there is one, and otherwise tune the call."""
    call = TunableCall(autotuned, args, kwargs)
    if len(call.candidates) == 1:
        return Choice(call.candidates[0])
    choice = _Picker(call).choose()
    # Triton resets the arguments once after tuning, and it tunes on each key's first call.
    if choice.is_final and not is_capturing_graph():
        call.reset_for_real_call(choice.config)
    return choice


def shipped_picks(autotuned: Autotuned) -> list[Pick]:
    """Return the picks in the decorator's `picks` file, unless they were made for other code."""
    if not (path := autotuned.options.picks):
        return []
    if not path.exists():
        _warn(f"The picks file {path} does not exist. Write it with the `export` method.")
        return []
    file = read_picks_file(path)
    if file.source == autotuned.code_identity.portable:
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
        named = autotuned.defaults | call.named
        self._key = {name: key_value(named.get(name)) for name in autotuned.keys}
        leaves = ArgumentSnapshot(call.named.items()).named
        arrays = {name: value for name, value in leaves if library_of(value)}
        self._layouts = [
            library.layout(value) for _, value in leaves if (library := library_of(value))
        ]
        self._dtypes = {name: dtype_name(array.dtype) for name, array in arrays.items()}
        self._device = device_name(self._layouts)
        self._labels = label_pruned_configs(autotuned.configs, call.candidates)
        versions = versions_behind([autotuned.fn, *arrays.values()])
        self._identity = (
            self._key,
            sorted(self._dtypes.items()),
            self._device,
            versions,
            self._labels,
        )
        # A saved pick is checked again if these differ, in case the key does not cover them.
        shapes = [layout.shape for layout in self._layouts]
        self._exact_identity = self._identity, shapes, call.compile_time_arguments()

    def choose(self) -> Choice:
        shipped = self._comparable(shipped_picks(self._call.autotuned))
        exact = [pick for pick in shipped if pick["key"] == self._key]
        for pick in filter(None, [*exact, self._store.load(self._exact_identity)]):
            if self._is_allowed(pick):
                return Choice(self._config_with(pick["config"]))
        if is_capturing_graph():
            _warn(
                f"{self._subject} has not been tuned, and cannot be during the capture of a CUDA "
                "graph. The graph uses a configuration that was not checked for this call. Call "
                "the function once before the capture."
            )
            return self._provisional(shipped)
        if is_compiling_ahead():
            return self._provisional(shipped)
        try:
            with preserving_random_state():
                pick = self._nearest_correct(shipped) or self._tune_once_for_all_processes()
            return Choice(self._config_with(pick["config"]))
        except NothingRanError:  # The real call then raises the function's own exception.
            return Choice(self._call.candidates[0], is_final=False)
        except MemoryError:
            return self._untuned("There is not enough memory for about six copies of each array.")
        except InputError as error:
            if not all(all(layout.shape) for layout in self._layouts):  # The call may be empty.
                return self._provisional(shipped)
            options = self._call.autotuned.options
            if options.reference or options.checking:
                raise  # The user has said how to check the output, and may have made a mistake.
            return self._untuned(str(error))

    def _untuned(self, reason: str) -> Choice:
        _warn(
            f"{self._subject} could not be tuned, so it uses the first configuration that fits the "
            f"device. {reason}"
        )
        return Choice(self._call.first_that_fits())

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

    def _nearest_correct(self, picks: list[Pick]) -> Pick | None:
        """Return the nearest of some picks whose output is correct for this call, if any is."""
        pick_by_index: dict[int, Pick] = {}
        for pick in filter(self._is_allowed, by_distance(picks, self._key)):
            pick_by_index.setdefault(self._labels.index(pick["config"]), pick)
        if not pick_by_index:
            return None
        from gridstride.explore.api.autotuning.measuring import correct_candidates

        correct = correct_candidates(self._call, [*pick_by_index][:_NEAREST_PICKS_CHECKED])
        return pick_by_index[correct[0]] if correct else None

    def _tune_once_for_all_processes(self) -> Pick:
        with self._store.locked(self._identity):
            pick = self._store.load(self._exact_identity)
            if not (pick and self._is_allowed(pick)):
                earlier = self._store.load(self._identity)
                pick = self._nearest_correct([earlier] if earlier else []) or self._tune()
                self._store.save(self._identity, pick)
                self._store.save(self._exact_identity, pick)
        return pick

    def _tune(self) -> Pick:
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
        self._report(pick, outcome)
        return pick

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
