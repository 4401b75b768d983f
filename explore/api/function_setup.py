"""Preparing a user's function for tuning.

The function is called on copies of its arrays, which have guard regions that reveal writes out of
bounds. Its output is checked on the user's values and on extra inputs, which are generated unless
the user supplies them. The checkpoint file is told what is running, so that a crash can be
attributed to its cause.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gridstride.explore.api.checkpoint import Checkpoint
from gridstride.explore.api.knobs import UserKnobs
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.runtime.device import Buffer
from gridstride.kernels.targets.function.arguments import snapshot_arguments, views_in
from gridstride.kernels.targets.function.guarded_copies import CallInputs, guarded_copies
from gridstride.kernels.targets.function.libraries import library_of
from gridstride.kernels.targets.function.outputs import CheckOptions, CopiesBypassedError
from gridstride.kernels.targets.function.prepared import PreparedFunction, Watchers
from gridstride.kernels.targets.function.snapshots import ArgumentSnapshot, ArrayReplacedError

# In the checkpoint, this key marks a crash that generated inputs caused, and not a configuration.
_GENERATED_INPUTS = "generated inputs"
_NO_GUARDS_NOTE = (
    "The function could not be checked for writes out of bounds. For that check, gridstride calls "
    "the function with padded copies of the arrays. The function wrote to the original arrays "
    "instead, for example through a closure."
)


def is_about_inputs(fault_key: str) -> bool:
    """Return whether a key of `Checkpoint.faults` names generated inputs, not a configuration."""
    return _GENERATED_INPUTS in json.loads(fault_key)


@dataclass(frozen=True)
class FunctionToTune:
    """A user's function, with its knobs and the options for checking its output."""

    function: Callable[..., Any]
    knobs: UserKnobs
    options: CheckOptions  # The reference function in here is not yet bound to arguments.
    tries_all: bool  # Whether the search tries every configuration, as it does with no budget.

    @contextmanager
    def prepared(
        self,
        bytes_moved: int,
        originals: CallInputs,
        configs: Sequence[Knobs],
        checkpoint: Checkpoint,
        check_inputs: Sequence[Sequence[Any]] | None,
    ) -> Iterator[PreparedFunction]:
        """Yield the tensors on which the function is checked and timed.

        They are guarded copies of the user's arrays. If the function bypasses its arguments and
        writes to the originals, the originals are used instead, with a note that says so.
        """
        extra_inputs = (
            None if check_inputs is None else self._copy_check_inputs(check_inputs, originals)
        )
        with ExitStack() as copies:
            try:
                copied = copies.enter_context(
                    guarded_copies(self.function, originals, self.options.is_unattended)
                )
                tensors = self._build_tensors(
                    bytes_moved, copied, configs, checkpoint, extra_inputs
                )
            except CopiesBypassedError:
                copies.close()
                originals.arguments.restore()
                tensors = self._build_tensors(
                    bytes_moved, originals, configs, checkpoint, extra_inputs
                )
                tensors.notes = [*tensors.notes, _NO_GUARDS_NOTE]
            except MemoryError:
                raise InputError(
                    "There is not enough memory for the checks, which keep about six copies of "
                    "each array. Use smaller arrays, or have the function read large inputs from "
                    "a closure instead of its arguments."
                ) from None
            yield tensors

    def _build_tensors(
        self,
        bytes_moved: int,
        inputs: CallInputs,
        configs: Sequence[Knobs],
        checkpoint: Checkpoint,
        extra_inputs: Sequence[Mapping[str, Buffer]] | None,
    ) -> PreparedFunction:
        """Bind the function and its reference to `inputs`, and set up the correctness checks."""
        monitor = _CallMonitor(checkpoint, inputs.snapshot)
        reference = self.options.reference

        def bind(config: Knobs) -> Callable[[], Any]:
            return partial(self.function, *inputs.args, **self.knobs.values_for(config))

        options = replace(
            self.options,
            reference=partial(reference, *inputs.args) if reference else None,
            on_other_values=monitor.on_other_values,
            watch_reference=monitor.watching_reference,
            watched_memory=inputs.watched,
            only_given_inputs=extra_inputs == [],
        )
        watchers = Watchers(monitor.watching, checkpoint.compile_ahead, checkpoint.sample_callback)
        tensors = PreparedFunction(
            bytes_moved, inputs.arguments, bind, configs, options, watchers, self.tries_all
        )
        tensors.add_extra_inputs(extra_inputs)
        return tensors

    def _copy_check_inputs(
        self, check_inputs: Sequence[Sequence[Any]], originals: CallInputs
    ) -> list[dict[str, Buffer]]:
        """Copy the values of the user's extra inputs, which must have the arguments' shapes."""
        is_list = isinstance(check_inputs, list | tuple)
        if not is_list or not all(isinstance(args, list | tuple) for args in check_inputs):
            raise InputError(
                "`check_inputs` is not a list of argument tuples. Pass a list such as `[(x2, "
                "out2)]`."
            )
        device = originals.arguments.device
        given = dict(originals.snapshot.named)
        contents = []
        for number, args in enumerate(check_inputs):
            named = snapshot_arguments(self.function, args).named
            _require_same_layout(f"check_inputs[{number}]", dict(named), given)
            contents.append({view.name: view.copy() for view in views_in(named, device)})
        return contents


def _require_same_layout(label: str, extra: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Raise InputError unless `extra` matches `given` in everything but its arrays' values."""

    def outline(arguments: Mapping[str, Any], name: str) -> str:
        if name not in arguments:
            return "missing"
        value = arguments[name]
        if library := library_of(value):
            layout = library.layout(value)
            return f"{layout.dtype_name} {list(layout.shape)}"
        return repr(value) if isinstance(value, int | float | str | None) else type(value).__name__

    for name in {**given, **extra}:
        form_in_args = outline(given, name)
        form_in_extra = outline(extra, name)
        if form_in_args != form_in_extra:
            raise InputError(
                f"In {label}, the argument `{name}` is {form_in_extra}. In `args`, the same "
                f"argument is {form_in_args}. Use the same shapes, dtypes and non-array arguments "
                "as in `args`. Only the values inside the arrays may change."
            )


class _CallMonitor:
    """Hooks that tell the checkpoint what is running, so a crash is attributed to its cause."""

    def __init__(self, checkpoint: Checkpoint, snapshot: ArgumentSnapshot) -> None:
        self._checkpoint = checkpoint
        self._snapshot = snapshot
        self._generated_inputs_key: Knobs | None = None

    @contextmanager
    def on_other_values(self, label: str) -> Iterator[None]:
        """Attribute a crash in this block to the generated inputs that have this label."""
        self._generated_inputs_key = {_GENERATED_INPUTS: label}
        try:
            yield
        finally:
            self._generated_inputs_key = None

    @contextmanager
    def watching(self, config: Knobs) -> Iterator[None]:
        """Monitor a call. Raise ArrayReplacedError if the function replaced an array in `args`."""
        with self._checkpoint.watching(self._generated_inputs_key or config):
            yield
        if rebound := self._snapshot.replaced_arrays():
            raise ArrayReplacedError(rebound[0])

    @contextmanager
    def watching_reference(self) -> Iterator[None]:
        """Monitor a call of the reference function, but only if it runs on generated inputs."""
        with ExitStack() as watching:
            if self._generated_inputs_key:
                watching.enter_context(self._checkpoint.watching(self._generated_inputs_key))
            yield
