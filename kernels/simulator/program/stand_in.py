"""The C++ source of the runtime's stand-in: `stand_in.cpp`, and a function for each call."""

from functools import cache
from pathlib import Path

from gridstride.kernels.simulator.program.calls import RUNTIME_CALLS
from gridstride.kernels.simulator.program.calls.registry import RuntimeCall
from gridstride.kernels.simulator.program.structs import LAYOUT_ENTRIES

# CUDA's headers add these suffixes when each thread has its own default stream.
_PER_THREAD_SUFFIXES = ("_ptsz", "_ptds")


@cache
def stand_in_source() -> str:
    """Return the whole source, which is the same for CUDA 12 and 13."""
    functions = [_forwarding_function(name, call) for name, call in RUNTIME_CALLS.items()]
    layouts = [
        f"LAYOUT({struct}, {member})" if member else f"{{{{0, sizeof({struct})}}}}"
        for struct, member in LAYOUT_ENTRIES
    ]
    return "\n".join(
        [
            Path(__file__).with_suffix(".cpp").read_text(encoding="utf-8"),
            'extern "C" {',
            *functions,
            "}",
            "namespace { void send_struct_layouts() {",
            f"  const Words64<2> layouts[] = {{{', '.join(layouts)}}};",
            "  transfer(true, layouts, sizeof layouts);",
            "} }",
        ]
    )


def _forwarding_function(name: str, call: RuntimeCall) -> str:
    """Return a C++ function that packs its arguments together and forwards them."""
    names = [f"argument{index}" for index in range(len(call.parameters))]
    declarations = [
        f"{parameter.cpp_type} {argument}"
        for parameter, argument in zip(call.parameters, names, strict=True)
    ]
    members = "".join(f"{declaration}; " for declaration in declarations)
    lines = [
        f"long {name}({', '.join(declarations)}) {{",
        f"  struct __attribute__((packed)) {{ {members}}} packed = {{{', '.join(names)}}};",
        f'  return gridstride_forward("{name}", &packed, sizeof packed);',
        "}",
    ]
    for suffix in _PER_THREAD_SUFFIXES:
        lines.append(
            f'long {name}{suffix}({", ".join(declarations)}) __attribute__((alias("{name}")));'
        )
    return "\n".join(lines)
