"""The table of runtime functions. A handler's annotations give the function's C signature."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar


@dataclass(frozen=True)
class ParameterType:
    """How the stand-in declares a parameter, and the `struct` format of its bytes."""

    cpp_type: str
    layout: str


Address = Annotated[int, ParameterType("uint64_t", "<Q")]  # This is a pointer or a handle.
Size = Annotated[int, ParameterType("uint64_t", "<Q")]
Int = Annotated[int, ParameterType("int32_t", "<i")]  # This is also used for enums and flags.
Dimensions = Annotated[tuple[int, int, int], ParameterType("Words32<3>", "<3I")]
Extent = Annotated[tuple[int, int, int], ParameterType("Words64<3>", "<3Q")]
PitchedPointer = Annotated[tuple[int, int, int, int], ParameterType("Words64<4>", "<4Q")]

Handler = TypeVar("Handler", bound=Callable[..., int | None])


@dataclass(frozen=True)
class RuntimeCall:
    handler: Callable[..., int | None]
    parameters: tuple[ParameterType, ...]
    synchronizes: bool
    needs_context: bool


RUNTIME_CALLS: dict[str, RuntimeCall] = {}


def runtime_call(
    *names: str, synchronizes: bool = False, needs_context: bool = True
) -> Callable[[Handler], Handler]:
    """Register the handler of the C functions with these names.

    A handler takes the `Runtime` and then the function's parameters. It may leave out trailing
    parameters that it does not use. It returns the function's result, or None for success, and it
    raises CallFailedError to fail.

    Args:
        synchronizes: The function first waits for the work that is queued on the GPU.
        needs_context: The function fails once a kernel's fault has been reported.
    """

    def register(handler: Handler) -> Handler:
        parameters = tuple(
            annotation.__metadata__[0]
            for name, annotation in handler.__annotations__.items()
            if name not in ("runtime", "return")
        )
        for name in names:
            RUNTIME_CALLS[name] = RuntimeCall(handler, parameters, synchronizes, needs_context)
        return handler

    return register
