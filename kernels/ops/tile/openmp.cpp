// Each copy of a row is one memcpy.
#include "ranges.h"

template <class T>
struct Tile {
  Ranges ranges;
  const T* in;
  T* out;
  i64 inner, tiles;
};

template <class T>
void tile(const Tile<T>* call) {
  const i64 inner = call->inner, tiles = call->tiles;
  write_ranges(call->ranges, [=](i64 begin, i64 end) {
    const T* in = call->in + begin / inner / tiles * inner;
    i64 copies_done = begin / inner % tiles;
    for_each_row(begin, end, inner, [&](i64 copy, i64 from, i64 to) {
      std::memcpy(call->out + copy * inner + from, in + from, (to - from) * sizeof(T));
      if (++copies_done == tiles) copies_done = 0, in += inner;
    });
  });
}
