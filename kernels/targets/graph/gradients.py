"""A replayed graph records nothing for autograd, so calls that need gradients are refused."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from gridstride.kernels.errors import InputError
from gridstride.kernels.targets.function.libraries import Torch, leaves


def is_grad_enabled() -> bool:
    return "torch" in sys.modules and bool(Torch().module.is_grad_enabled())


def result_needs_gradients(function: Callable[..., Any], args: Sequence[Any]) -> bool:
    """Whether an output depends on a tensor that requires gradients, such as a model's weight."""
    # Using an inference tensor raises RuntimeError here. Such a call needs no gradients.
    with suppress(RuntimeError), Torch().module.enable_grad():
        result = function(*args)
        # An argument that the call writes in place may have come to require gradients.
        return any(_requires_grad(value) for _, value in leaves([result, args], ""))
    return False


def refuse_gradients(named: Iterable[tuple[str, Any]], result_needs_them: bool = False) -> None:
    """Raise InputError if autograd is recording and would record this call."""
    if not is_grad_enabled():
        return
    names = (name for name, value in named if _requires_grad(value))
    if name := next(names, "The function's result" if result_needs_them else ""):
        raise InputError(
            f"{name} requires gradients, but autograd cannot track a replayed CUDA graph. If you "
            "do not need gradients, make the call under `torch.no_grad()`. If you do need them, "
            "call the original function instead of the graph."
        )


def _requires_grad(value: Any) -> bool:
    return getattr(value, "requires_grad", False) is True
