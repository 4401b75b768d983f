"""A user's own kernel, tuned, as a launch in C++."""

import ast
import re
from collections.abc import Collection
from functools import partial
from string import Template

from gridstride.explore.measure.recommendation import Recommendation
from gridstride.explore.report.pasteable.snippet import cap_line, heading
from gridstride.kernels.custom.arithmetic import Real, names_in, parse
from gridstride.kernels.custom.description import BLOCKS
from gridstride.kernels.custom.source import source_in

_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}

_WHOLE_SYMBOLS = {ast.FloorDiv: "/", ast.Mod: "%", ast.LShift: "<<", ast.RShift: ">>"}

_OUR_NAMES = {"kernel", "stream", "arguments", "device", "sms", "blocks"}  # in the template

_CUDA = Template("""\
// $heading
#include <algorithm>
#include <cmath>
#include <cuda_runtime.h>
$defines
template <class... Parameters, class... Arguments>
cudaError_t launch_tuned(void (*kernel)(Parameters...), ${sizes}cudaStream_t stream,
                         Arguments... arguments) {
  [[maybe_unused]] constexpr long long $knobs;
  int device = 0, sms = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device);$derived
  long long blocks = $first;$cap$opt_in
  kernel<<<dim3(blocks$others), dim3($block), $shared, stream>>>(arguments...);
  return cudaGetLastError();
}
""")


def custom_snippet(best: Recommendation) -> str:
    plan, call = best.plan, best.plan.call
    cpp = partial(_as_cpp, renamed=_OUR_NAMES & {*call.settings.values, *plan.knobs})
    description, program = call.settings, source_in(plan)
    defined = program.defines
    knobs = {k: v for k, v in plan.knobs.items() if isinstance(v, int) and k not in defined}
    derived = {name: text for name, text in description.values.items() if names_in(text)}
    given = [name for name in description.values if name not in derived]
    unknown = {BLOCKS} - description.values.keys()  # before the launch, which needs none of these
    for name, text in list(derived.items()):
        if names_in(text) & unknown:
            unknown.add(name)
            del derived[name]
    first, *others = map(cpp, description.grid)
    shared = cpp(description.shared)
    opt_in = f"cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, {shared});"
    defines = "".join(f"#define {name} {value}\n" for name, value in defined.items())
    defines = f"\n// Put these before the kernel.\n{defines}" if defines else ""
    if edited := [f"{name} to {value}" for name, value in program.constants if name not in defined]:
        defines += f"\n// In the source, set {', '.join(edited)}.\n"
    defines += f"\n// Pass {program.kernel} as the kernel.\n" if "<" in program.kernel else ""
    values = description.names(plan.knobs)

    def declared(name: str) -> str:
        return f"{'double' if isinstance(values[name], Real) else 'long long'} {cpp(name)}"

    return _CUDA.substitute(
        heading=heading(best),
        defines=defines,
        sizes="".join(f"{declared(name)}, " for name in given),
        knobs=", ".join(f"{name} = {value}" for name, value in knobs.items()),
        derived="".join(
            f"\n  [[maybe_unused]] {declared(k)} = {cpp(v)};" for k, v in derived.items()
        ),
        first=first,
        cap=cap_line(plan),
        opt_in=(f"\n  {opt_in}" if plan.launches[0].shared_bytes else ""),
        others="".join(f", {each}" for each in others),
        block=", ".join(map(cpp, description.block)),
        shared=shared,
    )


def _as_cpp(text: str, renamed: Collection[str]) -> str:
    written = _written(parse(text), exact=False)
    return re.sub(r"\w+", lambda word: f"{word[0]}_" if word[0] in renamed else word[0], written)


def _written(node: ast.expr, exact: bool) -> str:
    match node:
        case ast.Call(func=ast.Name(id="ceil"), args=[inner]):
            return f"(long long)std::ceil({_written(inner, exact=True)})"
        case ast.Call(func=ast.Name(id=name), args=args):
            kind = "double" if exact else "long long"
            listed = ", ".join(f"({kind}){_written(each, exact)}" for each in args)
            return f"std::{name}({{{listed}}})"
        case ast.BinOp(left=left, op=op, right=right):
            a, b = _written(left, exact), _written(right, exact)
            if isinstance(op, ast.Pow):
                return f"std::llround(std::pow({a}, {b}))"
            if type(op) in _WHOLE_SYMBOLS:
                return f"((long long){a} {_WHOLE_SYMBOLS[type(op)]} (long long){b})"
            widened = "1.0 * " if exact and isinstance(op, ast.Div) else ""
            return f"({widened}{a} {_SYMBOLS[type(op)]} {b})"
        case ast.UnaryOp(op=sign, operand=operand):
            return f"({'!' if isinstance(sign, ast.Not) else '-'}{_written(operand, exact)})"
    return (
        f"({ast.unparse(node)})"
        if isinstance(node, ast.Compare | ast.BoolOp)
        else ast.unparse(node)
    )
