"""Asking the compiler how a kernel's structs and device variables are laid out.

C++ cannot list a struct's members, so a probe kernel tries every member name that the source
declares. The probe is appended to the source and simulated, and it writes a record for each member.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.runtime.source_text import member_names
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.targets.source.signature import KernelParameter, decode_type, type_traits
from gridstride.kernels.targets.source.simulation import SimulatedKernel
from gridstride.kernels.targets.source.source_unit import SourceUnit

_VECTOR_MEMBERS = ("x", "y", "z", "w")
_MAX_NAMES = 400
_MAX_WORDS = 2**18
_PROBE_SECONDS = 10
# Each record is a tag and three numbers.
_RECORD_WORDS = 4
_END, _VALUE, _POINTER, _MEMBER, _ELEMENT, _LEAVE = range(6)

_PROBE = """
{traits}
namespace gridstride_layout {{
struct GsOut {{
  long long *gs_next, *gs_last;
  __device__ void gs_put(long long gs_a, long long gs_b = 0, long long gs_c = 0,
                         long long gs_d = 0) {{
    if (gs_next == gs_last) return;
    gs_next[0] = gs_a; gs_next[1] = gs_b; gs_next[2] = gs_c; gs_next[3] = gs_d; gs_next += 4;
  }}
}};
template <class Gs> struct GsKind {{ enum {{ gs_pointer = 0, gs_count = 0 }}; using GsOf = Gs; }};
template <class Gs> struct GsKind<const Gs> : GsKind<Gs> {{}};
template <class Gs> struct GsKind<Gs*> {{
  enum {{ gs_pointer = 1, gs_count = 0 }}; using GsOf = Gs*; using GsItem = Gs;
}};
template <class Gs, decltype(sizeof 0) GsN> struct GsKind<Gs[GsN]> {{
  enum {{ gs_pointer = 0, gs_count = GsN }}; using GsItem = Gs;
}};
template <class Gs, decltype(sizeof 0) GsN> struct GsKind<const Gs[GsN]> : GsKind<Gs[GsN]> {{}};
template <class Gs, int GsDepth> __device__ void gs_walk(GsOut&, long long);
template <class Gs, int GsDepth> __device__ void gs_target(GsOut&, ...) {{}}
template <class Gs, int GsDepth> __device__ auto gs_target(GsOut& gs_out, int)
    -> decltype(void(sizeof(Gs))) {{
  if constexpr (GsKind<Gs>::gs_count) gs_target<typename GsKind<Gs>::GsItem, GsDepth>(gs_out, 0);
  else gs_walk<Gs, GsDepth>(gs_out, 0);
}}
template <class Gs, class GsOwner> __device__ void gs_is_field(Gs GsOwner::*);
{finders}
template <class Gs, int GsDepth> __device__ void gs_walk(GsOut& gs_out, long long gs_at) {{
  using GsIs = GsKind<Gs>;
  if constexpr (GsIs::gs_count) {{
    for (int gs_i = 0; gs_i < GsIs::gs_count; ++gs_i) {{
      gs_out.gs_put({element}, gs_i);
      gs_walk<typename GsIs::GsItem, GsDepth>(gs_out, gs_at + gs_i * sizeof(typename GsIs::GsItem));
    }}
  }} else {{
    constexpr int gs_code = gridstride_types::GsOne<typename GsIs::GsOf>::gs_code;
    gs_out.gs_put(GsIs::gs_pointer ? {pointer} : {value}, gs_code, gs_at, sizeof(Gs));
    if constexpr (GsIs::gs_pointer) {{
      if constexpr (GsDepth == 0) gs_target<typename GsIs::GsItem, 1>(gs_out, 0);
    }} else if constexpr (__is_class(Gs) || __is_union(Gs)) {{
      {visits}
    }}
  }}
  gs_out.gs_put({leave});
}}
template <class... Gs> __device__ void gs_parameters(GsOut& gs_out, void (*)(Gs...)) {{
  (gs_walk<Gs, 0>(gs_out, 0), ...);
}}
}}
__global__ void gridstride_layouts(long long* gs_words) {{
  using namespace gridstride_layout;
  GsOut gs_out{{gs_words, gs_words + {words}}};
  gs_parameters(gs_out, (decltype({kernel})*)nullptr);
  {variables}
}}
"""
_FINDER = """
template <class Gs, int GsDepth> __device__ void gs_find{number}(GsOut&, long long, ...) {{}}
template <class Gs, int GsDepth>
__device__ auto gs_find{number}(GsOut& gs_out, long long gs_at, int)
    -> decltype(gs_is_field(&Gs::{name}), void(&((Gs*)0)->{name})) {{
  Gs* gs_base = (Gs*)gs_out.gs_last;
  gs_out.gs_put({member}, {number});
  gs_walk<decltype(gs_base->{name}), GsDepth>(
      gs_out, gs_at + ((const volatile char*)&gs_base->{name} - (const volatile char*)gs_base));
}}"""


@dataclass(frozen=True)
class Member:
    """A number or a pointer inside a value. `path` is as in `.size.x`, or "" for the whole value.

    `target` is the layout of what a pointer points to, if that is known.
    """

    path: str
    offset: int
    size: int
    type: KernelParameter
    target: "Layout | None" = None


@dataclass(frozen=True)
class Layout:
    """A type's size, and those of its members that are public and do not overlap."""

    size: int
    members: tuple[Member, ...]


def find_layouts(source: SourceUnit, variables: Sequence[str], gpu: GpuSpec) -> list[Layout]:
    """Return the layout of each parameter of the source's kernel, and then of each variable.

    For a variable that is an array, it is the layout of one element. Raises InputError if the
    probe cannot be compiled.
    """
    declared = (name for text in source.texts.values() for name in member_names(text))
    names = list(islice(dict.fromkeys([*_VECTOR_MEMBERS, *declared]), _MAX_NAMES))
    options = tuple(item for item in source.options if item not in ("-std=c++11", "-std=c++14"))
    code = source.code + _probe_code(source.kernel, variables, names)
    probe = SimulatedKernel(
        replace(source, code=code, kernel="gridstride_layouts", options=options), gpu
    )
    words = np.zeros(_MAX_WORDS + _RECORD_WORDS, np.int64)
    output = probe.memory.adopt(words.view(np.uint8))
    probe.launch((1, 1, 1), (1, 1, 1), 0, [output], SimulationOptions(seconds=_PROBE_SECONDS))

    reader = _RecordReader(words.reshape(-1, _RECORD_WORDS), names)
    layouts = []
    while reader.next_tag != _END:
        layouts.append(reader.read_layout())
    return layouts


def _probe_code(kernel: str, variables: Sequence[str], names: Sequence[str]) -> str:
    finders = (
        _FINDER.format(number=number, name=name, member=_MEMBER)
        for number, name in enumerate(names)
    )
    visits = (f"gs_find{number}<Gs, GsDepth>(gs_out, gs_at, 0);" for number in range(len(names)))
    return _PROBE.format(
        traits=type_traits("gridstride_types"),
        finders="".join(finders),
        visits="\n".join(visits),
        kernel=kernel,
        variables="".join(f"gs_target<decltype(::{name}), 1>(gs_out, 0);" for name in variables),
        words=_MAX_WORDS,
        value=_VALUE,
        pointer=_POINTER,
        element=_ELEMENT,
        leave=_LEAVE,
    )


class _RecordReader:
    """Rebuilds layouts from the records that the probe wrote."""

    def __init__(self, records: np.ndarray, names: Sequence[str]) -> None:
        self._records = records
        self._names = names
        self._position = 0

    @property
    def next_tag(self) -> int:
        return int(self._records[self._position, 0])

    def read_layout(self) -> Layout:
        size = int(self._records[self._position, 3])
        members: list[Member] = []
        end = 0
        # The members of a union overlap.
        for member in sorted(self._read_value(""), key=lambda member: member.offset):
            if end <= member.offset <= size - member.size:
                members.append(member)
                end = member.offset + member.size
        return Layout(size, tuple(members))

    def _take(self) -> list[int]:
        record: list[int] = self._records[self._position].tolist()
        self._position += record[0] != _END
        return record

    def _read_value(self, path: str) -> list[Member]:
        if self.next_tag == _ELEMENT:
            return self._read_array(path)
        tag, code, offset, size = self._take()
        declared = decode_type(code)
        target = self.read_layout() if tag == _POINTER and self.next_tag != _LEAVE else None
        members = []
        while self.next_tag == _MEMBER:
            _, number, _, _ = self._take()
            members += self._read_value(f"{path}.{self._names[number]}")
        self._take()
        if tag == _POINTER or (declared.dtype and declared.lanes == 1):
            return [Member(path, offset, size, declared, target)]
        return members

    def _read_array(self, path: str) -> list[Member]:
        members = []
        while self.next_tag == _ELEMENT:
            _, index, _, _ = self._take()
            members += self._read_value(f"{path}[{index}]")
        self._take()
        return members
